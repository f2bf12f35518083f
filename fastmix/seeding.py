"""Random streams that differ between ranks, workers and steps, and repeat in a repeated run."""

from __future__ import annotations

import hashlib
import os
import sys
import threading
from array import array

import numpy as np

_local = threading.local()


def generator(*key: int) -> np.random.Generator:
    """This thread's generator, reset to a function of `key`; valid until its next call.

    The key is hashed as 64-bit words, so no two keys run together. Resetting a generator costs a
    sixth of making one.
    """
    torch = sys.modules.get("torch")
    if torch is not None and torch._C._current_graph_task_id() != -1:
        raise RuntimeError(
            "a plan is being drawn during the backward pass, as activation checkpointing does, and "
            "would differ from the forward pass's; draw it outside with mix.draw and pass plan="
        )
    try:
        rng, state = _local.both
    except AttributeError:
        rng = np.random.Generator(np.random.PCG64(0))
        _, state = _local.both = rng, rng.bit_generator.state
    digest = hashlib.blake2s(array("Q", key), digest_size=16).digest()
    state["state"]["state"] = int.from_bytes(digest)
    rng.bit_generator.state = state
    return rng


def new_seed() -> int:
    """One integer from torch's global generator if torch is imported, else from NumPy's."""
    torch = sys.modules.get("torch")
    return numpy_seed() if torch is None else int(torch.randint(2**63 - 1, (), device="cpu"))


def numpy_seed() -> int:
    return int(np.random.random() * 2**53)  # noqa: NPY002


def from_numpy() -> np.random.Generator:
    """A generator that follows `np.random.seed`, as the libraries that fastmix replaces do."""
    return generator(numpy_seed(), rank(), worker_seed() or 0)


def group_rank() -> int | None:
    """The rank in torch.distributed's default group, if there is one."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return None


def rank(inherited: int | None = None) -> int:
    """`inherited` is the group rank of the process that spawned this one."""
    found = group_rank()
    if found is None:
        found = inherited
    # Launchers use -1 for "not distributed".
    return max(int(os.environ.get("RANK") or 0), 0) if found is None else found


def worker_seed() -> int | None:
    """The seed of the DataLoader worker that runs this code, if one does."""
    data = sys.modules.get("torch.utils.data")
    info = None if data is None else data.get_worker_info()
    return None if info is None else int(info.seed) % 2**64
