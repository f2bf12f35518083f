"""The variant, grid and arguments of kernels/mix.cu. Pure functions: no GPU is touched here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ...arrays import ITEMSIZE
from ...arrays.strides import lies_densely
from ...plan.data import PlanData
from .. import walk
from ..descriptions import Input
from .launch import Launch, LaunchKey, ceil, lanes_log2
from .structs import MAX_AXES, MAX_CUTS, WALK, axis, divisor
from .table import Layout, Route

INLINE_WORDS = (256, 896, 3968)  # The sizes of table that are compiled.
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
    INLINE_WORDS: int
    THREADS: int
    AHEAD: int

    @property
    def kernel(self) -> str:
        return "mix"


def tuning_for(reader: str, period: int, part_visits: int) -> Tuning:
    """`part_visits` is the mean length of the walk's own parts, if it is to be cut no further."""
    if part_visits > Tuning.run:
        return Tuning(ahead=8)  # There are few threads, so each must have more on its way.
    # In a walk of pairs each sample is read twice, and must stay in L2 in between.
    tuning = Tuning(group=8) if period == 2 else Tuning()
    # Gathering takes many registers, and long to set up.
    return replace(tuning, ahead=2, run=15) if reader == "Gathered" else tuning


def source_axes(field: Input) -> list[tuple[int, int]]:
    """(size, input stride) of the sample's axes in the result's order, fastest first, merged."""
    merged: list[tuple[int, int]] = []
    for index in field.order[:0:-1]:
        size, stride = field.spec.shape[index], field.spec.strides[index]
        if merged and stride == math.prod(merged[-1]):
            merged[-1] = size * merged[-1][0], merged[-1][1]
        elif size > 1:
            merged.append((size, stride))
    return merged


def reads(field: Input) -> bool:
    if field.inplace:
        return lies_densely(field.spec, field.order)
    axes = source_axes(field)
    return len(axes) <= MAX_AXES and sum((size - 1) * abs(stride) for size, stride in axes) < 2**31


def is_slow(field: Input) -> bool:
    """Whether it would take most elements one by one, or shift bytes that it reads twice."""
    if field.inplace:
        return False
    if lies_densely(field.spec, field.order):
        return needs_regrouping(field) and ITEMSIZE[field.spec.dtype] == 1
    return not _transposed_channels(field)


def pack_size(field: Input) -> int:
    return 16 // max(ITEMSIZE[field.spec.dtype], ITEMSIZE[field.dtype])


def needs_regrouping(field: Input) -> bool:
    """Whether the result's samples are aligned differently, and packs are used all the same."""
    pack = pack_size(field)
    return (
        not field.inplace
        and field.sample_size % pack != 0
        and field.sample_size >= _LEAST_SHIFTED_PACKS * pack
    )


def router(field: Input) -> Callable[[PlanData], Route]:
    """A function that gives a plan's walk. Its `detail` is the walk's period."""
    regroups, second, inplace = needs_regrouping(field), field.other is not None, field.inplace

    def route(plan: PlanData) -> Route:
        if regroups:
            visits, starts, period = _regrouped(plan, pack_size(field))
        else:
            visits, starts, period = walk.for_plan(plan, second, inplace)
        return visits, starts, None, None, period

    return route


def _regrouped(plan: PlanData, pack: int) -> walk.Walk:
    """The rows in classes that are aligned alike."""
    rows = np.arange(ceil(len(plan), pack) * pack).reshape(-1, pack).T.ravel()
    return walk.pairs(plan.partner, rows[rows < len(plan)] if len(plan) % pack else rows)


