"""Who is mixed with whom, and how: plain data."""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from .views import Views

MOST_SOURCES = 64  # The rounding of a longer sum could carry a 16-bit pixel out of its range.
_LEAST_WEIGHT = 2**-64  # A GPU takes a denormal for 0, so a tiny one is made 0 for every backend.
_ROWS = ("lam", "box", "mask", "shift", "label_lam")  # Of which one row may serve all samples.


class Frame(NamedTuple):
    """What a draw must know of a batch."""

    size: int
    extent: tuple[int, ...] = ()  # The sizes of the cut axes, if anything needs them.
    source: tuple[int, ...] = ()  # The same before the crop.
    # Partners come from a second batch, where a sample's own index is a partner like any other.
    second: bool = False
    cell: int = 1  # Regions and crops are drawn on a grid of this step, that of the coarsest field.


class PlanData:
    """One row a sample. Where one row of an attribute serves all samples, its stride is 0.

    A row has K sources: its own sample, and then its partners. A pair has no axis for them.

    Attributes:
        partner: `(B,)` or `(B, K - 1)` int64.
        lam: `(B,)` float32, the own sample's weight, or `(B, K)`; None if only boxes were given,
            whose share depends on the input.
        box: `(B, cut axes, 2)` or `(B, K - 1, cut axes, 2)` int32, or None. Each partner shows in
            its box, and the own sample in the rest. A row whose boxes are all empty blends.
        extent: the sizes of the cut axes that the plan was made for, if any.
        cycles: if the pairing was drawn as cycles of one length, a row for each, in which every
            sample is followed by its first partner and the first comes again at the end.
        views: each sample's crop, mirror and erased box, if the mixer has those options.
        mask: `(B, *extent)` bool or float32, a pair's own weight at each pixel; or None.
        shift: `(B, K, cut axes)` int32, how far each source's view is moved in a mosaic; or None.
            A source shows exactly where it then still overlaps the row.
        label_lam: like `lam`, for the labels; None if they are weighted as the pixels are.
    """

    # It is no dataclass, as frameworks would rebuild one that is in a batch.
    __slots__ = ("box", "cycles", "extent", "label_lam", "lam", "mask", "partner", "shift", "views")

    def __init__(
        self,
        partner: np.ndarray,
        lam: Array,
        box: np.ndarray | None = None,
        extent: tuple[int, ...] = (),
        cycles: np.ndarray | None = None,
        views: Views | None = None,
        mask: np.ndarray | None = None,
        shift: np.ndarray | None = None,
        label_lam: np.ndarray | None = None,
    ) -> None:
        self.partner, self.lam, self.box = partner, lam, box
        self.extent, self.cycles, self.views = extent, cycles, views
        self.mask, self.shift, self.label_lam = mask, shift, label_lam

    def but(self, **changes: Any) -> "PlanData":
        """Plain data with some attributes changed."""
        return PlanData(**{name: getattr(self, name) for name in PlanData.__slots__} | changes)

    @property
    def cuts(self) -> bool:
        """One from a mixer that can cut counts even with no box, so that refusals come at once."""
        if self.box is not None or self.mask is not None:
            return True
        views_need_extent = self.views is not None and (self.views.crop or self.views.erases)
        return bool(self.extent) and not views_need_extent

    def __len__(self) -> int:
        return len(self.partner)

    def __reduce__(self) -> tuple[Any, ...]:
        rows = {name: getattr(self, name) for name in _ROWS}
        rows = {name: part if part is None else distinct_rows(part) for name, part in rows.items()}
        return unpickled, (type(self), self.partner, self.extent, self.cycles, self.views, rows)


def unpickled(cls: type, partner: Any, extent: Any, cycles: Any, views: Any, rows: Any) -> Any:
    rows = {name: each_row(part, len(partner)) for name, part in rows.items()}
    return read_only(cls, PlanData(partner, extent=extent, cycles=cycles, views=views, **rows))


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


def is_plain_pair(plan: PlanData) -> bool:
    """Whether two samples, one lam and a box say all, as the fastest loops need it."""
    return plan.mask is None and plan.label_lam is None and plan.partner.ndim == 1


def partners(plan: PlanData) -> np.ndarray:
    """`(B, K - 1)`, of a pair too."""
    return plan.partner if plan.partner.ndim == 2 else plan.partner[:, None]


def boxes(box: np.ndarray) -> np.ndarray:
    """`(rows, K - 1, cut axes, 2)`, of a pair too."""
    return box if box.ndim == 4 else box[:, None]


