"""The checks of this machine: libraries, devices, disks and the home."""

import os
import platform
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from onceseen.checks.finding import Finding
from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.extras import has_trainer, require_trainer
from onceseen_protocol.models import providers
from onceseen_protocol.text import counted
from onceseen_trainer.encoders.devices import gpu_problem, has_gpu_driver
from onceseen_trainer.home.database import DATABASE
from onceseen_trainer.pipeline.settings import TrainerSettings
from onceseen_trainer.service.status import read_status

_OLDEST_RUNTIME = 1, 17
# Room for an encoder twice over, and a batch of some thousand photos.
_LEAST_FREE_BYTES, _AMPLE_FREE_BYTES = 500e6, 2e9
_GPU_RUNTIME = (
    "pip uninstall -y onnxruntime onnxruntime-gpu, then install the onnxruntime-gpu that is built "
    "for this machine's CUDA and cuDNN. For a Jetson, see docs/reference/jetson.md."
)


def has_home(settings: TrainerSettings) -> bool:
    """A node's settings name a store, and what is in the working directory is not its concern."""
    is_meant = "home" in settings.model_fields_set or not settings.models
    return is_meant and os.access(settings.home / DATABASE, os.F_OK)


def _is_trainer(settings: TrainerSettings) -> bool:
    return has_home(settings) or (has_trainer() and not settings.models)


def versions(settings: TrainerSettings) -> Iterator[Finding]:
    wanted = "onceseen", "numpy", "pillow", "onnxruntime", "onnxruntime-gpu", "torch"
    found = {name: each.version for name in wanted for each in metadata.distributions(name=name)}
    listed = ", ".join(f"{name} {version}" for name, version in found.items())
    system = f"{platform.system()} {platform.machine()}"
    yield Finding("ok", f"Python {platform.python_version()} on {system}; {listed}.")
    if {"onnxruntime", "onnxruntime-gpu"} <= found.keys():
        detail = "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other."
        yield Finding("fail", detail, _GPU_RUNTIME)
    version = providers.runtime().__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_RUNTIME:
        yield Finding("fail", f"ONNX Runtime {version} is too old.", "Install 1.17 or later.")
    if has_home(settings):
        require_trainer()


def device(settings: TrainerSettings) -> Iterator[Finding]:
    if not (_is_trainer(settings) and has_trainer()):
        return
    try:
        import torch
    except ImportError as error:
        raise OnceseenError(f"PyTorch does not import ({error}). Install it again.") from error

    if settings.device == "cuda" or (settings.device == "auto" and has_gpu_driver()):
        if not (problem := gpu_problem()):
            yield Finding("ok", f"PyTorch multiplied matrices on {torch.cuda.get_device_name()}.")
            return
        yield Finding(
            "fail" if settings.device == "cuda" else "warn",
            f"The trainer cannot use a GPU: {problem}.",
            "Install NVIDIA's driver and a PyTorch built for this GPU, or set device to cpu.",
        )
    square = torch.ones(64, 64)
    if (square @ square).sum().item() != 64**3:
        raise OnceseenError("PyTorch gives a wrong matrix product. Install it again.")
    cores = counted(settings.threads, "core")
    yield Finding("ok", f"PyTorch multiplied matrices on the CPU. The trainer would use {cores}.")


def onnx_providers(settings: TrainerSettings) -> Iterator[Finding]:
    offered = [] if settings.device == "cpu" else providers.offered_gpu_providers()
    problems = {}
    for provider in [*offered, providers.CPU]:
        try:
            providers.prove(provider)
            yield Finding("ok", f"{provider} multiplied matrices.")
        except OnceseenError as error:
            problems[provider] = error
    # A trainer asks for a GPU to learn on, and needs no provider for it.
    demanded = settings.device == "cuda" and not _is_trainer(settings)
    for provider, problem in problems.items():
        if provider == providers.CPU:
            yield Finding("fail", f"{provider}: {problem}.", "Install ONNX Runtime again.")
        else:
            fatal = demanded and problems.keys() >= set(offered)
            yield Finding("fail" if fatal else "warn", f"{provider}: {problem}.", _GPU_RUNTIME)
    unused = settings.device == "auto" and has_gpu_driver() and not _is_trainer(settings)
    if not offered and (demanded or unused):
        detail = "This ONNX Runtime has no GPU provider, so a node serves on the CPU."
        yield Finding("fail" if demanded else "warn", detail, _GPU_RUNTIME)


def disk(settings: TrainerSettings) -> Iterator[Finding]:
    yield room_in(settings.cache_dir, "cache_dir")
    if _is_trainer(settings):
        yield room_in(settings.home, "home")


def room_in(folder: Path, setting: str) -> Finding:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        fix = f"Give this user the folder {existing}, or set {setting} to another."
        return Finding("fail", f"Cannot write to {folder}.", fix)
    free = shutil.disk_usage(existing).free
    detail = f"{free / 1e9:,.1f} GB free for {folder}."
    if free >= _AMPLE_FREE_BYTES:
        return Finding("ok", detail)
    fix = f"Free 2 GB, or set {setting} to a folder on another disk."
    return Finding("warn" if free >= _LEAST_FREE_BYTES else "fail", detail, fix)


def home(settings: TrainerSettings) -> Iterator[Finding]:
    if not has_home(settings):
        if "home" in settings.model_fields_set:
            fix = "If there should be one, check the name, and that this user may enter the folder."
            yield Finding("warn", f"There is no home in {settings.home} yet.", fix)
        return
    status = read_status(settings.home)
    classes = counted(len(status.classes), "class")
    yield Finding("ok", f"{settings.home} is at version {status.version}, with {classes}.")
    for fault in status.faults.values():
        fix = "If that is mended, this clears once the trainer runs. See docs/reference/runbook.md."
        yield Finding("warn", f"The trainer last reported: {fault}", fix)
    for held in status.held_batches:
        yield Finding("warn", held.advice, "Run 'onceseen status', and decide.")
    for batch in status.failed:
        yield Finding("warn", batch.advice, "Run 'onceseen retry' or 'onceseen discard'.")
