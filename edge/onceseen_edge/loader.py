"""Turning a manifest into a model that has run, on the best provider that works."""

import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.files import FileRef
from onceseen_protocol.images.views import View
from onceseen_protocol.models import providers
from onceseen_protocol.models.loading import model_of
from onceseen_protocol.models.manifest import Manifest
from onceseen_protocol.models.runtime import Floats, Model, OnnxEncoder, shared_encoder
from onceseen_protocol.progress import log
from onceseen_protocol.settings import Settings

# Gives the path of a file that it has checked.
Fetch = Callable[[FileRef], Path]
# A shared encoder keeps for good the memory of as many runs as it ever had at once.
_WARMING = threading.Lock()


@dataclass(frozen=True)
class Loaded:
    model: Model
    encoder_file: FileRef
    # Of a grey image. It tries out a new head, and takes no turn on the encoder from a request.
    blank: Floats


class Loader:
    def __init__(self, settings: Settings, engines: Path) -> None:
        self._threads = settings.threads
        self._engines = engines
        self._offered = [] if settings.device == "cpu" else providers.offered_gpu_providers()
        self.expects_gpu = settings.device == "cuda" or bool(self._offered)

    @cached_property
    def _gpu_providers(self) -> list[str]:
        """Proved on a tiny model, so that a node without one never downloads the larger file."""
        if self.expects_gpu and not self._offered:
            log.warning("Using the CPU: this ONNX Runtime has no GPU provider. %s", _ADVICE)
        working = []
        for provider in self._offered:
            try:
                providers.prove(provider)
                working.append(provider)
            except OnceseenError as error:
                _pass_over(provider, error)
        return working

    def load(
        self, manifest: Manifest, fetch: Fetch, before: Loaded | None, only: FileRef | None = None
    ) -> Loaded:
        """Given `only`, it makes do with that encoder file."""
        learned = {file.sha256: fetch(file).read_bytes() for file in manifest.learned_files}

        def with_encoder(encoder: OnnxEncoder) -> Model:
            return model_of(manifest, encoder, lambda file: learned[file.sha256])

        if before and before.model.manifest.encoder.variants == manifest.encoder.variants:
            return _tried(with_encoder(before.model.encoder), before.encoder_file, before)
        file = manifest.encoder.gpu_file
        for provider in self._gpu_providers if only in (None, file) else ():
            # A download that fails is no reason to give up the GPU.
            path = fetch(file)
            try:
                tuning = self._tensorrt(manifest) if provider == providers.TENSORRT else {}
                load = partial(OnnxEncoder, path, self._threads, provider, tuning)
                return _tried(with_encoder(shared_encoder(load, file.sha256, provider)), file)
            except OnceseenError as error:
                _pass_over(provider, error)
        file = only or manifest.encoder.cpu_file
        load = partial(OnnxEncoder, fetch(file), self._threads, is_large=manifest.task == "objects")
        return _tried(with_encoder(shared_encoder(load, file.sha256, self._threads)), file)

    def _tensorrt(self, manifest: Manifest) -> dict[str, object]:
        """TensorRT's own key leaves out the weights, so it would serve an old encoder's engine."""
        folder = self._engines / manifest.encoder.gpu_file.sha256
        if not folder.exists():
            log.info("Building a TensorRT engine. This takes minutes, once for each encoder.")
            shutil.rmtree(self._engines, ignore_errors=True)
            folder.mkdir(parents=True)
        shape = "pixels:1x" + "x".join(map(str, manifest.preprocessing.shape))
        shapes = {f"trt_profile_{bound}_shapes": shape for bound in ("min", "opt", "max")}
        return {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder), **shapes}


_ADVICE = "'onceseen doctor' says what to install."


def _pass_over(provider: str, error: OnceseenError) -> None:
    log.warning("Not using %s: %s. %s", provider, error, _ADVICE)


def _tried(model: Model, file: FileRef, before: Loaded | None = None) -> Loaded:
    preprocessing = model.manifest.preprocessing
    grey = View(np.full(preprocessing.shape, 127, np.uint8))
    try:
        if before and before.model.manifest.preprocessing == preprocessing:
            blank = before.blank
        else:
            with _WARMING:
                blank = model.encoder.embed(grey.pixels)
        model.answer([grey], [blank])
    except Exception as error:  # ONNX Runtime's errors share no other base class.
        raise OnceseenError(f"Version {model.manifest.version} does not run ({error})") from error
    return Loaded(model, file, blank)
