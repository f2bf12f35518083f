"""The compiled loop for views: each tile of a sample's view is made once, in scratch memory."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...arrays import ITEMSIZE
from ...plan.views import STARTS
from . import staging
from .compiling import Boxes, Floats, IntRows, Ints, Scratch, Table, compiled, helper
from .loops import (
    AFTER_BLEND,
    BEFORE_BLEND,
    NEVER,
    blend,
    constant_types,
    pastes,
    sample_at,
    splice,
)
from .memory import copy, prefetch

CACHE_LINE = 64
_MOST_UNSPLIT_PIXELS = 1024  # In a smaller sample, bands cost more than they save.


class Variant(NamedTuple):
    """What a loop over views is compiled for. The first five are as for `loops.walk_loop`."""

    source: str
    result: str
    channels: int
    planar_in: bool
    planar_out: bool
    inner_in: int  # The sizes of the last axis that is read, and of the last that is written.
    inner_out: int
    erase: str | None


@cache
def loop(variant: Variant) -> Any:
    source, result, channels, planar_in, planar_out, inner_in, inner_out, erase = variant
    size_in, size_out, normalize = ITEMSIZE[source], ITEMSIZE[result], channels != 0
    unit = size_in * inner_in
    block = max(16 // size_in, 2)
    erases_before, erases_after = erase == "before", erase == "after"
    when = NEVER if not normalize else BEFORE_BLEND if erases_before else AFTER_BLEND
    wide = "float64" if source == "float64" else "float32"
    size_wide, wide_is_result, only_copies = ITEMSIZE[wide], wide == result, not normalize

    def mix(
        scratch: Scratch,  # Two tiles with a cache line to spare, and two of wide pixels.
        first_step: int,
        last_step: int,
        first_pixel: int,
        last_pixel: int,
        out: int,
        a: int,
        a_offsets: Ints,
        b: int,
        b_offsets: Ints,
        steps: Ints,
        lam: Floats,
        boxes: Boxes,
        views: Table,
        strides: Ints,
        cuts: IntRows,
        scale: Floats,
        shift: Floats,
        pixels: int,
        tile: int,
        read: IntRows,  # The axes in the order that a view is staged in, and in the result's.
        written: IntRows,
        fill: Ints,
        erased: Floats,
        crops: int,
        reflects: int,
        is_noise: int,
        cut_count: int,
        wide_pixels: int,  # That are erased at once.
        prefetched: int,  # The bytes of the next sample to ask for.
    ) -> None:
        count, one = len(scale), np.float32(1)
        width_in = size_in if planar_in else count * size_in  # Of a pixel, in one plane.
        width_out = size_out if planar_out else count * size_out
        room = (tile * count * size_in // CACHE_LINE + 1) * CACHE_LINE
        own: Any = (np.int64(scratch.ctypes.data) // CACHE_LINE + 1) * CACHE_LINE
        partner, own_wide = own + room, own + 2 * room
        partner_wide = own_wide + wide_pixels * count * size_wide

        for begin in range(first_pixel, last_pixel, tile):
            end = min(begin + tile, last_pixel)
            for k in range(first_step, last_step + 1):
                # Each step makes one sample's view. If it continues a chain, it then mixes a row.
                j, continues = max(steps[k], ~steps[k]), steps[k] >= 0 and k > first_step
                if k < last_step:
                    ahead = sample_at(a, strides[1], a_offsets, max(steps[k + 1], ~steps[k + 1]))
                    for offset in range(0, prefetched, CACHE_LINE):
                        prefetch(ahead + offset)
                elif not continues:
                    break
                own, partner = partner, own
                sample = sample_at(a, strides[1], a_offsets, j)
                if steps[k] >= 0:
                    sample = sample_at(b, strides[2], b_offsets, j)
                for c in range(count if planar_in else 1):
                    low, high = stretch(c, pixels, begin, end, count, planar_in, inner_in)
                    staging.crop_and_mirror(
                        partner + c * tile * size_in, sample, low, high, read, views[j], fill,
                        crops, reflects, size_in, inner_in, unit, block,
                    )  # fmt: skip
                if not continues:
                    continue

                i, at = max(steps[k - 1], ~steps[k - 1]), begin
                row = out + i * strides[0]
                while at < end:
                    stop, is_erased = end, False
                    if erases_before:
                        stop, is_erased = _next_band(at, end, views[i], views[j], cuts, cut_count)
                    to, skip = row + at * width_out, (at - begin) * width_in
                    if erases_before and is_erased:
                        # Erased values are in normalised units, so these pixels take two passes.
                        stop = min(stop, at + wide_pixels)
                        for into, staged, view in (
                            (own_wide, own, views[i]),
                            (partner_wide, partner, views[j]),
                        ):
                            blend(
                                into, staged + skip, 0, one, stop - at, (tile, wide_pixels), scale,
                                shift, source, wide, when, planar_in, planar_out, True,
                            )  # fmt: skip
                            erase_pixels(
                                into, wide_pixels, at, stop, pixels, count, written, view,
                                cut_count, erased, is_noise, wide, size_wide, planar_out, inner_out,
                            )  # fmt: skip
                        _mix(
                            to, own_wide, partner_wide, at, stop, (wide_pixels, pixels), lam[i],
                            boxes, i, cuts, scale, shift,
                            wide, size_wide, result, NEVER, planar_out, planar_out, wide_is_result,
                        )  # fmt: skip
                    else:
                        _mix(
                            to, own + skip, partner + skip, at, stop, (tile, pixels), lam[i],
                            boxes, i, cuts, scale, shift,
                            source, size_in, result, when, planar_in, planar_out, only_copies,
                        )  # fmt: skip
                    at = stop
                if erases_after:
                    erase_pixels(
                        row + begin * width_out, pixels, begin, end, pixels, count, written,
                        views[i], cut_count, erased, is_noise, result, size_out, planar_out,
                        inner_out,
                    )  # fmt: skip

    return compiled(mix, *variant, **constant_types(channels))


@helper
def stretch(
    plane: int, pixels: int, begin: int, end: int, channels: int, planar: bool, inner: int
) -> tuple[int, int]:
    """Pixels `begin` to `end` of one plane, as steps along x."""
    if planar:
        return (plane * pixels + begin) // inner, (plane * pixels + end) // inner
    return begin * channels // inner, end * channels // inner


@helper
def _next_band(at: int, end: int, own: Any, partner: Any, cuts: Any, cut_count: int) -> Any:
    """Where the pixels from `at` stop being alike, and whether a box of either view is among them.

    Only the slowest cut axis is looked at, so that a band is a run of pixels.
    """
    box = STARTS + cut_count + 1 + 2 * cuts[-1, 0]
    stride, period = cuts[-1, 1], cuts[-1, 1] * cuts[-1, 2]
    origin = at - at % period
    low, high = period, 0
    for view in (own, partner):
        if view[box] < view[box + 1]:
            low, high = min(low, view[box] * stride), max(high, view[box + 1] * stride)
    if period <= _MOST_UNSPLIT_PIXELS:
        return end, low < high
    if at < origin + low:
        return min(end, origin + low), False
    return min(end, origin + (high if at < origin + high else period)), at < origin + high


@helper
def erase_pixels(
    to: int,
    plane: int,
    begin: int,
    end: int,
    pixels: int,
    channels: int,
    axes: Any,
    view: Any,
    cut_count: int,
    values: Any,
    is_noise: int,
    dtype: str,
    size: int,
    planar: bool,
    inner: int,
) -> None:
    """Pixels `begin` to `end`, which lie at `to` with `plane` elements from channel to channel."""
    for c in range(channels if planar else 1):
        low, high = stretch(c, pixels, begin, end, channels, planar, inner)
        start = to + c * plane * size
        staging.erase(start, low, high, axes, view, cut_count, values, is_noise, dtype, size, inner)


@helper
def _mix(
    to: int,
    own: int,
    partner: int,
    begin: int,
    end: int,
    planes: tuple[int, int],
    w: Any,
    boxes: Any,
    row: int,
    cuts: Any,
    scale: Any,
    shift: Any,
    source: str,
    size: int,
    result: str,
    when: int,
    planar_in: bool,
    planar_out: bool,
    only_copies: bool,
) -> None:
    """Pixels `begin` to `end` of a row, from two views in scratch memory; `own` is spoilt."""
    count, width = (len(scale), size) if planar_in else (1, len(scale) * size)
    if pastes(boxes, row):
        for c in range(count):
            at = (c * planes[0] - begin) * width
            splice(own + at, own + at, partner + at, begin, end, width, boxes[row], cuts)
        w = np.float32(1)
    elif w == 0:
        own, w = partner, np.float32(1)
    if only_copies and w == 1:
        for c in range(count):
            copy(to + c * planes[1] * width, own + c * planes[0] * width, (end - begin) * width)
    else:
        blend(
            to, own, partner, w, end - begin, planes, scale, shift,
            source, result, when, planar_in, planar_out, not only_copies,
        )  # fmt: skip
