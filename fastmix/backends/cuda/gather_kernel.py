"""The variant, grid and arguments of kernels/gather.cu. Pure functions: no GPU is touched here."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...arrays import ITEMSIZE
from ...plan.data import PlanData, distinct_rows
from ...plan.views import STARTS, noise_table
from .. import walk
from ..axes import Axis, merged_axes
from ..descriptions import Input
from .launch import Launch, LaunchKey, ceil
from .runs import Runs, runs_of
from .structs import CHANNEL, GATHER, MAX_AXES, MAX_CHANNELS, divisor
from .table import Layout, Route

THREADS, WARP = 128, 32
_GROUP = 16  # Tiles that go through all rows before the next ones start.
_INLINE_WORDS = (3968, 512)  # The larger if the driver takes it, so that one size serves all.
_MASK_MARGIN = 160  # Bytes after each row of a mask, which its last run's loads may reach.


class Variant(NamedTuple):
    """The macros of kernels/gather.cu. For the first nine, see `Runs`."""

    IN: str
    OUT: str
    IN_LAYOUT: str
    OUT_LAYOUT: str
    AXES: int
    CHANNELS: int
    LANE_AXIS: int
    PIXELS: int
    LOAD_BYTES: int
    CUTS: int
    CUT_PLACES: int  # A hexadecimal digit for each axis: its place among the cut axes, plus 1.
    CHANNEL_AXIS: int  # Along which constants differ; -1 if that is none of the axes.
    SOURCES: int
    REGION: str
    PICKS: int
    CROP: str
    MIRRORS: int  # A bit for each axis that may be reversed.
    MIRRORS_CHANNELS: int
    NORMALIZE: int
    ERASE: str
    ERASED_BOXES: int
    NOISE: int
    INLINE_WORDS: int
    THREADS: int = THREADS

    @property
    def kernel(self) -> str:
        return "gather"


def reads(field: Input) -> bool:
    axes = merged_axes(field, field.order)
    reach = sum((axis.source_size - 1) * abs(axis.stride) for axis in axes)
    return len(axes) <= MAX_AXES and reach < 2**31


def is_slow(field: Input) -> bool:
    """Whether neighbouring lanes would load single elements that lie far apart."""
    runs = runs_of(field, 2)
    return runs.in_layout == "STRIDED" and not runs.lane_axis


def router(field: Input) -> Callable[[PlanData], Route]:
    """Its `detail` is whether the crop has padding, and the mask's dtype and packed shape."""
    mask_axes = [1 + field.cut.index(axis) for axis in field.order if axis in field.cut]

    def route(plan: PlanData) -> Route:
        crop = plan.views and plan.views.crop  # The plan may be another mixer's.
        has_padding = bool(crop and any(crop.padding))
        mask, of_mask = None, None
        if plan.mask is not None:
            mask = _packed(distinct_rows(plan.mask).transpose(0, *mask_axes))
            of_mask = plan.mask.dtype, *mask.shape
        return walk.rows_in_order(plan), None, plan.partner, mask, (has_padding, of_mask)

    return route


def _packed(mask: np.ndarray) -> np.ndarray:
    """Each row as bytes that start aligned. A hard mask has a bit for each pixel."""
    rows = np.ascontiguousarray(mask).reshape(len(mask), -1)
    if rows[0].nbytes >= 2**31:
        raise ValueError(f"a sample's mask must be under {2**31} bytes, got {rows[0].nbytes}")
    data = np.packbits(rows, 1, bitorder="little") if mask.dtype == bool else rows.view(np.uint8)
    packed = np.zeros((len(data), ceil(data.shape[1], 16) * 16 + _MASK_MARGIN), np.uint8)
    packed[:, : data.shape[1]] = data
    return packed


