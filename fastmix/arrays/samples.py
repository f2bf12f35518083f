"""A batch that is still a list of samples, so that stacking and mixing take one pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .base import Array, Kind, Spec


@dataclass(frozen=True, eq=False)
class Samples:
    """Host arrays that all fit one spec."""

    items: Sequence[Array]
    spec: Spec  # Of each item.
    result: Kind  # Of the mixed batch.

    def addresses(self) -> np.ndarray:
        return np.fromiter(map(self.spec.kind.address, self.items), np.int64, len(self.items))

    def stack(self) -> Array:
        batch = self.spec.kind.xp.stack(list(self.items))
        if isinstance(batch, np.ndarray):
            return self.result.from_host(batch.astype(self.spec.dtype, copy=False), "cpu")
        return batch


class SamplesKind(Kind):
    def signature(self, x: Samples) -> tuple[Any, ...]:
        return x.spec, x.result, len(x.items)

    def spec(self, x: Samples) -> Spec:
        shape, strides = (len(x.items), *x.spec.shape), (0, *x.spec.strides)
        return replace(x.spec, kind=x.result, cls=Samples, shape=shape, strides=strides)
