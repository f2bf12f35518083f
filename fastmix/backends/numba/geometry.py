"""What a loop is compiled for, and its arguments that stay the same from batch to batch.

A sample is a run of pixels, each with `len(scale)` channels that lie either side by side or in
planes. Without normalisation every element counts as a pixel of one channel.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from ...arrays import ITEMSIZE
from ...arrays.strides import dense_strides, lies_densely
from ...plan.views import noise_table
from ..axes import axes_of
from ..descriptions import Input
from .compiling import Floats, IntRows, Ints, Unused

CACHE_LINE = 64
_MOST_UNROLLED_CHANNELS = 4
_WIDE_ELEMENTS = 4032  # Of a view that is being erased; two of them fit in L1.
_MOST_PREFETCHED_BYTES = 1 << 13  # The processor finds its own way through a larger sample.


class Variant(NamedTuple):
    source: str
    result: str
    normalizes: bool
    unrolled: int  # The number of channels; or 0, if there are too many to unroll.
    planar_in: bool
    planar_out: bool
    inplace: bool
    has_views: bool
    inner_in: int = 1  # The sizes of the last axis that is read, and of the last that is written.
    inner_out: int = 1
    erase: str | None = None

    @property
    def wide(self) -> str:
        """The dtype of the arithmetic."""
        return "float64" if self.source == "float64" else "float32"

    def hints(self) -> dict[str, Any]:
        """For `compiled`. A tuple's length is known to the compiler, which then unrolls it."""
        hints: dict[str, Any] = {} if self.has_views else {"staging": Unused}
        if self.unrolled:
            channels = Annotated[Any, types.UniTuple(types.float32, self.unrolled)]
            hints |= {"scale": channels, "bias": channels}
        return hints


class Geometry(NamedTuple):
    stride_out: int  # From sample to sample, in bytes.
    stride_a: int
    stride_b: int
    cuts: IntRows  # (place in a box, stride in pixels, size) of each cut axis, the fastest first.
    scale: Floats
    bias: Floats
    pixels: int
    tile: int  # The pixels that go through all rows before the next ones start.


class Staging(NamedTuple):
    """What it takes to make a sample's view in scratch memory."""

    read: IntRows  # Each `Axis`, in the order that a view is staged in; and in the result's.
    written: IntRows
    fill: Ints
    erased: Floats  # A value for each channel, or the table of noise.
    crops: bool
    reflects: bool
    is_noise: bool
    wide_pixels: int  # That are erased at once.
    prefetched: int  # The bytes of the next sample to ask for.


def describe(field: Input, tile_bytes: int) -> tuple[Variant, Geometry, Staging | None]:
    spec, other, size = field.spec, field.other or field.spec, ITEMSIZE[field.spec.dtype]
    planar, normalizes = field.channel_orders[0], field.constants is not None
    scale, bias = np.eye(2, 1, dtype=np.float32) if field.constants is None else field.constants.T
    channels = len(scale)
    unrolled = channels if channels <= _MOST_UNROLLED_CHANNELS else 0
    if unrolled:
        scale, bias = tuple(scale.tolist()), tuple(bias.tolist())
    if field.view is None:
        planar_in = lies_densely(spec, planar) and lies_densely(other, planar)
    else:
        planar_in = channels == 1 or spec.strides[field.channel or 0] != size
    planar_out, has_views = field.order == planar or channels == 1, field.view is not None
    variant = Variant(
        *field.carriers, normalizes, unrolled, planar_in, planar_out, field.inplace, has_views
    )

    strides = dense_strides(field.shape, planar, 1)
    fastest_first = sorted(field.cut, key=planar.index, reverse=True)
    cuts = [(field.cut.index(axis), strides[axis], field.shape[axis]) for axis in fastest_first]
    pixels = field.sample_size // channels
    geometry = Geometry(
        stride_out=field.result_stride,
        stride_a=spec.strides[0],
        stride_b=other.strides[0],
        cuts=np.array(cuts, np.int64).reshape(-1, 3),
        scale=scale,
        bias=bias,
        pixels=pixels,
        tile=min(max(tile_bytes // (channels * size), 1), pixels),
    )
    return _with_views(field, variant, geometry) if has_views else (variant, geometry, None)


def _with_views(
    field: Input, variant: Variant, geometry: Geometry
) -> tuple[Variant, Geometry, Staging]:
    view, spec, size = field.view, field.spec, ITEMSIZE[field.spec.dtype]
    assert view is not None
    order, channels = field.channel_orders[0 if variant.planar_in else 1], len(geometry.scale)
    read, written = axes_of(field, order), axes_of(field, field.order)
    if read[-1].size > 1 and read[-1].stride != size:  # Inner elements are copied as one.
        read = axes_of(field, order, has_inner=False)
    variant = variant._replace(inner_in=read[-1].size, inner_out=written[-1].size, erase=view.erase)

    # A tile ends where a line does, or failing that between two units of inner elements.
    unit = math.lcm(variant.inner_in, variant.inner_out)
    line = read[-2].size * read[-1].size // (1 if variant.planar_in else channels)
    if geometry.tile < geometry.pixels:
        whole = line if 0 < line <= geometry.tile and line % unit == 0 else unit
        geometry = geometry._replace(tile=max(geometry.tile // whole, 1) * whole)

    sample_bytes = math.prod(spec.shape[1:]) * size
    is_dense = min(spec.strides[1:], default=0) > 0 and lies_densely(spec, order)
    staging = Staging(
        read=np.array(read, np.int64),
        written=np.array(written, np.int64),
        fill=view.fill_bits(spec.dtype),
        erased=noise_table() if view.erased is None else view.erased,
        crops=view.crops,
        reflects=view.reflects,
        is_noise=view.erased is None,
        wide_pixels=max(_WIDE_ELEMENTS // (channels * unit), 1) * unit,
        prefetched=sample_bytes if is_dense and sample_bytes <= _MOST_PREFETCHED_BYTES else 0,
    )
    return variant, geometry, staging
