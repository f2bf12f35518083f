"""The collate hook."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, repeat
from numbers import Number
from typing import Any, NamedTuple

import torch
from torch.utils.data import default_collate

from .. import backends, checks, migrations
from ..arrays import Array, describe, kind_of
from ..arrays.gather import MASK, as_arrays, gather, is_sample
from ..arrays.torch import TORCH
from ..arrays.unstacked import stacked
from ..fields import labels
from ..fields.containers import Structure, columns, keys_of, map_leaves, rebuilt, unflatten
from ..fields.leaves import matching_keys, named
from ..fields.selection import Selection
from ..layout import for_each
from ..mixup import Mixup
from ..options import for_programs
from ..program import check_batch
from ..rules import DENSE
from . import ragged
from .deferred import DeferredBatch, Drawn
from .shared import hand_over, result_kind


class Collate:
    """A DataLoader's `collate_fn` that stacks and mixes in one pass.

    Args:
        mix: the mixer.
        device: if given, the worker only stacks, checks and draws. The batch is uploaded and mixed
            on this device when the training loop unpacks it.
        inputs: the position or key of the input in a sample, or a tuple of them.
        labels: that of the label, or None. Other fields are collated as usual. A mixer with
            `fields` needs neither.
    """

    __slots__ = ("_device", "_mix", "_selection")

    def __init__(
        self, mix: Mixup, device: Any = None, *, inputs: Any = 0, labels: Hashable = 1
    ) -> None:
        self._mix = checks.instance("mix", mix, Mixup)
        self._selection = Selection(mix, inputs, labels)
        self._device = None if device is None else torch.device(device)
        if device is None:
            backends.warm_up(mix.backend)

    def __setstate__(self, pickled: Any) -> None:
        for name, value in migrations.loader_pickle(pickled, Selection).items():
            setattr(self, name, value)

    def __call__(self, samples: Sequence[Any]) -> Any:
        if not isinstance(samples, Sequence) or not samples:
            raise ValueError(f"expected a list of one or more samples, got {samples!r:.80}")
        mix, first = self._mix, samples[0]
        selection, rules = self._selection.for_record(first)
        fields = columns(samples, keys_of(first) or ())
        leaves: list[_Leaf] = []
        structures = {key: _split(rule, fields[key], (key,), leaves) for key, rule in rules.items()}
        dense = [leaf for leaf in leaves if leaf.rule in (*DENSE, "inputs")]
        batches, cropped = self._gather(dense)
        if None in rules.values() and mix.changes_pixels():
            for key in (key for key, rule in rules.items() if rule is None):
                selection.check_unnamed(key, first[key], batches[0], batched=False)
        remaining = iter(batches)
        collated = iter([_collated(leaf, remaining, mix) for leaf in leaves])
        fields |= {key: unflatten(structure, collated) for key, structure in structures.items()}
        x, y = selection.take(fields)
        cls = list if type(first) is tuple else type(first)  # As default_collate has it.
        if self._device is None:
            mixed = mix(x, y) if cropped is None else self._draw(x, y, cropped).mix(x, y)
            return hand_over(selection.put(cls, fields, mixed))
        drawn = self._draw(x, y, cropped)
        record = hand_over(map_leaves(_stacked, rebuilt(cls, list(fields), list(fields.values()))))
        return DeferredBatch(record, selection, drawn, self._device)

    def _draw(self, x: Any, y: Any, cropped: ragged.Cropped | None) -> Drawn:
        """Check the batch and draw its plan, here on the host."""
        mix, rates = self._mix, self._mix.stream.rates.read()
        options, views, sizes, rng = cropped or (mix.program_options, None, None, None)
        cuts = cropped is not None or rates.cutmix_alpha > 0
        # Only ClassMix's draw does any work on the batch. The reference compiles nothing.
        backend = "auto" if mix.cut == "classes" else "reference"
        program, arrays = check_batch(
            for_programs(options, backend=backend), cuts, x, y, sizes=sizes
        )
        program.check_rates(rates)
        plan = program.draw(mix, rates, rng or mix.stream.advance(), arrays, views)
        return Drawn(options, cuts, plan, sizes, rates)

    def _gather(self, dense: list["_Leaf"]) -> tuple[list[Array], ragged.Cropped | None]:
        """A batch of each input and mask; with the views, if those had to be drawn to crop them."""
        mix, kind = self._mix, result_kind()
        paths = [leaf.path if mix.fields else () for leaf in dense]
        given = for_each(mix.layout, paths) if mix.fields else _layouts(mix.layout)
        pairs: list[Any] = [
            (leaf.values, MASK if leaf.rule == "mask" else layout)
            for leaf, layout in zip(dense, given, strict=False)
        ]
        if mix.crop is not None:
            arrays = [as_arrays(*pair)[0] for pair in pairs]
            if len({sample.shape for sample in arrays[0]}) > 1:
                return ragged.crop(mix, arrays, [leaf.rule for leaf in dense], paths, kind)
            pairs = [(each, None) for each in arrays]
        return [gather(each, kind, layout) for each, layout in pairs], None


class _Leaf(NamedTuple):
    rule: Any
    path: tuple[Any, ...]
    values: Sequence[Any]  # Of each sample.


def _layouts(layout: Any) -> Iterator[Any]:
    """For each input. The mixer refuses a tuple of the wrong length."""
    return chain(layout, repeat(None)) if type(layout) is tuple else repeat(layout)


def _split(
    rule: Any, values: Sequence[Any], path: tuple[Any, ...], found: list[_Leaf]
) -> Structure:
    """Add a field's leaves to `found`: it may have nested rules, or hold several inputs."""
    first = values[0]
    keys, is_dict = keys_of(first), not isinstance(first, tuple | list)
    if isinstance(rule, dict | tuple):
        keys = matching_keys(rule, first, path)
    elif rule != "inputs" or not keys or not (is_dict or is_sample(first[0])):
        found.append(_Leaf(rule, path, values))  # A list of numbers is one array.
        return None
    parts = tuple(
        _split(rule if rule == "inputs" else rule[key], column, (*path, key), found)
        for key, column in columns(values, keys).items()
    )
    return dict if is_dict else tuple, keys, parts


def _collated(leaf: _Leaf, dense: Iterator[Array], mix: Mixup) -> Any:
    if leaf.rule in (*DENSE, "inputs"):
        return next(dense)
    first = leaf.values[0]
    if leaf.rule == "objects" or (
        leaf.rule == "keep" and not (kind_of(first) or isinstance(first, Number))
    ):
        return list(leaf.values)
    stack = default_collate if leaf.rule in (None, "keep") else labels.stack
    return TORCH.like(named(leaf.path if mix.fields else (), stack, leaf.values), first)


def _stacked(leaf: Any) -> Any:
    return stacked(describe(leaf), leaf) if kind_of(leaf) else leaf
