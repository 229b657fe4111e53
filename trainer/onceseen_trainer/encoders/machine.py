"""Where the engine runs, and in which precision."""

import ctypes
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch

from onceseen_protocol.errors import OnceseenError
from onceseen_protocol.settings import MachineSettings
from onceseen_trainer.encoders.devices import uses_gpu

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _DEFAULT_MMAP_MAX = -1, -4, 65536
# As the CPU allocator, the CUDA driver, cuBLAS and cuDNN put it.
_NO_MEMORY = re.compile("can't allocate memory|out of memory|ALLOC(ATION)?_FAILED")


@dataclass(frozen=True)
class Machine:
    device: torch.device
    # What a backbone computes in. Weights, heads and losses stay in float32.
    dtype: torch.dtype = torch.float32
    compile: bool = False
    cuda_graph: bool = False

    @classmethod
    def of(cls, settings: MachineSettings) -> "Machine":
        gpu = uses_gpu(settings.device)
        torch.set_num_threads(settings.threads)
        # Every step has the same shapes, so the search for the best kernels pays.
        torch.backends.cudnn.benchmark = gpu
        dtype = torch.float32
        if settings.precision == "mixed" or (gpu and settings.precision == "auto"):
            is_old = gpu and not torch.cuda.is_bf16_supported(including_emulation=False)
            dtype = torch.float16 if is_old else torch.bfloat16
        device = torch.device("cuda" if gpu else "cpu")
        return cls(device, dtype, settings.compile, gpu and settings.cuda_graph)

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def __str__(self) -> str:
        name = torch.cuda.get_device_name() if self.is_gpu else "the CPU"
        return f"{name} in {str(self.dtype).removeprefix('torch.')}"

    def place(self, module: torch.nn.Module) -> None:
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @contextmanager
    def compiling(self, *modules: torch.nn.Module) -> Iterator[None]:
        """For training steps alone. Other passes differ in shape, or go backward more than once."""
        modules = modules if self.compile else ()
        for module in modules:
            vars(module)["forward"] = torch.compile(module.forward)
        try:
            yield
        finally:
            for module in modules:
                del module.forward

    def run(self, module: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
        """In mixed precision, if that is on. The result is float32."""
        is_mixed = self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype) if is_mixed else nullcontext():
            outputs: torch.Tensor = module(inputs)
        return outputs.float()


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc hands each large tensor back to the kernel, and the next step faults it in again. On a
    CPU that takes a quarter of the time."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        libc.malloc_trim(0)


@contextmanager
def explaining_memory_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))):
            raise
        raise OnceseenError(
            "Learning ran out of memory. Free some, or lower the batch_size setting."
        ) from error
