"""Who is mixed with whom, and how."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import walk
from .arrays import NUMPY, Array, kind_of
from .walk import Walk

_SHARE_TOLERANCE = 1e-6  # float32 rounding, and no more.


class Plan:
    """One row a sample; read-only.

    Args:
        partner: the index that each sample is mixed with.
        lam: the weight of each sample's own label, or one weight for all. With a box it is the
            share outside the box, and may be left out.
        box: `(B, cut axes, 2)` half-open ranges in the order D, H, W, or one box for all. The
            partner is pasted inside it. A row whose box is empty blends instead.
    """

    # Backends read these. `_lam` and `_box` have a single row where all rows are alike.
    __slots__ = ("_box", "_extent", "_lam", "_partner", "_size", "_walk")
    _size: int
    _partner: np.ndarray | None
    _walk: Walk | None
    _lam: np.ndarray
    _box: np.ndarray | None
    _extent: tuple[int, ...] | None  # The sizes of the cut axes, once `_box` is fitted to them.

    def __init__(self, partner: Any, lam: Any = None, box: Any = None) -> None:
        partner = _numbers("partner", partner, "iu", "integers").astype(np.int64)
        if partner.ndim != 1:
            raise ValueError(f"partner must have shape (B,), got {partner.shape}")
        size = len(partner)
        _refuse_rows("partner", partner, (partner < 0) | (partner >= size), f"0 to {size - 1}")
        if lam is None and box is None:
            raise ValueError("a plan needs lam, to blend, or box, to paste; got neither")
        self._size, self._partner, self._walk, self._extent = size, partner, None, None
        self._lam = np.full(1, np.nan, np.float32) if lam is None else _checked_lam(lam, size)
        self._box = None if box is None else _checked_box(box, size)

    @classmethod
    def _of(
        cls,
        size: int,
        route: Walk | np.ndarray,
        lam: np.ndarray,
        box: np.ndarray | None = None,
        extent: tuple[int, ...] | None = None,
    ) -> Plan:
        """A plan from parts known to be right. `route` is a walk, or the partners."""
        plan = object.__new__(cls)
        plan._walk, plan._partner = (route, None) if isinstance(route, Walk) else (None, route)
        plan._size, plan._lam, plan._box, plan._extent = size, lam, box, extent
        return plan

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"Plan(partner={self.partner!r}, lam={self.lam!r}, box={self.box!r})"

    @property
    def partner(self) -> np.ndarray:
        """`(B,)` int64."""
        return np.broadcast_to(self._partners(), self._size)  # A read-only view.

    @property
    def lam(self) -> np.ndarray | None:
        """`(B,)` float32; None if only boxes were given, whose share depends on the input."""
        return None if np.isnan(self._lam).any() else np.broadcast_to(self._lam, self._size)

    @property
    def box(self) -> np.ndarray | None:
        """`(B, cut axes, 2)` int32, or None if nothing is pasted."""
        box = self._box
        return None if box is None else np.broadcast_to(box, (self._size, *box.shape[1:]))

    def paste(self, masks: Array, layout: str | None = None) -> Array:
        """Paste the plan's boxes in `masks`, of any dtype. A plan that blends is refused."""
        from .masks import paste  # Which applies plans, and so imports this module.

        return paste(self, masks, layout)

    def pair(self, masks: Array) -> tuple[Array, Array, Array]:
        """`masks`, the partners' masks and `lam`, for a loss of two terms."""
        from .masks import pair

        return pair(self, masks)

    def _partners(self) -> np.ndarray:
        if self._partner is None:
            assert self._walk is not None
            self._partner = walk.partners(self._walk, self._size)
        return self._partner

    def _route(self, second: bool, inplace: bool) -> Walk:
        """The walk for a fast backend."""
        if not second and self._walk is not None and not (inplace and self._walk.starts is None):
            return self._walk
        partner = self._partners()
        if inplace and not second:
            self._walk = walk.in_place(partner)
            return self._walk
        return walk.pairs(partner)

    def _fitted(self, size: int, extent: tuple[int, ...]) -> Plan:
        """This plan, checked against a batch, with its boxes clipped and their lam filled in."""
        if size != self._size:
            raise ValueError(
                f"the plan has {self._size} rows, but the batch has {size} samples; "
                "make a plan for each batch"
            )
        if self._box is None or extent == self._extent:
            return self
        if self._extent is not None or len(extent) != self._box.shape[1]:
            made = f"sizes {self._extent}" if self._extent else f"{self._box.shape[1]} axes"
            raise ValueError(
                f"the plan's boxes are for {made}, but the input's cut axes have sizes {extent}; "
                "check layout=, or resize after mixing"
            )
        rows = max(len(self._box), len(self._lam))
        box = np.clip(self._box, 0, np.array(extent, np.int32)[:, None])
        share = np.broadcast_to(
            as_lam(share_outside((box[..., 1] - box[..., 0]).T * 1.0, extent)), rows
        )
        pastes = np.broadcast_to(has_box(self._box) | np.isnan(self._lam), rows)
        wrong = pastes & (np.abs(self._lam - share) > _SHARE_TOLERANCE)
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(
                f"lam[{row}] is {self._lam[row % len(self._lam)]:g}, but {share[row]:g} of the "
                "sample lies outside its box; leave lam out, or give that share"
            )
        return Plan._of(
            size, self._walk or self._partners(), np.where(pastes, share, self._lam), box, extent
        )


def has_box(box: np.ndarray) -> Array:
    """Which rows paste."""
    return (box[..., 1] > box[..., 0]).all(axis=1)


def share_outside(sides: Iterable[Any], extent: tuple[int, ...]) -> Any:
    """Of a box with these sides: floats, or float64 arrays for many boxes."""
    return 1 - math.prod(sides) / max(math.prod(extent), 1)


def as_lam(values: Any) -> np.ndarray:
    """float32, of rank 1. A GPU takes a denormal for 0, so it is made 0 for every backend."""
    return np.array(values * (values > 2**-64), np.float32, ndmin=1)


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
