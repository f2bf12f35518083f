"""From a plan to a loop and its arguments."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE
from ...plan import data as plans
from ...plan.data import PlanData, distinct_rows, each_row
from .. import walk
from ..descriptions import Input
from . import pair_loop, row_loop, source_loop
from .geometry import describe

# (plan, threads) -> the loop, its bytes of scratch memory, each thread's share, and the arguments
# that follow the addresses.
Work = Callable[[PlanData, int], tuple[Any, int, list[Any], tuple[Any, ...]]]

_NO_BOXES, _NO_SOURCE_BOXES = np.empty((0, 0, 2), np.int32), np.empty((0, 0, 0, 2), np.int32)
_NO_VIEWS, _NO_SHIFTS = np.empty((0, 0), np.int32), np.empty((0, 0, 0), np.int32)
_NO_STARTS, _NO_MASK = np.empty(0, np.int64), source_loop.Mask(np.empty((0, 0), np.uint8), 1, 1)
_MOST_UNROLLED_SPREAD = 4
# All samples are walked one tile at a time, so that the partner's tile is still in cache when its
# own row comes.
_TILE_BYTES = 1 << 18
_JOINED_ELEMENTS = 40_000  # In a tile of a row with any sources, all of which should stay in L2.


def _spans(size: int, count: int) -> list[tuple[int, int]]:
    return [(size * index // count, size * (index + 1) // count) for index in range(count)]


def prepare(field: Input) -> Work:
    if field.any_plan:
        return _of_any_plan(field)
    size, both = field.sample_size * ITEMSIZE[field.dtype], (field.spec, field.other or field.spec)
    is_table = all(spec.strides[0] == size and spec.picked_from is None for spec in both)
    only_blends = not (field.cut or field.inplace or field.view or field.constants is not None)
    is_short = size <= row_loop.MOST_ROW_BYTES
    return _of_short_rows(field) if is_table and only_blends and is_short else _of_pairs(field)


def _of_short_rows(field: Input) -> Work:
    loop, rows, width = row_loop.loop(field.carriers[0]), field.shape[0], field.sample_size

    def work(plan: PlanData, threads: int) -> Any:
        shares = [(0, rows)] if threads == 1 else _spans(rows, threads)
        return loop, row_loop.SCRATCH_BYTES, shares, (plan.partner, plan.lam, width)

    return work


def _of_pairs(field: Input) -> Work:
    variant, geometry, staging = describe(field, _TILE_BYTES)
    loop, scratch = pair_loop.loop(variant), pair_loop.scratch_bytes(variant, geometry, staging)
    second, inplace, pixels = field.other is not None, field.inplace, geometry.pixels

    def work(plan: PlanData, threads: int) -> Any:
        visits, starts, _ = walk.for_plan(plan, second, inplace)
        last = len(visits) - 1
        if threads == 1:
            shares = [(0, last, 0, pixels)]
        elif starts is None:
            shares = [(*span, 0, pixels) for span in _spans(last, threads)]
        else:  # Rows written in place depend on each other; pixels never do.
            shares = [(0, last, *span) for span in _spans(pixels, threads)]
        starts = _NO_STARTS if starts is None else starts
        boxes = _NO_BOXES if plan.box is None else plan.box
        views = _NO_VIEWS if plan.views is None else plan.views.table
        return loop, scratch, shares, (visits, starts, plan.lam, boxes, views, geometry, staging)

    return work


def _of_any_plan(field: Input) -> Work:
    variant, geometry, staging = describe(field, _JOINED_ELEMENTS * ITEMSIZE[field.spec.dtype])
    lay_out, spread = _mask_layout(field, source_loop.joins_planes(variant))
    extent, second = np.array(field.frame.extent, np.int32), field.other is not None

    def work(plan: PlanData, threads: int) -> Any:
        size, weights = len(plan), plans.source_weights(distinct_rows(plan.lam))
        region, unrolled, boxes, mask = source_loop.BLENDS, 1, _NO_SOURCE_BOXES, _NO_MASK
        if plan.mask is not None:
            rows = lay_out(distinct_rows(plan.mask))
            region = source_loop.HARD_MASK if rows.dtype == bool else source_loop.SOFT_MASK
            unrolled = spread if spread <= _MOST_UNROLLED_SPREAD else 0
            mask = source_loop.Mask(each_row(rows.view(np.uint8), size), rows.shape[1], spread)
        elif plan.box is not None:
            region, boxes = source_loop.BOXES, each_row(_source_boxes(plan, extent), size)
        sources = source_loop.Sources(
            order=walk.rows_in_order(plan)[::-1],
            partners=plans.partners(plan),
            is_second=second,
            weights=each_row(weights, size),
            boxes=boxes,
            shifts=_NO_SHIFTS if plan.shift is None else plan.shift,
        )
        views = _NO_VIEWS if plan.views is None else plan.views.table
        loop = source_loop.loop(variant, region, unrolled)
        scratch = source_loop.scratch_bytes(weights.shape[1], variant, geometry)
        return loop, scratch, _spans(size, threads), (sources, mask, views, geometry, staging)

    return work


def _source_boxes(plan: PlanData, extent: np.ndarray) -> np.ndarray:
    """The partners' boxes, after one for the own sample: all that it overlaps."""
    theirs = plans.boxes(distinct_rows(plan.box))  # type: ignore[arg-type]
    shift = 0 if plan.shift is None else plan.shift[: len(theirs), 0]
    boxes = np.empty((len(theirs), 1 + theirs.shape[1], *theirs.shape[2:]), np.int32)
    boxes[:, 0, :, 0], boxes[:, 0, :, 1] = np.maximum(shift, 0), np.minimum(shift, 0) + extent
    boxes[:, 1:] = theirs
    return boxes


def _mask_layout(field: Input, is_planar: bool) -> tuple[Callable[[Any], Any], int]:
    """A function that puts masks' values in a plane's order; and the elements that each serves."""
    order = list(field.channel_orders[0 if is_planar else 1][1:])
    places = sorted(map(order.index, field.cut)) or [0]
    spanned = order[places[0] : places[-1] + 1]  # An axis between two cut ones gets its repeats.
    sizes = [field.shape[axis] for axis in spanned]
    axes = [0, *(1 + field.cut.index(axis) for axis in spanned if axis in field.cut)]
    shape = [field.shape[axis] if axis in field.cut else 1 for axis in spanned]

    def lay_out(mask: np.ndarray) -> np.ndarray:
        mask = mask.transpose(axes).reshape(len(mask), *shape)
        mask = mask if shape == sizes else np.broadcast_to(mask, (len(mask), *sizes))
        return np.ascontiguousarray(mask).reshape(len(mask), -1)

    return lay_out, math.prod(field.shape[axis] for axis in order[places[-1] + 1 :])