def source_weights(lam: np.ndarray) -> np.ndarray:
    """`(rows, K)`, of a pair too."""
    if lam.ndim == 2:
        return lam
    both = np.empty((len(lam), 2), np.float32)
    both[:, 0], both[:, 1] = lam, 1 - lam
    return both


def label_weights(plan: PlanData) -> np.ndarray:
    return plan.lam if plan.label_lam is None else plan.label_lam


def by_sample(plan: PlanData, second: bool) -> PlanData:
    """The plan, with all the label weight of a sample that a row has twice at its first place."""
    if plan.partner.ndim == 1:
        return plan
    own = np.full(len(plan), -1) if second else np.arange(len(plan))
    samples = np.column_stack([own, plan.partner])
    if np.diff(np.sort(samples), axis=1).all():
        return plan
    first = (samples[:, :, None] == samples[:, None]).argmax(axis=2)
    weights = np.zeros(samples.shape, np.float32)
    np.add.at(weights, (np.arange(len(plan))[:, None], first), label_weights(plan))
    return plan.but(label_lam=weights)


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
    filled: Array = (box[..., 1] > box[..., 0]).all(axis=-1)
    return filled if box.ndim == 3 else filled.any(axis=1)


def blending_rows(plan: PlanData) -> Array:
    """Which rows have a weight that is neither 0 nor 1."""
    weights = plan.lam if plan.mask is None else plan.mask
    if weights is None or weights.dtype == bool:
        return np.zeros(len(plan), bool)
    weights = distinct_rows(weights)
    blends = ((weights != 0) & (weights != 1)).any(axis=tuple(range(1, weights.ndim)))
    return each_row(blends, len(plan)) if plan.box is None else blends & ~has_box(plan.box)


def share_outside(sides: Iterable[Any], extent: tuple[int, ...]) -> Any:
    """Of a box with these sides: floats, or float64 arrays for many boxes."""
    return 1 - math.prod(sides) / max(math.prod(extent), 1)


def mean_of(mask: np.ndarray) -> np.ndarray:
    """Each row's, as a lam."""
    if mask.dtype == bool:  # Counting whole rows is ten times as quick as along an axis.
        return as_lam(np.array(list(map(np.count_nonzero, mask))) / math.prod(mask.shape[1:]))
    return as_lam(mask.mean(axis=tuple(range(1, mask.ndim)), dtype=np.float64))


def as_lam(values: Any) -> np.ndarray:
    """Weights as a float32 array with one axis or more."""
    if isinstance(values, float):
        return np.array([values if abs(values) > _LEAST_WEIGHT else 0], np.float32)
    return np.array(np.where(abs(values) > _LEAST_WEIGHT, values, 0), np.float32, ndmin=1)


def scaled(plan: PlanData, scale: Fraction) -> PlanData:
    """The plan for a field whose resolution is `scale` times the first input's."""

    def at_scale(values: np.ndarray) -> np.ndarray:
        whole, rest = np.divmod(values * scale.numerator, scale.denominator)
        _check_on_grid(not rest.any(), scale)
        return whole

    changes: dict[str, Any] = {}
    for name, rows in (("box", plan.box), ("shift", plan.shift)):
        if rows is not None:
            changes[name] = each_row(at_scale(distinct_rows(rows)), len(plan))
    if plan.mask is not None:
        mask = distinct_rows(plan.mask)
        coarse = mask[:, *[slice(None, None, scale.denominator)] * (mask.ndim - 1)]
        _check_on_grid(np.array_equal(enlarged(coarse, scale.denominator), mask), scale)
        changes["mask"] = each_row(enlarged(coarse, scale.numerator), len(plan))
    if plan.views is not None and plan.views.crop is not None:
        views = changes["views"] = replace(plan.views, table=plan.views.table.copy())
        views.start[:] = at_scale(views.start)
    return plan.but(**changes)


def enlarged(mask: np.ndarray, factor: int) -> np.ndarray:
    """Contiguous, with each pixel repeated along every cut axis."""
    for axis in range(mask.ndim - 1, 0, -1) if factor > 1 else ():
        mask = mask.repeat(factor, axis)
    return np.ascontiguousarray(mask)


def _check_on_grid(is_on_grid: bool, scale: Fraction) -> None:
    if not is_on_grid:
        raise ValueError(
            f"a field has {scale} of the first input's resolution, and the plan's regions or "
            "crops fall between its pixels; let the call draw, with return_plan=True if need be"
        )
