"""Compiled helpers that make pixels of one sample's view in scratch memory.

`axes` has a row for each `Axis`, and `view` is the sample's row of `Views.table`. A unit is one
place along x, with its `inner` elements.
"""

from functools import cache
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE
from ...plan.views import MIRRORED, NOISE_BITS, NOISE_FACTORS, STARTS
from .compiling import helper, helper_for, inlined
from .memory import copy, move, store, store_bits

_SIZE, _SOURCE_SIZE, _STRIDE, _CUT, _MIRROR, _NOISE_STRIDE, _CHANNEL_STRIDE = range(7)
_Y, _X, _INNER = -3, -2, -1
_FIRST_FACTOR, _SECOND_FACTOR = NOISE_FACTORS
_LEAST_MEMCPY_BYTES = 256  # With less, the call takes longer than the copy.


@inlined
def _units(plane: int, begin: int, end: int, geometry: Any, planar: bool, inner: int) -> Any:
    """Pixels `begin` to `end` of one plane, as a range of the sample's units."""
    if planar:
        first = plane * geometry.pixels
        return (first + begin) // inner, (first + end) // inner
    return begin * len(geometry.scale) // inner, end * len(geometry.scale) // inner


@helper
def _rectangle(axes: Any, at: int, end: int) -> tuple[int, int, int, int, int]:
    """The first rectangle of these units: its plane, its first y and x, its height and width."""
    line, x = divmod(at, axes[_X, _SIZE])
    plane, y = divmod(line, axes[_Y, _SIZE])
    width = min(axes[_X, _SIZE] - x, end - at)
    height = min(axes[_Y, _SIZE] - y, (end - at) // width) if width == axes[_X, _SIZE] else 1
    return plane, y, x, height, width


@helper
def _run(axes: Any, axis: int, view: Any, at: int, staging: Any) -> tuple[int, ...]:
    """From `at` on: the position in the source, or -1; the direction; how long that holds."""
    size, position, direction = axes[axis, _SOURCE_SIZE], at, 1
    if view[MIRRORED] & axes[axis, _MIRROR]:
        position, direction = axes[axis, _SIZE] - 1 - at, -1
    if staging.crops and axes[axis, _CUT] >= 0:
        position += view[STARTS + axes[axis, _CUT]]
    if position < 0 or position >= size:
        if not staging.reflects:
            distance = -position if direction > 0 else position - size + 1
            return -1, direction, distance if distance > 0 else axes[axis, _SIZE]
        period = max(2 * size - 2, 1)
        position %= period
        if position >= size:
            position, direction = period - position, -direction
    return position, direction, size - position if direction > 0 else position + 1


@cache
def stager(dtype: str, planar: bool, inner: int) -> Any:
    size = ITEMSIZE[dtype]
    unit, block = size * inner, max(16 // size, 2)  # `block` units are moved at once.

    @helper_for(size)
    def fill(to: int, first: int, count: int, bits: Any, channel: int, repeats: int) -> None:
        """`count` elements from a line's element `first`. Every `repeats` have another channel."""
        done = count if repeats == 0 else min(count, repeats * len(bits))
        if repeats == 0:
            value = bits[channel]
            for e in range(count):
                store_bits(to, e, value, size)
        else:
            for e in range(done):
                store_bits(to, e, bits[(first + e) // repeats % len(bits)], size)
        while done < count:
            more = min(done, count - done)
            copy(to + done * size, to, more * size)
            done += more

    @helper_for(unit, block)
    def copy_lines(
        to: int, to_pitch: int, source: int, strides: Any, lines: int, count: int
    ) -> None:
        """`lines` lines of `count` units. `strides` are the source's, along y and x."""
        pitch, stride = strides
        last = count - block  # The last block may overlap the one before it.
        if stride == unit and count * unit >= _LEAST_MEMCPY_BYTES:
            for y in range(lines):
                copy(to + y * to_pitch, source + y * pitch, count * unit)
        elif stride == unit and last >= 0:
            for y in range(lines):
                into, start, x = to + y * to_pitch, source + y * pitch, 0
                while x < last:
                    move(into + x * unit, start + x * unit, block, unit, False)
                    x += block
                move(into + last * unit, start + last * unit, block, unit, False)
        elif stride == -unit and last >= 0:
            for y in range(lines):
                into, start, x = to + y * to_pitch, source + y * pitch - (block - 1) * unit, 0
                while x < last:
                    move(into + x * unit, start - x * unit, block, unit, True)
                    x += block
                move(into + last * unit, start - last * unit, block, unit, True)
        else:
            for y in range(lines):
                into, start = to + y * to_pitch, source + y * pitch
                for x in range(count):
                    move(into + x * unit, start + x * stride, 1, unit, False)

    @helper_for(size, planar, inner)
    def stage(
        tile: int, sample: int, begin: int, end: int, view: Any, geometry: Any, staging: Any
    ) -> None:
        """Crop and mirror: put pixels `begin` to `end` of the view at the start of a tile."""
        axes, y_axis, x_axis = staging.read, len(staging.read) + _Y, len(staging.read) + _X
        by_channel = len(staging.fill) > 1
        repeats = 1 if axes[_INNER, _CHANNEL_STRIDE] else inner * axes[_X, _CHANNEL_STRIDE]
        for c in range(len(geometry.scale) if planar else 1):
            at, stop = _units(c, begin, end, geometry, planar, inner)
            to = tile + c * geometry.tile * size
            while at < stop:
                plane, top, left, height, width = _rectangle(axes, at, stop)
                source, channel, is_padding = sample, 0, False
                for axis in range(y_axis - 1, -1, -1):
                    plane, coordinate = divmod(plane, axes[axis, _SIZE])
                    position, _, _ = _run(axes, axis, view, coordinate, staging)
                    source += position * axes[axis, _STRIDE]
                    channel += coordinate * axes[axis, _CHANNEL_STRIDE]
                    is_padding |= position < 0
                row, _, high = _run(axes, y_axis, view, top, staging)
                column, _, wide = _run(axes, x_axis, view, left, staging)
                is_inside = min(row, column) >= 0 and high >= height and wide >= width
                if not staging.reflects and (is_padding or not is_inside):
                    first, count = left * inner, height * width * inner
                    fill(to, first, count, staging.fill, channel * by_channel, repeats * by_channel)

                y = 0
                while y < height and not is_padding:
                    row, down, lines = _run(axes, y_axis, view, top + y, staging)
                    lines, x = min(lines, height - y), 0
                    while x < width and row >= 0:
                        column, along, count = _run(axes, x_axis, view, left + x, staging)
                        count = min(count, width - x)
                        if column >= 0:
                            into = to + (y * width + x) * unit
                            start = source + row * axes[_Y, _STRIDE] + column * axes[_X, _STRIDE]
                            strides = down * axes[_Y, _STRIDE], along * axes[_X, _STRIDE]
                            copy_lines(into, width * unit, start, strides, lines, count)
                        x += count
                    y += lines
                at, to = at + height * width, to + height * width * unit

    return stage


@helper
def _erased(axes: Any, axis: int, view: Any, box: int) -> tuple[Any, Any]:
    cut = axes[axis, _CUT]
    if cut < 0:
        return 0, axes[axis, _SIZE]
    return np.int64(view[box + 2 * cut]), np.int64(view[box + 2 * cut + 1])


@helper
def _noise(table: Any, place: int) -> Any:
    hashed = np.uint32(np.uint32(place) * np.uint32(_FIRST_FACTOR))
    hashed = np.uint32(np.uint32(hashed ^ (hashed >> np.uint32(15))) * np.uint32(_SECOND_FACTOR))
    return table[hashed >> np.uint32(32 - NOISE_BITS)]


@cache
def eraser(dtype: str, planar: bool, inner: int) -> Any:
    size = ITEMSIZE[dtype]

    @helper_for(dtype, planar, inner)
    def erase(
        first: int, plane_size: int, begin: int, end: int, view: Any, geometry: Any, staging: Any
    ) -> None:
        """Overwrite what pixels `begin` to `end` have of the view's box.

        They lie at `first`, with `plane_size` elements from channel to channel.
        """
        axes, values, is_noise = staging.written, staging.erased, staging.is_noise
        y_axis, x_axis = len(axes) + _Y, len(axes) + _X
        key, box = view[STARTS + len(geometry.cuts)], STARTS + len(geometry.cuts) + 1
        along = _NOISE_STRIDE if is_noise else _CHANNEL_STRIDE  # What picks among the values.
        y_stride, x_stride, inner_stride = axes[_Y, along], axes[_X, along], axes[_INNER, along]
        is_uniform = len(values) == 1 or not (is_noise or x_stride or inner_stride)
        for c in range(len(geometry.scale) if planar else 1):
            at, stop = _units(c, begin, end, geometry, planar, inner)
            to = first + c * plane_size * size
            while at < stop and view[box] < view[box + 1]:
                plane, top, left, height, width = _rectangle(axes, at, stop)
                origin, inside = np.int64(key) if is_noise else 0, True
                for axis in range(y_axis - 1, -1, -1):
                    plane, coordinate = divmod(plane, axes[axis, _SIZE])
                    low, high = _erased(axes, axis, view, box)
                    inside &= low <= coordinate < high
                    origin += coordinate * axes[axis, along]
                y_low, y_high = _erased(axes, y_axis, view, box)
                x_low, x_high = _erased(axes, x_axis, view, box)
                x_low = max(x_low, left)
                count = min(x_high, left + width) - x_low
                for y in range(max(y_low, top), min(y_high, top + height) if inside else 0):
                    line = to + ((y - top) * width + x_low - left) * inner * size
                    place = origin + y * y_stride + x_low * x_stride
                    if is_uniform:
                        value = values[place if len(values) > 1 else 0]
                        for e in range(count * inner):
                            store(line, e, value, dtype)
                    elif is_noise:
                        for x in range(count):
                            for e in range(inner):
                                value = _noise(values, place + x * x_stride + e * inner_stride)
                                store(line, x * inner + e, value, dtype)
                    else:
                        for x in range(count):
                            for e in range(inner):
                                value = values[place + x * x_stride + e * inner_stride]
                                store(line, x * inner + e, value, dtype)
                at, to = at + height * width, to + height * width * inner * size

    return erase
