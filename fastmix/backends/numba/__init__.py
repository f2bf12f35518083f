"""The CPU backend: runs a compiled loop over each batch, on one thread or several."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE, Array
from ...arrays.strides import lies_densely
from ...arrays.unstacked import locate
from ...compat import numba as compat
from ...fields.inputs import Input
from ...fields.labels import Labels
from ...plan import PlanData
from .. import walk
from . import arguments, targets, threads

_NO_BOXES = np.empty((0, 0, 2), np.int32)
_NO_STARTS = np.empty(0, np.int64)


def unfit(field: Input) -> str:
    if "float16" in field.carriers and not compat.converts_half():
        return "Numba compiles for a processor with no float16 conversion"
    return ""


def reads(field: Input) -> bool:
    other = field.other or field.spec
    if field.view is not None:
        return field.spec.strides[1:] == other.strides[1:]
    both = field.spec, other
    return any(all(lies_densely(spec, order) for spec in both) for order in field.channel_orders)


def warm_up() -> None:
    """Most of the time of a first call goes to setting Numba up, whichever loop it is for."""
    targets.target_loop(True)


def prepare(field: Input, labels: Labels | None) -> Callable[..., tuple[Array, Any]]:
    spec, other, inplace = field.spec, field.other or field.spec, field.inplace
    loop, scratch, fixed = (arguments.for_walk if field.view is None else arguments.for_views)(
        field
    )
    pixels, has_views = arguments.pixels_of(field), field.view is not None
    traffic = spec.shape[0] * field.sample_size * (ITEMSIZE[spec.dtype] + ITEMSIZE[field.dtype])
    allocate, address, second = field.allocator(), spec.kind.address, field.other is not None
    make_targets = None if labels is None else targets.prepare(labels, spec)

    def mix(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        out = a if inplace else allocate()
        at_a = locate(spec, a)
        at_b = locate(other, b) if second else at_a
        steps, starts, _ = walk.for_plan(plan, second, inplace)
        boxes = _NO_BOXES if plan.box is None else plan.box
        last = (
            plan.views.table
            if has_views and plan.views
            else _NO_STARTS
            if starts is None
            else starts
        )
        given = address(out), *at_a, *at_b, steps, plan.lam, boxes, last, *fixed
        count, rows = threads.count(traffic), len(steps) - 1
        if inplace:
            spec.kind.mark_written(a)
        if count == 1:
            loop(np.empty(scratch, np.uint8), 0, rows, 0, pixels, *given)
        else:
            shares = [(*span, 0, pixels) for span in _spans(rows, count)]
            if starts is not None:  # Rows written in place depend on each other; pixels never do.
                shares = [(0, rows, *span) for span in _spans(pixels, count)]
            works = [partial(loop, np.empty(scratch, np.uint8), *s, *given) for s in shares]
            threads.run(works, (out, a, b))
        return out, None if make_targets is None else make_targets(plan, y_a, y_b)

    return mix


def _spans(size: int, count: int) -> list[tuple[int, int]]:
    return [(size * index // count, size * (index + 1) // count) for index in range(count)]