def configure(field: Input, key: LaunchKey, gpu: Any) -> Launch:
    rows, sources = field.shape[0], 1 + math.prod(key.shapes.partner[1:])
    runs = runs_of(field, sources)
    _, of_mask = key.detail
    _, mask_rows, mask_bytes = of_mask or (None, 0, 0)
    line_runs = ceil(runs.axes[0].size, runs.pixels)
    row_runs = line_runs * math.prod(axis.size for axis in runs.axes[1:])
    row_tiles = ceil(row_runs, WARP)
    groups = ceil(row_tiles, _GROUP)
    group = ceil(row_tiles, groups)
    args = {
        "mask_row_bytes": mask_bytes if mask_rows > 1 else 0,
        "line_runs": divisor(line_runs),
        "row_runs": row_runs,
        "rows": divisor(rows),
        "group": divisor(group),
    }
    args |= _geometry(field, runs) | _safe_range(field, runs) | _constants(field, runs, gpu)
    launch = Launch(field, gpu, GATHER, args, Layout(key.shapes), _INLINE_WORDS)
    launch.blocks = ceil(groups * group * rows, THREADS // WARP)
    launch.blocks += launch.add_targets(key.targets, rows, THREADS)
    launch.variant = _variant(field, runs, key, sources, launch.inline_words)
    return launch


def _geometry(field: Input, runs: Runs) -> dict[str, Any]:
    reflects = field.view is not None and field.view.reflects

    def member(axis: Axis, mask_stride: int = 0) -> tuple[Any, ...]:
        may_reflect = reflects and axis.cut >= 0  # Then its size is bounded, so that twice it fits.
        size = divisor(axis.size)
        period = divisor(max(2 * axis.source_size - 2, 1) if may_reflect else 1)
        return (
            size,
            period,
            axis.source_size,
            axis.stride,
            axis.mirror,
            axis.noise_stride,
            mask_stride,
        )

    axes, mask_stride = [], 1
    for axis in runs.axes:
        axes.append(member(axis, mask_stride))
        mask_stride *= axis.size if axis.cut >= 0 else 1
    length, size = runs.axes[0].size, ITEMSIZE[field.dtype]
    pixel_bytes = size * (runs.channel.size if runs.out_layout == "INTERLEAVED" else 1)
    store_bytes = math.gcd(16, runs.pixels * pixel_bytes)
    return {
        "axes": axes + [member(Axis())] * (MAX_AXES - len(axes)),
        "channel": member(runs.channel),
        "plane_bytes": field.sample_size // runs.channel.size * size,
        "last_run_start": max(length - runs.pixels, 0),
        "has_aligned_lines": length * pixel_bytes % store_bytes == 0,
    }


def _safe_range(field: Input, runs: Runs) -> dict[str, int]:
    """The offsets at which a run may start, if its wide loads are to stay in the input's memory."""
    spec = field.spec
    shape = spec.picked_from or spec.shape[0], *spec.shape[1:]
    reaches = [(size - 1) * stride for size, stride in zip(shape, spec.strides, strict=True)]
    start = sum(min(reach, 0) for reach in reaches)
    stop = sum(max(reach, 0) for reach in reaches) + ITEMSIZE[spec.dtype]
    to_last_plane = (runs.channel.size - 1) * runs.channel.stride
    start += runs.load_bytes - min(to_last_plane, 0)
    stop -= max(to_last_plane, 0) + runs.pixels * runs.axes[0].stride + 2 * runs.load_bytes
    return {"safe_start": start, "safe_bytes": max(stop - start, 0)}


def _channel_axis(runs: Runs) -> int:
    return next((n for n, axis in enumerate(runs.axes) if axis.channel_stride), -1)


def _constants(field: Input, runs: Runs, gpu: Any) -> dict[str, Any]:
    view, along = field.view, _channel_axis(runs)
    channels = np.zeros(runs.channel.size if along < 0 else runs.axes[along].size, CHANNEL)
    if field.constants is not None:
        channels["scale"], channels["bias"] = field.constants.T
    if view is not None:
        channels["fill"] = view.fill_bits(field.spec.dtype)
        channels["erased"] = 0 if view.erased is None else view.erased
    found = {"noise": gpu.constant(noise_table()) if view and view.has_noise else 0}
    if along < 0:
        return found | {"own_channels": np.resize(channels, MAX_CHANNELS)}
    # The unused pixels of a short line look up channels too.
    return found | {"channels": gpu.constant(np.resize(channels, len(channels) + runs.pixels))}


def _variant(field: Input, runs: Runs, key: LaunchKey, sources: int, inline_words: int) -> Variant:
    view, shapes, cuts, (has_padding, of_mask) = field.view, key.shapes, len(field.cut), key.detail
    if of_mask:
        region = "HARD_MASK" if of_mask[0] == np.bool_ else "SOFT_MASK"
    else:
        region = "MOSAIC" if shapes.shift else "BOXES" if shapes.box else "BLENDS"
    if view is None or not view.crops:
        crop = "UNCROPPED"
    elif has_padding or any(axis.size > axis.source_size for axis in runs.axes):
        crop = "REFLECTED" if view.reflects else "PADDED"
    else:
        crop = "INSIDE"
    erase = view and view.erase
    before_boxes = STARTS + cuts + 1  # The last of those columns is the noise's key.
    return Variant(
        *field.carriers,
        IN_LAYOUT=runs.in_layout,
        OUT_LAYOUT=runs.out_layout,
        AXES=len(runs.axes),
        CHANNELS=runs.channel.size,
        LANE_AXIS=runs.lane_axis,
        PIXELS=runs.pixels,
        LOAD_BYTES=runs.load_bytes,
        CUTS=cuts,
        CUT_PLACES=sum((axis.cut + 1) * 16**n for n, axis in enumerate(runs.axes)),
        CHANNEL_AXIS=_channel_axis(runs),
        SOURCES=sources,
        REGION=region,
        PICKS=int(field.spec.picked_from is not None),
        CROP=crop,
        MIRRORS=sum(1 << n for n, axis in enumerate(runs.axes) if axis.mirror),
        MIRRORS_CHANNELS=int(bool(runs.channel.mirror)),
        NORMALIZE=int(field.constants is not None),
        ERASE=erase.upper() if erase else "NEVER",
        ERASED_BOXES=(shapes.views[1] - before_boxes) // (2 * cuts) if erase else 0,
        NOISE=int(bool(view and view.has_noise)),
        INLINE_WORDS=inline_words,
    )
