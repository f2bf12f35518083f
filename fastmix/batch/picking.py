"""A batch's rows of a field that holds a whole data set, at a cost that does not grow with that."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import describe, kind_of
from ..arrays.picked import Picked
from ..arrays.unstacked import stacked, typed_like
from .containers import holds_fields, keys_of, rebuilt


def is_lazy(value: Any) -> bool:
    """Whether it is an array that reads only what is asked for, as h5py's and Zarr's do."""
    return hasattr(value, "chunks") and hasattr(value, "shape")


def length(value: Any) -> int | None:
    if isinstance(value, str):
        return None
    if hasattr(value, "shape"):  # Zarr's arrays have no `len`.
        return value.shape[0] if value.shape else None
    return len(value) if hasattr(value, "__len__") else None


def pick(value: Any, index: np.ndarray, rows: int) -> Any:
    """`value[index]` by position. It has this many `rows`, or is a dict or tuple of such values."""
    if isinstance(value, Mapping) or (length(value) != rows and holds_fields(value)):
        keys = keys_of(value) or ()
        return rebuilt(type(value), keys, [pick(value[key], index, rows) for key in keys])
    if length(value) != rows:
        raise ValueError(f"index picks from {rows} rows, got {value!r:.80}")
    if kind_of(value) is not None:
        spec = describe(value)
        return typed_like(spec, stacked(spec, Picked(value, index)), value)
    if is_lazy(value):  # h5py takes each row once, and in ascending order.
        ascending, places = np.unique(index, return_inverse=True)
        return pick(read(value, ascending), places, len(ascending))
    if hasattr(value, "iloc"):  # pandas, whose brackets go by label.
        return value.iloc[index] if value.ndim > 1 else value.iloc[index].tolist()
    return [value[row] for row in index.tolist()]


def read(lazy: Any, index: np.ndarray) -> Any:
    array = lazy[index]
    return array if kind_of(array) else np.asarray(array)
