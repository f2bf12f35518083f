"""A sample's axes as the loops over views see them, on a CPU and on a GPU."""

from collections.abc import Sequence
from typing import NamedTuple

from ..arrays.strides import dense_strides
from .descriptions import Input

_MOST_INNER = 4


class Axis(NamedTuple):
    """The default is an axis that is not there."""

    size: int = 1  # In the view.
    source_size: int = 1
    stride: int = 0  # In the input, in bytes.
    cut: int = -1  # Its place among the cut axes.
    mirror: int = 0  # Its letter's bit, if it may be reversed.
    noise_stride: int = 0  # Noise counts elements with the channels first, whatever the layout.
    channel_stride: int = 0  # 1 for the channel axis, if the channels have constants of their own.
    mask_stride: int = 0  # In a plan's mask, which has the cut axes only.

    @property
    def is_plain(self) -> bool:
        return self.cut < 0 and not self.mirror


def merged_axes(field: Input, order: Sequence[int]) -> list[Axis]:
    """The axes in `order`, slowest first. Neighbours that nothing tells apart become one."""
    spec, view = field.spec, field.view
    channel = view.channel if view else field.channel
    per_channel = [field.constants, *((view.fill, view.erased) if view else ())]
    by_channel = any(values is not None and len(values) > 1 for values in per_channel)
    channels_first = sorted(range(len(order)), key=lambda i: (i != 0, i != channel))
    has_noise = view is not None and view.has_noise
    noise_strides = dense_strides(field.shape, channels_first, int(has_noise))
    extent = field.frame.extent
    mask_strides = dict(zip(field.cut, dense_strides(extent, range(len(extent)), 1), strict=True))
    axes: list[Axis] = []
    for i in order[1:]:
        axis = Axis(
            field.shape[i],
            spec.shape[i],
            spec.strides[i],
            field.cut.index(i) if i in field.cut else -1,
            view.mirror[i] if view else 0,
            noise_strides[i],
            int(by_channel and i == channel),
            mask_strides.get(i, 0),
        )
        if axes and _are_one(axes[-1], axis):
            size = axes.pop().size * axis.size
            axis = axis._replace(size=size, source_size=size)
        if axis.size > 1 or not axis.is_plain:
            axes.append(axis)
    return axes


def axes_of(field: Input, order: Sequence[int], has_inner: bool = True) -> list[Axis]:
    """The merged axes as `[*outer, y, x, inner]`.

    A line runs along x. Each place on it has a few `inner` elements that are never cropped or
    reversed, such as a pixel's channels. All lines along y have the same channels.
    """
    axes = merged_axes(field, order)
    is_inner = len(axes) > 1 and axes[-1].is_plain and axes[-1].size <= _MOST_INNER
    inner = axes.pop() if has_inner and is_inner else Axis()
    x = axes.pop() if axes else Axis()
    y = axes.pop() if axes and not axes[-1].channel_stride else Axis()
    return [*axes, y, x, inner]


def _are_one(slow: Axis, fast: Axis) -> bool:
    if not (slow.is_plain and fast.is_plain) or slow.channel_stride or fast.channel_stride:
        return False
    return (slow.stride, slow.noise_stride) == (
        fast.size * fast.stride,
        fast.size * fast.noise_stride,
    )
