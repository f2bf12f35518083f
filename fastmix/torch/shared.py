"""Shared memory for a worker's batches, reused once the training process has let go of them.

Fresh shared memory costs a page fault every 4 KiB, several times as much as the mixing itself.
So a worker keeps a few buffers mapped. It hands a batch over through a file description of its
own that holds a shared `flock`. The kernel drops that lock only when the last descriptor and
mapping in any process are gone, so a buffer that can be locked exclusively is unused.
"""

from __future__ import annotations

import math
import mmap
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.data import get_worker_info

from ..arrays import ITEMSIZE, Array, Kind
from ..arrays.torch import TORCH, TorchKind
from .fields import each_tensor

if sys.platform == "linux":
    import fcntl

_LEAST_BYTES = 1 << 16  # Less fits in the pipe to the training process.
_MOST_BUFFERS = 16  # Only a consumer that keeps its batches gets here; the oldest is then its own.


class _Buffer:
    def __init__(self, size: int) -> None:
        self.file = os.fdopen(os.memfd_create("fastmix"), "r+b", buffering=0)
        self.file.truncate(size)
        self.memory = torch.frombuffer(mmap.mmap(self.file.fileno(), size), dtype=torch.uint8)
        self.filling = False

    def is_free(self) -> bool:
        if self.filling:
            return False
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        fcntl.flock(self.file, fcntl.LOCK_UN)
        return True

    def lend(self) -> Any:
        """The same memory as a storage that torch sends without a copy."""
        with open(f"/proc/self/fd/{self.file.fileno()}", "r+b", buffering=0) as lease:
            fcntl.flock(lease, fcntl.LOCK_SH)
            return torch.UntypedStorage._new_shared_fd_cpu(lease.fileno(), len(self.memory))  # type: ignore[attr-defined]


_buffers: list[_Buffer] = []
if sys.platform == "linux":
    os.register_at_fork(after_in_child=_buffers.clear)


def _take(size: int) -> Any:
    free = [buffer for buffer in _buffers if buffer.is_free()]
    buffer = next((b for b in free if size <= len(b.memory) <= 2 * size), None)
    if buffer is None:
        if len(_buffers) >= _MOST_BUFFERS:
            _buffers.remove(next((b for b in free + _buffers if not b.filling), _buffers[0]))
        buffer = _Buffer(size)
        _buffers.append(buffer)
    buffer.filling = True
    return buffer.memory.untyped_storage()


class _SharedKind(TorchKind):
    def allocator(
        self, shape: Sequence[int], strides: Sequence[int], dtype: str, device: str
    ) -> Callable[[], Array]:
        size = math.prod(shape) * ITEMSIZE[dtype]
        if size < _LEAST_BYTES:
            return super().allocator(shape, strides, dtype, device)
        reuses = sys.platform == "linux" and (
            torch.multiprocessing.get_sharing_strategy() == "file_descriptor"
        )
        take: Any = _take if reuses else torch.UntypedStorage._new_shared
        return lambda: self.over(take(size), shape, strides, dtype)


_SHARED = _SharedKind()


class _ByValue(torch.Tensor):
    """Arrives as a plain tensor, through the pipe. Passing a descriptor takes a connection."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return torch.from_numpy, (self.numpy(),)


def _hand_over(tensor: torch.Tensor) -> torch.Tensor:
    if type(tensor) is not torch.Tensor or not tensor.is_cpu or tensor.layout != torch.strided:
        return tensor
    plain = not tensor.requires_grad
    if plain and tensor.nbytes < _LEAST_BYTES and tensor.dtype in (torch.float32, torch.int64):
        return tensor.as_subclass(_ByValue)  # Targets, as a rule.
    for buffer in _buffers:
        if buffer.filling and buffer.memory.data_ptr() == tensor.data_ptr():
            return tensor.new_empty(0).set_(buffer.lend(), 0, tensor.shape, tensor.stride())
    return tensor


@contextmanager
def batch_memory() -> Iterator[tuple[Kind, Callable[[Any], Any]]]:
    """The kind of array to collate into, and a function that the finished batch must pass."""
    if get_worker_info() is None:
        yield TORCH, lambda batch: batch
        return
    try:
        yield _SHARED, lambda batch: each_tensor(_hand_over, batch)
    finally:
        for buffer in _buffers:
            buffer.filling = False
