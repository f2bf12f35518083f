"""Check a plan: a user's values by themselves, and then against a batch."""

from typing import Any

import numpy as np

from ..arrays import NUMPY, Array, kind_of
from .data import (
    MOST_SOURCES,
    Frame,
    PlanData,
    as_lam,
    distinct_rows,
    each_row,
    has_box,
    mean_of,
    share_outside,
)

_SHARE_TOLERANCE = 1e-6  # float32 rounding, and no more.
_MOST_LAM = 2**64  # Beyond 0..1. Any bound that keeps it finite in float32 would do.


def checked_plan(partner: Any, lam: Any, box: Any, mask: Any, label_lam: Any) -> PlanData:
    """A plan from a user's values, which are copied."""
    partner = _checked_partner(partner)
    size, shape = len(partner), partner.shape
    if lam is None and box is None and mask is None:
        raise ValueError("a plan needs lam, to blend, or box or mask, to paste; got neither")
    if box is not None and mask is not None:
        raise ValueError("a plan has box or mask, got both; draw the box into the mask")
    if shape[1:] > (1,) and (box is not None or mask is not None):
        raise ValueError(
            f"box and mask paste one partner, but partner has shape {shape}; give shape ({size},)"
        )
    if label_lam is not None:
        label_lam = _checked_lam("label_lam", label_lam, shape, _LABEL_ADVICE)
    if lam is not None:
        is_free = label_lam is not None and box is None and mask is None
        lam = _checked_lam("lam", lam, shape, None if is_free else _LAM_ADVICE)
    box = None if box is None else _checked_box(box, size)
    if mask is not None:
        mask, given = _checked_mask(mask, size), lam
        lam = mean_of(mask)
        _check_share(given, lam, "is the mean of its mask")
    return PlanData(
        partner[:, 0] if shape[1:] == (1,) else partner,
        each_row(lam, size),
        each_row(box, size),
        () if mask is None else mask.shape[1:],
        mask=each_row(mask, size),
        label_lam=each_row(label_lam, size),
    )


def fitted(plan: PlanData, frame: Frame) -> PlanData:
    """The plan, checked against a batch, with its boxes clipped and their lam filled in."""
    size, extent = frame.size, frame.extent
    if size != len(plan):
        raise ValueError(
            f"the plan has {len(plan)} rows, but the batch has {size} samples; "
            "make a plan for each batch"
        )
    views = plan.views
    has_boxes = views and (views.crop or (views.erases and extent))
    if views and has_boxes and (views.source, plan.extent) != (frame.source, extent):
        raise ValueError(
            f"the plan's views take sizes {views.source} to {plan.extent}, but this call "
            f"takes {frame.source} to {extent}; check layout=, or resize before mixing"
        )
    if extent == plan.extent or (plan.box is None and plan.mask is None):
        return plan
    if plan.box is None:
        raise ValueError(
            f"the plan's mask has sizes {plan.extent}, but the input's cut axes have sizes "
            f"{extent}; give it the shape {(size, *extent)} or {(1, *extent)}, or check layout="
        )
    if plan.extent or len(extent) != plan.box.shape[1]:
        made = f"sizes {plan.extent}" if plan.extent else f"{plan.box.shape[1]} axes"
        raise ValueError(
            f"the plan's boxes are for {made}, but the input's cut axes have sizes {extent}; "
            "check layout=, or give other resolutions and rows of labels their rules in fields="
        )
    given = distinct_rows(plan.box)
    box = np.clip(given, 0, np.array(extent, np.int32)[:, None])
    lam = as_lam(share_outside((box[..., 1] - box[..., 0]).T * 1.0, extent))
    if plan.lam is not None:
        lam = np.where(has_box(given), lam, distinct_rows(plan.lam))
        _check_share(plan.lam, lam, "of the sample lies outside its box")
    return plan.but(lam=each_row(lam, size), box=each_row(box, size), extent=extent)


def _check_share(lam: np.ndarray | None, share: np.ndarray, what: str) -> None:
    if lam is not None and (wrong := np.abs(lam - share) > _SHARE_TOLERANCE).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"lam[{row}] is {lam[row % len(lam)]:g}, but {share[row % len(share)]:g} {what}; "
            "leave lam out, or give that share. label_lam= weighs the labels otherwise"
        )


