"""torch tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from .base import ITEMSIZE, Array, Kind, Spec

# From this size NumPy asks the kernel for huge pages. torch never does, and the page faults of a
# fresh tensor then cost several times the mixing.
_HUGE_BYTES = 1 << 22

_READ_ALIKE: tuple[Callable[[Any], Any], ...] = (
    attrgetter("dtype", "shape", "is_cpu", "requires_grad"),
    torch.Tensor.stride,
    torch.Tensor.is_neg,
)


class TorchKind(Kind):
    name = "torch"
    xp = torch

    def signature(self, x: Array) -> tuple[Any, ...]:
        if x.layout is not torch.strided or x.is_nested:
            raise TypeError(
                "expected a dense tensor, got a sparse or nested one; pad or densify it"
            )
        tracked = x.requires_grad and torch.is_grad_enabled()
        # Dual numbers, negated views, and tensors with no memory: autograd's zeros, torch.func's.
        hidden = (
            forward_ad._current_level >= 0
            or x.is_neg()
            or x._is_zerotensor()
            or not torch._C._has_storage(x)
        )
        return type(x), x.dtype, x.shape, x.stride(), x.device, tracked, hidden

    def all_alike(self, arrays: Sequence[Array]) -> bool:
        for read in _READ_ALIKE:
            values = list(map(read, arrays))
            if values.count(values[0]) < len(values):
                return False
        return True

    def spec(self, x: Array) -> Spec:
        if torch._C._is_tracing():
            raise RuntimeError("torch.jit.trace would record one plan for good; mix outside it")
        cls, dtype, shape, strides, device, tracked, hidden = self.signature(x)
        opaque = ""
        if device.type == "cuda" and torch.version.hip:
            opaque = "it is on an AMD GPU"
        elif hidden or cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            opaque = "torch keeps part of its value outside its memory"
        strides = tuple(stride * dtype.itemsize for stride in strides)
        name = str(dtype).removeprefix("torch.")
        return Spec(self, cls, name, tuple(shape), strides, str(device), True, tracked, opaque)

    address = staticmethod(torch.Tensor.data_ptr)  # type: ignore[assignment]

    def allocator(
        self, shape: Sequence[int], strides: Sequence[int], dtype: str, device: str
    ) -> Callable[[], Array]:
        size = math.prod(shape) * ITEMSIZE[dtype]
        if device != "cpu" or size < _HUGE_BYTES:
            steps = tuple(stride // ITEMSIZE[dtype] for stride in strides)
            place = {"dtype": getattr(torch, dtype), "device": torch.device(device)}
            return partial(torch.empty_strided, shape, steps, **place)
        return lambda: self.over(
            torch.from_numpy(np.empty(size, np.uint8)).untyped_storage(), shape, strides, dtype
        )

    def over(self, storage: Any, shape: Sequence[int], strides: Sequence[int], dtype: str) -> Array:
        """A tensor over host memory."""
        steps = [stride // ITEMSIZE[dtype] for stride in strides]
        empty = torch.empty(0, dtype=getattr(torch, dtype), device="cpu")
        return empty.set_(storage, 0, shape, steps)

    def has_dtype(self, dtype: str) -> bool:
        return True

    def cast(self, x: Array, dtype: str) -> Array:
        return x.to(getattr(torch, dtype))

    def permute(self, x: Array, axes: Sequence[int]) -> Array:
        return x.permute(*axes)

    def from_host(self, x: np.ndarray, device: str) -> Array:
        # torch takes neither read-only nor reversed memory.
        tensor = torch.from_numpy(x if x.flags.carray else x.copy())
        if device == "cpu":
            return tensor
        if device.startswith("cuda"):
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)

    def to_host(self, x: Array) -> np.ndarray:
        if x.dtype is torch.bfloat16:
            x = x.float()
        return x.numpy(force=x.requires_grad or not x.is_cpu)

    def mark_written(self, x: Array) -> None:
        torch.autograd.graph.increment_version(x)

    def stream(self, gpu: int) -> tuple[int, bool]:
        # torch.cuda.current_stream() builds an object, which costs as much as the launch.
        stream = torch._C._cuda_getCurrentRawStream(gpu)
        return stream, stream != 0 and torch.cuda.is_current_stream_capturing()


TORCH = TorchKind()
