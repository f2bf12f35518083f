"""The rule for inputs: blended and pasted; or, for a mask, only pasted."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import layout as layouts
from ..arrays import FLOATS, ITEMSIZE, Array, Spec, describe
from ..arrays.strides import dense_strides, footprint, memory_order, overlaps_itself
from ..options import Options
from ..plan import Frame
from .containers import Structure
from .view import View, shape_of, view_of

BLENDED = ("uint8", "int8", "uint16", "int16", *FLOATS)
MOST_SAMPLES = 2**29  # A walk takes two 32-bit steps a sample.
_CARRIERS = {1: "uint8", 2: "int16", 4: "float32", 8: "float64"}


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
    constants: np.ndarray | None = None  # To normalise: a float32 scale and shift for each channel.
    view: View | None = None

    @cached_property
    def sample_size(self) -> int:
        return math.prod(self.shape[1:])

    @cached_property
    def frame(self) -> Frame:
        extent, source = (
            tuple(s[axis] for axis in self.cut) for s in (self.shape, self.spec.shape)
        )
        return Frame(self.shape[0], extent, source, self.other is not None)

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """Each axis's stride in the result, in elements."""
        return dense_strides(self.shape, self.order, 1)

    @property
    def result_stride(self) -> int:
        """From sample to sample, in bytes."""
        return self.spec.strides[0] if self.inplace else self.steps[0] * ITEMSIZE[self.dtype]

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
        strides = tuple(self.steps[axis] * ITEMSIZE[self.dtype] for axis in self.axes)
        return self.spec.kind.allocator(shape, strides, self.dtype, self.spec.device)


def fields(
    options: Options,
    structure: Structure,
    specs: Sequence[Any],
    other_specs: Sequence[Any] | None,
    cuts: bool,
    inplace: bool,
) -> list[Input]:
    """The arguments are those of a `Program`."""
    labels, *mine = specs
    if not mine:
        raise ValueError("inputs must hold at least one batch, got an empty container")
    letters = layouts.for_each(
        options.layout, [spec.shape for spec in mine], cuts or options.has_views
    )
    if structure is not None:
        is_list = issubclass(structure[0], list)
        _check_together(mine, labels, is_list, letters[0], options.num_classes)
    made = []
    for index, spec in enumerate(mine):
        other = None if other_specs is None else other_specs[index + 1]
        name = _name(index, len(mine))
        made.append(_field(options, spec, other, name, letters[index], index == 0, cuts, inplace))
    if len({field.frame for field in made if field.cut}) > 1 or len({s.shape[0] for s in mine}) > 1:
        agreed = "batch size and cut axes" if made[0].cut else "batch size"
        raise ValueError(
            f"inputs share one plan, so they must agree in {agreed}, "
            f"got shapes {[spec.shape for spec in mine]}; resize or trim them"
        )
    if (options.normalize or options.erase) and (reason := why_not_blended(made[:1])):
        raise TypeError(reason)
    return made


def _name(index: int, count: int) -> str:
    return "inputs" if count == 1 else f"input {index}"


def frame_of(options: Options, shape: tuple[int, ...], cuts: bool) -> Frame:
    """For a batch, the first input if there are several, of which only the shape is known."""
    first = options.layout[0] if isinstance(options.layout, tuple) else options.layout
    cut: tuple[int, ...] = ()
    if cuts or options.has_views:
        _, cut = axes_of(options, shape, "the batch", first, True, cuts)
    extent, source = (
        tuple(s[axis] for axis in cut) for s in (shape_of(options, shape, cut), shape)
    )
    return Frame(shape[0], extent, source)


def why_not_blended(fields: Sequence[Input]) -> str:
    """Empty unless an input is a mask, which may be pasted only."""
    for index, spec in enumerate(field.spec for field in fields):
        if spec.dtype not in BLENDED or spec.is_a("Mask"):
            what = "is a Mask" if spec.is_a("Mask") else f"has dtype {spec.dtype}"
            return (
                f"{_name(index, len(fields))} {what}, which is not blended as numbers; convert "
                f"pixels to one of {', '.join(BLENDED)}, and for token ids mix their embeddings. "
                "A mask follows a mixer that only pastes, with alpha=0 and cutmix_alpha above 0; "
                "under blending, use plan.pair"
            )
    return ""


