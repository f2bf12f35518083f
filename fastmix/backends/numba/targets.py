"""The compiled loop that makes targets."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from ...arrays import Array, Spec
from ...arrays.strides import dense_allocator
from ...plan.data import PlanData, label_weights
from .. import reference
from ..descriptions import Labels
from .compiling import FloatRows, Floats, IntRows, Ints, Weights, compiled, inlined
from .memory import AHEAD, MOST_CACHED_ROWS, load, prefetch, store, store_16

_BLEND, _UNION, _NEAREST = range(3)
_MODES = {"blend": _BLEND, "union": _UNION, "nearest": _NEAREST}
_NO_ID = -(2**63)


def warm_up() -> None:
    """Most of the time of a first call goes to setting Numba up, whichever loop it is for."""
    target_loop(True, _BLEND, True)


def prepare(field: Labels, like: Spec) -> Callable[[PlanData, Array, Array], Any]:
    """The function takes labels as `checked_labels` returns them."""
    if not field.rows:  # Picking labels is one indexing operation.
        return partial(reference.mix_targets, field)
    width, ignore = math.prod(field.shape[1:]), _NO_ID if field.ignore is None else field.ignore
    fixed = width, np.array([field.keep, field.floor], np.float32), ignore
    allocate, address = dense_allocator(like, field.shape, "float32"), like.kind.address
    ids, mode = field.ids, _MODES[field.mode]

    def make(plan: PlanData, a: Array, b: Array) -> Array:
        out, lam = allocate(), label_weights(plan)
        if not ids:
            a, b = a.reshape(len(a), width), b.reshape(len(b), width)
        target_loop(ids, mode, lam.ndim == 1)(address(out), a, b, plan.partner, lam, *fixed)
        return out

    return make


@inlined
def _joined(mode: int, so_far: Any, most: Any, w: Any, value: Any) -> Any:
    """With one source more. `most` is the greatest weight among those before it."""
    if mode == _BLEND:
        joined = w * value if most == 0 else so_far + w * value
    elif mode == _UNION:
        joined = value if most == 0 else np.maximum(so_far, value)
    else:
        joined = value if w > most else so_far
    return so_far if w == 0 else joined


@cache
def target_loop(ids: bool, mode: int, is_pair: bool) -> Any:
    def mix_targets(
        out: int,
        a: FloatRows,
        b: FloatRows,
        partner: IntRows,
        lam: Weights,
        width: int,
        smoothing: Floats,
        ignore: int,
    ) -> None:
        keep, floor, zero = smoothing[0], smoothing[1], np.float32(0)
        sources, end = 2 if is_pair else lam.shape[1], out + 4 * len(lam) * width

        def label(i: int, k: int) -> Any:
            return a[i] if k == 0 else b[partner[i] if is_pair else partner[i, k - 1]]

        def weight(i: int, k: int) -> Any:
            return (np.float32(1) - lam[i] if k else lam[i]) if is_pair else lam[i, k]

        def entry(i: int, c: int) -> Any:
            """Of class `c`, from ids."""
            found = most = zero
            for k in range(sources):
                y, w = label(i, k), weight(i, k)
                value = zero if y == ignore else keep + floor if y == c else floor
                found, most = _joined(mode, found, most, w, value), max(most, w)
            return found

        for i in range(len(lam)):
            row, most = out + 4 * i * width, zero
            if ids and is_pair and len(lam) > max(MOST_CACHED_ROWS, i + AHEAD):
                prefetch(np.int64(b.ctypes.data) + partner[i + AHEAD] * b.strides[0])
            if ids:
                _fill(row, width, entry(i, -1), end)
            for k in range(sources):
                y, w = label(i, k), weight(i, k)
                if not ids:
                    for c in range(width):
                        so_far, value = load(row, c, "float32"), y[c] * keep + floor
                        store(row, c, _joined(mode, so_far, most, w, value), "float32")
                    most = max(most, w)
                elif y != ignore:
                    store(row, y, entry(i, y), "float32")

    hints: dict[str, Any] = {"a": Ints, "b": Ints} if ids else {}
    hints |= {"partner": Ints, "lam": Floats} if is_pair else {}
    # It is over sooner than a busy thread would hand the GIL back.
    return compiled(mix_targets, ids, mode, is_pair, nogil=False, **hints)


@inlined
def _fill(row: int, width: int, value: Any, end: int) -> None:
    """While there is room before `end`, the last store runs on into later rows."""
    c = 0
    while c < width and row + 4 * (c + 16) <= end:
        store_16(row + 4 * c, value)
        c += 16
    while c < width:
        store(row, c, value, "float32")
        c += 1
