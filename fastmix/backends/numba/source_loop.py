"""The compiled loop for any plan: any number of sources, joined by weights, boxes or a mask.

A row is made a tile at a time. Its sources are read where they lie, or if they have views, are
staged in scratch memory first. They are joined as they are, and then normalised and converted.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...arrays import ITEMSIZE
from .blending import AFTER_BLEND, BEFORE_BLEND, NEVER, Pass, blender, pastes, sample_at, splice
from .compiling import (
    Addresses,
    Boxes,
    ByteRows,
    IntRows,
    Ints,
    Scratch,
    SourceBoxes,
    Table,
    Weights,
    compiled,
    helper,
)
from .geometry import CACHE_LINE, Geometry, Staging, Variant
from .joining import masker, weigher
from .memory import copy
from .staging import eraser, stager

BLENDS, BOXES, HARD_MASK, SOFT_MASK = range(4)  # What a plan has beside rows that blend.


class Sources(NamedTuple):
    order: Ints  # Of the rows. Where each follows its partner, that is still at hand.
    partners: IntRows
    is_second: bool  # Whether they are in a second batch.
    weights: Weights
    boxes: SourceBoxes  # Of every source. Each is pasted over those before it.
    shifts: Boxes


class Mask(NamedTuple):
    rows: ByteRows
    period: int  # The values in a row.
    spread: int  # The neighbouring elements that each serves.


def scratch_bytes(sources: int, variant: Variant, geometry: Geometry) -> int:
    """Two words a source, two tiles of wide elements, and one more for each staged source."""
    tile = geometry.tile * len(geometry.scale) * 8 + CACHE_LINE
    return 16 * sources + CACHE_LINE + (2 + sources * variant.has_views) * tile


def joins_planes(variant: Variant) -> bool:
    """Whether sources have their channels in planes as they are joined."""
    return variant.planar_out if variant.erase == "before" else variant.planar_in


@cache
def loop(variant: Variant, region: int, unrolled_spread: int) -> Any:
    source, result, normalizes, _, planar_in, planar_out, _, has_views, *_ = variant
    erases_before, erases_after = variant.erase == "before", variant.erase == "after"
    has_boxes, has_mask, is_soft = region == BOXES, region >= HARD_MASK, region == SOFT_MASK
    # Erased values are in normalised units, so views that are erased are joined in those.
    wide, planar = variant.wide, joins_planes(variant)
    seen = wide if erases_before else source
    size, size_wide, size_out = ITEMSIZE[seen], ITEMSIZE[wide], ITEMSIZE[result]
    early = BEFORE_BLEND if normalizes else NEVER
    late = AFTER_BLEND if normalizes and not erases_before else NEVER
    copy_is_result = late == NEVER and seen == result
    sum_is_result = late == NEVER and wide == result

    stage = stager(source, planar_in, variant.inner_in)
    widen = blender(Pass(source, wide, early, planar_in, planar_out), may_be_alone=True)
    erase_view = eraser(wide, planar_out, variant.inner_out)
    by_mask, by_weights = masker(seen, wide, is_soft, unrolled_spread), weigher(seen, wide)
    finish_sum = blender(Pass(wide, result, late, planar, planar_out), may_be_alone=True)
    finish_copy = blender(Pass(seen, result, late, planar, planar_out), may_be_alone=True)
    erase_result = eraser(result, planar_out, variant.inner_out)

    def mix(
        scratch: Scratch,
        share: tuple[int, int],
        addresses: Addresses,
        sources: Sources,
        mask: Mask,
        views: Table,
        geometry: Geometry,
        staging: Staging,
    ) -> None:
        out, a, a_offsets, b, b_offsets = addresses
        order, partners, is_second, weights, boxes, shifts = sources
        channels, pixels, tile = len(geometry.scale), geometry.pixels, geometry.tile
        count, cuts, one = weights.shape[1], geometry.cuts, np.float32(1)
        planes, depth = (channels, 1) if planar else (1, channels)  # A pixel's elements in a plane.
        width, width_out = depth * size, size_out if planar_out else channels * size_out
        plane = tile if has_views else pixels  # From channel to channel in a source.

        # Each source's address for the tile's first pixel, and the sample that each slot holds.
        words = scratch[: 16 * count].view(np.int64)
        found, held = words[:count], words[count:]
        room = (tile * channels * 8 // CACHE_LINE + 1) * CACHE_LINE
        joint: Any = ((np.int64(scratch.ctypes.data) + 16 * count) // CACHE_LINE + 1) * CACHE_LINE
        unerased, slots, tiles = joint + room, joint + 2 * room, (tile, tile)

        for begin in range(0, pixels, tile):
            end = min(begin + tile, pixels)
            for k in range(count):
                held[k] = -1
            for n in range(share[0], share[1]):
                i = order[n]
                pasted = has_boxes and _pastes(boxes[i])
                alone = -1 if pasted or has_mask else _only_source(weights[i])
                sums = is_soft or not (pasted or has_mask or alone >= 0)
                is_result = sum_is_result if sums else copy_is_result
                to = out + i * geometry.stride_out + begin * width_out
                into, into_plane = (to, pixels) if is_result else (joint, tile)

                for k in range(count):
                    low, high, moved = begin, end, 0
                    if pasted:
                        moved = _offset(shifts, i, k, cuts)
                        low, high = max(begin, moved), min(end, pixels + moved)
                        low, high = _span(boxes[i, k], cuts, low, high)
                    if low >= high or not (pasted or has_mask or weights[i, k] != 0):
                        continue
                    j, sample = i, sample_at(a, geometry.stride_a, a_offsets, i)
                    if k > 0:
                        j = partners[i, k - 1]
                        sample = sample_at(b, geometry.stride_b, b_offsets, j)
                    found[k] = sample + (begin - moved) * width

                    if has_views:  # A slot is the next source's in the next row.
                        slot = (k - n) % count
                        key = -1 if pasted else 2 * j + (k > 0 and is_second)
                        staged = slots + slot * room
                        found[k] = staged + (begin - low) * width
                        if key < 0 or held[slot] != key:
                            held[slot], low, high = key, low - moved, high - moved
                            moved_to = unerased if erases_before else staged
                            stage(moved_to, sample, low, high, views[j], geometry, staging)
                            if erases_before:
                                widen(staged, unerased, unerased, one, high - low, tiles, geometry)
                                erase_view(staged, tile, low, high, views[j], geometry, staging)

                    if has_boxes and pasted:
                        for c in range(planes):
                            target = into + c * into_plane * width
                            origin = found[k] + c * plane * width
                            splice(target, target, origin, begin, end, width, boxes[i, k], cuts)

                for c in range(0 if pasted else planes):
                    skip, elements = c * plane * width, (end - begin) * depth
                    target = into + c * into_plane * depth * (size_wide if sums else size)
                    if has_mask:
                        own, partner = found[0] + skip, found[1] + skip
                        by_mask(target, own, partner, begin * depth, elements, mask, i)
                    elif sums:
                        by_weights(target, found, skip, weights[i], elements)
                    else:
                        copy(target, found[alone] + skip, elements * size)

                if not sum_is_result and sums:
                    finish_sum(to, joint, joint, one, end - begin, (tile, pixels), geometry)
                if not copy_is_result and not sums:
                    finish_copy(to, joint, joint, one, end - begin, (tile, pixels), geometry)
                if erases_after:
                    erase_result(to, pixels, begin, end, views[i], geometry, staging)

    return compiled(mix, *variant, region, unrolled_spread, **variant.hints())


@helper
def _pastes(boxes: Any) -> bool:
    """Whether any partner has a box."""
    found = False
    for k in range(1, len(boxes)):
        found |= pastes(boxes, k)
    return found


@helper
def _only_source(weights: Any) -> int:
    """The source that has all the weight, or -1."""
    found = -1
    for k in range(len(weights)):
        if weights[k] != 0 and (found >= 0 or weights[k] != 1):
            return -1
        found = k if weights[k] else found
    return found


@helper
def _offset(shifts: Any, row: int, source: int, cuts: Any) -> int:
    """A shift along all cut axes, in pixels."""
    offset = 0
    for axis in range(len(cuts) if len(shifts) else 0):
        offset += shifts[row, source, cuts[axis, 0]] * cuts[axis, 1]
    return offset


@helper
def _span(box: Any, cuts: Any, begin: int, end: int) -> tuple[int, int]:
    """Pixels `begin` to `end`, less those at either end that the slowest cut axis rules out."""
    place, stride, period = cuts[-1, 0], cuts[-1, 1], cuts[-1, 1] * cuts[-1, 2]
    start, stop = box[place, 0] * stride, box[place, 1] * stride
    first, last = begin - begin % period, end - 1 - (end - 1) % period
    first += period if begin >= first + stop else 0
    last -= period if end <= last + start else 0
    return max(begin, first + start), min(end, last + stop)
