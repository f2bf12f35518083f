"""Batches that are not one array yet, so that stacking and mixing take one pass.

They are lists of `Samples` and `Picked` rows. Other code treats them as any array, through
`stacked`, `locate` and `typed_like`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .base import ITEMSIZE, LEAST_SURE_ADDRESS, NUMPY, Array, Kind, Spec
from .picked import Picked
from .strides import dense_strides, memory_order

_EVENLY_SPACED = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Samples:
    """Host arrays that all fit one spec."""

    items: Sequence[Array]
    spec: Spec  # Of each item.
    result: Kind  # Of the mixed batch.
    contiguous: bool = False  # Whether it is, however the samples lie in memory.

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.items), *self.spec.shape


class SamplesKind(Kind):
    def signature(self, x: Samples) -> tuple[Any, ...]:
        return x.spec, x.result, len(x.items), x.contiguous

    def spec(self, x: Samples) -> Spec:
        order = tuple(range(len(x.shape))) if x.contiguous else None
        strides = (0, *x.spec.strides)
        return replace(x.spec, kind=x.result, shape=x.shape, strides=strides, order=order)


def stacked(spec: Spec, x: Any) -> Any:
    """One array, with the samples' axes in the same order in memory."""
    if type(x) is Picked:
        return spec.kind.take(x.array, spec.kind.from_host(x.index, spec.device))
    if type(x) is not Samples:
        return x
    strides = dense_strides(spec.shape, memory_order(spec), ITEMSIZE[spec.dtype])
    batch = x.result.allocator(spec.shape, strides, spec.dtype, "cpu")()
    x.spec.kind.xp.stack(x.items, out=x.result.to_host(batch) if x.spec.kind is NUMPY else batch)
    return typed_like(spec, batch, x)


def locate(spec: Spec, x: Array) -> tuple[int, np.ndarray]:
    """An address, and each sample's offset from it unless `spec.strides[0]` gives that."""
    if type(x) is Picked:
        return spec.kind.address(x.array), x.index * spec.strides[0]
    if type(x) is not Samples:
        return spec.kind.address(x), _EVENLY_SPACED
    addresses = np.fromiter(map(x.spec.kind.address, x.items), np.int64, len(x.items))
    lowest = int(addresses.argmin())
    if addresses.item(lowest) < LEAST_SURE_ADDRESS and x.spec.kind.spec(x.items[lowest]).opaque:
        raise ValueError(f"sample {lowest} has no memory; give it values")
    return 0, addresses


def typed_like(spec: Spec, result: Array, x: Array) -> Array:
    """`result` as an Image, a Mask or the like, if `x` is one or is made of them."""
    x = x.items[0] if type(x) is Samples else x.array if type(x) is Picked else x
    return spec.kind.like(result, x)
