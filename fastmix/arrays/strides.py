"""How an array lies in memory."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

import numpy as np

from .base import ITEMSIZE, Array, Kind, Spec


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


def lies_densely(spec: Spec, order: Sequence[int]) -> bool:
    """Whether each sample lies without gaps, with its axes in `order`."""
    wanted = dense_strides(spec.shape, order, ITEMSIZE[spec.dtype])
    return all(spec.strides[i] == wanted[i] or spec.shape[i] == 1 for i in order[1:])


def is_dense(spec: Spec) -> bool:
    """Whether it is contiguous, with its axes in their own order."""
    return spec.strides == dense_strides(spec.shape, range(len(spec.shape)), ITEMSIZE[spec.dtype])


def dense_allocator(
    like: Spec, shape: Sequence[int], dtype: str, kind: Kind | None = None
) -> Callable[[], Array]:
    """For contiguous arrays of `like`'s library, or of `kind`, on its device."""
    strides = dense_strides(shape, range(len(shape)), ITEMSIZE[dtype])
    return (kind or like.kind).allocator(shape, strides, dtype, like.device)


def footprint(spec: Spec, x: Array) -> np.ndarray:
    """A NumPy array with the same addresses, never read, for NumPy's exact overlap test."""
    interface = {
        "version": 3,
        "data": (spec.kind.address(x) or 1, True),
        "typestr": f"|V{ITEMSIZE[spec.dtype]}",
        "shape": spec.shape,
        "strides": spec.strides,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def overlaps_itself(spec: Spec) -> bool:
    reach = ITEMSIZE[spec.dtype]
    for stride, size in sorted(zip(map(abs, spec.strides), spec.shape, strict=True)):
        if size > 1 and stride < reach:
            return 0 not in spec.shape
        reach += stride * (size - 1)
    return False
