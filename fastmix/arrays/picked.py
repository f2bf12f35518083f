"""A batch that is some rows of a larger array, which are read where they lie."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .base import Array, Spec

MOST_ROWS = 2**31 - 1


class Picked(NamedTuple):
    """`array[index]`. The index is checked int64 on the host, unless the kernel will check it."""

    array: Array
    index: Array


def check_index_form(index: Spec) -> None:
    if len(index.shape) != 1 or not ("int" in index.dtype or index.shape == (0,)):
        raise TypeError(
            f"index must be a list of integers, got {index.dtype} of shape {index.shape}; "
            "flatten it, or turn a mask into positions with np.flatnonzero"
        )


def picked_spec(spec: Spec, index: Spec, rows: int, name: str) -> Spec:
    check_index_form(index)
    if spec.shape[:1] != (rows,) or rows > MOST_ROWS:
        raise ValueError(
            f"index picks from {min(rows, MOST_ROWS)} rows, but {name} has shape {spec.shape}; "
            "pass whole arrays of one length"
        )
    return replace(spec, shape=(index.shape[0], *spec.shape[1:]), picked_from=rows)


def checked_index(index: np.ndarray, rows: int) -> np.ndarray:
    wide = np.ascontiguousarray(index, np.int64)
    if len(wide):
        unsigned = wide.view(np.uint64)  # In which a negative index is too large.
        worst = int(unsigned.argmax())
        if unsigned.item(worst) >= rows:
            raise bad_index(worst, index[worst], rows)
    return wide


def bad_index(position: int, value: Any, rows: int) -> ValueError:
    return ValueError(
        f"index[{position}] is {value}, but the rows are 0 to {rows - 1}; mend the index"
    )
