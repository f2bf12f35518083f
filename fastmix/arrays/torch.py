"""torch tensors."""

import ctypes
import math
import mmap
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from ..compat import torch as compat
from . import reuse
from .base import ITEMSIZE, LEAST_SURE_ADDRESS, WRAPPED, Array, Kind, Spec

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__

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
        hidden = compat.is_intercepted() or x.is_neg() or not _has_memory(x)
        return type(x), x.dtype, x.shape, x.stride(), x.device, tracked, hidden

    def all_alike(self, arrays: Sequence[Array]) -> bool:
        for read in _READ_ALIKE:
            values = list(map(read, arrays))
            if values.count(values[0]) < len(values):
                return False
        return True

    def spec(self, x: Array) -> Spec:
        cls, dtype, shape, strides, device, tracked, hidden = self.signature(x)
        opaque = WRAPPED if hidden else ""
        if device.type == "cuda" and torch.version.hip:
            opaque = opaque or "it is on an AMD GPU"
        strides = tuple(stride * dtype.itemsize for stride in strides)
        name = str(dtype).removeprefix("torch.")
        return Spec(self, cls, name, tuple(shape), strides, str(device), True, tracked, opaque)

    address = staticmethod(torch.Tensor.data_ptr)  # type: ignore[assignment]

    def allocator(
        self, shape: Sequence[int], strides: Sequence[int], dtype: str, device: str
    ) -> Callable[[], Array]:
        in_elements = tuple(stride // ITEMSIZE[dtype] for stride in strides)
        place = {"dtype": getattr(torch, dtype), "device": torch.device(device)}
        allocate = partial(torch.empty_strided, shape, in_elements, **place)
        size = math.prod(shape) * ITEMSIZE[dtype]
        if size < reuse.LEAST_BYTES or device != "cpu":
            return allocate

        def allocate_large() -> Array:
            if compat.is_intercepted():
                return allocate()
            block = reuse.take(_BLOCKS, size) if compat.use_count else _new_block(size)
            return torch.empty(0, **place).set_(block, 0, shape, in_elements)

        return allocate_large

    def has_dtype(self, dtype: str) -> bool:
        return True

    def cast(self, x: Array, dtype: str) -> Array:
        return x.to(getattr(torch, dtype))

    def take(self, x: Array, index: Any) -> Array:
        signed = _SIGNED.get(x.dtype)  # torch cannot index the wider unsigned types on a GPU.
        return x[index] if signed is None else x.view(signed)[index].view(x.dtype)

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

    def adopt(self, x: np.ndarray, device: str) -> Array:
        tensor = self.from_host(x, device)
        return tensor.clone() if device == "cpu" else tensor  # NumPy's memory cannot be resized.

    def like(self, result: Array, x: Array) -> Array:
        tv_tensors = sys.modules.get("torchvision.tv_tensors")
        is_typed = tv_tensors is not None and isinstance(x, tv_tensors.TVTensor)
        return tv_tensors.wrap(result, like=x) if tv_tensors and is_typed else result

    def to_host(self, x: Array) -> np.ndarray:
        if x.dtype is torch.bfloat16:
            x = x.float()
        if compat.is_intercepted():  # `numpy` would read a wrapper's memory, and not its value.
            values = [value.item() for value in x.flatten()]
            return np.array(values, str(x.dtype).removeprefix("torch.")).reshape(x.shape)
        return x.numpy(force=True) if x.requires_grad or not x.is_cpu or x.is_neg() else x.numpy()

    def mark_written(self, x: Array) -> None:
        torch.autograd.graph.increment_version(x)

    stream = staticmethod(compat.current_stream)  # type: ignore[assignment]

    def is_capturing(self, gpu: int) -> bool:
        if compat.current_stream(gpu) == 0:  # The default stream is never captured.
            return False
        with torch.cuda.device(gpu):
            return torch.cuda.is_current_stream_capturing()


def upload(x: Array, device: Any) -> Array:
    """An array of numbers as a tensor on the device. A mapped file stays mapped on the CPU."""
    if isinstance(x, np.ndarray):
        if x.dtype.kind not in "biuf":
            return x
        if not x.dtype.isnative or min(x.strides) < 0:
            x = np.ascontiguousarray(x, x.dtype.name)
        with warnings.catch_warnings(action="ignore"):  # That it is read-only; it is only read.
            x = torch.from_numpy(x)
    return TORCH.like(torch.as_tensor(x).to(device), x)


def _has_memory(x: Array) -> bool:
    """False for fake tensors, autograd's zeros and torch.func's wrappers, among others."""
    if type(x).__torch_dispatch__ is not _PLAIN_DISPATCH:
        return False
    try:
        if x.data_ptr() >= LEAST_SURE_ADDRESS:
            return True
        storage = x.untyped_storage()
        if storage.data_ptr() or not x.numel():
            return True
    except RuntimeError:
        return False
    if not storage.nbytes():
        raise ValueError("the tensor's storage has been freed, as FSDP does; mix it before that")
    return False


def _new_block(size: int) -> Any:
    """With huge pages, as NumPy asks for. A fault every 4 KiB costs several times the mixing."""
    block = torch.UntypedStorage(size, device="cpu")
    if sys.platform == "linux":
        skipped = -block.data_ptr() % mmap.PAGESIZE
        start, rest = ctypes.c_void_p(block.data_ptr() + skipped), ctypes.c_size_t(size - skipped)
        _LIBC.madvise(start, rest, getattr(mmap, "MADV_HUGEPAGE", 14))
    return block


def _is_intact(block: Any, size: int) -> bool:
    return bool(block.nbytes() == size and block.resizable() and not block.is_shared())


_BLOCKS = reuse.Memory(_new_block, compat.holders, _is_intact)
_LIBC: Any = ctypes.CDLL(None) if sys.platform == "linux" else None
TORCH = TorchKind()
