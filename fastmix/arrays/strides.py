"""How an array lies in memory."""

from __future__ import annotations

from collections.abc import Sequence

from .base import ITEMSIZE, Spec


def dense_strides(shape: Sequence[int], order: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """Strides that leave no gaps, with the axes in `order`, slowest first."""
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


def memory_order(spec: Spec) -> tuple[int, ...]:
    """The input's own order, so that channels-last stays so. Axes with no say keep their place."""
    order = list(range(len(spec.shape)))
    free = [axis for axis in order[1:] if spec.shape[axis] > 1 and spec.strides[axis]]
    for place, axis in zip(free, sorted(free, key=lambda i: -abs(spec.strides[i])), strict=True):
        order[place] = axis
    return tuple(order)


def overlaps_itself(spec: Spec) -> bool:
    reach = ITEMSIZE[spec.dtype]
    for stride, size in sorted(zip(map(abs, spec.strides), spec.shape, strict=True)):
        if size > 1 and stride < reach:
            return 0 not in spec.shape
        reach += stride * (size - 1)
    return False
