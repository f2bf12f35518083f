"""The part of the CUDA backend that needs CuPy and a GPU."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from ...arrays import Spec
from . import launch, source
from .args import FAULT


class _Stream(NamedTuple):
    ptr: int  # All that CuPy's launch reads of a stream.


@cache
def _raw_kernel(variant: launch.Variant) -> Any:
    return cupy.RawKernel(source.KERNEL.read_text(), "mix", source.flags() + variant.flags())


def probe() -> None:
    """Raise if the kernel cannot be compiled and loaded."""
    _raw_kernel(
        launch.variant("float32", "float32", "Aligned", False, False, False, False)
    ).compile()


@cache
def _fault() -> np.ndarray:
    """Pinned memory, which every GPU can write to while the host goes on."""
    fault: np.ndarray = np.frombuffer(cupy.cuda.alloc_pinned_memory(FAULT.itemsize), FAULT, 1)
    fault[0] = 0, 0, 0
    return fault


class Gpu:
    """The device and the current stream of one kind of array."""

    def __init__(self, spec: Spec) -> None:
        assert spec.gpu is not None
        self._index, self._kind, self._device = spec.gpu, spec.kind, spec.device
        self.fault = self.enter(_fault)

    def enter(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` with this device current."""
        if cupy.cuda.runtime.getDevice() == self._index:
            return function(*arguments)
        with cupy.cuda.Device(self._index):
            return function(*arguments)

    def stream(self) -> int:
        stream, capturing = self._kind.stream(self._index)
        if capturing:
            raise RuntimeError(
                "a CUDA graph is being captured, and would replay this one plan for good; "
                "mix outside the graph and copy the result into its input"
            )
        return stream

    def constant(self, values: np.ndarray) -> tuple[Any, int]:
        """`values` on the device, ready for every stream, and their address."""
        array = cupy.asarray(values, blocking=True)
        return array, array.data.ptr

    def kernel(self, variant: launch.Variant) -> Callable[[int, np.ndarray, int], None]:
        function, block = _raw_kernel(variant).kernel, (variant.THREADS,)
        return lambda blocks, args, stream: function((blocks,), block, (args,), 0, _Stream(stream))
