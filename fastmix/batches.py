"""Batches straight from whole arrays, with no DataLoader and no workers."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from . import checks, migrations
from .batch import mistakes, shorthand, whole
from .batch.containers import holds_fields, keys_of
from .batch.program import check_batch
from .batch.schema import Schema
from .compat import eager
from .draw import epochs, seeding
from .draw import views as view_draws
from .draw.epochs import Split
from .mixup import Mixup, mix_leaves
from .plan.views import Views

FORMAT = 2
_VIEWS_AHEAD = 8192  # Samples whose views are drawn at once, which spares each batch the Python.
_VIEWS = 2**63 + 1  # A key that no step has.
_SECOND = object()
_mix_leaves = eager(mix_leaves)


class Batches:
    """Picks, transforms and mixes each batch in one pass. Each `iter()` is the next epoch.

    Args:
        data: a tuple or dict of whole arrays of one length: NumPy, memory-mapped, torch or CuPy;
            or h5py's or Zarr's, which are read a batch at a time.
        mix: the mixer.
        batch_size: for each rank.
        drop_last: leave out a last batch that is smaller.
        shard: whether the ranks of torch.distributed get disjoint shares, and equally many
            batches. By default they do if it shuffles.
        device: if given, batches are torch tensors there. Data in memory is put there once.
        inputs: the position or key of the input in `data`, or a tuple of them.
        labels: that of the labels, or None; by default the second field, if there is one. The rows
            of other fields are only picked. A mixer with `fields` needs neither.
    """

    def __init__(
        self,
        data: Any,
        mix: Mixup,
        batch_size: int,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        shard: bool | None = None,
        device: Any = None,
        inputs: Any = 0,
        labels: Hashable = _SECOND,
    ) -> None:
        self.mix = checks.instance("mix", mix, Mixup)
        self.batch_size = checks.integer("batch_size", batch_size, least=1)
        self.shuffle = checks.flag("shuffle", shuffle)
        self.drop_last = checks.flag("drop_last", drop_last)
        self.shard = self.shuffle if shard is None else checks.flag("shard", shard)
        keys = keys_of(data)
        if not keys:
            raise TypeError(
                f"data must be a tuple or dict of whole arrays, such as (images, labels), got "
                f"{data!r:.80}; for a Dataset, use a DataLoader with fastmix.torch.Collate"
            )
        if labels is _SECOND:
            labels = 1 if len(keys) > 1 else None
        self._keys = shorthand.checked_keys(mix.fields, inputs, labels, keys)
        self._data = data
        self._data, self._samples = whole.prepare(*self._take_apart(), device)
        self._epochs = 0  # How many have begun. The next three are of the last one.
        self._key = 0  # The mixer's step as it began.
        self._order = "0x0"
        self._position = 0  # Its batches so far.
        self._resumed_split: list[int] | None = None  # Of a state that has just been loaded.
        self._channel: str | None = None  # Where rank 0 tells the other ranks its orders.

    def _take_apart(self) -> tuple[Schema, list[Any]]:
        return shorthand.of_record(self.mix.fields, self._keys, self._data, holds_fields)

    def _is_unfinished(self) -> bool:
        """Whether a state from the middle of an epoch has just been loaded."""
        return self._resumed_split is not None and 0 < self._position < self._resumed_split[-1]

    def _split(self) -> Split:
        """An unfinished epoch stays sharded if it began so."""
        was_sharded = self._is_unfinished() and Split(*self._resumed_split or ()).ranks > 1
        group, ranks = seeding.group(), 1
        if seeding.worker() is not None:
            group = group or self.mix.stream.parent_group
            if self.shard and group is not None and group.size > 1:
                raise ValueError(
                    "the ranks cannot agree on their shares inside a DataLoader's workers; iterate "
                    "over Batches itself, or give each rank its own data and pass shard=False"
                )
        elif group is not None and (self.shard or was_sharded):
            ranks = group.size
        return Split.of(self._samples, self.batch_size, ranks, self.drop_last)

    @property
    def sampler(self) -> "Batches":
        """For loops and frameworks that call `loader.sampler.set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Number the next epoch, from 0, so that a restarted run goes on with new draws.

        After `load_state_dict`, a later epoch than the saved one drops what was left of that.
        """
        checks.integer("epoch", epoch, most=2**62)
        self.mix.stream.begin_epoch(epoch)
        is_saved_epoch = self._resumed_split is not None and epoch == self._epochs - 1
        if not (is_saved_epoch or (self._is_unfinished() and epoch < self._epochs)):
            self._epochs, self._position = int(epoch), 0

    def __len__(self) -> int:
        return self._split().batches

    def __iter__(self) -> Iterator[Any]:
        mix, split, group = self.mix, self._split(), seeding.group()
        rank = group.rank if group is not None and split.ranks > 1 else 0
        schema, leaves = self._take_apart()
        mistakes.check_unnamed(mix, schema, leaves)
        mistakes.check_no_length(mix, schema, leaves)
        if not self._is_unfinished():
            self._begin_epoch(split, rank)
        elif self._resumed_split != list(split):
            raise ValueError(
                "the state is from the middle of an epoch with [samples, batch size, ranks, "
                f"batches] = {self._resumed_split}, but now they are {list(split)}; resume with "
                "the same"
            )
        self._resumed_split, epoch, key = None, self._epochs, self._key
        order, edges = split.share(self._order if self.shuffle else None, rank)
        draws_ahead = mix.has_views and not schema.lengths
        ahead, first, views = max(_VIEWS_AHEAD // self.batch_size, 1), 0, None
        for number, (start, stop) in list(enumerate(pairwise(edges)))[self._position :]:
            if draws_ahead and (views is None or number % ahead == 0):
                lead = number - number % ahead
                first, last = edges[lead], edges[min(lead + ahead, len(edges) - 1)]
                views = self._views(schema, leaves, order[first:last], epoch, key, lead)
            own_views = views and views.rows(slice(start - first, stop - first))
            batch = _mix_leaves(mix, schema, leaves, index=order[start:stop], views=own_views)
            if epoch == self._epochs:  # Else a later epoch has begun, and the state is about that.
                self._position = number + 1
            yield batch

    def _begin_epoch(self, split: Split, rank: int) -> None:
        self._epochs, self._key, self._position = self._epochs + 1, self.mix.stream.take_step(), 0
        self._order = epochs.new_order(self.mix.stream, self._epochs, self._key)
        if self.shuffle and split.ranks > 1:  # The ranks' mixers may have different seeds.
            self._channel = self._channel or epochs.new_channel(self.batch_size)
            self._order = epochs.of_rank_0(
                self._order, self._channel, self._epochs, rank, self._samples
            )

    def _views(self, schema: Schema, leaves: list[Any], rows: np.ndarray, *key: int) -> Views:
        mix, index = self.mix, rows[: self.batch_size]
        rates = mix.stream.rates.read()
        program, _ = check_batch(mix.program_options, schema, leaves, rates, index=index)
        frame = program.frame._replace(size=len(rows))
        return view_draws.draw(mix, mix.stream.generator(_VIEWS, *key), frame)

    def state_dict(self) -> dict[str, Any]:
        """The mixer's state and the position, as plain values. Rank 0's serves all ranks."""
        return {
            "format": FORMAT,
            "mix": self.mix.state_dict(),
            "split": list(self._resumed_split or self._split()),
            "epochs": self._epochs,
            "key": self._key,
            "order": self._order,
            "position": self._position,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next `iter()` finishes the saved epoch, or begins the next if that had ended."""
        state = migrations.batches_state(state)
        checks.saved_state("Batches", state, list(self.state_dict()), FORMAT)
        counts = [checks.integer(name, state[name]) for name in ("epochs", "key", "position")]
        split = [checks.integer("each number in split", number) for number in state["split"]]
        order = hex(int(state["order"], 16))
        self.mix.load_state_dict(state["mix"])
        self._epochs, self._key, self._position = counts
        self._order, self._resumed_split = order, split

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(migrations.batches_pickle(pickled))
