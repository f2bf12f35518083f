"""The collate hook."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any

import torch
from torch.utils.data import default_collate

from .. import backends, labels
from ..arrays import Samples
from ..call import Call, mix_batch
from ..mixup import Mixup, check_mixer
from .deferred import DeferredBatch
from .fields import Fields, rebuilt
from .samples import by_field, gather
from .shared import batch_memory


class Collate:
    """A DataLoader's `collate_fn` that stacks and mixes in one pass.

    Args:
        mix: the mixer.
        device: if given, the worker only stacks, checks and draws. The batch is uploaded and mixed
            on this device when the training loop unpacks it.
        inputs: the position or key of the input in a sample, or a tuple of them.
        labels: that of the label, or None. Other fields are collated as usual.
    """

    __slots__ = ("_checking", "_device", "_fields", "_mix")

    def __init__(
        self, mix: Mixup, device: Any = None, *, inputs: Any = 0, labels: Hashable = 1
    ) -> None:
        self._mix, self._fields = check_mixer(mix), Fields(inputs, labels)
        self._device = None if device is None else torch.device(device)
        self._checking = mix._options.changed(backend="reference")
        if device is None:
            backends.warm_up(mix._options)

    def __call__(self, samples: Sequence[Any]) -> Any:
        if not len(samples):
            raise ValueError("there are no samples to collate, so their shape is unknown")
        options, fields, first = self._mix._options, self._fields, samples[0]
        columns = by_field(samples, fields.keys(first))
        each = options.layout if isinstance(options.layout, tuple) else repeat(options.layout)
        layouts = iter(each)
        with batch_memory() as (kind, hand_over):
            for key in fields.inputs:
                columns[key] = gather(columns[key], kind, layouts)
            for key, column in columns.items():
                if key == fields.labels:
                    columns[key] = labels.stacked(column)
                elif key not in fields.inputs:
                    columns[key] = default_collate(column)
            record = rebuilt(list(first) if type(first) is tuple else first, columns)
            x, y = fields.take(record)
            if self._device is None:
                mixed = mix_batch(options, self._mix._state.advance, x, y)
                return hand_over(fields.put(record, mixed))
            plan = Call(self._checking, self._mix._state.advance, x, y).plan()
            record = hand_over(_stacked(record))
            return DeferredBatch(record, fields, options, plan, self._device)


def _stacked(value: Any) -> Any:
    if isinstance(value, tuple | list | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return rebuilt(value, {key: _stacked(item) for key, item in items})
    return value.stack() if isinstance(value, Samples) else value
