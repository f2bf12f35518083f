"""The collate hook."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import torch

from .. import backends, checks, migrations
from ..arrays import describe, kind_of
from ..arrays.gather import MASK, as_arrays, gather, is_sample
from ..arrays.torch import TORCH
from ..arrays.unstacked import stacked
from ..batch import mistakes, shorthand
from ..batch.containers import keys_of
from ..batch.layouts import given_layouts
from ..batch.program import check_batch
from ..batch.rules import MaskRule
from ..batch.schema import Container, Schema, schema_for
from ..compat import eager
from ..mixup import Mixup, mix_leaves
from ..options import for_programs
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

    __slots__ = ("_device", "_keys", "_mix")

    def __init__(
        self, mix: Mixup, device: Any = None, *, inputs: Any = 0, labels: Hashable = 1
    ) -> None:
        self._mix = checks.instance("mix", mix, Mixup)
        self._keys = shorthand.checked_keys(mix.fields, inputs, labels)
        self._device = None if device is None else torch.device(device)
        if device is None:
            backends.warm_up(mix.backend)

    def __setstate__(self, pickled: Any) -> None:
        for name, value in migrations.loader_pickle(pickled).items():
            setattr(self, name, value)

    @eager
    def __call__(self, samples: Sequence[Any]) -> Any:
        if not isinstance(samples, Sequence) or not samples:
            raise ValueError(f"expected a list of one or more samples, got {samples!r:.80}")
        mix = self._mix
        schema, of_first = shorthand.of_record(mix.fields, self._keys, samples[0], _holds_inputs)
        leaves = schema.columns(samples)
        cropped = self._gather(schema, leaves)
        mistakes.check_unnamed(mix, schema, of_first, leaves[schema.first].shape)
        for leaf, field in enumerate(schema.fields):
            if not field.rule.is_dense:
                column = checks.naming(field.name, field.rule.stack, leaves[leaf])
                leaves[leaf] = TORCH.like(column, of_first[leaf])
        mistakes.check_no_length(mix, schema, leaves, cropped and cropped.sizes)
        schema = _of_batch(schema)

        if self._device is not None:
            drawn = self._draw(schema, leaves, cropped)
            leaves = [stacked(describe(x), x) if kind_of(x) else x for x in leaves]
            return DeferredBatch(hand_over(schema.rebuild(leaves)), drawn, self._device)
        if cropped is not None:
            return hand_over(self._draw(schema, leaves, cropped).mix(leaves))
        return hand_over(mix_leaves(mix, schema, leaves))

    def _gather(self, schema: Schema, leaves: list[Any]) -> ragged.Cropped | None:
        """Make each input's and mask's samples a batch. If they differ in size, crop them too."""
        mix, kind = self._mix, result_kind()
        layouts = given_layouts(mix, schema)
        layouts |= {leaf: MASK for leaf in layouts if schema.fields[leaf].rule is MaskRule}
        if mix.crop is not None:
            for leaf, layout in layouts.items():
                leaves[leaf], _ = as_arrays(leaves[leaf], layout)
            if len({sample.shape for sample in leaves[schema.dense[0]]}) > 1:
                return ragged.crop(mix, schema, leaves, kind)
        for leaf, layout in layouts.items():
            leaves[leaf] = gather(leaves[leaf], kind, layout)
        return None

    def _draw(self, schema: Schema, leaves: list[Any], cropped: ragged.Cropped | None) -> Drawn:
        """Check the batch and draw its plan, here on the host."""
        mix, rates = self._mix, self._mix.stream.rates.read()
        options, views, sizes, rng = cropped or (mix.program_options, None, None, None)
        # Only these draws do any work on the batch. The reference compiles nothing.
        backend = "auto" if mix.cut in ("classes", "instances") else "reference"
        for_checks = for_programs(options, backend=backend)
        program, arrays = check_batch(for_checks, schema, leaves, rates, sizes=sizes)
        plan = program.draw(mix, rates, rng or mix.stream.advance(), arrays, views)
        return Drawn(options, schema, rates, sizes, plan)


def _holds_inputs(value: Any) -> bool:
    """Whether a sample's field is a container of inputs. A list of numbers is one input."""
    if isinstance(value, tuple | list):
        return bool(value) and is_sample(value[0])
    return bool(keys_of(value))


@lru_cache(256)
def _of_batch(of_sample: Schema) -> Schema:
    return schema_for(of_sample.fields, _as_collated(of_sample.root), False)


def _as_collated(part: Any, is_root: bool = True) -> Any:
    """A tuple becomes a list, as with default_collate. An inner list would look like samples."""
    if isinstance(part, int):
        return part
    cls = part.cls
    if is_root:
        cls = list if cls is tuple else cls
    elif cls is not dict:
        cls = tuple
    return Container(cls, part.keys, tuple(_as_collated(inner, False) for inner in part.parts))
