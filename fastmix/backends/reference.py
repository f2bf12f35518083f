"""The specification: all that fastmix computes, in operators that NumPy, torch and CuPy share.

The fast backends agree with it bit for bit. It also serves wherever they cannot.
"""

from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..arrays import FLOATS, Array, Spec, describe
from ..arrays.strides import dense_strides
from ..plan.data import (
    PlanData,
    boxes,
    distinct_rows,
    has_box,
    label_weights,
    partners,
    source_weights,
)
from ..plan.views import MIRRORED, NOISE_BITS, NOISE_FACTORS, noise_table, reflected
from .descriptions import BLENDED, Input, Labels


def mix_inputs(field: Input, plan: PlanData, a: Array, b: Array) -> Array:
    """out[i, p] = the sum over k of weight(i, k, p) * view(source[i, k])[p]."""
    spec, kind = replace(field.spec, shape=field.shape), field.spec.kind
    ws = weights(spec, field.cut, plan, plan.lam)
    if spec.dtype not in BLENDED:  # A mask, whose weights are all 0 or 1.
        return heaviest(
            spec, ws, sources(spec, field.cut, plan, *(moved(field, plan, x) for x in (a, b)))
        )
    wide = "float64" if spec.dtype == "float64" else "float32"
    a, b = (moved(field, plan, kind.cast(x, wide)) for x in (a, b))
    erase = field.view and field.view.erase
    if erase == "before":
        a, b = (erased(field, spec, plan, normalized(field, x)) for x in (a, b))
    m = blend(spec, ws, sources(spec, field.cut, plan, a, b))
    if erase != "before":  # Normalising once, after the blend, differs only in rounding.
        m = normalized(field, m)
    if erase == "after":
        m = erased(field, spec, plan, m)
    if field.dtype != "float64":
        m = kind.cast(m, "float32")
    if field.dtype not in FLOATS:
        m = kind.xp.round(m)  # To nearest, ties to even.
    return kind.permute(kind.cast(m, field.dtype), field.axes)


def sources(spec: Spec, cut: tuple[int, ...], plan: PlanData, a: Array, b: Array) -> list[Array]:
    """Each row's own sample, from `a`, and each of its partners, from `b`; moved, in a mosaic."""
    found = [a, *(spec.kind.take(b, _put(spec, partner)) for partner in partners(plan).T)]
    if plan.shift is None or not cut:
        return found
    index = [_along(spec, axis, np.arange(size)) for axis, size in enumerate(spec.shape)]
    for k, x in enumerate(found):
        place = index.copy()
        for axis, shift in zip(cut, plan.shift[:, k].T, strict=True):
            place[axis] = (index[axis] - _along(spec, 0, shift)) % spec.shape[axis]
        found[k] = spec.kind.take(x, tuple(place))
    return found


def normalized(field: Input, x: Array) -> Array:
    if field.constants is None:
        return x
    scale, bias = (_along(field.spec, field.channel or 0, c) for c in field.constants.T)
    return x * scale + bias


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
        for axis, stride in list(enumerate(dense_strides(spec.shape, order, 1)))[1:]:
            hashed = hashed + _along(spec, axis, np.arange(spec.shape[axis]) * stride)
        hashed = hashed * NOISE_FACTORS[0] & 0xFFFFFFFF
        hashed = (hashed ^ hashed >> 15) * NOISE_FACTORS[1] & 0xFFFFFFFF
        value = _put(spec, noise_table())[hashed >> (32 - NOISE_BITS)]
    return spec.kind.xp.where(_inside(spec, field.cut, views.erased), value, x)


def weights(spec: Spec, cut: tuple[int, ...], plan: PlanData, lam: np.ndarray) -> list[Array]:
    """Each source's: lam in a row that blends; in one that pastes, 1 where it shows, else 0."""
    if plan.mask is not None:
        mask = distinct_rows(plan.mask).transpose(0, *np.argsort(cut) + 1)
        shape = [size if axis in cut else 1 for axis, size in enumerate(spec.shape)][1:]
        own = spec.kind.cast(_put(spec, mask.reshape(len(mask), *shape)), "float32")
        return [own, 1 - own]
    blended = [_along(spec, 0, w) for w in source_weights(distinct_rows(lam)).T]
    if plan.box is None:
        return blended
    box = distinct_rows(plan.box)
    shown = [
        spec.kind.cast(_inside(spec, cut, each), "float32") for each in boxes(box).swapaxes(0, 1)
    ]
    pairs = zip([1 - sum(shown), *shown], blended, strict=True)
    return [spec.kind.xp.where(_along(spec, 0, has_box(box)), *pair) for pair in pairs]


def pixel_weights(spec: Spec, cut: tuple[int, ...], plan: PlanData) -> Array:
    """The weight of the own sample's labels, for each sample and each place on the cut axes."""
    shape = [size if axis in (0, *cut) else 1 for axis, size in enumerate(spec.shape)]
    return spec.kind.xp.broadcast_to(weights(spec, cut, plan, label_weights(plan))[0], shape) * 1


def _inside(spec: Spec, axes: tuple[int, ...], box: np.ndarray) -> Array:
    inside: Any = True
    for index, axis in enumerate(axes):
        position = _along(spec, axis, np.arange(spec.shape[axis]))
        start, stop = (_along(spec, 0, box[:, index, end]) for end in (0, 1))
        inside = inside & (position >= start) & (position < stop)
    return inside


def blend(spec: Spec, ws: list[Array], xs: list[Array]) -> Array:
    """A source with no weight adds -0, which changes nothing, so that a NaN in it stays out."""
    with np.errstate(invalid="ignore", over="ignore"):
        return reduce(
            add, (spec.kind.xp.where(w == 0, -0.0, w * x) for w, x in zip(ws, xs, strict=True))
        )


def heaviest(spec: Spec, ws: list[Array], xs: list[Array]) -> Array:
    """Of the sources, the one with most weight; the earlier on a tie."""
    xp, most, found = spec.kind.xp, ws[0], xs[0]
    for w, x in zip(ws[1:], xs[1:], strict=True):
        most, found = xp.maximum(most, w), xp.where(w > most, x, found)
    return found


def union(xp: Any, ws: Any, xs: list[Array]) -> Array:
    """The maximum over the sources whose weight is not 0."""
    found, has_any = xs[0], ws[0] != 0
    for w, x in zip(ws[1:], xs[1:], strict=True):
        found = xp.where(w == 0, found, xp.where(has_any, xp.maximum(found, x), x))
        has_any = has_any | (w != 0)
    return found


def mix_targets(field: Labels, plan: PlanData, a: Array, b: Array) -> Any:
    spec, lam = describe(a, "labels"), label_weights(plan)
    ys = sources(spec, (), plan, a, b)
    if field.mode == "pair":
        return ys[1], _put(spec, lam.copy())
    if field.rows:
        ys = [rows(field, spec, y) for y in ys]
    ws = [_put(spec, w.reshape(-1, *[1] * (ys[0].ndim - 1))) for w in source_weights(lam).T]
    if field.mode == "union":
        return union(spec.kind.xp, ws, ys)
    return (heaviest if field.mode == "nearest" else blend)(spec, ws, ys)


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
