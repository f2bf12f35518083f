"""Labels and other numbers, from lists and from samples to arrays."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...arrays import NUMPY, Array, describe, is_dali_batch, kind_of
from ...checks import BadValue

AS_OBJECTS = (
    "For boxes or points, give each sample a dict with its 'boxes' (n, 4) or 'keypoints' "
    "(n, K, 2), and that field the rule 'objects' in fields="
)


def as_array(labels: Any) -> Array:
    """A batch's list, or a frame's column."""
    if is_dali_batch(labels):
        describe(labels)  # Which asks for it to be imported.
    first: Any = labels[0] if isinstance(labels, list | tuple) and labels else None
    if kind_of(first) not in (None, NUMPY) and first.ndim:
        raise TypeError(
            f"labels are a {type(labels).__name__} of {len(labels)} tensors, which may be rows or "
            "columns; stack them, on axis 1 if default_collate made them from lists"
        )
    return stack(labels)


def stack(labels: Any) -> Array:
    """The labels of single samples, as one array."""
    first = labels[0] if isinstance(labels, list | tuple) and labels else labels
    if isinstance(first, Mapping):
        raise TypeError(f"labels must be ids or rows, got a dict of {list(first)}; pick one entry")
    if isinstance(first, list) and first and isinstance(first[0], Mapping):
        raise TypeError(
            f"a sample's labels are a list of dicts, such as COCO's annotations. {AS_OBJECTS}; "
            "torchvision's wrap_dataset_for_transforms_v2 makes those"
        )
    kind = kind_of(first)
    if kind is not None and kind is not NUMPY:
        check_type(type(first))
        labels = [y if kind_of(y) is kind else kind.xp.asarray(y) for y in labels]
        shapes = [y.shape for y in labels]
        if len(set(shapes)) > 1:
            raise _ragged(labels, shapes)
        return kind.stack(labels)
    try:
        return np.asarray(labels)
    except ValueError:
        raise _ragged(labels, [np.array(label, object).shape for label in labels]) from None


def _ragged(labels: Any, shapes: list[Any]) -> ValueError:
    odd = next((number for number, shape in enumerate(shapes) if shape != shapes[0]), 0)
    return BadValue(
        f"labels are ragged: labels[0] is {labels[0]!r:.80} and labels[{odd}] is "
        f"{labels[odd]!r:.80}",
        "give one id a sample, or multi-hot rows of one width. For masks, give the mixer "
        "fields=('input', 'mask')",
        option="fields",
    )


def check_type(cls: type) -> None:
    if cls.__name__ in ("BoundingBoxes", "KeyPoints", "MaskedArray"):
        raise TypeError(
            f"labels of type {cls.__name__} cannot be mixed; pass class ids or rows. {AS_OBJECTS}"
        )


def floats_in(value: Any) -> int:
    """In an array or a list; or in the entry of a dict that has most."""
    if isinstance(value, Mapping):
        return max(map(floats_in, value.values()), default=0)
    if isinstance(value, list | tuple):
        return sum(map(floats_in, value))
    if "float" in str(getattr(value, "dtype", "")):
        return math.prod(value.shape)
    return isinstance(value, float)
