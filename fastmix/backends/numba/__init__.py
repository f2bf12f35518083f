"""The CPU backend: turns an input's description into the arguments of a compiled loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE, Array
from ...arrays.samples import locate
from ...arrays.strides import dense_strides, lies_densely
from ...compat import numba as compat
from ...fields.inputs import Input
from ...fields.labels import Labels
from ...plan import PlanData
from .. import walk
from . import loops, targets, threads

# All samples are walked one tile at a time, so that the partner's tile is still in cache when its
# own row comes. Work in place passes each tile through scratch memory, best done in L1.
_TILE_BYTES = 1 << 18
_TILE_BYTES_IN_PLACE = 1 << 14
_MOST_UNROLLED_CHANNELS = 4
_NO_BOXES = np.empty((0, 0, 2), np.int32)
_NO_STARTS = np.empty(0, np.int64)


def unfit(field: Input) -> str:
    if "float16" in field.carriers and not compat.converts_half():
        return "Numba compiles for a processor with no float16 conversion"
    return ""


def reads(field: Input) -> bool:
    both = field.spec, field.other or field.spec
    return any(all(lies_densely(spec, order) for spec in both) for order in field.channel_orders)


def warm_up() -> None:
    """Most of the time of a first call goes to setting Numba up, whichever loop it is for."""
    targets.target_loop(True)


def prepare(field: Input, labels: Labels | None) -> Callable[..., tuple[Array, Any]]:
    spec, other, inplace = field.spec, field.other or field.spec, field.inplace
    scale, shift = np.eye(2, 1, dtype=np.float32) if field.constants is None else field.constants.T
    channels, unrolled = len(scale), loops.MANY_CHANNELS
    if channels <= _MOST_UNROLLED_CHANNELS:
        unrolled = 0 if field.constants is None else channels
        scale, shift = tuple(scale.tolist()), tuple(shift.tolist())
    planar = field.channel_orders[0]
    planar_in = lies_densely(spec, planar) and lies_densely(other, planar)
    planar_out = field.order == planar or channels == 1
    loop = loops.walk_loop(*field.carriers, unrolled, planar_in, planar_out, inplace)

    pixels, steps = field.sample_size // channels, dense_strides(spec.shape, planar, 1)
    fastest_first = sorted(enumerate(field.cut), key=lambda cut: -planar.index(cut[1]))
    cuts = np.array([(i, steps[axis], spec.shape[axis]) for i, axis in fastest_first], np.int64)
    tile = (_TILE_BYTES_IN_PLACE if inplace else _TILE_BYTES) // (channels * ITEMSIZE[spec.dtype])
    strides = np.array([field.result_stride, spec.strides[0], other.strides[0]], np.int64)
    fixed = strides, cuts.reshape(-1, 3), scale, shift, pixels, min(max(tile, 1), pixels)
    traffic = spec.shape[0] * field.sample_size * (ITEMSIZE[spec.dtype] + ITEMSIZE[field.dtype])
    allocate, address, second = field.allocator(), spec.kind.address, field.other is not None
    make_targets = None if labels is None else targets.prepare(labels, spec)

    def mix(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        out = a if inplace else allocate()
        at_a = locate(spec, a)
        at_b = locate(other, b) if second else at_a
        steps, starts, _ = walk.of(plan, second, inplace)
        boxes = _NO_BOXES if plan.box is None else plan.box
        parts = _NO_STARTS if starts is None else starts
        given = address(out), *at_a, *at_b, steps, plan.lam, boxes, parts, *fixed
        count, rows = threads.count(traffic), len(steps) - 1
        if inplace:
            spec.kind.mark_written(a)
        if count == 1:
            loop(0, rows, 0, pixels, *given)
        else:
            shares = [(*span, 0, pixels) for span in _spans(rows, count)]
            if starts is not None:  # Rows written in place depend on each other; pixels never do.
                shares = [(0, rows, *span) for span in _spans(pixels, count)]
            threads.run([partial(loop, *share, *given) for share in shares], (out, a, b))
        return out, None if make_targets is None else make_targets(plan, y_a, y_b)

    return mix


def _spans(size: int, count: int) -> list[tuple[int, int]]:
    return [(size * index // count, size * (index + 1) // count) for index in range(count)]
