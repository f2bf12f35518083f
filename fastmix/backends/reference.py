"""The specification: all that fastmix computes, in operators that NumPy, torch and CuPy share.

The fast backends agree with it bit for bit. It also serves wherever they cannot.
"""

from typing import Any

import numpy as np

from ..arrays import FLOATS, Array, Spec, describe
from ..fields.inputs import BLENDED, Input
from ..fields.labels import Labels
from ..plan import PlanData, distinct_rows, has_box


def mix_inputs(field: Input, plan: PlanData, a: Array, b: Array) -> Array:
    spec, kind = field.spec, field.spec.kind
    w, partner = weights(spec, field.cut, plan), _put(spec, plan.partner)
    if spec.dtype not in BLENDED:  # A mask, whose weights are all 0 or 1.
        return kind.xp.where(w == 1, a, b[partner])
    wide = "float64" if spec.dtype == "float64" else "float32"
    m = blend(spec, w, kind.cast(a, wide), kind.cast(b, wide)[partner])
    if field.constants is not None:
        scale, shift = (_along(spec, field.channel or 0, c) for c in field.constants.T)
        m = m * scale + shift
    if field.dtype != "float64":
        m = kind.cast(m, "float32")
    if field.dtype not in FLOATS:
        m = kind.xp.round(m)  # To nearest, ties to even.
    return kind.permute(kind.cast(m, field.dtype), field.axes)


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
    with np.errstate(invalid="ignore"):
        return where(w == 1, a, where(w == 0, b, w * a + (1 - w) * b))


def mix_targets(field: Labels, plan: PlanData, a: Array, b: Array) -> Any:
    spec = describe(a, "labels")
    xp, lam = spec.kind.xp, plan.lam.copy()
    b = b[_put(spec, plan.partner)]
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
