"""CuPy arrays. CuPy allocates and computes on the current device; see `running_on`."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

from ..compat.cupy import on_device
from .base import Array, Kind, Spec


class CupyKind(Kind):
    name = "CuPy"
    xp = cupy

    def signature(self, x: Array) -> tuple[Any, ...]:
        return type(x), x.dtype, x.shape, x.strides, x.data.device_id

    def spec(self, x: Array) -> Spec:
        return Spec(self, type(x), x.dtype.name, x.shape, x.strides, f"cuda:{x.data.device_id}")

    def address(self, x: Array) -> int:
        return int(x.data.ptr)

    def allocator(
        self, shape: Sequence[int], strides: Sequence[int], dtype: str, device: str
    ) -> Callable[[], Array]:
        native = np.dtype(dtype)
        return lambda: cupy.ndarray(shape, native, cupy.empty(shape, native).data, strides)

    def from_host(self, x: np.ndarray, device: str) -> Array:
        # It is staged through CuPy's pinned pool, on the current stream.
        return self.running_on(device, cupy.asarray)(x)

    def take(self, x: Array, index: Any) -> Array:
        return self.running_on(f"cuda:{x.data.device_id}", x.__getitem__)(index)

    def stack(self, arrays: Sequence[Array]) -> Array:
        return self.running_on(f"cuda:{arrays[0].data.device_id}", cupy.stack)(arrays)

    def to_host(self, x: Array) -> np.ndarray:
        return x.get()

    def running_on(self, device: str, function: Callable[..., Any]) -> Callable[..., Any]:
        gpu = int(device.removeprefix("cuda:"))

        def entered(*arguments: Any) -> Any:
            if cupy.cuda.runtime.getDevice() == gpu:
                return function(*arguments)
            with on_device(gpu):
                return function(*arguments)

        return entered

    def stream(self, gpu: int) -> int:
        return int(cupy.cuda.get_current_stream(gpu).ptr)

    def is_capturing(self, gpu: int) -> bool:
        stream = cupy.cuda.get_current_stream(gpu)
        may_be = stream.ptr != 0 and not hasattr(stream, "is_never_captured")
        return bool(may_be and stream.is_capturing())


def stream_never_captured(address: int) -> Any:
    """Another library's stream. Asking CUDA about it would give up the GIL for nothing."""
    stream = cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, address)))
    stream.is_never_captured = True
    return stream


CUPY = CupyKind()
