"""Choose the kernel's variant, grid and arguments. Pure functions: no GPU is touched here."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ... import walk
from ...arrays import ITEMSIZE
from ...jobs import InputJob, TargetJob
from ...plan import Plan
from .args import ARGS, MAX_CUTS, MAX_RANK, MODES, NEAR_AT, NEAR_WORDS, axis, divisor

_LEAST_SHIFTED_PACKS = 16  # In a smaller sample most elements would be margin.
_OPAQUE_ARGS = np.dtype((np.void, ARGS.itemsize))  # CuPy describes this quicker than ARGS.


@dataclass(frozen=True)
class Tuning:
    """What `python -m benchmarks.sweep` varies."""

    threads: int = 256
    ahead: int = 4  # Samples that a thread has on their way at once.
    run: int = 15  # Steps in a part of the walk, at most.
    group: int = 32  # Blocks of columns that go through all parts before the next start.
    least_threads: int = 1 << 18  # Parts are made shorter until there are this many.


class Variant(NamedTuple):
    """The macros of kernels/mix.cu."""

    IN: str
    OUT: str
    READER: str
    NORMALIZE: int
    CUTS: int
    INPLACE: int
    FAR: int
    THREADS: int
    AHEAD: int

    def flags(self) -> tuple[str, ...]:
        return tuple(f"-D{name}={value}" for name, value in self._asdict().items())


def tuning_for(reader: str, source: str, result: str, inplace: bool) -> Tuning:
    return Tuning()


def variant(
    source: str, result: str, reader: str, normalize: bool, cuts: bool, inplace: bool, far: bool
) -> Variant:
    tuning = tuning_for(reader, source, result, inplace)
    return Variant(
        source, result, reader, +normalize, +cuts, +inplace, +far, tuning.threads, tuning.ahead
    )


def source_axes(job: InputJob) -> list[tuple[int, int]]:
    """(size, input stride) of the sample's axes in the result's order, fastest first, merged."""
    merged: list[tuple[int, int]] = []
    for index in job.order[:0:-1]:
        size, stride = job.spec.shape[index], job.spec.strides[index]
        if merged and stride == math.prod(merged[-1]):
            merged[-1] = size * merged[-1][0], merged[-1][1]
        elif size > 1:
            merged.append((size, stride))
    return merged


def reads(job: InputJob) -> bool:
    if job.inplace:
        return job.is_dense(job.order)
    axes = source_axes(job)
    return len(axes) <= MAX_RANK and sum((size - 1) * abs(step) for size, step in axes) < 2**31


def pack_size(job: InputJob) -> int:
    return 16 // max(ITEMSIZE[job.spec.dtype], ITEMSIZE[job.dtype])


def stride_out(job: InputJob) -> int:
    return job.spec.strides[0] if job.inplace else job.steps[0] * ITEMSIZE[job.dtype]


def needs_regrouping(job: InputJob) -> bool:
    """Whether the result's samples are aligned differently, and packs are used all the same."""
    pack = pack_size(job)
    return (
        not job.inplace
        and job.sample_size % pack != 0
        and job.sample_size >= _LEAST_SHIFTED_PACKS * pack
    )


def regrouped(plan: Plan, pack: int) -> walk.Walk:
    """A walk that takes the rows in classes that are aligned alike."""
    return walk.pairs(plan.partner, _classes(len(plan), pack)[0])


@lru_cache(64)
def _classes(size: int, pack: int) -> tuple[np.ndarray, list[int]]:
    classes = [np.arange(first, size, pack) for first in range(min(pack, size))]
    return np.concatenate(classes), np.cumsum([0, *map(len, classes)]).tolist()


