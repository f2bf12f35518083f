"""Which samples each batch of an epoch has, on each rank."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from . import seeding
from .streams import Stream

_ORDER = 2**63  # A key that no step has.
_serials: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)


class Split(NamedTuple):
    """What a position in an epoch depends on."""

    samples: int
    batch_size: int
    ranks: int
    batches: int  # On each rank.

    @classmethod
    def of(cls, samples: int, batch_size: int, ranks: int, drop_last: bool) -> "Split":
        least, most = samples // ranks, -(-samples // ranks)
        batches = least // batch_size if drop_last else -(-most // batch_size)
        if batches > least:
            raise ValueError(
                f"{samples} samples do not make {batches} batches on each of {ranks} ranks; "
                "raise batch_size, or pass drop_last=True"
            )
        return cls(samples, batch_size, ranks, batches)

    def share(self, order: str | None, rank: int) -> tuple[np.ndarray, list[int]]:
        """A rank's rows in an epoch with this shuffle, and where its batches start and end."""
        rows = np.arange(self.samples)
        if order is not None:
            seeding.restored(int(order, 16)).shuffle(rows)
        rows = rows[rank :: self.ranks].copy()
        edges = [min(number * self.batch_size, len(rows)) for number in range(self.batches + 1)]
        if self.batches and edges[-2] == edges[-1]:  # Other ranks have one sample more.
            edges[-2] -= 1
        return rows, edges


def new_order(stream: Stream, epoch: int, key: int) -> str:
    """The generator state that shuffles an epoch, in hex. `key` is the step that the epoch took."""
    worker = seeding.worker()
    if worker is None:
        return hex(seeding.hashed(_ORDER, epoch, stream.seed, key))
    # Each epoch may have new workers, which count from 0. They agree, so that they can take turns.
    resumes = stream.rates.read().resumes
    return hex(seeding.hashed(_ORDER, epoch, stream.seed, key, worker.shared_seed, resumes))


def new_channel(batch_size: int) -> str:
    """A name that the ranks' like loaders have in common, if they begin in the same sequence."""
    return f"fastmix/{batch_size}/{next(_serials[batch_size])}"


def of_rank_0(order: str, channel: str, epoch: int, rank: int, samples: int) -> str:
    """Rank 0's order. It is no collective call, so rank 0 may look at a batch by itself."""
    from ..compat.torch import default_store

    store, name = default_store(), f"{channel}/{epoch}"
    # If rank 0 begins an epoch twice, its first order stands, as others may have read that.
    found: bytes = store.get(name) if rank else store.compare_set(name, "", f"{samples} {order}")
    of_first, order = found.decode().split()
    if int(of_first) != samples:
        raise ValueError(
            f"rank 0 has {of_first} samples, but rank {rank} has {samples}; give all ranks the "
            "same data, or if each has its own, pass shard=False"
        )
    return order
