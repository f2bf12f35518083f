"""A whole data set, in the form that `Batches` picks from."""

from numbers import Number
from typing import Any

import numpy as np

from ..arrays import kind_of
from .containers import holds_fields, keys_of, rebuilt
from .picking import is_lazy, read
from .rules import stacking
from .schema import Field, Schema


def prepare(schema: Schema, leaves: list[Any], device: Any) -> tuple[Any, int]:
    """The data, and how many samples it has. A list becomes an array if it can."""
    lengths: list[int] = []

    def kept(field: Field, value: Any) -> Any:
        if holds_fields(value):
            keys = keys_of(value) or ()
            return rebuilt(type(value), keys, [kept(field, value[key]) for key in keys])
        is_list = isinstance(value, tuple | list)
        if is_list and not field.rule.is_array and not all(isinstance(x, Number) for x in value):
            lengths.append(len(value))
            return value
        array = value if kind_of(value) or is_lazy(value) else stacking.stack(value)
        if not array.shape:
            raise TypeError(
                f"field {field.path[0]!r} of data must be an array of samples, got {value!r:.80}"
            )
        lengths.append(array.shape[0])
        if device is None:
            return array
        return _ReadToDevice(array, device) if is_lazy(array) else _on_device(array, device)

    data = schema.rebuild(list(map(kept, schema.fields, leaves)))
    if len(set(lengths)) > 1:
        raise ValueError(f"the arrays in data must be equally long, got lengths {lengths}")
    return data, lengths[0]


class _ReadToDevice:
    """A lazy array whose rows go to a device as they are read."""

    def __init__(self, array: Any, device: Any) -> None:
        self._array, self._device = array, device
        self.shape, self.chunks = array.shape, array.chunks

    def __getitem__(self, index: np.ndarray) -> Any:
        return _on_device(read(self._array, index), self._device)


def _on_device(array: Any, device: Any) -> Any:
    from ..arrays.torch import upload

    return upload(array, device)