class Launch:
    """All of a launch that stays the same from call to call.

    Args:
        aligned: both inputs' addresses are multiples of 16, as every new result's is.
        steps, period: the walk's length and period.
        parts: the number of parts of a walk that has its own, for work in place; else 0.
        lams, boxes: the rows in the plan's lam and boxes.
        width: the entries in a row of the targets, or its bytes if labels are only picked.
        constants, fault: addresses, as in kernels/args.cuh.
    """

    def __init__(
        self,
        job: InputJob,
        targets: TargetJob | None,
        constants: int,
        fault: int,
        aligned: bool,
        steps: int,
        period: int,
        parts: int,
        lams: int,
        boxes: int,
        width: int,
    ) -> None:
        args: dict[str, Any] = {"constants": constants, "fault": fault, "rows": steps - 1}
        args |= _geometry(job, boxes > 0)
        line = args["line"][0] if boxes else job.sample_size
        reader, args["packs"], args["margin"] = _access(job, aligned, line)
        source, result = job.spec.dtype, job.dtype
        tuning = tuning_for(reader, source, result, job.inplace)

        columns = job.sample_size - args["packs"] * (pack_size(job) - 1)
        starts = None if parts else _starts(job, tuning, columns, steps - 1, period)
        args["parts"] = parts = parts if starts is None else len(starts) - 1
        self.blocks = _input_grid(args, job, tuning, columns, parts)
        if targets is not None:
            self.blocks += _target_grid(args, targets, tuning.threads, steps - 1, width)

        box_step = 2 * len(job.cut)
        ends = np.cumsum([steps, parts + 1, lams, boxes * box_step]).tolist()
        args["starts_at"], args["lam_at"], args["box_at"] = ends[:3]
        args["lam_step"], args["box_step"] = lams > 1, box_step * (boxes > 1)
        record = np.zeros(1, ARGS)
        for name, value in args.items():
            record[name] = value

        # A table that does not fit in the argument follows it, to be uploaded.
        self.far = ends[3] > NEAR_WORDS
        normalize = job.scale is not None
        self.variant = variant(source, result, reader, normalize, boxes > 0, job.inplace, self.far)
        at = ARGS.itemsize // 4 if self.far else NEAR_AT
        self._words = np.concatenate(
            [record.view(np.int32), np.zeros(ends[3] * self.far, np.int32)]
        )
        self._steps, self._starts, self._lam, self._box = (
            slice(at + start, at + stop) for start, stop in zip([0, *ends], ends, strict=False)
        )
        self._own_starts = starts is None
        if starts is not None:
            self._words[self._starts] = starts

    def arguments(self, plan: Plan, route: walk.Walk) -> tuple[np.ndarray, np.ndarray | None]:
        """The argument, with `PER_CALL` still to be packed into it, and the table to upload."""
        words = self._words.copy()
        words[self._steps] = route.steps
        words[self._lam] = plan._lam.view(np.int32)
        if plan._box is not None:
            words[self._box] = plan._box.ravel()
        if self._own_starts:
            words[self._starts] = route.starts
        if self.far:
            return words[: self._steps.start].view(_OPAQUE_ARGS), words[self._steps.start :]
        return words.view(_OPAQUE_ARGS), None


def _geometry(job: InputJob, cuts: bool) -> dict[str, Any]:
    shape, axes = job.spec.shape, source_axes(job)
    unused = [(1, 0)] * (MAX_RANK - len(axes))
    cut = sorted(job.cut if cuts else (), key=job.order.index, reverse=True)
    spare = MAX_CUTS - len(cut)
    channel = (1, 1) if job.channel is None else (job.steps[job.channel], shape[job.channel])
    return {
        "stride_out": stride_out(job),
        "stride_in": job.spec.strides[0],
        "size": job.sample_size,
        "rank": len(axes),
        "sizes": [divisor(size) for size, _ in axes + unused],
        "strides": [stride for _, stride in axes + unused],
        "channel": axis(*channel),
        "cuts": len(cut),
        "cut": [axis(job.steps[i], shape[i]) for i in cut] + [axis(1, 1)] * spare,
        "cut_place": [2 * job.cut.index(i) for i in cut] + [0] * spare,
        "line": divisor(job.steps[cut[0]] * shape[cut[0]] if cut else 1),
    }


