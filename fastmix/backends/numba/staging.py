"""Compiled steps that make a stretch of one sample's view in scratch memory.

`axes` has a row for each `geometry.Axis`, and `view` is the sample's row of `Views.table`.
A stretch is counted in steps along x, each of which has `inner` elements.
"""

from typing import Any

import numpy as np

from ...plan.views import MIRRORED, NOISE_BITS, NOISE_FACTORS, STARTS
from .compiling import helper
from .memory import copy, move, store, store_bits

_SIZE, _SOURCE_SIZE, _STRIDE, _CUT, _MIRROR, _NOISE_STEP, _CHANNEL_STEP = range(7)
_Y, _X, _INNER = -3, -2, -1
_FIRST_FACTOR, _SECOND_FACTOR = NOISE_FACTORS
_LEAST_MEMCPY_BYTES = 256  # With less, the call takes longer than the copy.


@helper
def _rectangle(axes: Any, at: int, end: int) -> tuple[int, int, int, int, int]:
    """The first rectangle of a stretch: its plane, its first y and x, its height and width."""
    line, x = divmod(at, axes[_X, _SIZE])
    plane, y = divmod(line, axes[_Y, _SIZE])
    width = min(axes[_X, _SIZE] - x, end - at)
    height = min(axes[_Y, _SIZE] - y, (end - at) // width) if width == axes[_X, _SIZE] else 1
    return plane, y, x, height, width


@helper
def _run(axes: Any, axis: int, view: Any, at: int, crops: int, reflects: int) -> tuple[int, ...]:
    """From `at` on: the position in the source, or -1; the direction; how long that holds."""
    size, position, direction = axes[axis, _SOURCE_SIZE], at, 1
    if view[MIRRORED] & axes[axis, _MIRROR]:
        position, direction = axes[axis, _SIZE] - 1 - at, -1
    if crops and axes[axis, _CUT] >= 0:
        position += view[STARTS + axes[axis, _CUT]]
    if position < 0 or position >= size:
        if not reflects:
            distance = -position if direction > 0 else position - size + 1
            return -1, direction, distance if distance > 0 else axes[axis, _SIZE]
        period = max(2 * size - 2, 1)
        position %= period
        if position >= size:
            position, direction = period - position, -direction
    return position, direction, size - position if direction > 0 else position + 1


@helper
def _fill(to: int, first: int, count: int, bits: Any, channel: int, step: int, size: int) -> None:
    """`count` elements from a line's element `first`. The channel changes every `step` of them."""
    done = count if step == 0 else min(count, step * len(bits))
    if step == 0:
        value = bits[channel]
        for e in range(count):
            store_bits(to, e, value, size)
    else:
        for e in range(done):
            store_bits(to, e, bits[(first + e) // step % len(bits)], size)
    while done < count:
        more = min(done, count - done)
        copy(to + done * size, to, more * size)
        done += more


@helper
def _copy_lines(
    to: int,
    to_step: int,
    source: int,
    step: int,
    lines: int,
    count: int,
    stride: int,
    unit: int,
    block: int,
) -> None:
    """`lines` lines of `count` units of `unit` bytes, which lie `stride` apart in the source."""
    last = count - block  # The last block may overlap the one before it.
    if stride == unit and count * unit >= _LEAST_MEMCPY_BYTES:
        for y in range(lines):
            copy(to + y * to_step, source + y * step, count * unit)
    elif stride == unit and last >= 0:
        for y in range(lines):
            into, start, x = to + y * to_step, source + y * step, 0
            while x < last:
                move(into + x * unit, start + x * unit, block, unit, False)
                x += block
            move(into + last * unit, start + last * unit, block, unit, False)
    elif stride == -unit and last >= 0:
        for y in range(lines):
            into, start, x = to + y * to_step, source + y * step - (block - 1) * unit, 0
            while x < last:
                move(into + x * unit, start - x * unit, block, unit, True)
                x += block
            move(into + last * unit, start - last * unit, block, unit, True)
    else:
        for y in range(lines):
            for x in range(count):
                move(to + y * to_step + x * unit, source + y * step + x * stride, 1, unit, False)


@helper
def crop_and_mirror(
    to: int,
    sample: int,
    at: int,
    end: int,
    axes: Any,
    view: Any,
    fill: Any,
    crops: int,
    reflects: int,
    size: int,
    inner: int,
    unit: int,
    block: int,
) -> None:
    """Elements have `size` bytes and steps `unit`. `block` steps are moved at once."""
    fill_step = 1 if axes[_INNER, _CHANNEL_STEP] else inner * axes[_X, _CHANNEL_STEP]
    fill_step = fill_step if len(fill) > 1 else 0
    while at < end:
        plane, top, left, height, width = _rectangle(axes, at, end)
        source, channel, is_padding = sample, 0, False
        for axis in range(len(axes) - 4, -1, -1):
            plane, coordinate = divmod(plane, axes[axis, _SIZE])
            position, _, _ = _run(axes, axis, view, coordinate, crops, reflects)
            source += position * axes[axis, _STRIDE]
            channel += coordinate * axes[axis, _CHANNEL_STEP]
            is_padding |= position < 0
        rows, _, high = _run(axes, _Y, view, top, crops, reflects)
        columns, _, wide = _run(axes, _X, view, left, crops, reflects)
        if not reflects and (is_padding or min(rows, columns) < 0 or high < height or wide < width):
            channel = channel if len(fill) > 1 else 0
            _fill(to, left * inner, height * width * inner, fill, channel, fill_step, size)

        y = 0
        while y < height and not is_padding:
            row, down, lines = _run(axes, _Y, view, top + y, crops, reflects)
            lines, x = min(lines, height - y), 0
            while x < width and row >= 0:
                column, along, count = _run(axes, _X, view, left + x, crops, reflects)
                count = min(count, width - x)
                if column >= 0:
                    _copy_lines(
                        to + (y * width + x) * unit, width * unit,
                        source + row * axes[_Y, _STRIDE] + column * axes[_X, _STRIDE],
                        down * axes[_Y, _STRIDE], lines, count, along * axes[_X, _STRIDE],
                        unit, block,
                    )  # fmt: skip
                x += count
            y += lines
        at, to = at + height * width, to + height * width * unit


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


@helper
def erase(
    to: int,
    at: int,
    end: int,
    axes: Any,
    view: Any,
    cuts: int,
    values: Any,
    is_noise: int,
    dtype: str,
    size: int,
    inner: int,
) -> None:
    """Overwrite what a stretch has of the view's box. `values` may be the table of noise."""
    key, box = view[STARTS + cuts], STARTS + cuts + 1
    step = _NOISE_STEP if is_noise else _CHANNEL_STEP
    is_uniform = len(values) == 1 or not (is_noise or axes[_X, step] or axes[_INNER, step])
    while at < end and view[box] < view[box + 1]:
        plane, top, left, height, width = _rectangle(axes, at, end)
        first, inside = np.int64(key) if is_noise else 0, True
        for axis in range(len(axes) - 4, -1, -1):
            plane, coordinate = divmod(plane, axes[axis, _SIZE])
            low, high = _erased(axes, axis, view, box)
            inside &= low <= coordinate < high
            first += coordinate * axes[axis, step]
        y_low, y_high = _erased(axes, _Y, view, box)
        x_low, x_high = _erased(axes, _X, view, box)
        x_low = max(x_low, left)
        count, x_step, inner_step = (
            min(x_high, left + width) - x_low,
            axes[_X, step],
            axes[_INNER, step],
        )
        for y in range(max(y_low, top), min(y_high, top + height) if inside else 0):
            line = to + ((y - top) * width + x_low - left) * inner * size
            place = first + y * axes[_Y, step] + x_low * x_step
            if is_uniform:
                value = values[place if len(values) > 1 else 0]
                for e in range(count * inner):
                    store(line, e, value, dtype)
            elif is_noise:
                for x in range(count):
                    for e in range(inner):
                        value = _noise(values, place + x * x_step + e * inner_step)
                        store(line, x * inner + e, value, dtype)
            else:
                for x in range(count):
                    for e in range(inner):
                        store(
                            line, x * inner + e, values[place + x * x_step + e * inner_step], dtype
                        )
        at, to = at + height * width, to + height * width * inner * size
