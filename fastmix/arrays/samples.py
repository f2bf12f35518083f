"""A batch that is still a list of samples, so that stacking and mixing take one pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .base import ITEMSIZE, NUMPY, Array, Kind, Spec
from .strides import dense_strides, memory_order


@dataclass(frozen=True, eq=False)
class Samples:
    """Host arrays that all fit one spec."""

    items: Sequence[Array]
    spec: Spec  # Of each item.
    result: Kind  # Of the mixed batch.

    def addresses(self) -> np.ndarray:
        return np.fromiter(map(self.spec.kind.address, self.items), np.int64, len(self.items))

    def stack(self) -> Array:
        """The batch, with the samples' axes in the same order in memory."""
        spec = SamplesKind().spec(self)
        strides = dense_strides(spec.shape, memory_order(spec), ITEMSIZE[spec.dtype])
        batch = self.result.allocator(spec.shape, strides, spec.dtype, "cpu")()
        target = self.result.to_host(batch) if self.spec.kind is NUMPY else batch
        self.spec.kind.xp.stack(self.items, out=target)
        return batch


class SamplesKind(Kind):
    def signature(self, x: Samples) -> tuple[Any, ...]:
        return x.spec, x.result, len(x.items)

    def spec(self, x: Samples) -> Spec:
        shape, strides = (len(x.items), *x.spec.shape), (0, *x.spec.strides)
        return replace(x.spec, kind=x.result, cls=Samples, shape=shape, strides=strides)
