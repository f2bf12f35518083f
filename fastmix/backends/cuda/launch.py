"""Choose the kernel's variant, grid and arguments. Pure functions: no GPU is touched here."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ... import walk
from ...arrays import ITEMSIZE
from ...jobs import InputJob, TargetJob
from ...plan import Plan
from .args import ARGS, MAX_CUTS, MAX_RANK, MODES, NEAR_WORDS, axis, divisor

_LEAST_SHIFTED_PACKS = 16  # In a smaller sample most elements would be margin.
TRANSPOSED_CHANNELS = (2, 3, 4)  # Of uint8 pixels. Other changes of layout are gathered.


@dataclass(frozen=True)
class Tuning:
    """What `python -m benchmarks.sweep` varies."""

    threads: int = 128
    ahead: int = 4  # Samples that a thread has on their way at once.
    run: int = 7  # Steps in a part of the walk, at most.
    group: int = 512  # Blocks of columns that go through all parts before the next start.
    least_threads: int = 1 << 18  # Parts are made shorter until there are this many.


class Variant(NamedTuple):
    """The macros of kernels/mix.cu."""

    IN: str
    OUT: str
    READER: str
    CHANNELS: int
    NORMALIZE: int
    CUTS: int
    INPLACE: int
    NEAR_WORDS: int
    THREADS: int
    AHEAD: int

    def flags(self) -> tuple[str, ...]:
        return tuple(f"-D{name}={value}" for name, value in self._asdict().items())


def tuning_for(reader: str, period: int, part_steps: int) -> Tuning:
    """`part_steps` is the mean length of the walk's own parts, if it is to be cut no further."""
    if part_steps > Tuning.run:
        return Tuning(ahead=8)  # There are few threads, so each must have more on its way.
    # In a walk of pairs each sample is read twice, and must stay in L2 in between.
    tuning = Tuning(group=8) if period == 2 else Tuning()
    # Gathering takes many registers, and long to set up.
    return replace(tuning, ahead=2, run=15) if reader == "Gathered" else tuning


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
    return walk.pairs(plan._partners(), _classes(len(plan), pack)[0])


@lru_cache(64)
def _classes(size: int, pack: int) -> tuple[np.ndarray, list[int]]:
    classes = [np.arange(first, size, pack) for first in range(min(pack, size))]
    return np.concatenate(classes), np.cumsum([0, *map(len, classes)]).tolist()


