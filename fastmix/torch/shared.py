"""Shared memory for a worker's batches, reused once the training process has let go of them.

Fresh shared memory costs a page fault every 4 KiB, several times as much as the mixing itself.
So a worker keeps a few buffers mapped. It hands a batch over through a file description of its
own that holds a shared `flock`. The kernel drops that lock only when the last descriptor and
mapping in any process are gone, so a buffer that can be locked exclusively is unused.
"""

import math
import mmap
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from ..arrays import ITEMSIZE, Array, Kind
from ..arrays.torch import TORCH, TorchKind
from ..batch.containers import map_leaves
from ..compat import torch as compat

if sys.platform == "linux":
    import fcntl

_LEAST_BYTES = 1 << 16  # Less fits in the pipe to the training process.
_MOST_BUFFERS = 16  # Only a consumer that keeps its batches gets here; the oldest is then its own.


class _Buffer:
    def __init__(self, size: int) -> None:
        if hasattr(os, "memfd_create"):
            self.file: Any = os.fdopen(os.memfd_create("fastmix"), "r+b", buffering=0)
        else:  # As in conda-forge's Python.
            self.file = tempfile.TemporaryFile(dir="/dev/shm", buffering=0)  # noqa: SIM115
        self.file.truncate(size)
        self.memory = mmap.mmap(self.file.fileno(), size)

    def is_free(self) -> bool:
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        fcntl.flock(self.file, fcntl.LOCK_UN)
        return True


class _Lease:
    """A buffer in use. Tensors over `memory` keep it, and so its lock, alive."""

    def __init__(self, buffer: _Buffer) -> None:
        with open(f"/proc/self/fd/{buffer.file.fileno()}", "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            # A new mapping, never touched here, which torch sends without a copy.
            self.sendable = compat.storage_of_file(file.fileno(), len(buffer.memory))
        self._memory = np.frombuffer(buffer.memory, np.uint8)
        self.__array_interface__ = self._memory.__array_interface__


class _Pool:
    def __init__(self) -> None:
        self._buffers: list[_Buffer] = []
        self._lock = threading.Lock()
        self.leases: weakref.WeakValueDictionary[int, _Lease] = weakref.WeakValueDictionary()

    def take(self, size: int) -> Any:
        with self._lock:
            free = [buffer for buffer in self._buffers if buffer.is_free()]
            buffer = next((b for b in free if size <= len(b.memory) <= 2 * size), None)
            if buffer is None:
                if len(self._buffers) >= _MOST_BUFFERS:
                    self._buffers.remove((free + self._buffers)[0])
                self._buffers.append(buffer := _Buffer(size))
            lease = _Lease(buffer)
            storage = torch.from_numpy(np.asarray(lease)).untyped_storage()
            self.leases[storage.data_ptr()] = lease
            return storage


_pool = _Pool()
if sys.platform == "linux":
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


class _SharedKind(TorchKind):
    def allocator(
        self, shape: Sequence[int], strides: Sequence[int], dtype: str, device: str
    ) -> Callable[[], Array]:
        size = math.prod(shape) * ITEMSIZE[dtype]
        if size < _LEAST_BYTES or device != "cpu":
            return super().allocator(shape, strides, dtype, device)
        by_descriptor = torch.multiprocessing.get_sharing_strategy() == "file_descriptor"
        reuses = by_descriptor and compat.storage_of_file and os.path.isdir("/proc/self/fd")
        take = _pool.take if reuses else compat.shared_storage
        in_elements = [stride // ITEMSIZE[dtype] for stride in strides]
        empty = partial(torch.empty, 0, dtype=getattr(torch, dtype), device="cpu")
        return lambda: empty().set_(take(size), 0, shape, in_elements)


_SHARED = _SharedKind()


def result_kind() -> Kind:
    """The kind of array to collate into. The finished batch must pass `hand_over`."""
    return TORCH if get_worker_info() is None else _SHARED


def hand_over(batch: Any) -> Any:
    """In a worker, the batch in the form that reaches the training process soonest."""
    if get_worker_info() is None:
        return batch
    batch = map_leaves(_sendable, batch)
    return _PARCELS.get(type(batch), lambda same: same)(batch)


def _sendable(value: Any) -> Any:
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    lease = _pool.leases.get(value.data_ptr()) if is_dense else None
    if lease is None:
        return value
    return TORCH.like(
        value.new_empty(0).set_(lease.sendable, 0, value.shape, value.stride()), value
    )


class _Parcel:
    """Arrives as a plain container, its small tensors by value: a descriptor takes a connection."""

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return _unpacked, (map_leaves(_packed, self),)


class _ByValue:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array


def _packed(value: Any) -> Any:
    if type(value) is not torch.Tensor or value.layout != torch.strided or value.requires_grad:
        return value
    is_usual = value.is_cpu and value.dtype in (torch.float32, torch.int64)  # Targets, as a rule.
    return _ByValue(value.numpy()) if is_usual and value.nbytes < _LEAST_BYTES else value


def _unpacked(batch: Any) -> Any:
    return map_leaves(lambda x: TORCH.adopt(x.array, "cpu") if type(x) is _ByValue else x, batch)


_PARCELS: dict[type, Any] = {
    cls: type(cls.__name__, (_Parcel, cls), {}) for cls in (list, tuple, dict)
}
