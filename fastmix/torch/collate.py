"""The collate hook."""

from collections.abc import Hashable, Sequence
from itertools import chain, repeat
from typing import Any

import torch
from torch.utils.data import default_collate

from .. import backends, checks
from ..arrays import Array, describe
from ..arrays.gather import as_arrays, gather, is_sample
from ..arrays.torch import TORCH
from ..arrays.unstacked import stacked
from ..fields import labels
from ..fields.containers import Structure, columns, keys_of, map_leaves, rebuilt, unflatten
from ..fields.selection import Selection
from ..mixup import Mixup
from ..options import Options, for_programs
from ..plan import PlanData
from ..program import apply_plan, check_batch
from . import ragged
from .deferred import DeferredBatch
from .shared import hand_over, result_kind


class Collate:
    """A DataLoader's `collate_fn` that stacks and mixes in one pass.

    Args:
        mix: the mixer.
        device: if given, the worker only stacks, checks and draws. The batch is uploaded and mixed
            on this device when the training loop unpacks it.
        inputs: the position or key of the input in a sample, or a tuple of them.
        labels: that of the label, or None. Other fields are collated as usual.
    """

    __slots__ = ("_device", "_mix", "_selection")

    def __init__(
        self, mix: Mixup, device: Any = None, *, inputs: Any = 0, labels: Hashable = 1
    ) -> None:
        self._mix, self._selection = checks.instance("mix", mix, Mixup), Selection(inputs, labels)
        self._device = None if device is None else torch.device(device)
        if device is None:
            backends.warm_up(mix.backend)

    def __call__(self, samples: Sequence[Any]) -> Any:
        if not isinstance(samples, Sequence) or not samples:
            raise ValueError(f"expected a list of one or more samples, got {samples!r:.80}")
        mix, selection, first = self._mix, self._selection, samples[0]
        keys = selection.keys(first)
        fields = columns(samples, keys)
        values: list[Sequence[Any]] = []
        structures = [_split(fields[key], values) for key in selection.inputs]
        batches, options, plan = self._gather(values)
        remaining = iter(batches)
        for key, structure in zip(selection.inputs, structures, strict=True):
            fields[key] = unflatten(structure, remaining)
        if len(keys) > len(selection.named) and mix.changes_pixels():
            selection.check_rest(first, keys, batches[0], batched=False)
        for key in keys:
            if key == selection.labels:
                fields[key] = TORCH.like(labels.stack(fields[key]), first[key])
            elif key not in selection.inputs:
                fields[key] = TORCH.like(default_collate(fields[key]), first[key])
        x, y = selection.take(fields)
        cls = list if type(first) is tuple else type(first)  # As default_collate has it.
        if self._device is None:
            mixed = mix(x, y) if plan is None else apply_plan(options, plan, x, y)
            return hand_over(selection.put(cls, fields, mixed))

        rates = mix.stream.rates.read()
        checking = for_programs(options, backend="reference")
        check_batch(checking, rates.cutmix_alpha > 0, x, y)[0].check_rates(rates)
        plan = mix.draw(batches[0].shape) if plan is None else plan
        for key in selection.inputs:
            fields[key] = map_leaves(lambda batch: stacked(describe(batch), batch), fields[key])
        record = hand_over(rebuilt(cls, keys, list(fields.values())))
        return DeferredBatch(record, selection, options, plan, self._device)

    def _gather(self, values: list[Sequence[Any]]) -> tuple[list[Array], Options, PlanData | None]:
        """A batch of each input, and the options for them; with a plan if that is drawn already."""
        mix, kind = self._mix, result_kind()
        given = chain(mix.layout, repeat(None)) if type(mix.layout) is tuple else repeat(mix.layout)
        pairs: list[Any] = list(zip(values, given, strict=False))
        if mix.crop is not None:
            arrays = [as_arrays(*pair)[0] for pair in pairs]
            if len({sample.shape for sample in arrays[0]}) > 1:
                return ragged.crop(mix, arrays, kind)
            pairs = [(each, None) for each in arrays]
        return [gather(each, kind, layout) for each, layout in pairs], mix.program_options, None


def _split(values: Sequence[Any], found: list[Sequence[Any]]) -> Structure:
    """Add each input's values to `found`: a sample's field may be a tuple or dict of inputs."""
    first = values[0]
    keys, is_dict = keys_of(first), not isinstance(first, tuple | list)
    if not keys or not (is_dict or is_sample(first[0])):  # A list of numbers is one array.
        found.append(values)
        return None
    parts = tuple(_split(column, found) for column in columns(values, keys).values())
    return dict if is_dict else tuple, keys, parts
