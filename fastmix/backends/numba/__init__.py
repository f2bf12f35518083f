"""The CPU backend: turns a job into the arguments of a compiled loop."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE, Array, Samples
from ...arrays.strides import dense_strides
from ...jobs import InputJob, Runner, TargetJob
from ...plan import Plan
from .. import reference
from . import loops, threads

# All samples are walked one tile at a time, so that the partner's tile is still in cache when its
# own row comes. Work in place passes each tile through scratch memory, best done in L1.
_TILE_BYTES = 1 << 18
_TILE_BYTES_IN_PLACE = 1 << 14
_MOST_UNROLLED_CHANNELS = 4
_NO_BOXES = np.empty((0, 0, 2), np.int32)
_NO_ID = -(2**63)


def reads(job: InputJob) -> bool:
    return any(map(job.is_dense, job.channel_orders))


def prepare(job: InputJob, targets: TargetJob | None) -> Runner:
    spec, inplace, second = job.spec, job.inplace, job.second
    scale: Any = (np.float32(1),) if job.scale is None else job.scale
    shift: Any = (np.float32(0),) if job.shift is None else job.shift
    channels = len(scale)
    variant = 0 if job.scale is None else -1
    if variant and channels <= _MOST_UNROLLED_CHANNELS:
        variant, scale, shift = channels, tuple(scale), tuple(shift)
    planar = job.channel_orders[0]
    planar_out = job.order == planar or channels == 1
    loop = loops.input_loop(
        spec.dtype, job.dtype, variant, job.is_dense(planar), planar_out, inplace
    )

    size, pixels = spec.shape[0], job.sample_size // channels
    strides = dense_strides(spec.shape, planar, 1)
    fastest_first = sorted(enumerate(job.cut), key=lambda cut: -planar.index(cut[1]))
    cuts = np.array([(i, strides[axis], spec.shape[axis]) for i, axis in fastest_first], np.int64)
    cuts = cuts.reshape(-1, 3)
    tile = (_TILE_BYTES_IN_PLACE if inplace else _TILE_BYTES) // (channels * ITEMSIZE[spec.dtype])
    tile = min(max(tile, 1), pixels)
    stride_out = spec.strides[0] if inplace else job.steps[0] * ITEMSIZE[job.dtype]
    stacked_offsets = np.outer([stride_out, spec.strides[0], spec.strides[0]], np.arange(size))
    traffic = size * job.sample_size * (ITEMSIZE[spec.dtype] + ITEMSIZE[job.dtype])
    allocate, address = job.allocator(), spec.kind.address
    make_targets = None if targets is None else _prepare_targets(targets)

    def run(plan: Plan, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        out = a if inplace else allocate()
        if spec.cls is Samples:
            offsets, at_a, at_b = stacked_offsets.copy(), 0, 0
            offsets[1] = a.addresses()
            offsets[2] = b.addresses() if second else offsets[1]
        else:
            offsets, at_a = stacked_offsets, address(a)
            at_b = address(b) if second else at_a
        at_out = at_a if inplace else address(out)
        steps, starts, _ = plan._route(second, inplace)
        boxes = _NO_BOXES if plan._box is None else plan._box
        count = threads.count(traffic)
        given = (
            at_out,
            at_a,
            at_b,
            offsets,
            steps,
            plan._lam,
            boxes,
            cuts,
            scale,
            shift,
            pixels,
            tile,
        )
        if inplace and starts is not None:
            # Rows that are written in place depend on each other, but pixels never do.
            shares = [(starts, *span) for span in _spans(pixels, count)]
        else:
            shares = _row_shares(len(steps) - 1, pixels, count)
        if count == 1:
            loop(*given, *shares[0])
        else:
            threads.run(lambda index: loop(*given, *shares[index]), count)
        if inplace:
            spec.kind.mark_written(a)
        return out, None if make_targets is None else make_targets(plan, steps, y_a, y_b)

    return run


def _spans(size: int, count: int) -> list[tuple[int, int]]:
    return [(size * index // count, size * (index + 1) // count) for index in range(count)]


@lru_cache(64)
def _row_shares(rows: int, pixels: int, count: int) -> list[tuple[np.ndarray, int, int]]:
    """For each thread: its part of the walk, and its first and last pixel."""
    return [(np.array(span, np.int32), 0, pixels) for span in _spans(rows, count)]


def warm_up() -> None:
    """Most of the time of a first call goes to setting Numba up, whichever loop it is for."""
    ids, plan = np.zeros(1, np.int64), Plan([0], 1)
    make = _prepare_targets(TargetJob("blend", (1, 2), rows=True, ids=True, classes=2))
    make(plan, plan._route(False, False).steps, ids, ids)


def _prepare_targets(job: TargetJob) -> Callable[[Plan, np.ndarray, Array, Array], Any]:
    if not job.rows:  # Picking labels is one indexing operation.
        return lambda plan, steps, a, b: reference.mix_targets(job, plan, a, b)
    loop = loops.target_loop(job.ids)
    mode = {"blend": loops.BLEND, "union": loops.UNION, "nearest": loops.NEAREST}[job.mode]
    flat = (job.shape[0], math.prod(job.shape[1:]))
    smoothing = np.array([job.keep, job.floor], np.float32)
    ignore = _NO_ID if job.ignore is None else job.ignore

    def make(plan: Plan, steps: np.ndarray, a: Array, b: Array) -> np.ndarray:
        out = np.empty(flat, np.float32)
        if not job.ids:
            a, b = a.reshape(flat), b.reshape(flat)
        loop(out, a, b, steps, plan._lam, mode, smoothing, ignore)
        return out if flat == job.shape else out.reshape(job.shape)

    return make
