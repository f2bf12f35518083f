"""How kernels/gather.cu divides a sample into runs, one for each thread.

A run is some neighbouring pixels on a line, with all their channels. Its form follows from dtypes,
layouts and channels, and never from the length of a line.
"""

from typing import NamedTuple

from ...arrays import ITEMSIZE
from ...plan.views import letter_bits
from ..axes import Axis, merged_axes
from ..descriptions import Input
from .launch import ceil
from .structs import MAX_CHANNELS

# A longer run spreads the cost of finding its place, but needs more of a thread's 80 registers.
_MOST_PIXELS, _MOST_ELEMENTS = 28, 36
_MOST_BYTES, _MOST_PLANE_BYTES = 64, 40
_MOST_LOADED_BYTES = 96  # For each source.
_MOST_PLANES_READ, _MOST_PLANES_COPIED = 8, 4  # With a change of layout, and without.
_TRANSPOSED_PIXELS = 16  # Whole sectors of 16-bit results, and half a warp.


class Runs(NamedTuple):
    axes: list[Axis]  # In the result's order, fastest first. The first is x, along a line.
    channel: Axis  # The axis that a thread takes whole, which is not among those.
    in_layout: str  # Of the channels: "PLANAR" or "INTERLEAVED"; or "STRIDED", if x has gaps.
    out_layout: str
    lane_axis: int  # The one along which a warp's runs follow each other.
    pixels: int
    load_bytes: int  # The width of each load.


def runs_of(field: Input, sources: int) -> Runs:
    size = ITEMSIZE[field.spec.dtype]
    every = merged_axes(field, field.order)[::-1] or [Axis()]
    axes, channel, out_layout = _without_channel(every, size)
    if _is_interleaved(channel, axes[0], size):
        in_layout = "INTERLEAVED"
    else:
        in_layout = "PLANAR" if axes[0].stride == size else "STRIDED"

    pixels = _pixels(channel.size, in_layout, size, ITEMSIZE[field.dtype])
    if in_layout != "STRIDED":
        loads = 1 if in_layout == "INTERLEAVED" else channel.size
        width = _load_bytes(loads, pixels * channel.size * size // loads, size, sources)
        return Runs(axes, channel, in_layout, out_layout, 0, pixels, width)

    # Elements are loaded one by one, so a warp's lanes should be near each other in the input.
    width = max(size, 4)
    spread = [n for n, axis in enumerate(every) if axis.source_size > 1 and axis.stride]
    fastest = min(spread, key=lambda n: abs(every[n].stride), default=0)
    if fastest and every[fastest] not in (channel, axes[0]):
        pixels = min(_TRANSPOSED_PIXELS, _MOST_BYTES // size)
        return Runs(every, Axis(), in_layout, "PLANAR", fastest, pixels, width)
    pixels = min(pixels, max(12 // (channel.size * size), 4))
    return Runs(axes, channel, in_layout, out_layout, 0, pixels, width)


def _without_channel(axes: list[Axis], size: int) -> tuple[list[Axis], Axis, str]:
    """The channel is a short axis that is the result's fastest or slowest; and that layout."""

    def fits(channel: Axis, x: Axis, most_planes: int) -> bool:
        is_whole = channel.cut < 0 and channel.mirror in (0, letter_bits("C"))
        most = MAX_CHANNELS if _is_interleaved(channel, x, size) else most_planes
        return is_whole and channel.size <= min(most, _MOST_BYTES // size)

    if len(axes) > 1 and fits(axes[0], axes[1], _MOST_PLANES_READ):
        return axes[1:], axes[0], "INTERLEAVED"
    if len(axes) > 1 and fits(axes[-1], axes[0], _MOST_PLANES_COPIED):
        return axes[:-1], axes[-1], "PLANAR"
    return axes, Axis(), "PLANAR"


def _is_interleaved(channel: Axis, x: Axis, size: int) -> bool:
    return channel.stride == size and x.stride == channel.size * size


def _pixels(channels: int, in_layout: str, size: int, out_size: int) -> int:
    most = min(
        _MOST_PIXELS,
        _MOST_ELEMENTS // channels,
        _MOST_BYTES // (channels * size),
        _MOST_PLANE_BYTES // size,
    )
    in_word = max(4 // min(size, out_size), 1)
    if most < in_word:  # Planes are loaded as whole words all the same.
        return max(4 // size, 1) if in_layout == "PLANAR" else most
    # Runs of an odd number of words start in different banks of shared memory.
    words = most // in_word
    return in_word * (words - 1 if words > 2 and words % 2 == 0 else words)


def _load_bytes(loads: int, span: int, size: int, sources: int) -> int:
    """Wide loads spare L1, and cost instructions and registers. Each load has `span` bytes."""
    narrowest = max(size, 4)
    if span <= 12 and sources == 2:
        return narrowest
    for width in (16, 8):
        if loads * width * ceil(span + width - size, width) <= _MOST_LOADED_BYTES:
            return width
    return narrowest
