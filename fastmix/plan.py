"""Who is mixed with whom, and how: plain data, and its validation."""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .arrays import NUMPY, Array, kind_of
from .views import Views

_SHARE_TOLERANCE = 1e-6  # float32 rounding, and no more.
_LEAST_LAM = 2**-64  # A GPU takes a denormal for 0, so a tiny lam is made 0 for every backend.


class Frame(NamedTuple):
    """What a draw must know of a batch."""

    size: int
    extent: tuple[int, ...] = ()  # The sizes of the cut axes, if anything needs them.
    source: tuple[int, ...] = ()  # The same before the crop.
    # Partners come from a second batch, where a sample's own index is a partner like any other.
    second: bool = False
    cell: int = 1  # Boxes and crops are drawn on a grid of this step, that of the coarsest field.


class PlanData:
    """One row a sample. Where one lam or box serves all rows, its stride is 0.

    Attributes:
        partner: `(B,)` int64.
        lam: `(B,)` float32; None if only boxes were given, whose share depends on the input.
        box: `(B, cut axes, 2)` int32, or None if nothing is pasted.
        extent: the sizes of the cut axes that the plan was made for, if any.
        cycles: if the pairing was drawn as cycles of one length, a row for each, in which every
            sample is followed by its partner and the first comes again at the end.
        views: each sample's crop, mirror and erased box, if the mixer has those options.
    """

    # It is no dataclass, as frameworks would rebuild one that is in a batch.
    __slots__ = ("box", "cycles", "extent", "lam", "partner", "views")

    def __init__(
        self,
        partner: np.ndarray,
        lam: Array,
        box: np.ndarray | None = None,
        extent: tuple[int, ...] = (),
        cycles: np.ndarray | None = None,
        views: Views | None = None,
    ) -> None:
        self.partner, self.lam, self.box = partner, lam, box
        self.extent, self.cycles, self.views = extent, cycles, views

    def but(self, **changes: Any) -> "PlanData":
        """Plain data with some attributes changed."""
        return PlanData(**{name: getattr(self, name) for name in PlanData.__slots__} | changes)

    def __len__(self) -> int:
        return len(self.partner)

    def __reduce__(self) -> tuple[Any, ...]:
        rows = (None if part is None else distinct_rows(part) for part in (self.lam, self.box))
        return _unpickled, (type(self), self.partner, *rows, self.extent, self.cycles, self.views)


def _unpickled(cls: type[PlanData], partner: np.ndarray, lam: Any, box: Any, *rest: Any) -> Any:
    size = len(partner)
    return read_only(cls, PlanData(partner, each_row(lam, size), each_row(box, size), *rest))


def read_only(target: Any, data: PlanData) -> Any:
    """Fill a plan, or a new one of a class, with `data`, whose arrays it takes over."""
    plan = object.__new__(target) if isinstance(target, type) else target
    for name in PlanData.__slots__:
        value = getattr(data, name)
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
        object.__setattr__(plan, name, value)
    if data.views is not None:
        data.views.table.setflags(write=False)
    return plan


def scaled(plan: PlanData, scale: Fraction) -> PlanData:
    """The plan for a field whose resolution is `scale` times the first input's."""

    def at_scale(values: np.ndarray) -> np.ndarray:
        whole, rest = np.divmod(values * scale.numerator, scale.denominator)
        if rest.any():
            raise ValueError(
                f"a field has {scale} of the first input's resolution, and the plan's boxes or "
                "crops fall between its pixels; let the call draw, with return_plan=True if need be"
            )
        return whole

    box, views = plan.box, plan.views
    if box is not None:
        box = each_row(at_scale(distinct_rows(box)), len(plan))
    if views is not None and views.crop is not None:
        views = replace(views, table=views.table.copy())
        views.start[:] = at_scale(views.start)
    return plan.but(box=box, views=views)


def each_row(rows: Array, size: int) -> Array:
    """A row for each sample, from that or from one for all. `np.broadcast_to` takes longer."""
    if rows is None or len(rows) == size:
        return rows
    if rows.ndim == 1:
        return np.ndarray(size, rows.dtype, rows, 0, (0,))
    return np.ndarray((size, *rows.shape[1:]), rows.dtype, rows, 0, (0, *rows.strides[1:]))


def distinct_rows(rows: np.ndarray) -> np.ndarray:
    return rows if rows.strides[0] else rows[:1]


def has_box(box: np.ndarray) -> Array:
    """Which rows paste."""
    return (box[..., 1] > box[..., 0]).all(axis=1)