def _numbers(name: str, values: Any, kinds: str, noun: str) -> np.ndarray:
    if getattr(values, "requires_grad", False):
        raise ValueError(f"{name} requires grad, but a plan is constant; detach it")
    array = (kind_of(values) or NUMPY).to_host(values)
    if array.size and array.dtype.kind not in kinds:
        raise TypeError(f"{name} must be {noun}, got {array.dtype}")
    return array


def _refuse_rows(name: str, values: Array, bad: Array, allowed: str, advice: str = "") -> None:
    if bad.any():
        row = int(bad.reshape(len(bad), -1).any(axis=1).argmax())
        raise ValueError(f"{name}[{row}] must be {allowed}, got {values[row].tolist()}{advice}")


def _checked_partner(partner: Any) -> np.ndarray:
    array = _numbers("partner", partner, "iu", "integers").astype(np.int64, order="C")
    if array.ndim not in (1, 2) or not all(0 < count < MOST_SOURCES for count in array.shape[1:]):
        raise ValueError(
            f"partner must have shape (B,), or (B, K - 1) for 2 to {MOST_SOURCES} sources, "
            f"got {array.shape}"
        )
    _refuse_rows("partner", array, (array < 0) | (array >= len(array)), f"0 to {len(array) - 1}")
    return array


_LAM_ADVICE = "; to extrapolate a blend, give the labels their own weights with label_lam="
_LABEL_ADVICE = "; a regression target that is to extrapolate goes in as a further input"


def _checked_lam(name: str, lam: Any, partners: tuple[int, ...], advice: str | None) -> np.ndarray:
    """`advice` is for a value beyond 0..1; None allows that."""
    array, size = _numbers(name, lam, "iuf", "numbers"), partners[0]
    count = (*partners, 1)[1] + 1
    is_own = count == 2 and array.shape in ((), (size,))
    if not is_own and (len(partners) == 1 or array.shape not in ((count,), (size, count))):
        one = f"of shape ({count},)" if partners[1:] else "a number"
        raise ValueError(
            f"{name} must be {one} or have shape {(size, count) if partners[1:] else (size,)}, as "
            f"partner has shape {partners}; got shape {array.shape}"
        )
    array = array.reshape((-1,) if is_own else (-1, count)).astype(np.float64)
    if advice is None:
        _refuse_rows(name, array, ~(np.abs(array) < _MOST_LAM), "finite")
    else:
        _refuse_rows(name, array, ~((array >= 0) & (array <= 1)), "from 0 to 1", advice)
    if not is_own:
        slack = 2 * _SHARE_TOLERANCE * np.abs(array).sum(axis=1)
        _refuse_rows(name, array, np.abs(array.sum(axis=1) - 1) > slack, "weights that sum to 1")
    return as_lam(array[:, 0] if count == 2 and not is_own else array).copy()


def _checked_box(box: Any, size: int) -> np.ndarray:
    array = _numbers("box", box, "iu", "integers")
    if array.shape[:-2] not in ((), (size,)) or array.shape[-2:] not in ((1, 2), (2, 2), (3, 2)):
        raise ValueError(
            f"box must have shape ({size}, cut axes, 2) or (cut axes, 2), with 1 to 3 cut axes, "
            f"got {array.shape}"
        )
    array = array.reshape(-1, *array.shape[-2:])
    _refuse_rows("box", array, array[..., 1] < array[..., 0], "(start, stop) ranges")
    return np.clip(array.astype(np.int64), -(2**31), 2**31 - 1).astype(np.int32, order="C")


def _checked_mask(mask: Any, size: int) -> np.ndarray:
    """bool if it only pastes, which also suits fields of ids; else float32."""
    array = _numbers("mask", mask, "biuf", "bools or numbers")
    if not 2 <= array.ndim <= 4 or len(array) not in (1, size) or 0 in array.shape[1:]:
        raise ValueError(
            f"mask must have shape ({size}, *cut sizes) or (1, *cut sizes), with 1 to 3 cut axes "
            f"and no channel axis, got {array.shape}"
        )
    if array.dtype == bool or ((array == 0) | (array == 1)).all():
        return np.not_equal(array, 0, order="C")
    if (bad := ~((array >= 0) & (array <= 1))).any():
        raise ValueError(
            f"mask[{np.argwhere(bad)[0, 0]}] holds {array[bad][0]}, but weights are from 0 to 1; "
            "for a mask of ids or of 0 and 255, compare it, as in mask == 0"
        )
    return np.ascontiguousarray(as_lam(array))
