"""What the figures are relative to: this machine, and the bare encoder on it. Linux only."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime
import psutil

from onceseen_protocol.images import Pixels

CORES = len(os.sched_getaffinity(0))


def describe() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpu)
    return (
        f"{name[1] if name else os.uname().machine}, {CORES} cores, "
        f"{'with' if has_vnni() else 'no'} VNNI, ONNX Runtime {onnxruntime.__version__}"
    )


def has_vnni() -> bool:
    return "vnni" in Path("/proc/cpuinfo").read_text()


def resident_megabytes(pid: int) -> float:
    """With its children, and what they share counted once."""
    process = psutil.Process(pid)
    return sum(p.memory_full_info().pss for p in (process, *process.children(recursive=True))) / 1e6


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def megabytes_in(folder: Path) -> float:
    return int(subprocess.run(["du", "-sb", folder], capture_output=True).stdout.split()[0]) / 1e6


def bare_encoder_seconds(encoder: Path, images: Sequence[Pixels]) -> float:
    """ONNX Runtime alone on decoded pixels, in whichever use of the cores is faster."""
    return min(_seconds(encoder, images, *split) for split in ((CORES, 1), (1, CORES)))


def _seconds(encoder: Path, images: Sequence[Pixels], workers: int, threads: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(encoder, options, providers=["CPUExecutionProvider"])

    def embed(pixels: Pixels) -> None:
        session.run(None, {"pixels": pixels[None]})

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(embed, images[:8]))
        started = time.perf_counter()
        list(pool.map(embed, images))
        return time.perf_counter() - started