def _field(
    options: Options,
    spec: Spec,
    other: Spec | None,
    name: str,
    layout: str | None,
    is_first: bool,
    cuts: bool,
    inplace: bool,
) -> Input:
    _check_batch(spec, name)
    if other is not None:
        _check_batch(other, f"other's {name}")
        mine, theirs = (f"{s.kind.name} {s.dtype} {s.shape} on {s.device}" for s in (spec, other))
        if mine != theirs or spec.is_a("Mask") != other.is_a("Mask"):
            raise ValueError(f"other must be like {name}, {mine}, got {theirs}; convert or trim it")
    if inplace and (reason := _why_not_in_place(options, spec, other or spec)):
        raise ValueError(f"{name} cannot be mixed in place: {reason}; drop inplace=True")
    normalize = options.normalize if is_first else None
    letters, cut = axes_of(options, spec.shape, name, layout, is_first, cuts)
    axes = tuple(range(len(spec.shape)))
    field = Input(
        spec,
        other,
        shape=shape_of(options, spec.shape, cut),
        order=spec.order or memory_order(spec),
        axes=axes,
        dtype=spec.dtype,
        cut=cut,
        inplace=inplace,
        view=view_of(options, spec, letters, is_first),
    )
    if normalize is None:
        if field.order == memory_order(spec) or spec.dtype not in BLENDED:
            return field
        # A change of layout is a normalisation that leaves the values as they are.
        identity = np.tile(np.array([1, -0.0], np.float32), (spec.shape[1], 1))
        return replace(field, channel=1, constants=identity)

    if not spec.kind.has_dtype(normalize.dtype):
        raise TypeError(
            f"normalize asks for {normalize.dtype}, which {spec.kind.name} arrays lack; "
            "pass a torch tensor, or ask for float16"
        )
    channel, order = layouts.channel_axis(letters), axes
    constants = normalize.constants(spec.dtype, spec.shape[channel] if channel else 1)
    if channel is not None:
        rest = [axis for axis in axes[1:] if axis != channel]
        axes = (0, channel, *rest)
        order = (0, *rest, channel) if normalize.channels_last else axes
    return replace(
        field, order=order, axes=axes, dtype=normalize.dtype, channel=channel, constants=constants
    )


def axes_of(
    options: Options, shape: tuple[int, ...], name: str, layout: Any, is_first: bool, cuts: bool
) -> tuple[str, tuple[int, ...]]:
    """An input's letters and its cut axes; each is empty if no option needs it."""
    has_boxes = cuts or options.crop is not None or (is_first and options.erase is not None)
    if not (has_boxes or options.mirror or (is_first and options.normalize)):
        return "", ()
    letters = layouts.resolve(layout, shape, name)
    return letters, layouts.cut_axes(letters) if has_boxes else ()


def _check_batch(spec: Spec, name: str) -> None:
    if spec.is_a("BoundingBoxes", "KeyPoints", "MaskedArray") or spec.dtype not in ITEMSIZE:
        what = f"is a {spec.cls.__name__}" if spec.dtype in ITEMSIZE else f"has dtype {spec.dtype}"
        raise TypeError(f"{name} {what}, which is not blended as numbers; pass plain real values")
    least = 5 if spec.is_a("Video") else 4 if spec.is_a("Image") else 3 if spec.is_a("Mask") else 1
    if len(spec.shape) < least:
        raise ValueError(
            f"{name} must have a batch axis, got a single {spec.cls.__name__} of shape "
            f"{spec.shape}; stack the samples"
        )
    if spec.shape[0] > MOST_SAMPLES:
        raise ValueError(f"a batch has at most {MOST_SAMPLES} samples, got {spec.shape[0]}")


def _why_not_in_place(options: Options, spec: Spec, other: Spec) -> str:
    if options.normalize is not None:
        return "normalize changes its dtype and layout"
    if options.has_views or spec.picked_from is not None:
        return "crop, mirror, erase and index make a new batch"
    if spec.requires_grad or other.requires_grad:
        return "it requires grad"
    if not spec.writable:
        return "it is read-only"
    if overlaps_itself(spec):
        return f"its elements share memory (shape {spec.shape}, strides {spec.strides} bytes)"
    return ""


def _check_together(
    specs: Sequence[Spec], labels: Spec | None, is_list: bool, layout: Any, classes: int | None
) -> None:
    """Refuse several arrays that are evidently not each a batch of inputs."""
    first = specs[0]
    if is_list and len({len(spec.shape) for spec in specs}) == 1:
        are_batches = len(first.shape) == len(layout) if layout else len(first.shape) >= 4
        if labels is not None:  # There is a label for each row, or for each array, or both.
            by_row, by_array = (labels.shape[:1] == n for n in (first.shape[:1], (len(specs),)))
            are_batches = not by_array or (by_row and are_batches)
        if not are_batches:
            raise TypeError(
                f"expected a batch, got list; stack its {len(specs)} arrays of shape {first.shape} "
                "if they are samples that are not stacked yet. If each is a batch, pass a tuple, "
                "or give layout="
            )
    for index, spec in enumerate(specs[1:], 1):
        one_value = math.prod(spec.shape[1:]) == 1 and spec.shape != first.shape
        is_row = spec.shape[1:] == (classes,) != first.shape[1:]
        lacks_labels = classes is not None and labels is None
        if (one_value and spec.dtype not in FLOATS) or (lacks_labels and (one_value or is_row)):
            raise TypeError(
                f"input {index} is {spec.dtype} of shape {spec.shape}, like labels; "
                "call mix(inputs, labels), or mix(*batch)"
            )


def check_apart(written: Sequence[Array], read: Sequence[Array]) -> None:
    """Refuse to write in place over memory that another argument of the call uses."""
    specs = [(describe(array, "an input"), array) for array in (*written, *read)]
    footprints = [(spec.device, footprint(spec, array)) for spec, array in specs]
    for index, (device, mine) in enumerate(footprints[: len(written)]):
        for other_device, theirs in footprints[index + 1 :]:
            if device == other_device and np.shares_memory(mine, theirs):
                raise ValueError(
                    f"input {index} cannot be mixed in place: it shares memory with another "
                    "input, the labels or other; drop inplace=True"
                )
