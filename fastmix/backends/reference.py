"""The specification: all that fastmix computes, in operators that NumPy, torch and CuPy share.

The fast backends agree with it bit for bit. It also serves wherever they cannot.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import FLOATS, Array, Spec, describe
from ..arrays.strides import dense_strides
from ..fields.inputs import BLENDED, Input
from ..fields.labels import Labels
from ..plan import PlanData, distinct_rows, has_box
from ..views import MIRRORED, NOISE_BITS, NOISE_FACTORS, noise_table, reflected


def mix_inputs(field: Input, plan: PlanData, a: Array, b: Array) -> Array:
    spec, kind = replace(field.spec, shape=field.shape), field.spec.kind
    w, partner = weights(spec, field.cut, plan), _put(spec, plan.partner)
    if spec.dtype not in BLENDED:  # A mask, whose weights are all 0 or 1.
        return kind.xp.where(
            w == 1, moved(field, plan, a), kind.take(moved(field, plan, b), partner)
        )
    wide = "float64" if spec.dtype == "float64" else "float32"
    a, b = (moved(field, plan, kind.cast(x, wide)) for x in (a, b))
    erase = field.view and field.view.erase
    if erase == "before":
        a, b = (erased(field, spec, plan, normalized(field, x)) for x in (a, b))
        m = blend(spec, w, a, b[partner])
    else:  # Normalising once, after the blend, differs only in rounding.
        m = normalized(field, blend(spec, w, a, b[partner]))
        m = erased(field, spec, plan, m) if erase else m
    if field.dtype != "float64":
        m = kind.cast(m, "float32")
    if field.dtype not in FLOATS:
        m = kind.xp.round(m)  # To nearest, ties to even.
    return kind.permute(kind.cast(m, field.dtype), field.axes)


def normalized(field: Input, x: Array) -> Array:
    if field.constants is None:
        return x
    scale, shift = (_along(field.spec, field.channel or 0, c) for c in field.constants.T)
    return x * scale + shift


def moved(field: Input, plan: PlanData, x: Array) -> Array:
    """Each sample cropped, and then mirrored."""
    spec, view, views = field.spec, field.view, plan.views
    if view is None or views is None:
        return x
    index = [_along(spec, 0, np.arange(len(plan)))]
    inside: Any = True
    for axis, size in list(enumerate(field.shape))[1:]:
        mirrored = views.table[:, MIRRORED, None] & view.mirror[axis] != 0
        position = np.where(mirrored, np.arange(size)[::-1], np.arange(size))
        if view.crops and axis in field.cut:
            position += views.start[:, field.cut.index(axis), None]
        within = reflected(position, spec.shape[axis])
        shape = [n if i in (0, axis) else 1 for i, n in enumerate(field.shape)]
        index.append(_put(spec, within.reshape(shape)))
        inside = inside & _put(spec, ((position == within) | view.reflects).reshape(shape))
    fill = spec.kind.cast(_along(spec, view.channel or 0, view.fill), spec.dtype)
    return spec.kind.xp.where(
        inside, spec.kind.take(x, tuple(index)), spec.kind.cast(fill, describe(x).dtype)
    )


def erased(field: Input, spec: Spec, plan: PlanData, x: Array) -> Array:
    view, views = field.view, plan.views
    assert view is not None and views is not None
    if view.erased is not None:
        value = _along(spec, view.channel or 0, view.erased)
    else:
        order = sorted(range(len(spec.shape)), key=lambda axis: (axis != 0, axis != view.channel))
        hashed = _along(spec, 0, views.noise_key.astype(np.int64))
        for axis, step in list(enumerate(dense_strides(spec.shape, order, 1)))[1:]:
            hashed = hashed + _along(spec, axis, np.arange(spec.shape[axis]) * step)
        hashed = hashed * NOISE_FACTORS[0] & 0xFFFFFFFF
        hashed = (hashed ^ hashed >> 15) * NOISE_FACTORS[1] & 0xFFFFFFFF
        value = _put(spec, noise_table())[hashed >> (32 - NOISE_BITS)]
    return spec.kind.xp.where(_inside(spec, field.cut, views.erased), value, x)


def weights(spec: Spec, cut: tuple[int, ...], plan: PlanData) -> Array:
    """w: lam for a row that blends; for one that pastes, 0 inside its box and 1 outside."""
    w = _along(spec, 0, distinct_rows(plan.lam))
    if plan.box is None:
        return w
    box = distinct_rows(plan.box)
    outside = spec.kind.cast(~_inside(spec, cut, box), "float32")
    return spec.kind.xp.where(_along(spec, 0, has_box(box)), outside, w)


def pixel_weights(spec: Spec, cut: tuple[int, ...], plan: PlanData) -> Array:
    """w for each sample and each place on the cut axes."""
    shape = [size if axis in (0, *cut) else 1 for axis, size in enumerate(spec.shape)]
    return spec.kind.xp.broadcast_to(weights(spec, cut, plan), shape) * 1


def _inside(spec: Spec, axes: tuple[int, ...], box: np.ndarray) -> Array:
    inside: Any = True
    for index, axis in enumerate(axes):
        position = _along(spec, axis, np.arange(spec.shape[axis]))
        start, stop = (_along(spec, 0, box[:, index, end]) for end in (0, 1))
        inside = inside & (position >= start) & (position < stop)
    return inside


def blend(spec: Spec, w: Array, a: Array, b: Array) -> Array:
    """A weight of 1 or 0 copies, so that a NaN in the unused sample stays out."""
    where = spec.kind.xp.where
    with np.errstate(invalid="ignore", over="ignore"):
        return where(w == 1, a, where(w == 0, b, w * a + (1 - w) * b))


def mix_targets(field: Labels, plan: PlanData, a: Array, b: Array) -> Any:
    spec = describe(a, "labels")
    xp, lam = spec.kind.xp, plan.lam.copy()
    b = spec.kind.take(b, _put(spec, plan.partner))
    if field.mode == "pair":
        return b, _put(spec, lam)
    if field.rows:
        a, b = rows(field, spec, a), rows(field, spec, b)
    w = _put(spec, lam.reshape(-1, *[1] * (a.ndim - 1)))
    if field.mode == "nearest":
        return xp.where(w >= 0.5, a, b)
    if field.mode == "union":
        return xp.where(w == 1, a, xp.where(w == 0, b, xp.maximum(a, b)))
    return blend(spec, w, a, b)


def rows(field: Labels, spec: Spec, labels: Array) -> Array:
    """Smoothed float32 rows."""
    if not field.ids:
        return spec.kind.cast(labels, "float32").reshape(field.shape) * field.keep + field.floor
    ids = labels[:, None]
    one_hot = spec.kind.cast(ids == _put(spec, np.arange(field.shape[1])), "float32")
    smoothed = one_hot * field.keep + field.floor
    return smoothed if field.ignore is None else smoothed * (ids != field.ignore)


def _put(spec: Spec, values: np.ndarray) -> Array:
    return spec.kind.from_host(values, spec.device)


def _along(spec: Spec, axis: int, values: np.ndarray) -> Array:
    """`values`, shaped to broadcast along one axis of the input."""
    return _put(spec, values.reshape([-1 if i == axis else 1 for i in range(len(spec.shape))]))
