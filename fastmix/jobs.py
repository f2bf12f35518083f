"""What a backend is asked to do: checked, and free of policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import ITEMSIZE, Array, Spec
from .arrays.strides import dense_strides
from .plan import Plan

# (plan, inputs, second batch, labels, second batch's labels) -> (mixed inputs, targets).
# Without a second batch, the first is passed twice.
Runner = Callable[[Plan, Array, Array, Array, Array], tuple[Array, Any]]


@dataclass(frozen=True, eq=False)
class InputJob:
    """Mix one input. Axes are numbered as in the input."""

    spec: Spec
    order: tuple[int, ...]  # The axes in the result's memory, slowest first; the batch leads.
    axes: tuple[int, ...]  # The axes in the result's shape.
    dtype: str  # Of the result.
    cut: tuple[int, ...] = ()
    second: bool = False
    inplace: bool = False
    channel: int | None = None
    scale: np.ndarray | None = None  # With `shift`, float32 and one a channel, to normalise.
    shift: np.ndarray | None = None

    @cached_property
    def sample_size(self) -> int:
        return math.prod(self.spec.shape[1:])

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """Each axis's stride in the result, in elements."""
        return dense_strides(self.spec.shape, self.order, 1)

    @cached_property
    def channel_orders(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The result's order with the channels in planes, and with them side by side."""
        if self.channel is None:
            return self.order, self.order
        rest = [axis for axis in self.order[1:] if axis != self.channel]
        return (0, self.channel, *rest), (0, *rest, self.channel)

    def is_dense(self, order: Sequence[int]) -> bool:
        """Whether each input sample lies without gaps, with its axes in `order`."""
        spec = self.spec
        wanted = dense_strides(spec.shape, order, ITEMSIZE[spec.dtype])
        return all(spec.strides[i] == wanted[i] or spec.shape[i] == 1 for i in order[1:])

    def allocator(self) -> Callable[[], Array]:
        shape = tuple(self.spec.shape[axis] for axis in self.axes)
        strides = tuple(self.steps[axis] * ITEMSIZE[self.dtype] for axis in self.axes)
        return self.spec.kind.allocator(shape, strides, self.dtype, self.spec.device)


@dataclass(frozen=True, eq=False)
class TargetJob:
    """Make the targets.

    With `rows`, each label becomes the float32 row `y * keep + floor`, zeros if it is ignored, and
    two rows are combined as `mode` says. Without, labels are copied as they are: the heavier
    sample's for "nearest", and for "pair" the partner's, returned with lam.
    """

    mode: str
    shape: tuple[int, ...]  # Of the result.
    rows: bool
    ids: bool  # The labels are class ids, one a sample.
    classes: int | None
    ignore: int | None = None
    keep: float = 1.0
    floor: float = 0.0