def configure(field: Input, key: LaunchKey, gpu: Any) -> Launch:
    shapes, period = key.shapes, key.detail
    (visits,), has_boxes = shapes.order, shapes.box is not None
    own_parts = shapes.starts and shapes.starts[0] - 1  # A walk for work in place has its own.
    args = {"constants": 0 if field.constants is None else gpu.constant(field.constants)}
    reader, channels = _choose_reader(args, field, key.aligned, has_boxes)
    tuning = tuning_for(reader, period, visits // own_parts if own_parts else 0)
    columns = args["size"] - args["packs"] * (pack_size(field) - 1)
    starts = partial(_starts, field, tuning, columns, visits - 1, period)
    args["parts"] = own_parts or len(starts()) - 1
    layout = Layout(shapes, None if own_parts else starts)
    blocks = _input_grid(args, field, tuning, columns, reader)
    launch = Launch(field, gpu, WALK, args, layout, INLINE_WORDS)
    launch.blocks = blocks + launch.add_targets(key.targets, visits - 1, tuning.threads)
    source, result = field.carriers
    launch.variant = Variant(
        IN=source,
        OUT=result,
        READER=reader,
        CHANNELS=channels,
        NORMALIZE=int(field.constants is not None),
        CUTS=int(has_boxes),
        INPLACE=int(field.inplace),
        INLINE_WORDS=launch.inline_words,
        THREADS=tuning.threads,
        AHEAD=tuning.ahead,
    )
    return launch


def _choose_reader(
    args: dict[str, Any], field: Input, aligned: bool, cuts: bool
) -> tuple[str, int]:
    """Choose the reader and fill in the geometry. Returns the reader and its CHANNELS."""
    pack, channels = pack_size(field), _transposed_channels(field)
    aligned = aligned and field.spec.strides[0] % (pack * ITEMSIZE[field.spec.dtype]) == 0
    args |= _geometry(field, cuts)
    if channels and aligned and args["line"][0] >= pack:
        to_planes = field.order == field.channel_orders[0]
        args["size"] = field.sample_size // channels if to_planes else field.sample_size
        args["packs"] = args["size"] // pack
        return "ToPlanes" if to_planes else "FromPlanes", channels
    reader, args["packs"], args["margin"] = _access(field, aligned, args["line"][0])
    return reader, 0


def _transposed_channels(field: Input) -> int:
    """Those of 8-bit pixels that change layout in whole packs; else 0."""
    channels = field.spec.shape[field.channel] if field.channel else 1
    if field.spec.dtype != "uint8" or channels not in TRANSPOSED_CHANNELS:
        return 0
    planar, interleaved = field.channel_orders
    is_transposed = lies_densely(field.spec, interleaved if field.order == planar else planar)
    has_whole_packs = field.sample_size // channels % pack_size(field) == 0
    return channels if is_transposed and has_whole_packs else 0


def _geometry(field: Input, cuts: bool) -> dict[str, Any]:
    shape, axes = field.spec.shape, source_axes(field)
    order, strides = field.order, field.strides
    unused = [(1, 0)] * (MAX_AXES - len(axes))
    cut = sorted(field.cut if cuts else (), key=order.index, reverse=True)
    spare = MAX_CUTS - len(cut)
    channel = (1, 1) if field.channel is None else (strides[field.channel], shape[field.channel])
    return {
        "size": field.sample_size,
        "ndim": len(axes),
        "sizes": [divisor(size) for size, _ in axes + unused],
        "strides": [stride for _, stride in axes + unused],
        "channel": axis(*channel),
        "cuts": len(cut),
        "cut": [axis(strides[i], shape[i]) for i in cut] + [axis(1, 1)] * spare,
        "cut_place": [2 * field.cut.index(i) for i in cut] + [0] * spare,
        "line": divisor(strides[cut[0]] * shape[cut[0]] if cut else field.sample_size),
    }


def _access(field: Input, aligned: bool, line: int) -> tuple[str, int, int]:
    """The reader of elements, the number of packs in a sample, and the margin before the first."""
    size, pack, dense = field.sample_size, pack_size(field), lies_densely(field.spec, field.order)
    regrouped = needs_regrouping(field)
    skewed = not regrouped and field.result_stride % (pack * ITEMSIZE[field.dtype])
    if line < pack or skewed or (field.inplace and not aligned):
        return "Aligned", 0, 0  # Single elements only.
    if not regrouped and (aligned or not dense):
        return "Aligned" if dense else "Gathered", size // pack, 0
    # Up to a pack goes to alignment. Shifted also needs 4 bytes to spare at either end.
    margin = pack if dense and ITEMSIZE[field.spec.dtype] < 4 else 0
    return "Shifted" if dense else "Gathered", max((size - 2 * margin) // pack - 1, 0), margin


def _starts(field: Input, tuning: Tuning, columns: int, rows: int, period: int) -> np.ndarray:
    """Cut the walk into parts: long ones read the least, but there must be enough threads."""
    run = min(tuning.run, rows * columns // tuning.least_threads)
    # A thread reads `ahead` samples at a time, and a part of a chain reads one more than it writes.
    reads = max((run + 1) // tuning.ahead, 1) * tuning.ahead
    run = reads - 1 if period == 1 else reads
    run = max(run // period, 1) * period
    edges = [0, rows]
    if needs_regrouping(field):  # No part may span two classes.
        size, pack = field.spec.shape[0], pack_size(field)
        edges = [0, *accumulate(2 * len(range(first, size, pack)) for first in range(pack))]
    return np.concatenate([*(np.arange(*span, run) for span in pairwise(edges)), [rows]])


def _input_grid(
    args: dict[str, Any], field: Input, tuning: Tuning, columns: int, reader: str
) -> int:
    lanes = lanes_log2(columns, tuning.threads)
    column_blocks = ceil(columns, 1 << lanes)
    part_blocks = ceil(args["parts"], tuning.threads >> lanes)
    # Where the result's slowest axis is fast in the input, its planes all read the same memory.
    planes, stride = (source_axes(field) or [(1, 0)])[-1]
    if reader != "Gathered" or abs(stride) >= 32 or planes > min(column_blocks, tuning.group):
        planes = 1
    blocks_per_plane = ceil(column_blocks, planes)
    groups = ceil(blocks_per_plane * planes, tuning.group)
    group = ceil(blocks_per_plane, groups) * planes
    args["lanes_log2"], args["blocks_per_plane"] = lanes, blocks_per_plane
    args["group"], args["part_blocks"], args["planes"] = map(divisor, (group, part_blocks, planes))
    return groups * group * part_blocks