class Launch:
    """The argument and the grid for one form of call. It is reused, so keep one for each thread.

    Args:
        constants, fault: addresses, as in kernels/args.cuh.
        near_words: the most table words that the driver takes by value.
        aligned: both inputs' addresses are multiples of 16, as every new result's is.
        steps, period: the walk's length and period.
        parts: the number of parts of a walk that has its own, for work in place; else 0.
        lams, boxes: the rows in the plan's lam and boxes.
        width: the entries in a row of the targets, or its bytes if labels are only picked.
        id_batches: how many batches of ids go in the table, because they are on the host.
    """

    def __init__(
        self,
        job: InputJob,
        targets: TargetJob | None,
        constants: int,
        fault: int,
        near_words: int,
        aligned: bool,
        steps: int,
        period: int,
        parts: int,
        lams: int,
        boxes: int,
        width: int,
        id_batches: int,
    ) -> None:
        args: dict[str, Any] = {"constants": constants, "fault": fault, "rows": steps - 1}
        reader, channels = _read_plan(args, job, aligned, boxes > 0)
        tuning = tuning_for(reader, period, parts and steps // parts)

        columns = args["size"] - args["packs"] * (pack_size(job) - 1)
        starts = None if parts else _starts(job, tuning, columns, steps - 1, period)
        args["parts"] = parts = parts if starts is None else len(starts) - 1
        self.blocks = _input_grid(args, job, tuning, columns, reader)
        if targets is not None:
            self.blocks += _target_grid(args, targets, tuning.threads, steps - 1, width)

        size, box_step = job.spec.shape[0], 2 * len(job.cut)
        ends = np.cumsum([steps, parts + 1, lams, boxes * box_step, id_batches * size]).tolist()
        args["starts_at"], args["lam_at"], args["box_at"], args["ids_at"], words = ends
        args["ids_step"] = size * (id_batches > 1)
        args["lam_step"], args["box_step"] = lams > 1, box_step * (boxes > 1)
        near = next((most for most in NEAR_WORDS if words <= most <= near_words), 0)
        self.variant = Variant(
            job.spec.dtype, job.dtype, reader, channels, int(job.scale is not None), int(boxes > 0),
            int(job.inplace), near, tuning.threads, tuning.ahead,
        )  # fmt: skip

        memory = np.zeros(ARGS.itemsize + 4 * (near or 2), np.uint8)
        for name, value in args.items():
            memory[: ARGS.itemsize].view(ARGS)[name] = value
        self.argument: Any = memory
        self.far = None if near else np.zeros(words, np.int32)  # The table, if it needs an upload.
        table = memory[ARGS.itemsize :].view(np.int32) if self.far is None else self.far
        self._steps, self._starts, lam, box, ids, _ = np.split(table, ends)
        self.ids = list(ids.reshape(id_batches, size))
        self._lam, self._box = lam.view(np.float32), box.reshape(boxes, len(job.cut), 2)
        self._own_starts = starts is None
        if starts is not None:
            self._starts[:] = starts

    def fill(self, plan: Plan, route: walk.Walk) -> None:
        """Write the plan into the table. `PER_CALL` and `ids` are left to the caller."""
        self._steps[:] = route.steps
        self._lam[:] = plan._lam
        if plan._box is not None:
            self._box[:] = plan._box
        if self._own_starts:
            self._starts[:] = route.starts


def _read_plan(args: dict[str, Any], job: InputJob, aligned: bool, cuts: bool) -> tuple[str, int]:
    """Choose the reader and fill in the geometry. Returns the reader and its CHANNELS."""
    pack, shape = pack_size(job), job.spec.shape
    aligned = aligned and job.spec.strides[0] % (pack * ITEMSIZE[job.spec.dtype]) == 0
    args |= _geometry(job, cuts)
    planar, interleaved = job.channel_orders
    channels = shape[job.channel] if job.channel and job.spec.dtype == "uint8" else 1
    pixels = job.sample_size // channels
    if channels in TRANSPOSED_CHANNELS and aligned and pixels % pack == 0:
        to_planes = job.order == planar
        if job.is_dense(interleaved if to_planes else planar) and args["line"][0] >= pack:
            args["size"] = pixels if to_planes else job.sample_size
            args["packs"] = args["size"] // pack
            return "ToPlanes" if to_planes else "FromPlanes", channels
    reader, args["packs"], args["margin"] = _access(job, aligned, args["line"][0])
    return reader, 0


def _geometry(job: InputJob, cuts: bool) -> dict[str, Any]:
    shape, axes = job.spec.shape, source_axes(job)
    order, steps = job.order, job.steps
    unused = [(1, 0)] * (MAX_RANK - len(axes))
    cut = sorted(job.cut if cuts else (), key=order.index, reverse=True)
    spare = MAX_CUTS - len(cut)
    channel = (1, 1) if job.channel is None else (steps[job.channel], shape[job.channel])
    return {
        "stride_out": stride_out(job),
        "stride_in": job.spec.strides[0],
        "size": job.sample_size,
        "rank": len(axes),
        "sizes": [divisor(size) for size, _ in axes + unused],
        "strides": [stride for _, stride in axes + unused],
        "channel": axis(*channel),
        "cuts": len(cut),
        "cut": [axis(steps[i], shape[i]) for i in cut] + [axis(1, 1)] * spare,
        "cut_place": [2 * job.cut.index(i) for i in cut] + [0] * spare,
        "line": divisor(steps[cut[0]] * shape[cut[0]] if cut else job.sample_size),
    }


def _access(job: InputJob, aligned: bool, line: int) -> tuple[str, int, int]:
    """The reader of elements, the number of packs in a sample, and the margin before the first."""
    size, pack, dense = job.sample_size, pack_size(job), job.is_dense(job.order)
    regrouped = needs_regrouping(job)
    skewed = not regrouped and stride_out(job) % (pack * ITEMSIZE[job.dtype])
    if line < pack or skewed or (job.inplace and not aligned):
        return "Aligned", 0, 0  # Single elements only.
    if not regrouped and (aligned or not dense):
        return "Aligned" if dense else "Gathered", size // pack, 0
    # Up to a pack goes to alignment. Shifted also needs 4 bytes to spare at either end.
    margin = pack if dense and ITEMSIZE[job.spec.dtype] < 4 else 0
    return "Shifted" if dense else "Gathered", max((size - 2 * margin) // pack - 1, 0), margin


def _starts(job: InputJob, tuning: Tuning, columns: int, rows: int, period: int) -> list[int]:
    """Cut the walk into parts: long ones read the least, but there must be enough threads."""
    run = min(tuning.run, rows * columns // tuning.least_threads)
    run = max(max(run + 1, tuning.ahead) // tuning.ahead * tuning.ahead - (period == 1), period)
    run -= run % period
    if not needs_regrouping(job):
        return [*range(0, rows, run), rows]
    edges = _classes(job.spec.shape[0], pack_size(job))[1]
    spans = pairwise(edges)
    return [*(k for start, stop in spans for k in range(2 * start, 2 * stop, run)), rows]


def _lanes_log2(work: int, threads: int) -> int:
    """Threads that share a row; a block takes several rows that are narrower than it is."""
    return (min(max(work, 1), threads) - 1).bit_length()


def _input_grid(
    args: dict[str, Any], job: InputJob, tuning: Tuning, columns: int, reader: str
) -> int:
    lanes_log2 = _lanes_log2(columns, tuning.threads)
    column_blocks = _ceil(columns, 1 << lanes_log2)
    part_blocks = _ceil(args["parts"], tuning.threads >> lanes_log2)
    # Where the result's slowest axis is fast in the input, its planes all read the same memory.
    planes, stride = (source_axes(job) or [(1, 0)])[-1]
    shared = reader == "Gathered" and abs(stride) < 32
    ways = planes if shared and planes <= min(column_blocks, tuning.group) else 1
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