def blending_rows(plan: PlanData) -> Array:
    blends = np.zeros(len(plan), bool) if plan.lam is None else (plan.lam > 0) & (plan.lam < 1)
    return blends if plan.box is None else blends & ~has_box(plan.box)


def share_outside(sides: Iterable[Any], extent: tuple[int, ...]) -> Any:
    """Of a box with these sides: floats, or float64 arrays for many boxes."""
    return 1 - math.prod(sides) / max(math.prod(extent), 1)


def as_lam(values: Any) -> np.ndarray:
    """A float32 array with one axis."""
    if isinstance(values, float):
        return np.array([values if values > _LEAST_LAM else 0], np.float32)
    return np.array(np.where(values > _LEAST_LAM, values, 0), np.float32, ndmin=1)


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
    if plan.box is None or extent == plan.extent:
        return plan
    if plan.extent or len(extent) != plan.box.shape[1]:
        made = f"sizes {plan.extent}" if plan.extent else f"{plan.box.shape[1]} axes"
        raise ValueError(
            f"the plan's boxes are for {made}, but the input's cut axes have sizes {extent}; "
            "check layout=, or give other resolutions and rows of labels their rules in fields="
        )
    given = distinct_rows(plan.box)
    box = np.clip(given, 0, np.array(extent, np.int32)[:, None])
    lam = share = as_lam(share_outside((box[..., 1] - box[..., 0]).T * 1.0, extent))
    if plan.lam is not None:
        lam = np.where(has_box(given), share, distinct_rows(plan.lam))
        wrong = np.abs(plan.lam - lam) > _SHARE_TOLERANCE
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(
                f"lam[{row}] is {plan.lam[row]:g}, but {lam[row % len(lam)]:g} of the sample lies "
                "outside its box; leave lam out, or give that share"
            )
    return PlanData(
        plan.partner, each_row(lam, size), each_row(box, size), extent, plan.cycles, plan.views
    )


def checked(partner: Any, lam: Any, box: Any) -> PlanData:
    """A plan from a user's values, which are copied."""
    partner = _numbers("partner", partner, "iu", "integers").astype(np.int64)
    if partner.ndim != 1:
        raise ValueError(f"partner must have shape (B,), got {partner.shape}")
    size = len(partner)
    _refuse_rows("partner", partner, (partner < 0) | (partner >= size), f"0 to {size - 1}")
    if lam is None and box is None:
        raise ValueError("a plan needs lam, to blend, or box, to paste; got neither")
    lam = None if lam is None else _checked_lam(lam, size)
    box = None if box is None else _checked_box(box, size)
    return PlanData(partner, each_row(lam, size), each_row(box, size))


def _numbers(name: str, values: Any, kinds: str, noun: str) -> np.ndarray:
    if getattr(values, "requires_grad", False):
        raise ValueError(f"{name} requires grad, but a plan is constant; detach it")
    array = (kind_of(values) or NUMPY).to_host(values)
    if array.size and array.dtype.kind not in kinds:
        raise TypeError(f"{name} must be {noun}, got {array.dtype}")
    return array


def _refuse_rows(name: str, values: np.ndarray, bad: Array, allowed: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{name}[{row}] must be {allowed}, got {values[row].tolist()}")


def _checked_lam(lam: Any, size: int) -> np.ndarray:
    array = _numbers("lam", lam, "iuf", "numbers")
    if array.shape not in ((), (size,)):
        raise ValueError(f"lam must be a number or have shape ({size},), got shape {array.shape}")
    array = array.reshape(-1)
    _refuse_rows("lam", array, ~((array >= 0) & (array <= 1)), "from 0 to 1")
    return as_lam(array)


def _checked_box(box: Any, size: int) -> np.ndarray:
    array = _numbers("box", box, "iu", "integers")
    if array.shape[:-2] not in ((), (size,)) or array.shape[-2:] not in ((1, 2), (2, 2), (3, 2)):
        raise ValueError(
            f"box must have shape ({size}, cut axes, 2) or (cut axes, 2), with 1 to 3 cut axes, "
            f"got {array.shape}"
        )
    array = array.reshape(-1, *array.shape[-2:])
    _refuse_rows("box", array, (array[..., 1] < array[..., 0]).any(axis=1), "(start, stop) ranges")
    return np.clip(array.astype(np.int64), -(2**31), 2**31 - 1).astype(np.int32, order="C")
