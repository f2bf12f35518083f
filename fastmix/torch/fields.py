"""Where the inputs and the labels are in a sample or a batch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from ..arrays.torch import TORCH


class Fields:
    """Positions or keys. `inputs` may be a tuple of them, and `labels` None."""

    def __init__(self, inputs: Any, labels: Hashable) -> None:
        self._several = isinstance(inputs, tuple | list)
        self.inputs = tuple(inputs) if self._several else (inputs,)
        self.labels = labels
        self.named = self.inputs if labels is None else (*self.inputs, labels)
        if not self.inputs or len(set(self.named)) < len(self.named):
            raise ValueError(
                f"inputs and labels must name different fields, got {inputs!r} and {labels!r}"
            )

    def keys(self, record: Any) -> list[Any]:
        """All of the record's keys or positions; refuses one that lacks a named field."""
        if not isinstance(record, tuple | list | Mapping):
            raise TypeError(
                f"expected a tuple, list or dict that holds the fields {self.named}, "
                f"got {type(record).__name__}"
            )
        keys = list(record) if isinstance(record, Mapping) else list(range(len(record)))
        for key in self.named:
            if key not in keys:
                raise ValueError(
                    f"there is no field {key!r} among {keys}; name the right ones with inputs= "
                    "and labels=, or pass labels=None"
                )
        return keys

    def take(self, record: Any) -> tuple[Any, Any]:
        """The inputs and the labels, as a mixer takes them."""
        inputs = tuple(record[key] for key in self.inputs)
        labels = None if self.labels is None else record[self.labels]
        if self.labels is not None and labels is None:
            raise ValueError(f"field {self.labels!r} is None; pass labels=None for no labels")
        if not self._several and isinstance(inputs[0], tuple | list):  # Several in one field.
            if isinstance(labels, tuple | list) and len(labels) == len(inputs[0]):
                labels = tuple(labels)  # Which the mixer knows for unstacked samples.
            return tuple(inputs[0]), labels
        return inputs if self._several else inputs[0], labels

    def put(self, record: Any, mixed: Any) -> Any:
        """A copy of the record, with what the mixer returned in the named fields."""
        inputs, *targets = (mixed,) if self.labels is None else mixed
        values = (*(inputs if self._several else (inputs,)), *targets)
        new = dict(zip(self.named, values, strict=True))
        keys = record if isinstance(record, Mapping) else range(len(record))
        return rebuilt(record, {key: new.get(key, record[key]) for key in keys})


def rebuilt(like: Any, values: dict[Any, Any]) -> Any:
    """A dict, named tuple, tuple or list, as `like` is."""
    if isinstance(like, Mapping):
        return values
    return getattr(like, "_make", tuple if isinstance(like, tuple) else list)(values.values())


def each_tensor(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """`value` with `function` applied to the tensors in it; NumPy and CuPy arrays become ones."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value = TORCH.from_host(value.astype(value.dtype.name, copy=False), "cpu")
    elif type(value).__module__ == "cupy":
        value = from_dlpack(value)
    if isinstance(value, torch.Tensor):
        return function(value)
    if not isinstance(value, tuple | list | Mapping):
        return value
    items = value.items() if isinstance(value, Mapping) else enumerate(value)
    return rebuilt(value, {key: each_tensor(function, item) for key, item in items})
