"""The compiled loop for plain pairs, which takes a walk through the samples one tile at a time.

A sample is read where it lies; or if it has a view, that is made once, in scratch memory.
"""

from functools import cache
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE
from ...plan.views import STARTS
from .blending import AFTER_BLEND, BEFORE_BLEND, NEVER, Pass, blender, pastes, sample_at, splice
from .compiling import Addresses, Boxes, Floats, Ints, Scratch, Table, compiled, helper, helper_for
from .geometry import CACHE_LINE, Geometry, Staging, Variant
from .memory import copy, load, prefetch, store
from .staging import eraser, stager

_MOST_UNSPLIT_PIXELS = 1024  # In a smaller sample, bands cost more than they save.


def scratch_bytes(variant: Variant, geometry: Geometry, staging: Staging | None) -> int:
    channels = len(geometry.scale)
    tile = geometry.tile * channels * ITEMSIZE[variant.source] + CACHE_LINE
    if staging is not None:  # Two tiles, and two runs of wide pixels.
        return 2 * (tile + channels * staging.wide_pixels * 8) + CACHE_LINE
    return tile if variant.inplace or (variant.normalizes and len(geometry.cuts)) else 0


@cache
def loop(variant: Variant) -> Any:
    source, result, normalizes, _, planar_in, planar_out, inplace, has_views, *_ = variant
    size_in, size_out = ITEMSIZE[source], ITEMSIZE[result]
    erases_before, erases_after = variant.erase == "before", variant.erase == "after"
    when = NEVER if not normalizes else BEFORE_BLEND if erases_before else AFTER_BLEND
    mix_pair = _pair_mixer(Pass(source, result, when, planar_in, planar_out), inplace)
    mix_erased = _erased_pair_mixer(variant, when)
    stage = stager(source, planar_in, variant.inner_in)
    erase_result = eraser(result, planar_out, variant.inner_out)

    def mix(
        scratch: Scratch,
        share: tuple[int, int, int, int],
        addresses: Addresses,
        visits: Ints,  # See `Walk` for this and the next.
        starts: Ints,
        lam: Floats,
        boxes: Boxes,
        views: Table,
        geometry: Geometry,
        staging: Staging,
    ) -> None:
        first_visit, last_visit, first_pixel, last_pixel = share
        out, a, a_offsets, b, b_offsets = addresses
        channels, pixels, tile = len(geometry.scale), geometry.pixels, geometry.tile
        width_in = size_in if planar_in else channels * size_in  # Of a pixel, in one plane.
        width_out = size_out if planar_out else channels * size_out
        room = (tile * channels * size_in // CACHE_LINE + 1) * CACHE_LINE
        spare: Any = (np.int64(scratch.ctypes.data) // CACHE_LINE + 1) * CACHE_LINE
        own, partner = spare, spare + room  # Where the tiles of a row's two samples start.
        planes = tile if has_views else pixels, tile, pixels

        for begin in range(first_pixel, last_pixel, tile):
            end = min(begin + tile, last_pixel)
            for part in range(max(len(starts) - 1, 1)):
                if len(starts):
                    first_visit, last_visit = starts[part], starts[part + 1]
                head = -1  # In place, the sample that is overwritten before its last use.
                for k in range(first_visit, last_visit + 1):
                    # Each visit finds one sample. If it continues a chain, it then mixes a row.
                    j, continues = _sample_of(visits[k]), visits[k] >= 0 and k > first_visit
                    if k == last_visit and not continues:
                        break
                    sample = sample_at(a, geometry.stride_a, a_offsets, j)
                    if visits[k] >= 0:
                        sample = sample_at(b, geometry.stride_b, b_offsets, j)
                    own, partner = partner, own
                    if has_views:
                        following = _sample_of(visits[min(k + 1, last_visit)])
                        ahead = sample_at(a, geometry.stride_a, a_offsets, following)
                        for offset in range(0, staging.prefetched, CACHE_LINE):
                            prefetch(ahead + offset)
                        stage(partner, sample, begin, end, views[j], geometry, staging)
                    else:
                        partner = sample + begin * width_in
                    if not continues:
                        continue

                    i, theirs = _sample_of(visits[k - 1]), partner
                    to, row = out + i * geometry.stride_out + begin * width_out, (i, lam[i], boxes)
                    if inplace:
                        if partner == own if pastes(boxes, i) else lam[i] == 1:
                            continue
                        theirs = spare if j == head else partner
                        if k == first_visit + 1 and a == b:
                            head = i
                            _keep(spare, own, begin, end, width_in, row, geometry.cuts)
                    if erases_before:
                        tiles, seen = (own, partner, spare + 2 * room), (views[i], views[j])
                        mix_erased(to, tiles, begin, end, row, seen, geometry, staging)
                    else:  # A view is not needed after its own row, so a box is pasted into it.
                        tiles = own, theirs, own if has_views else spare
                        mix_pair(to, tiles, begin, end, row, planes, geometry)
                    if erases_after:
                        erase_result(to, pixels, begin, end, views[i], geometry, staging)

    return compiled(mix, *variant, **variant.hints())


@helper
def _sample_of(visit: int) -> int:
    return max(visit, ~visit)


@helper
def _keep(to: int, own: int, begin: int, end: int, width: int, row: Any, cuts: Any) -> None:
    """Copy what a later row will ask for of a tile."""
    i, _, boxes = row
    if pastes(boxes, i) and boxes.strides[0] == 0:  # All rows have this box.
        splice(to, to, own, begin, end, width, boxes[0], cuts)
    else:
        copy(to, own, (end - begin) * width)


@cache
def _pair_mixer(how: Pass, inplace: bool) -> Any:
    source, size, planar_in = how.source, ITEMSIZE[how.source], how.planar_in
    converts = how.when != NEVER or how.source != how.result
    blend = blender(how, may_be_alone=converts)

    @helper_for(*how, inplace)
    def mix_pair(
        to: int, tiles: Any, begin: int, end: int, row: Any, planes: Any, geometry: Any
    ) -> None:
        """Pixels `begin` to `end` of a row, which is its number, its lam and all rows' boxes.

        `tiles` are where those pixels are in the two samples, and room for them. `planes` are the
        elements from channel to channel in the samples, in that room, and in the result.
        """
        (own, partner, spare), (i, w, boxes), (plane, spare_plane, result_plane) = (
            tiles,
            row,
            planes,
        )
        channels = len(geometry.scale)
        count = channels if planar_in else 1  # Of planes.
        width = channels // count * size
        if pastes(boxes, i):
            into, into_plane = (spare, spare_plane) if converts else (to, result_plane)
            for c in range(count):
                at = c * plane * width
                target = into + c * into_plane * width
                splice(target, own + at, partner + at, begin, end, width, boxes[i], geometry.cuts)
            own, plane, w = into, into_plane, np.float32(1)
        elif w == 0:
            own, w = partner, np.float32(1)

        if w == 1 and not converts:
            for c in range(count if own != to else 0):
                copy(to + c * result_plane * width, own + c * plane * width, (end - begin) * width)
        elif inplace:  # LLVM vectorises this only if it can see that the two addresses are one.
            for e in range(end - begin):
                m = w * load(to, e, source) + (np.float32(1) - w) * load(partner, e, source)
                store(to, e, m, source)
        else:
            blend(to, own, partner, w, end - begin, (plane, result_plane), geometry)

    return mix_pair


@cache
def _erased_pair_mixer(variant: Variant, when: int) -> Any:
    """Erased values are in normalised units, so a band of pixels that has any takes two passes."""
    source, result, wide = variant.source, variant.result, variant.wide
    planar_in, planar_out = variant.planar_in, variant.planar_out
    size_in, size_wide, size_out = ITEMSIZE[source], ITEMSIZE[wide], ITEMSIZE[result]
    mix_at_once = _pair_mixer(Pass(source, result, when, planar_in, planar_out), False)
    widen = blender(Pass(source, wide, when, planar_in, planar_out), may_be_alone=True)
    erase = eraser(wide, planar_out, variant.inner_out)
    mix_wide = _pair_mixer(Pass(wide, result, NEVER, planar_out, planar_out), False)

    @helper_for(*variant)
    def mix_erased(
        to: int, tiles: Any, begin: int, end: int, row: Any, seen: Any, geometry: Any, staging: Any
    ) -> None:
        """Like `mix_pair`, with room for two runs of wide pixels. `seen` are the two views."""
        channels, pixels, tile = len(geometry.scale), geometry.pixels, geometry.tile
        width_in = size_in if planar_in else channels * size_in
        width_out = size_out if planar_out else channels * size_out
        run = staging.wide_pixels
        wide_tiles = tiles[2], tiles[2] + run * channels * size_wide, tiles[2]
        at = begin
        while at < end:
            stop, is_erased = _next_band(at, end, seen, geometry.cuts)
            band, skip = to + (at - begin) * width_out, (at - begin) * width_in
            staged = tiles[0] + skip, tiles[1] + skip, tiles[0] + skip
            if is_erased:
                stop = min(stop, at + run)
                for k in range(2):
                    one, into = np.float32(1), wide_tiles[k]
                    widen(into, staged[k], staged[k], one, stop - at, (tile, run), geometry)
                    erase(into, run, at, stop, seen[k], geometry, staging)
                mix_wide(band, wide_tiles, at, stop, row, (run, run, pixels), geometry)
            else:
                mix_at_once(band, staged, at, stop, row, (tile, tile, pixels), geometry)
            at = stop

    return mix_erased


@helper
def _next_band(at: int, end: int, views: Any, cuts: Any) -> tuple[int, bool]:
    """Where the pixels from `at` stop being alike, and whether a box of either view is among them.

    Only the slowest cut axis is looked at, so that a band is a run of pixels.
    """
    box = STARTS + len(cuts) + 1 + 2 * cuts[-1, 0]
    stride, period = cuts[-1, 1], cuts[-1, 1] * cuts[-1, 2]
    origin = at - at % period
    low, high = period, 0
    for view in views:
        if view[box] < view[box + 1]:
            low, high = min(low, view[box] * stride), max(high, view[box + 1] * stride)
    if period <= _MOST_UNSPLIT_PIXELS:
        return end, low < high
    if at < origin + low:
        return min(end, origin + low), False
    return min(end, origin + (high if at < origin + high else period)), at < origin + high
