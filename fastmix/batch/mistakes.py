"""Refuse batches for which a shorthand would give the wrong rules, and so wrong results."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ..arrays import FLOATS, Spec, is_torchvision, kind_of
from ..options import Options
from .containers import flatten
from .layouts import first_layout
from .rules import LabelRule, UnnamedRule
from .rules.objects import has_objects
from .rules.stacking import AS_OBJECTS, floats_in
from .schema import Schema

_MOST_COLOURS = 4
_OF_POINTS = ("BoundingBoxes", "KeyPoints")
_GEOMETRIC_NAMES = ("boxes", "bboxes", "bbox", "keypoints")
_LOOKED_AT = 256  # How many items of a list tell what it holds.


def check_inputs(options: Options, schema: Schema, specs: list[Any], layout: str | None) -> None:
    """Refuse several arrays that are evidently not each a batch of inputs."""
    pairs = zip(schema.fields, specs, strict=True)
    labels = next((spec for field, spec in pairs if field.rule is LabelRule), None)
    inputs = [specs[leaf] for leaf in schema.dense]
    if _are_in_a_list(schema) and _may_be_samples(inputs, labels, layout):
        raise TypeError(
            f"expected a batch, got list; stack its {len(inputs)} arrays of shape "
            f"{inputs[0].shape} if they are samples that are not stacked yet. If each is a "
            "batch, pass a tuple, or give layout="
        )
    first, classes = inputs[0], options.num_classes
    lacks_labels = classes is not None and labels is None
    for number, spec in enumerate(inputs[1:], 1):
        has_one_value = math.prod(spec.shape[1:]) == 1 and spec.shape != first.shape
        has_class_rows = spec.shape[1:] == (classes,) and first.shape[1:] != (classes,)
        are_ids = has_one_value and spec.dtype not in FLOATS
        if are_ids or (lacks_labels and (has_one_value or has_class_rows)):
            raise TypeError(
                f"input {number} is {spec.dtype} of shape {spec.shape}, like labels; "
                "call mix(inputs, labels), or give each field its rule with fields="
            )


def _are_in_a_list(schema: Schema) -> bool:
    inputs: Any = schema.root
    if not schema.is_bare:
        inputs = inputs.parts[inputs.keys.index(schema.fields[0].path[0])]
    return not isinstance(inputs, int) and inputs.cls is list


def _may_be_samples(arrays: list[Spec], labels: Spec | None, layout: str | None) -> bool:
    axes = len(arrays[0].shape)
    if any(len(spec.shape) != axes for spec in arrays):
        return False
    look_like_batches = axes == len(layout) if layout else axes >= 4
    if labels is None:
        return not look_like_batches
    has_label_for_each_array = labels.shape[:1] == (len(arrays),)
    has_label_for_each_row = labels.shape[:1] == arrays[0].shape[:1]
    return has_label_for_each_array and not (has_label_for_each_row and look_like_batches)


def check_unnamed(mix: Any, schema: Schema, leaves: list[Any], shape: Sequence[int] = ()) -> None:
    """Refuse a field that is left as it is, but would then no longer match the mixed inputs.

    The leaves are a batch's; or a sample's, if the `shape` of the first input's batch is given.
    """
    for field, value in zip(schema.fields, leaves, strict=True):
        if field.rule is not UnnamedRule or not mix.changes_pixels():
            continue
        (key,) = field.path
        first_shape = tuple(shape or getattr(flatten(leaves[schema.first])[0], "shape", ()))
        samples = 1 if shape else first_shape[0] if first_shape else len(leaves[schema.first])
        if isinstance(value, list | tuple) and samples > _LOOKED_AT and len(value) == samples:
            value, samples = value[:_LOOKED_AT], _LOOKED_AT
        if has_objects(value):
            raise ValueError(
                f"field {key!r} holds boxes, masks or key points; give the mixer fields=, with "
                "'objects' for it"
            )
        parts, frames = flatten(value), _frames(mix, first_shape)
        if key in _GEOMETRIC_NAMES or any(is_torchvision(x, *_OF_POINTS) for x in parts):
            raise _may_be_coordinates(key)
        for part in parts:
            sizes = tuple(getattr(part, "shape", ()))
            of_sample = sizes[1:] if not shape and sizes[:1] == first_shape[:1] else sizes
            is_typed = is_torchvision(part, "Image", "Video", "Mask")
            if is_typed or frames in of_sample or _resembles(of_sample, first_shape[1:]):
                inputs = dict.fromkeys(schema.fields[leaf].path[0] for leaf in schema.dense)
                raise ValueError(
                    f"field {key!r} holds a {type(part).__name__} of shape {sizes} that is laid "
                    "out like the input, and would not match it after mixing; give the mixer "
                    "fields= with its rule: 'mask' for ids, 'input' or 'keep'. Pixels may instead "
                    f"be named in inputs={(*inputs, key)}"
                )
        if mix.moves_coordinates and floats_in(value) > samples:
            raise _may_be_coordinates(key)


def check_no_length(mix: Any, schema: Schema, leaves: list[Any], sizes: Any = None) -> None:
    """Refuse a batch's unnamed integers whose greatest is the length of a clip that is cropped.

    `sizes` are the samples', if they have been cropped already.
    """
    unnamed = [leaf for leaf, field in enumerate(schema.fields) if field.rule is UnnamedRule]
    for leaf in unnamed if mix.crop is not None else ():
        value, shape = leaves[leaf], getattr(leaves[schema.first], "shape", ())
        frames = _frames(mix, shape)
        are_integers = kind_of(value) and "int" in str(value.dtype) and value.shape == shape[:1]
        longest = frames if sizes is None else sizes.max()
        if frames and are_integers and len(value) and int(value.max()) == longest:
            raise ValueError(
                f"field {schema.fields[leaf].path[0]!r} looks like the clips' lengths, which the "
                "crop would outdate; give the mixer fields=, with 'length' or 'keep' for it"
            )


def _may_be_coordinates(key: Any) -> ValueError:
    return ValueError(
        f"field {key!r} may hold coordinates, which would not follow the pixels. {AS_OBJECTS}. If "
        "it holds none, give it the rule 'keep' or 'blend' there"
    )


def _frames(options: Options, shape: tuple[int, ...]) -> int | None:
    """The length of the time axis, if that is the one that is cut."""
    letters = first_layout(options) or ""
    if set(letters) & set("DHW") or not 0 < letters.find("T") < len(shape):
        return None
    return shape[letters.find("T")]


def _resembles(sizes: Sequence[int], sample: Sequence[int]) -> bool:
    """Whether the sizes hold the sample's last two at some scale, or a signal's length."""
    mine = [size for size in sizes if size > _MOST_COLOURS]
    theirs = [size for size in sample if size > _MOST_COLOURS]
    if len(sample) < 3 and theirs and theirs[-1] in mine:
        return True
    if len(mine) < 2 or len(theirs) < 2:
        return len(sample) >= 2 and tuple(sizes[-2:]) == tuple(sample[-2:])
    aspect = theirs[-2] / theirs[-1]
    return any(0.85 < high / wide / aspect < 1.18 for high, wide in pairwise(mine))
