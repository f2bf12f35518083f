"""Random generators by key, and what tells one process from another."""

import hashlib
import multiprocessing
import os
import sys
import threading
import zlib
from array import array
from typing import NamedTuple

import numpy as np

from ..compat import processes

_local = threading.local()


class Group(NamedTuple):
    """A process's place in torch.distributed's default group."""

    rank: int
    size: int


class Worker(NamedTuple):
    """A DataLoader's worker."""

    seed: int
    shared_seed: int  # Which all its loader's workers have in this epoch.


def hashed(*key: int) -> int:
    """128 bits. The key is hashed as 64-bit words, so no two keys run together."""
    return int.from_bytes(hashlib.blake2s(array("Q", key), digest_size=16).digest())


def generator(*key: int) -> np.random.Generator:
    """This thread's generator, reset to a function of `key`; valid until its next call.

    Resetting a generator costs a sixth of making one.
    """
    return restored(hashed(*key))


def restored(state: int) -> np.random.Generator:
    """This thread's generator, in a state that `state_of` or `hashed` gave."""
    try:
        rng, saved = _local.both
    except AttributeError:
        rng = np.random.Generator(np.random.PCG64(0))
        _, saved = _local.both = rng, rng.bit_generator.state
    saved["state"]["state"] = state
    rng.bit_generator.state = saved
    return rng


def state_of(rng: np.random.Generator) -> int:
    """Of a generator that has not drawn yet."""
    return int(rng.bit_generator.state["state"]["state"])


def refuse_in_backward() -> None:
    compat = sys.modules.get("fastmix.compat.torch")  # Which `eager` imports once torch is in use.
    if compat is not None and compat.in_backward():
        raise RuntimeError(
            "a plan is being drawn during the backward pass, as activation checkpointing does, and "
            "would differ from the forward pass's; mix outside the checkpointed function, or draw "
            "there with mix.draw and pass plan="
        )


def new_seed() -> int:
    """One integer from torch's global generator if torch is imported, else from NumPy's."""
    torch = sys.modules.get("torch")
    return _numpy_seed() if torch is None else int(torch.randint(2**63 - 1, (), device="cpu"))


def _numpy_seed() -> int:
    return int(np.random.random() * 2**53)  # noqa: NPY002


def from_numpy() -> np.random.Generator:
    """A generator that follows `np.random.seed`, as the code that fastmix replaces does."""
    refuse_in_backward()
    place, here = group(), worker()
    rank = launched_rank() if place is None else place.rank
    return generator(_numpy_seed(), rank, 0 if here is None else here.seed)


def group() -> Group | None:
    distributed = sys.modules.get("torch.distributed")
    is_initialized = getattr(distributed, "is_initialized", None)  # Some builds of torch lack it.
    if distributed and is_initialized and is_initialized():
        return Group(distributed.get_rank(), distributed.get_world_size())
    return None


def launched_rank() -> int:
    return max(int(os.environ.get("RANK") or 0), 0)  # Launchers use -1 for "not distributed".


def worker() -> Worker | None:
    """The one that runs this code, if one does."""
    data = sys.modules.get("torch.utils.data")
    info = None if data is None else data.get_worker_info()
    return None if info is None else Worker(info.seed % 2**64, (info.seed - info.id) % 2**64)


class _Siblings:
    """Tells apart child processes that would each make the same mixer for themselves."""

    def __init__(self) -> None:
        self._forks = 0
        self._birth: int | None = None
        self._seed_at_birth: int | None = None
        processes.watch_forks(self)

    def before_child(self) -> None:
        self._forks += 1

    def in_child(self) -> None:
        self._birth = hashed(self._birth or 0, self._forks) % 2**64
        self._seed_at_birth = self._torch_seed()

    def _torch_seed(self) -> int | None:
        return getattr(sys.modules.get("torch"), "initial_seed", lambda: None)()

    def birth(self, seeded: bool) -> int | None:
        """A number for this process, if its siblings' mixers have the same seed unasked."""
        name = multiprocessing.current_process().name
        if multiprocessing.parent_process() is None and name != "MainProcess":
            return zlib.crc32(name.encode())  # A spawned child is importing the script again.
        inherits_generator = not seeded and self._seed_at_birth == self._torch_seed()
        return self._birth if inherits_generator else None


SIBLINGS = _Siblings()
