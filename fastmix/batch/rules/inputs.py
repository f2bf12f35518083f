"""Describe an input or a mask for a backend, or refuse it."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE, Array, Spec, describe
from ...arrays.strides import footprint, memory_order, overlaps_itself
from ...backends.descriptions import BLENDED, Input
from ...checks import BadValue
from ...options import Options, for_programs
from ...options import layout as layouts
from .base import Leaf
from .view import shape_of, view_of

MOST_SAMPLES = 2**29  # A walk has two 32-bit entries for each.


def is_ids(spec: Spec) -> bool:
    """Whether it may be pasted only."""
    return spec.dtype not in BLENDED or spec.is_a("Mask")


def describe_input(
    options: Options, leaf: Leaf, letters: str, cut: tuple[int, ...], is_first: bool, inplace: bool
) -> Input:
    """`letters` and `cut` are from `axes_of`."""
    spec, other, name = leaf.spec, leaf.other, leaf.noun
    _check_batch(spec, name)
    if other is not None:
        _check_batch(other, f"other's {name}")
        theirs = f"a Mask of {other}" if is_ids(other) and not is_ids(spec) else str(other)
        if theirs != str(spec):
            raise ValueError(f"other must be like {name}, {spec}, got {theirs}; convert or trim it")
    if inplace and (reason := _why_not_in_place(options, spec, other or spec)):
        raise _not_in_place(name, reason)
    normalize = options.normalize if is_first else None
    axes = tuple(range(len(spec.shape)))
    plain = Input(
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
        if plain.order == memory_order(spec) or spec.dtype not in BLENDED:
            return plain
        # A change of layout is a normalisation that leaves the values as they are.
        identity = np.tile(np.array([1, -0.0], np.float32), (spec.shape[1], 1))
        return replace(plain, channel=1, constants=identity)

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
        plain, order=order, axes=axes, dtype=normalize.dtype, channel=channel, constants=constants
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
    if spec.is_a("MaskedArray") or spec.dtype not in ITEMSIZE:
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


def check_apart(written: Sequence[Array], read: Sequence[Array]) -> None:
    """Refuse to write in place over memory that another argument of the call uses."""
    specs = [(describe(array, "an input"), array) for array in (*written, *read)]
    footprints = [(spec.device, footprint(spec, array)) for spec, array in specs]
    for index, (device, mine) in enumerate(footprints[: len(written)]):
        for other_device, theirs in footprints[index + 1 :]:
            if device == other_device and np.shares_memory(mine, theirs):
                reason = "it shares memory with another input, the labels or other"
                raise _not_in_place(f"input {index}", reason)


def _not_in_place(name: str, reason: str) -> ValueError:
    cause = f"{name} cannot be mixed in place: {reason}"
    return BadValue(cause, "drop inplace=True", option="inplace")


def options_of(
    options: Options, spec: Spec, is_mask: bool, is_first: bool, scale: Fraction
) -> Options:
    """The options as one dense field has them: the crop at its resolution, with its own padding."""
    crop = options.crop
    if crop is None:
        return options
    fill = crop.fill if is_first else 0
    are_class_ids = "int" in spec.dtype and (is_mask or (is_ids(spec) and not is_first))
    if are_class_ids and options.ignore_index is not None:
        fill = options.ignore_index
    size, padding = ([side * scale for side in sides] for sides in (crop.size, crop.padding))
    if any(side.denominator > 1 for side in size + padding):
        raise ValueError(
            f"its resolution is {scale} of the first input's, so the crop's size {crop.size} and "
            f"padding {crop.padding} must be multiples of {scale.denominator}"
        )
    if scale != 1 and crop.padding_mode == "reflect":
        raise ValueError("reflected padding differs between resolutions; pad with a constant")
    crop = replace(crop, size=list(map(int, size)), padding=list(map(int, padding)), fill=fill)
    return for_programs(options, crop=crop)
