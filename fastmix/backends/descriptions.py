"""What a backend is told of the arrays that it mixes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import FLOATS, ITEMSIZE, Array, Spec
from ..arrays.strides import dense_strides
from ..checks import BadValue
from ..plan.data import Frame

BLENDED = ("uint8", "int8", "uint16", "int16", *FLOATS)
_CARRIERS = {1: "uint8", 2: "int16", 4: "float32", 8: "float64"}


@dataclass(frozen=True, eq=False)
class View:
    """What all batches share. `fill` and `erased` have one value, or one a channel."""

    mirror: tuple[int, ...]  # For each axis, its letter's bit if it may be reversed; else 0.
    channel: int | None
    crops: bool
    reflects: bool
    fill: np.ndarray  # In the input's dtype; for bfloat16, in float32.
    erase: str | None = None  # "before" or "after" the mixing.
    erased: np.ndarray | None = None  # float32; None for noise.

    @property
    def has_noise(self) -> bool:
        return self.erase is not None and self.erased is None

    def fill_bits(self, dtype: str) -> np.ndarray:
        """`fill` as it lies in memory, each value widened to 64 bits."""
        bits: Any = self.fill.view(f"u{self.fill.itemsize}").astype(np.uint64)
        if dtype == "bfloat16":  # The upper half, rounded to nearest even.
            bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return bits.view(np.int64)


@dataclass(frozen=True, eq=False)
class Input:
    """All that a backend must know to mix one input. Axes are numbered as in the input."""

    spec: Spec
    other: Spec | None  # Of the second batch, if partners come from one.
    shape: tuple[int, ...]  # Of the batch of views: the input's, but for a crop.
    order: tuple[int, ...]  # The axes in the result's memory, slowest first; the batch leads.
    axes: tuple[int, ...]  # The axes in the result's shape.
    dtype: str  # Of the result.
    cut: tuple[int, ...] = ()
    inplace: bool = False
    channel: int | None = None
    constants: np.ndarray | None = None  # To normalise: a float32 scale and bias for each channel.
    view: View | None = None
    any_plan: bool = False  # Whether plans may be more than plain pairs.

    @cached_property
    def sample_size(self) -> int:
        return math.prod(self.shape[1:])

    @cached_property
    def frame(self) -> Frame:
        extent = tuple(self.shape[axis] for axis in self.cut)
        source = tuple(self.spec.shape[axis] for axis in self.cut)
        return Frame(self.shape[0], extent, source, self.other is not None)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """Each axis's stride in the result, in elements."""
        return dense_strides(self.shape, self.order, 1)

    @property
    def result_stride(self) -> int:
        """From sample to sample, in bytes."""
        return self.spec.strides[0] if self.inplace else self.strides[0] * ITEMSIZE[self.dtype]

    @property
    def requires_grad(self) -> bool:
        return self.spec.requires_grad or (self.other or self.spec).requires_grad

    @cached_property
    def carriers(self) -> tuple[str, str]:
        """The input's and the result's dtype. A mask goes bit for bit as any dtype of its size."""
        both = self.spec.dtype, self.dtype
        return both if self.dtype in BLENDED else (_CARRIERS[ITEMSIZE[self.dtype]],) * 2

    @cached_property
    def channel_orders(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The result's order with the channels in planes, and with them side by side."""
        if self.channel is None:
            return self.order, self.order
        rest = [axis for axis in self.order[1:] if axis != self.channel]
        return (0, self.channel, *rest), (0, *rest, self.channel)

    def allocator(self) -> Callable[[], Array]:
        shape = tuple(self.shape[axis] for axis in self.axes)
        strides = tuple(self.strides[axis] * ITEMSIZE[self.dtype] for axis in self.axes)
        return self.spec.kind.allocator(shape, strides, self.dtype, self.spec.device)


@dataclass(frozen=True, eq=False)
class Labels:
    """All that a backend must know to make the targets.

    With `rows`, each label becomes the float32 row `y * keep + floor`, zeros if it is ignored, and
    rows are combined as `mode` says. Without, labels are copied as they are: the heaviest
    sample's for "nearest", and for "pair" the partner's, returned with lam.
    """

    spec: Spec
    other: Spec  # Of the batch that partners come from.
    mode: str
    shape: tuple[int, ...]  # Of the result.
    rows: bool
    ids: bool = False  # The labels are class ids, one a sample.
    classes: int | None = None
    ignore: int | None = None
    keep: float = 1.0
    floor: float = 0.0
    second: bool = False  # Whether there is a second batch.
    cut: tuple[int, ...] = ()  # The axes that a box spans, if a "pair" is of masks.

    @property
    def needs_check(self) -> bool:
        """Whether values may be bad: ids out of range, or other integers than 0 and 1 in rows."""
        are_floats = self.spec.dtype in FLOATS and self.other.dtype in FLOATS
        return bool(self.classes) and (self.ids or not are_floats)


def bad_id(position: int, value: object, classes: int) -> ValueError:
    return BadValue(
        f"labels[{position}] is {value}, but class ids are whole numbers from 0 to {classes - 1}",
        "mend the label, raise num_classes, or pass ignore_index= to leave such samples out",
        option="ignore_index",
    )


def bad_row(position: int, value: object) -> ValueError:
    return ValueError(
        f"labels[{position}] holds {value}, but integer rows must be 0 or 1; "
        "pass float rows for soft labels or regression"
    )
