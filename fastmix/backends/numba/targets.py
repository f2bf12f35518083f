"""The compiled loop that makes targets."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba import types

from ...arrays import Array, Spec
from ...arrays.strides import dense_allocator
from ...fields.labels import Labels
from ...plan import PlanData
from .. import reference
from .compiling import FloatRows, Floats, Ints, compiled, helper
from .memory import store

_BLEND, _UNION, _NEAREST = range(3)
_NO_ID = -(2**63)


def prepare(field: Labels, like: Spec) -> Callable[[PlanData, Array, Array], Any]:
    """The function takes labels as `fields.labels.checked` returns them."""
    if not field.rows:  # Picking labels is one indexing operation.
        return partial(reference.mix_targets, field)
    loop, width = target_loop(field.ids), math.prod(field.shape[1:])
    mode = {"blend": _BLEND, "union": _UNION, "nearest": _NEAREST}[field.mode]
    ignore = _NO_ID if field.ignore is None else field.ignore
    fixed = width, mode, np.array([field.keep, field.floor], np.float32), ignore
    allocate, address = dense_allocator(like, field.shape, "float32"), like.kind.address

    def make(plan: PlanData, a: Array, b: Array) -> Array:
        out = allocate()
        if not field.ids:
            a, b = a.reshape(len(a), width), b.reshape(len(b), width)
        loop(address(out), a, b, plan.partner, plan.lam, *fixed)
        return out

    return make


@helper
def _combine(mode: int, w: Any, own: Any, partner: Any) -> Any:
    if w == 1 or (mode == _NEAREST and w >= 0.5):
        return own
    if w == 0 or mode == _NEAREST:
        return partner
    return np.maximum(own, partner) if mode == _UNION else w * own + (np.float32(1) - w) * partner


@cache
def target_loop(ids: bool) -> Any:
    def mix_targets(
        out: int,
        a: FloatRows,
        b: FloatRows,
        partner: Ints,
        lam: Floats,
        width: int,
        mode: int,
        smoothing: Floats,
        ignore: int,
    ) -> None:
        keep, floor, zero = smoothing[0], smoothing[1], np.float32(0)
        for i in range(len(partner)):
            j, w, row = partner[i], lam[i], out + 4 * i * width
            if ids:
                off_a, off_b = zero if a[i] == ignore else floor, zero if b[j] == ignore else floor
                neither = _combine(mode, w, off_a, off_b)
                for c in range(width):
                    store(row, c, neither, "float32")
                for c in (a[i], b[j]):
                    if c != ignore:
                        own = keep + floor if c == a[i] else off_a
                        theirs = keep + floor if c == b[j] else off_b
                        store(row, c, _combine(mode, w, own, theirs), "float32")
            else:
                for c in range(width):
                    own, theirs = a[i, c] * keep + floor, b[j, c] * keep + floor
                    store(row, c, _combine(mode, w, own, theirs), "float32")

    id_type = types.Array(types.int64, 1, "C", readonly=True)
    return compiled(mix_targets, ids, **dict.fromkeys("ab" if ids else "", id_type))
