"""The compiled loops.

A sample is a run of pixels, each with `len(scale)` channels that lie either side by side or in
planes. Without normalisation every element counts as a pixel of one channel.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from ...arrays import ITEMSIZE
from . import memory
from .memory import copy, load, store

BLEND, UNION, NEAREST = range(3)

# Numba notices changes to this file only.
_MEMORY_VERSION = hashlib.sha256(Path(memory.__file__).read_bytes()).hexdigest()[:8]


def _compiled(function: Callable[..., Any], *variant: object) -> Any:
    # A name of its own gives each variant its own cache files. Variants that shared an index
    # could be given each other's code when two workers write it at once.
    function.__qualname__ = "_".join(map(str, (function.__name__, *variant, _MEMORY_VERSION)))
    loop = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # If no folder is writable, each process compiles for itself.
        loop.enable_caching()
    return loop


@numba.njit(inline="always")
def _splice(
    out: int, a: int, b: int, begin: int, end: int, width: int, box: Any, cuts: Any
) -> None:
    """Pixels `begin` to `end`, of `width` bytes: from `b` inside the box, from `a` outside.

    The addresses are those of pixel 0. `cuts` has a row (place in the box, stride, size) for each
    cut axis, the fastest first. If `out` is `a`, only the box is touched.
    """
    place, stride, size = cuts[0, 0], cuts[0, 1], cuts[0, 2]
    line = stride * size
    done = begin
    start = begin - begin % line
    while start < end:
        # Lines that follow each other along the next cut axis are decided together.
        first, last, stop = start, end, end
        for axis in range(1, len(cuts)):
            step, count = cuts[axis, 1], cuts[axis, 2]
            origin = start - start % (step * count)
            first = max(first, origin + box[cuts[axis, 0], 0] * step)
            last = min(last, origin + box[cuts[axis, 0], 1] * step)
            stop = min(stop, origin + step * count)
        for at in range(first, min(last, stop), line):
            low = max(at + box[place, 0] * stride, begin)
            high = min(at + box[place, 1] * stride, end)
            if low < high:
                if out != a:
                    copy(out + done * width, a + done * width, (low - done) * width)
                copy(out + low * width, b + low * width, (high - low) * width)
                done = high
        start = stop
    if out != a:
        copy(out + done * width, a + done * width, (end - done) * width)


@cache
def input_loop(
    source: str, result: str, channels: int, planar_in: bool, planar_out: bool, inplace: bool
) -> Any:
    """The loop for one kind of job. `channels` is 0 without normalisation, -1 for "many"."""
    size_in, size_out, normalize = ITEMSIZE[source], ITEMSIZE[result], channels != 0

    def mix(
        out: int,
        a: int,
        b: int,
        offsets: Any,  # Of each sample from `out`, `a` and `b`.
        steps: Any,
        lam: Any,
        boxes: Any,
        cuts: Any,
        scale: Any,
        shift: Any,
        pixels: int,
        tile: int,
        starts: Any,
        first_pixel: int,
        last_pixel: int,
    ) -> None:
        count = len(scale)
        planes, width = (count, size_in) if planar_in else (1, count * size_in)
        width_out = size_out if planar_out else count * size_out
        room = tile * count * size_in
        scratch = np.empty(2 * room if inplace or (normalize and len(boxes)) else 0, np.uint8)
        spare: Any = np.int64(scratch.ctypes.data)

        def blend(to: int, own: int, lent: int, plane: int, length: int, w: Any) -> None:
            v = np.float32(1) - w

            def element(p: int, c: int, keep: bool) -> None:
                at = c * plane + p if planar_in else p * count + c
                m = load(own, at, source)
                if not keep:
                    m = w * m + v * load(lent, at, source)
                if normalize:
                    m = m * scale[c] + shift[c]
                store(to, c * pixels + p if planar_out else p * count + c, m, result)

            def sweep(keep: bool) -> None:
                if planar_in and planar_out:
                    for c in range(count):
                        for p in range(length):
                            element(p, c, keep)
                else:
                    for p in range(length):
                        for c in range(count):
                            element(p, c, keep)

            if normalize and w == 1:
                sweep(True)
            else:
                sweep(False)

        for begin in range(first_pixel, last_pixel, tile):
            end = min(begin + tile, last_pixel)
            skip, size = begin * width, (end - begin) * width
            for part in range(len(starts) - 1):
                head = -1
                for k in range(starts[part], starts[part + 1]):
                    i, j = max(steps[k], ~steps[k]), steps[k + 1]
                    if j < 0:
                        continue
                    to = out + offsets[0, i] + begin * width_out
                    own, lent = a + offsets[1, i] + skip, b + offsets[2, j] + skip
                    w = lam[i if len(lam) > 1 else 0]
                    row = i if len(boxes) > 1 else 0
                    pastes = len(boxes) > 0
                    for axis in range(boxes.shape[1]):
                        pastes = pastes and boxes[row, axis, 0] < boxes[row, axis, 1]

                    if inplace:
                        if (w == 1 and not pastes) or (pastes and lent == own):
                            continue
                        if j == head:
                            lent = spare + room
                        if k == starts[part] and a == b:
                            head = i
                            if pastes and len(boxes) == 1:  # Only the box will be asked for.
                                kept = spare + room - skip
                                _splice(kept, kept, own - skip, begin, end, width, boxes[0], cuts)
                            else:
                                copy(spare + room, own, size)

                    plane = pixels
                    if pastes:
                        for c in range(planes):
                            into = (spare + c * tile * width if normalize else to) - skip
                            at = c * pixels * width - skip
                            _splice(into, own + at, lent + at, begin, end, width, boxes[row], cuts)
                        if not normalize:
                            continue
                        own, plane, w = spare, tile, np.float32(1)
                    elif w == 0:
                        own, w = lent, np.float32(1)
                    if w == 1 and not normalize:
                        if to != own:
                            copy(to, own, size)
                    else:
                        # LLVM vectorises the loop only where the result overlaps no input.
                        blend(spare if inplace else to, own, lent, plane, end - begin, w)
                        if inplace:
                            copy(to, spare, size)
        scratch[:0] = 0  # Keeps the scratch memory alive to here.

    return _compiled(mix, source, result, channels, planar_in, planar_out, inplace)


@numba.njit(inline="always")
def _combine(mode: int, w: Any, own: Any, lent: Any) -> Any:
    if w == 1 or (mode == NEAREST and w >= 0.5):
        return own
    if w == 0 or mode == NEAREST:
        return lent
    return np.maximum(own, lent) if mode == UNION else w * own + (np.float32(1) - w) * lent


@cache
def target_loop(ids: bool) -> Any:
    def mix_targets(
        out: Any, a: Any, b: Any, steps: Any, lam: Any, mode: int, smoothing: Any, ignore: int
    ) -> None:
        keep, floor, zero = smoothing[0], smoothing[1], np.float32(0)
        for k in range(len(steps) - 1):
            i, j = max(steps[k], ~steps[k]), steps[k + 1]
            if j < 0:
                continue
            w, row = lam[i if len(lam) > 1 else 0], out[i]
            if ids:
                off_a, off_b = zero if a[i] == ignore else floor, zero if b[j] == ignore else floor
                row[:] = _combine(mode, w, off_a, off_b)
                for c in (a[i], b[j]):
                    if c != ignore:
                        own, lent = (keep + floor if c == a[i] else off_a), off_b
                        row[c] = _combine(mode, w, own, keep + floor if c == b[j] else lent)
            else:
                for c in range(len(row)):
                    row[c] = _combine(mode, w, a[i, c] * keep + floor, b[j, c] * keep + floor)

    return _compiled(mix_targets, ids)
