"""The part of the CUDA backend that needs CuPy and a GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
import numpy as np
from cupy.cuda import nvrtc

from ...arrays import Spec
from ...compat.cupy import launcher, on_device
from . import source
from .launch import Launch
from .structs import ARGUMENT_BYTES, FAULT
from .walk_kernel import INLINE_WORDS, Tuning, Variant


@cache
def raw_kernel(variant: Any) -> Any:
    code = (source.FOLDER / f"{variant.kernel}.cu").read_text()
    return cupy.RawKernel(code, variant.kernel, source.flags(variant))


def probe(gpu: int) -> None:
    """Raise if the kernel cannot be compiled and loaded."""
    plain = "float32", "float32", "Aligned", 0, 0, 0, 0, INLINE_WORDS[0]
    with on_device(gpu):
        launcher(raw_kernel(Variant(*plain, Tuning.threads, Tuning.ahead)), 1, 1, 0)


@cache
def _fault() -> np.ndarray:
    """Pinned memory, which every GPU can write to while the host goes on."""
    fault: np.ndarray = np.frombuffer(cupy.cuda.alloc_pinned_memory(FAULT.itemsize), FAULT, 1)
    fault[0] = 0, 0, 0
    return fault


@cache  # Never freed, since a launch on any stream may be yet to read it.
def _constant(gpu: int, values: bytes) -> Any:
    # The stream waits for the copy, and not for the caller's work.
    with on_device(gpu), cupy.cuda.Stream(non_blocking=True):
        return cupy.asarray(np.frombuffer(values, np.uint8), blocking=True)


class Gpu:
    """The device that an array is on."""

    def __init__(self, spec: Spec) -> None:
        assert spec.gpu is not None
        self.index = spec.gpu
        self.current_device, self.current_stream = cupy.cuda.runtime.getDevice, spec.kind.stream
        self.fault = self.enter(_fault)
        recent = cupy.cuda.runtime.driverGetVersion() >= 12010 and nvrtc.getVersion() >= (12, 1)
        self.argument_bytes = ARGUMENT_BYTES[recent]

    def enter(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` with this device current."""
        with on_device(self.index):
            return function(*arguments)

    def constant(self, values: np.ndarray) -> int:
        """The address of `values` on the device, ready for every stream."""
        return int(_constant(self.index, values.tobytes()).data.ptr)

    def kernel(self, launch: Launch) -> Callable[[int], None]:
        """A function that starts `launch` on a stream."""
        kernel, threads = raw_kernel(launch.variant), launch.variant.THREADS
        return launcher(kernel, launch.blocks, threads, launch.argument.ctypes.data)
