"""The collate hook."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import repeat
from typing import Any

import torch
from torch.utils.data import default_collate

from .. import backends, checks
from ..arrays import Kind
from ..arrays.gather import gather, is_sample
from ..arrays.samples import stacked
from ..arrays.torch import TORCH
from ..fields import labels
from ..fields.containers import columns, flatten, keys_of, map_leaves, rebuilt
from ..fields.selection import Selection
from ..mixup import Mixup
from ..options import for_programs
from ..program import check_batch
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

    __slots__ = ("_checking", "_device", "_mix", "_selection")

    def __init__(
        self, mix: Mixup, device: Any = None, *, inputs: Any = 0, labels: Hashable = 1
    ) -> None:
        self._mix, self._selection = checks.instance("mix", mix, Mixup), Selection(inputs, labels)
        self._device = None if device is None else torch.device(device)
        self._checking = for_programs(mix, backend="reference")
        if device is None:
            backends.warm_up(mix.backend)

    def __call__(self, samples: Sequence[Any]) -> Any:
        if not isinstance(samples, Sequence) or not samples:
            raise ValueError(f"expected a list of one or more samples, got {samples!r:.80}")
        mix, selection, first = self._mix, self._selection, samples[0]
        keys = selection.keys(first)
        fields = columns(samples, keys)
        layouts = iter(mix.layout) if isinstance(mix.layout, tuple) else repeat(mix.layout)
        for key in selection.inputs:
            fields[key] = _inputs(fields[key], result_kind(), layouts)
        if len(keys) > len(selection.named) and mix.stream.rates.read().mixes:
            selection.check_rest(first, keys, fields[selection.inputs[0]], batched=False)
        for key in keys:
            if key == selection.labels:
                fields[key] = TORCH.like(labels.stack(fields[key]), first[key])
            elif key not in selection.inputs:
                fields[key] = TORCH.like(default_collate(fields[key]), first[key])
        x, y = selection.take(fields)
        cls = list if type(first) is tuple else type(first)  # As default_collate has it.
        if self._device is None:
            return hand_over(selection.put(cls, fields, mix(x, y)))
        check_batch(self._checking, mix.stream.rates.read(), x, y)
        plan = mix.draw(flatten(x)[0][0].shape)
        record = hand_over(map_leaves(stacked, rebuilt(cls, keys, list(fields.values()))))
        return DeferredBatch(record, selection, mix.program_options, plan, self._device)


def _inputs(values: Sequence[Any], result: Kind, layouts: Iterator[str | None]) -> Any:
    """A batch, or a tuple or dict of batches if that is what each sample holds."""
    first = values[0]
    keys, is_dict = keys_of(first), not isinstance(first, tuple | list)
    if not keys or not (is_dict or is_sample(first[0])):  # A list of numbers is one array.
        return gather(values, result, next(layouts, None))
    batches = [_inputs(column, result, layouts) for column in columns(values, keys).values()]
    return rebuilt(dict if is_dict else tuple, keys, batches)
