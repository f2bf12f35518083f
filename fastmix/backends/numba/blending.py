"""Compiled helpers that blend and paste runs of pixels."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .compiling import helper, helper_for, inlined
from .memory import copy, load, move, store

# In L1, one long copy under the box beats many short ones beside it.
_MOST_RECOPIED_BYTES = 1 << 14
_MOST_INLINE_BYTES = 2048
NEVER, AFTER_BLEND, BEFORE_BLEND = range(3)  # When to normalise.


class Pass(NamedTuple):
    """What one sweep over pixels is compiled for."""

    source: str
    result: str
    when: int
    planar_in: bool
    planar_out: bool


@helper
def sample_at(first: int, stride: int, offsets: Any, index: int) -> int:
    """See `arrays.unstacked.locate`."""
    return first + (offsets[index] if len(offsets) else index * stride)


@helper
def pastes(boxes: Any, row: int) -> bool:
    found = len(boxes) > 0
    for axis in range(boxes.shape[1]):
        found = found and boxes[row, axis, 0] < boxes[row, axis, 1]
    return found


@inlined
def _move_all(to: int, source: int, size: int, block: int) -> None:
    at = 0
    while at < size - block:
        move(to + at, source + at, block, 1, False)
        at += block
    move(to + size - block, source + size - block, block, 1, False)  # Which may overlap the last.


@inlined
def copy_short(to: int, source: int, size: int) -> None:
    """For part of a line, where a call to memcpy would take longer than the copy."""
    if size < 16 or size > _MOST_INLINE_BYTES:
        copy(to, source, size)
    elif size < 64:
        _move_all(to, source, size, 16)
    else:
        _move_all(to, source, size, 64)


@helper
def splice(out: int, a: int, b: int, begin: int, end: int, width: int, box: Any, cuts: Any) -> None:
    """Pixels `begin` to `end`, of `width` bytes: from `b` inside the box, from `a` outside.

    The addresses are those of pixel `begin`. If `out` is `a`, only the box is touched.
    """
    out, a, b = out - begin * width, a - begin * width, b - begin * width  # Those of pixel 0.
    place, stride, size = cuts[0, 0], cuts[0, 1], cuts[0, 2]
    line = stride * size
    if out != a and (end - begin) * width <= _MOST_RECOPIED_BYTES:
        copy(out + begin * width, a + begin * width, (end - begin) * width)
        a = out
    done = begin
    start = begin - begin % line
    while start < end:
        # Lines that follow each other along the next cut axis are decided together.
        first, last, stop = start, end, end
        for axis in range(1, len(cuts)):
            outer, period = cuts[axis, 1], cuts[axis, 1] * cuts[axis, 2]
            origin = start - start % period
            first = max(first, origin + box[cuts[axis, 0], 0] * outer)
            last = min(last, origin + box[cuts[axis, 0], 1] * outer)
            stop = min(stop, origin + period)
        for at in range(first, min(last, stop), line):
            low = max(at + box[place, 0] * stride, begin)
            high = min(at + box[place, 1] * stride, end)
            if low < high:
                if out != a:
                    copy_short(out + done * width, a + done * width, (low - done) * width)
                copy_short(out + low * width, b + low * width, (high - low) * width)
                done = high
        start = stop
    if out != a:
        copy(out + done * width, a + done * width, (end - done) * width)


@cache
def blender(how: Pass, may_be_alone: bool) -> Any:
    """Unless `may_be_alone`, the caller sees to a weight of 1, and no code is made for it."""
    source, result, when, planar_in, planar_out = how

    @helper_for(*how, may_be_alone)
    def blend(
        to: int, own: int, partner: int, w: Any, length: int, planes: Any, geometry: Any
    ) -> None:
        """`length` pixels. `planes` are the elements from channel to channel, read and written."""
        scale, bias = geometry.scale, geometry.bias
        channels, v = len(scale), np.float32(1) - w

        def element(p: int, c: int, alone: bool) -> None:
            at = c * planes[0] + p if planar_in else p * channels + c
            m = load(own, at, source)
            if when == BEFORE_BLEND:
                m = m * scale[c] + bias[c]
            if not alone:
                theirs = load(partner, at, source)
                if when == BEFORE_BLEND:
                    theirs = theirs * scale[c] + bias[c]
                m = w * m + v * theirs
            if when == AFTER_BLEND:
                m = m * scale[c] + bias[c]
            store(to, c * planes[1] + p if planar_out else p * channels + c, m, result)

        def sweep(alone: bool) -> None:
            if planar_in and planar_out:
                for c in range(channels):
                    for p in range(length):
                        element(p, c, alone)
            else:
                for p in range(length):
                    for c in range(channels):
                        element(p, c, alone)

        if may_be_alone and w == 1:
            sweep(True)
        else:
            sweep(False)

    return blend
