"""The compiled loop for views: each tile of a sample's view is made once, in scratch memory."""

from functools import cache
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE
from . import staging
from .compiling import Boxes, Floats, IntRows, Ints, Table, compiled, inlined
from .loops import blend, constant_types, pastes, sample_at, splice
from .memory import copy, prefetch

_CACHE_LINE = 64


@cache
def loop(
    source: str,
    result: str,
    channels: int,
    planar_in: bool,
    planar_out: bool,
    inner_in: int,
    inner_out: int,
    erase: str | None,
) -> Any:
    """`inner_in` and `inner_out` are the sizes of the last of `read` and of `written`."""
    size_in, size_out, normalize = ITEMSIZE[source], ITEMSIZE[result], channels != 0
    unit = size_in * inner_in
    block = max(16 // size_in, 2)
    # Erasing before the mix needs views that are normalised already, and laid out as the result.
    widens, erases_after = erase == "before", erase == "after"
    held = ("float64" if source == "float64" else "float32") if widens else source
    size_held, planar_held = ITEMSIZE[held], planar_out if widens else planar_in
    normalizes_last, only_copies = (
        normalize and not widens,
        held == result and (widens or not normalize),
    )

    def mix(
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
        prefetched: int,  # The bytes of the next sample to ask for.
    ) -> None:
        count, one = len(scale), np.float32(1)
        planes_in, planes_out = count if planar_in else 1, count if planar_out else 1
        planes_held = count if planar_held else 1
        width = size_held if planar_held else count * size_held  # Of a held pixel, in a plane.
        room = (tile * count * size_held + _CACHE_LINE) // _CACHE_LINE * _CACHE_LINE
        scratch = np.empty(
            2 * room + (tile * count * size_in if widens else 0) + _CACHE_LINE, np.uint8
        )
        own: Any = (np.int64(scratch.ctypes.data) + _CACHE_LINE) // _CACHE_LINE * _CACHE_LINE
        partner, raw = own + room, own + 2 * room

        for begin in range(first_pixel, last_pixel, tile):
            end = min(begin + tile, last_pixel)
            length = end - begin
            for k in range(first_step, last_step + 1):
                # Each step makes one sample's view. If it continues a chain, it then mixes a row.
                j, continues = max(steps[k], ~steps[k]), steps[k] >= 0 and k > first_step
                if k < last_step:
                    following = max(steps[k + 1], ~steps[k + 1])
                    ahead = sample_at(a, strides[1], a_offsets, following)
                    for offset in range(0, prefetched, _CACHE_LINE):
                        prefetch(ahead + offset)
                elif not continues:
                    break
                own, partner = partner, own
                sample = sample_at(a, strides[1], a_offsets, j)
                if steps[k] >= 0:
                    sample = sample_at(b, strides[2], b_offsets, j)
                staged = raw if widens else partner
                for c in range(planes_in):
                    low, high = _stretch(c, pixels, begin, end, count, planar_in, inner_in)
                    staging.crop_and_mirror(
                        staged + c * tile * size_in, sample, low, high, read, views[j], fill,
                        crops, reflects, size_in, inner_in, unit, block,
                    )  # fmt: skip
                if widens:
                    blend(
                        partner, raw, raw, one, length, (tile, tile), scale, shift,
                        source, held, normalize, planar_in, planar_out, True,
                    )  # fmt: skip
                    for c in range(planes_out):
                        low, high = _stretch(c, pixels, begin, end, count, planar_out, inner_out)
                        staging.erase(
                            partner + c * tile * size_held, low, high, written, views[j],
                            cut_count, erased, is_noise, held, size_held, inner_out,
                        )  # fmt: skip
                if not continues:
                    continue

                i = max(steps[k - 1], ~steps[k - 1])
                to = out + i * strides[0] + begin * (size_out if planar_out else count * size_out)
                shown, w = own, lam[i]
                if pastes(boxes, i):  # Into the own view, which no later row needs.
                    for c in range(planes_held):
                        at = (c * tile - begin) * width
                        splice(own + at, own + at, partner + at, begin, end, width, boxes[i], cuts)
                    w = one
                elif w == 0:
                    shown, w = partner, one
                if only_copies and w == 1:
                    for c in range(planes_held):
                        copy(to + c * pixels * width, shown + c * tile * width, length * width)
                else:
                    blend(
                        to, shown, partner, w, length, (tile, pixels), scale, shift,
                        held, result, normalizes_last, planar_held, planar_out, not only_copies,
                    )  # fmt: skip
                if erases_after:
                    for c in range(planes_out):
                        low, high = _stretch(c, pixels, begin, end, count, planar_out, inner_out)
                        staging.erase(
                            to + c * pixels * size_out, low, high, written, views[i],
                            cut_count, erased, is_noise, result, size_out, inner_out,
                        )  # fmt: skip
        scratch[:0] = 0  # Keeps the scratch memory alive to here.

    variant = source, result, channels, planar_in, planar_out, inner_in, inner_out, erase
    return compiled(mix, *variant, **constant_types(channels))


@inlined
def _stretch(
    plane: int, pixels: int, begin: int, end: int, channels: int, planar: bool, inner: int
) -> tuple[int, int]:
    """A tile's pixels in one plane, as steps along x."""
    if planar:
        return (plane * pixels + begin) // inner, (plane * pixels + end) // inner
    return begin * channels // inner, end * channels // inner
