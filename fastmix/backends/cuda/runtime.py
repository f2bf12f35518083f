"""The part of the CUDA backend that needs CuPy and a GPU."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
from cupy.cuda import nvrtc

from ...arrays import Spec
from . import launch, source
from .args import FAULT, NEAR_WORDS


@cache
def _raw_kernel(variant: launch.Variant) -> Any:
    return cupy.RawKernel(source.KERNEL.read_text(), "mix", source.flags() + variant.flags())


def probe() -> None:
    """Raise if the kernel cannot be compiled and loaded."""
    plain = "float32", "float32", "Aligned", 0, 0, 0, 0, NEAR_WORDS[0]
    _raw_kernel(launch.Variant(*plain, launch.Tuning.threads, launch.Tuning.ahead)).compile()


@cache
def _fault() -> np.ndarray:
    """Pinned memory, which every GPU can write to while the host goes on."""
    fault: np.ndarray = np.frombuffer(cupy.cuda.alloc_pinned_memory(FAULT.itemsize), FAULT, 1)
    fault[0] = 0, 0, 0
    return fault


@cache  # Never freed, since a launch on any stream may be yet to read it.
def _constant(device: int, values: bytes) -> Any:
    with cupy.cuda.Stream(non_blocking=True):  # Waits for the copy, not for the caller's work.
        return cupy.asarray(np.frombuffer(values, np.float32), blocking=True)


class Gpu:
    """The device that an array is on."""

    def __init__(self, spec: Spec) -> None:
        self.index = spec.gpu
        self.current_device, self.current_stream = cupy.cuda.runtime.getDevice, spec.kind.stream
        self.fault = self.enter(_fault)
        recent = cupy.cuda.runtime.driverGetVersion() >= 12010 and nvrtc.getVersion() >= (12, 1)
        self.near_words = NEAR_WORDS[-1 if recent else -2]

    def enter(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` with this device current."""
        with cupy.cuda.Device(self.index):
            return function(*arguments)

    def constant(self, values: np.ndarray) -> int:
        """The address of float32 `values` on the device, ready for every stream."""
        return int(self.enter(_constant, self.index, values.tobytes()).data.ptr)

    def kernel(self, call: launch.Launch) -> Callable[[int], None]:
        """A function that launches `call` on a stream."""
        function = _raw_kernel(call.variant).kernel
        # The bytes at this address go by value. CuPy would look it up anew for an array.
        pointer = cupy.cuda.function.CPointer(call.argument.ctypes.data)
        grid, block, arguments = (call.blocks,), (call.variant.THREADS,), (pointer,)
        on = SimpleNamespace(ptr=0)  # All that CuPy's launch reads of a stream.

        def start(stream: int) -> None:
            on.ptr = stream
            function(grid, block, arguments, 0, on)

        return start
