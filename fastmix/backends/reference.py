"""The specification: all that fastmix computes, in operators that NumPy, torch and CuPy share.

The fast backends agree with it bit for bit. It also serves wherever they cannot.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import FLOATS, Array, Spec, describe
from ..jobs import InputJob, Runner, TargetJob
from ..plan import Plan, has_box


def mix_inputs(job: InputJob, plan: Plan, a: Array, b: Array) -> Array:
    spec, kind = job.spec, job.spec.kind
    wide = "float64" if spec.dtype == "float64" else "float32"
    a, b = kind.cast(a, wide), kind.cast(b, wide)[_put(spec, plan.partner)]
    m = blend(spec, weights(job, plan), a, b)
    if job.scale is not None and job.shift is not None:
        scale, shift = (_along(spec, job.channel or 0, c) for c in (job.scale, job.shift))
        m = m * scale + shift
    if job.dtype != "float64":
        m = kind.cast(m, "float32")
    if job.dtype not in FLOATS:
        m = kind.xp.round(m)  # To nearest, ties to even.
    return kind.permute(kind.cast(m, job.dtype), job.axes)


def weights(job: InputJob, plan: Plan) -> Array:
    """w: lam for a row that blends; for one that pastes, 0 inside its box and 1 outside."""
    spec = job.spec
    w = _along(spec, 0, plan._lam)
    if plan._box is None:
        return w
    outside = False
    for index, axis in enumerate(job.cut):
        position = _along(spec, axis, np.arange(spec.shape[axis]))
        start, stop = (_along(spec, 0, plan._box[:, index, end]) for end in (0, 1))
        outside = outside | (position < start) | (position >= stop)
    pastes = _along(spec, 0, has_box(plan._box))
    return spec.kind.xp.where(pastes, spec.kind.cast(outside, "float32"), w)


def blend(spec: Spec, w: Array, a: Array, b: Array) -> Array:
    """A weight of 1 or 0 copies, so that a NaN in the unused sample stays out."""
    where = spec.kind.xp.where
    with np.errstate(invalid="ignore"):
        return where(w == 1, a, where(w == 0, b, w * a + (1 - w) * b))


def mix_targets(job: TargetJob, plan: Plan, a: Array, b: Array) -> Any:
    spec = describe(a, "labels")
    xp, lam = spec.kind.xp, np.broadcast_to(plan._lam, len(plan)).copy()
    b = b[_put(spec, plan.partner)]
    if job.mode == "pair":
        return b, _put(spec, lam)
    if job.rows:
        a, b = rows(job, spec, a), rows(job, spec, b)
    w = _put(spec, lam.reshape(-1, *[1] * (a.ndim - 1)))
    if job.mode == "nearest":
        return xp.where(w >= 0.5, a, b)
    if job.mode == "union":
        return xp.where(w == 1, a, xp.where(w == 0, b, xp.maximum(a, b)))
    return blend(spec, w, a, b)


def rows(job: TargetJob, spec: Spec, labels: Array) -> Array:
    """Smoothed float32 rows."""
    if not job.ids:
        return spec.kind.cast(labels, "float32") * job.keep + job.floor
    ids = labels[:, None]
    one_hot = spec.kind.cast(ids == _put(spec, np.arange(job.shape[1])), "float32")
    smoothed = one_hot * job.keep + job.floor
    return smoothed if job.ignore is None else smoothed * (ids != job.ignore)


def _put(spec: Spec, values: np.ndarray) -> Array:
    return spec.kind.from_host(values, spec.device)


def _along(spec: Spec, axis: int, values: np.ndarray) -> Array:
    """`values`, shaped to broadcast along one axis of the input."""
    return _put(spec, values.reshape([-1 if i == axis else 1 for i in range(len(spec.shape))]))


def prepare(job: InputJob, targets: TargetJob | None) -> Runner:
    allocate = job.allocator()

    def run(plan: Plan, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        out = a if job.inplace else allocate()  # Which fixes the result's memory order.
        out[...] = mix_inputs(job, plan, a, b)
        return out, None if targets is None else mix_targets(targets, plan, y_a, y_b)

    return run


def reads(job: InputJob) -> bool:
    return True
