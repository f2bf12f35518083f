"""Choose an input's loop, and work out the arguments that stay the same from batch to batch."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE
from ...arrays.strides import dense_strides, lies_densely
from ...plan.views import noise_table
from ..descriptions import Input, View
from ..geometry import axes_of
from . import loops, source_loop, view_loop

# All samples are walked one tile at a time, so that the partner's tile is still in cache when its
# own row comes.
_TILE_BYTES = 1 << 18
_WIDE_ELEMENTS = 4032  # Of a view that is being erased; two of them fit in L1.
_JOINED_ELEMENTS = 40_000  # In a tile of a row with any sources, all of which should stay in L2.
_MOST_UNROLLED_CHANNELS = 4
_MOST_PREFETCHED_BYTES = 1 << 13  # The processor finds its own way through a larger sample.
_TILE = 5  # Its place among the arguments that `_shared` gives.


def _channels(field: Input) -> int:
    return 1 if field.constants is None else len(field.constants)


def pixels_of(field: Input) -> int:
    return field.sample_size // _channels(field)


def _shared(field: Input, tile_bytes: int, itemsize: int) -> tuple[int, bool, list[Any]]:
    """The loop's `channels` and `planar_out`, and its arguments from `strides` to `tile`."""
    scale, shift = np.eye(2, 1, dtype=np.float32) if field.constants is None else field.constants.T
    unrolled, planar = loops.MANY_CHANNELS, field.channel_orders[0]
    if len(scale) <= _MOST_UNROLLED_CHANNELS:
        unrolled = 0 if field.constants is None else len(scale)
        scale, shift = tuple(scale.tolist()), tuple(shift.tolist())
    steps = dense_strides(field.shape, planar, 1)
    fastest_first = sorted(enumerate(field.cut), key=lambda cut: -planar.index(cut[1]))
    cuts = np.array([(i, steps[axis], field.shape[axis]) for i, axis in fastest_first], np.int64)
    strides = [field.result_stride, field.spec.strides[0], (field.other or field.spec).strides[0]]
    pixels = pixels_of(field)
    tile = min(max(tile_bytes // (len(scale) * itemsize), 1), pixels)
    fixed = [np.array(strides, np.int64), cuts.reshape(-1, 3), scale, shift, pixels, tile]
    return unrolled, field.order == planar or len(scale) == 1, fixed


def for_walk(field: Input) -> tuple[Any, int, Sequence[Any]]:
    """The loop, the bytes of scratch memory that it needs, and its last arguments."""
    channels, planar_out, fixed = _shared(field, _TILE_BYTES, ITEMSIZE[field.spec.dtype])
    both = field.spec, field.other or field.spec
    planar_in = all(lies_densely(spec, field.channel_orders[0]) for spec in both)
    loop = loops.walk_loop(*field.carriers, channels, planar_in, planar_out, field.inplace)
    needs_scratch = field.inplace or (channels != 0 and bool(field.cut))
    tile_bytes = fixed[_TILE] * _channels(field) * ITEMSIZE[field.spec.dtype]
    return loop, tile_bytes * needs_scratch, fixed


def _staging(field: Input, tile_bytes: int) -> tuple[view_loop.Variant, list[Any], int]:
    """A loop's variant, its arguments from `strides` to `cut_count`, and a tile's least step."""
    spec, size = field.spec, ITEMSIZE[field.spec.dtype]
    view = field.view or View((), None, False, False, np.zeros(1, np.uint8))
    channels, planar_out, fixed = _shared(field, tile_bytes, size)
    planar, interleaved = field.channel_orders
    planar_in = _channels(field) == 1 or spec.strides[field.channel or 0] != size
    if field.view is None:
        planar_in = all(lies_densely(each, planar) for each in (spec, field.other or spec))
    read = axes_of(field, planar if planar_in else interleaved)
    if read[-1].size > 1 and read[-1].stride != size:  # Inner elements are copied as one.
        read = axes_of(field, planar if planar_in else interleaved, has_inner=False)
    written = axes_of(field, field.order)

    # A tile ends where a line does, or failing that between two steps along it.
    pixels, tile = fixed[-2:]
    line = read[-2].size * read[-1].size // (1 if planar_in else _channels(field))
    inners = read[-1].size, written[-1].size
    unit = math.lcm(*inners)
    whole = line if 0 < line <= tile and line % unit == 0 else unit
    fixed[-1] = pixels if tile == pixels else max(tile // whole, 1) * whole
    fixed += [
        np.array(read, np.int64),
        np.array(written, np.int64),
        view.fill_bits(spec.dtype),
        noise_table() if view.erased is None else view.erased,
        view.crops,
        view.reflects,
        view.erased is None,
        len(field.cut),
    ]
    inners = inners if field.view else (1, 1)
    variant = *field.carriers, channels, planar_in, planar_out, *inners, view.erase
    return view_loop.Variant(*variant), fixed, unit


def for_views(field: Input) -> tuple[Any, int, Sequence[Any]]:
    spec, size = field.spec, ITEMSIZE[field.spec.dtype]
    variant, fixed, unit = _staging(field, _TILE_BYTES)
    order = field.channel_orders[0 if variant.planar_in else 1]
    is_dense = min(spec.strides[1:], default=0) > 0 and lies_densely(spec, order)
    sample_bytes = math.prod(spec.shape[1:]) * size
    prefetched = sample_bytes if is_dense and sample_bytes <= _MOST_PREFETCHED_BYTES else 0
    wide_pixels = max(_WIDE_ELEMENTS // (_channels(field) * unit), 1) * unit
    scratch = 2 * _channels(field) * (fixed[_TILE] * size + wide_pixels * 8)
    scratch += 3 * view_loop.CACHE_LINE
    return view_loop.loop(variant), scratch, [*fixed, wide_pixels, prefetched]


def for_sources(field: Input) -> tuple[Callable[[int, int], Any], int, Sequence[Any], bool]:
    """The loop for each region, a tile's elements, and the loop's last arguments.

    The last result tells whether sources are joined with their channels in planes.
    """
    size, is_staged = ITEMSIZE[field.spec.dtype], field.view is not None
    variant, fixed, _ = _staging(field, size * _JOINED_ELEMENTS)
    is_planar = variant.planar_out if variant.erase == "before" else variant.planar_in
    loop = partial(source_loop.loop, variant, is_staged)
    return loop, fixed[_TILE] * _channels(field), fixed, is_planar