def _access(job: InputJob, aligned: bool, line: int) -> tuple[str, int, int]:
    """The reader, the number of packs in a sample, and the margin before the first."""
    size, pack, itemsize = job.sample_size, pack_size(job), ITEMSIZE[job.spec.dtype]
    dense = job.is_dense(job.order)
    aligned = aligned and job.spec.strides[0] % (pack * itemsize) == 0
    if line < pack or (job.inplace and not aligned):
        return "Aligned", 0, 0  # Single elements only.
    if not needs_regrouping(job) and stride_out(job) % (pack * ITEMSIZE[job.dtype]):
        return "Aligned", 0, 0
    if not needs_regrouping(job) and (aligned or not dense):
        return "Aligned" if dense else "Gathered", size // pack, 0
    # Up to a pack goes to alignment. Shifted also needs 4 bytes to spare at either end.
    margin = pack if dense and itemsize < 4 else 0
    packs = max((size - 2 * margin) // pack - 1, 0)
    return "Shifted" if dense else "Gathered", packs, margin


def _starts(job: InputJob, tuning: Tuning, columns: int, rows: int, period: int) -> list[int]:
    """Cut the walk into parts: long ones read the least, but there must be enough threads."""
    run = min(tuning.run, rows * columns // tuning.least_threads)
    run = max(max(run + 1, tuning.ahead) // tuning.ahead * tuning.ahead - (period == 1), period)
    run -= run % period
    if not needs_regrouping(job):
        return [*range(0, rows, run), rows]
    edges = _classes(job.spec.shape[0], pack_size(job))[1]
    spans = zip(edges, edges[1:], strict=False)
    return [*(k for start, stop in spans for k in range(2 * start, 2 * stop, run)), rows]


def _lanes_log2(work: int, threads: int) -> int:
    """Threads that share a row; a block takes several rows that are narrower than it is."""
    return (min(max(work, 1), threads) - 1).bit_length()


def _input_grid(
    args: dict[str, Any], job: InputJob, tuning: Tuning, columns: int, parts: int
) -> int:
    lanes_log2 = _lanes_log2(columns, tuning.threads)
    column_blocks = _ceil(columns, 1 << lanes_log2)
    part_blocks = _ceil(parts, tuning.threads >> lanes_log2)
    # Where the result's slowest axis is fast in the input, its planes all read the same memory.
    planes, stride = (source_axes(job) or [(1, 0)])[-1]
    ways = planes if abs(stride) < 32 and planes <= min(column_blocks, tuning.group) else 1
    blocks_per_way = _ceil(column_blocks, ways)
    groups = _ceil(blocks_per_way * ways, tuning.group)
    group = _ceil(blocks_per_way, groups) * ways
    args["lanes_log2"], args["blocks_per_way"] = lanes_log2, blocks_per_way
    args["group"], args["part_blocks"], args["ways"] = map(divisor, (group, part_blocks, ways))
    return groups * group * part_blocks


def _target_grid(args: dict[str, Any], job: TargetJob, threads: int, rows: int, width: int) -> int:
    items = 16 if job.ids else 4  # For each thread. Rows made from ids wait for no loads.
    lanes_log2 = _lanes_log2(_ceil(width, items), threads)
    chunks = max(_ceil(width, items << lanes_log2), 1)
    blocks = chunks * _ceil(rows, threads >> lanes_log2)
    args |= {
        "mode": MODES.index(job.mode if job.rows else f"pick {job.mode}"),
        "width": width,
        "classes": job.classes or 0,
        "ids": job.ids,
        "keep": job.keep,
        "floor": job.floor,
        "ignore": math.nan if job.ignore is None else job.ignore,
        "target_blocks": blocks,
        "target_lanes_log2": lanes_log2,
        "target_items": items,
        "target_chunks": divisor(chunks),
    }
    return blocks


def _ceil(count: int, each: int) -> int:
    return -(-count // each)
