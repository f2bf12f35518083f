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
from . import arguments, joining, row_loop, source_loop

# (plan, threads, the arguments that locate the arrays) -> the loop, its bytes of scratch memory,
# each thread's next arguments, and the rest.
Work = Callable[[PlanData, int, tuple[Any, ...]], tuple[Any, int, list[Any], tuple[Any, ...]]]

_NO_BOXES, _NO_SOURCE_BOXES = np.empty((0, 0, 2), np.int32), np.empty((0, 0, 0, 2), np.int32)
_NO_VIEWS, _NO_SHIFTS = np.empty((0, 0), np.int32), np.empty((0, 0, 0), np.int32)
_NO_STARTS, _NO_MASK = np.empty(0, np.int64), np.empty((0, 0), np.uint8)
_MOST_UNROLLED = 4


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

    def work(plan: PlanData, threads: int, arrays: tuple[Any, ...]) -> Any:
        shares = [(0, rows)] if threads == 1 else _spans(rows, threads)
        return loop, row_loop.SCRATCH_BYTES, shares, (*arrays, plan.partner, plan.lam, width)

    return work


def _of_pairs(field: Input) -> Work:
    has_views, second, inplace = field.view is not None, field.other is not None, field.inplace
    loop, scratch, fixed = (arguments.for_views if has_views else arguments.for_walk)(field)
    pixels = arguments.pixels_of(field)

    def work(plan: PlanData, threads: int, arrays: tuple[Any, ...]) -> Any:
        steps, starts, _ = walk.for_plan(plan, second, inplace)
        rows = len(steps) - 1
        if threads == 1:
            shares = [(0, rows, 0, pixels)]
        elif starts is None:
            shares = [(*span, 0, pixels) for span in _spans(rows, threads)]
        else:  # Rows written in place depend on each other; pixels never do.
            shares = [(0, rows, *span) for span in _spans(pixels, threads)]
        boxes = _NO_BOXES if plan.box is None else plan.box
        last = _NO_STARTS if starts is None else starts
        if has_views and plan.views is not None:
            last = plan.views.table
        return loop, scratch, shares, (*arrays, steps, plan.lam, boxes, last, *fixed)

    return work


def _of_any_plan(field: Input) -> Work:
    loop_for, elements, fixed, is_planar = arguments.for_sources(field)
    lay_out, spread = _mask_layout(field, is_planar)
    extent, second = np.array(field.frame.extent, np.int32), field.other is not None

    def work(plan: PlanData, threads: int, arrays: tuple[Any, ...]) -> Any:
        size, weights = len(plan), plans.source_weights(distinct_rows(plan.lam))
        region, inner, boxes, of_mask = source_loop.BLENDS, 1, _NO_SOURCE_BOXES, (_NO_MASK, 1, 1)
        if plan.mask is not None:
            mask = lay_out(distinct_rows(plan.mask))
            region = source_loop.HARD_MASK if mask.dtype == bool else source_loop.SOFT_MASK
            inner = spread if spread <= _MOST_UNROLLED else joining.MANY
            of_mask = each_row(mask.view(np.uint8), size), mask.shape[1], spread
        elif plan.box is not None:
            region, boxes = source_loop.BOXES, each_row(_source_boxes(plan, extent), size)
        given = (
            *arrays, second, walk.rows_in_order(plan)[::-1], plans.partners(plan),
            each_row(weights, size), boxes, _NO_SHIFTS if plan.shift is None else plan.shift,
            *of_mask, _NO_VIEWS if plan.views is None else plan.views.table, *fixed,
        )  # fmt: skip
        scratch = source_loop.scratch_bytes(weights.shape[1], elements, field.view is not None)
        return loop_for(region, inner), scratch, _spans(size, threads), given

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
