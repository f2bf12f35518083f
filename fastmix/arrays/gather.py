"""Turn the values that one field has in a list of samples into a batch, without a copy."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .. import checks
from . import Array, Kind, describe, kind_of
from .unstacked import Samples

MASK = "mask"  # In place of a layout: a PIL image holds ids, and has no channel axis.


def is_sample(value: Any) -> bool:
    return kind_of(value) is not None or _is_image(value)


def as_arrays(values: Sequence[Any], layout: str | None) -> tuple[Sequence[Array], bool]:
    """The values as arrays, and whether those are of one class."""
    if len(set(map(type, values))) == 1 and kind_of(values[0]) is not None:
        return values, True
    arrays = [_as_array(value, layout) for value in values]
    return arrays, len(set(map(type, arrays))) == 1


def gather(
    values: Sequence[Any], result: Kind, layout: str | None = None, contiguous: bool = False
) -> Array:
    """`layout` says how to lay out PIL images. For the rest, see `Samples`."""
    values, one_type = as_arrays(values, layout)
    spec = describe(values[0], "each sample")
    alike = one_type and spec.kind.all_alike(values)
    if alike and spec.device == "cpu" and not (spec.requires_grad or spec.opaque):
        return Samples(values, spec, result, contiguous)
    specs = [describe(value, "each sample") for value in values]
    checks.samples_alike([f"{'Mask ' * s.is_a('Mask')}{s.dtype} {s.shape}" for s in specs])
    batch = torch.stack([as_tensor(value) for value in values])
    return result.like(batch.contiguous() if contiguous else batch, values[0])


def as_tensor(value: Array) -> torch.Tensor:
    if isinstance(value, np.ndarray):
        is_usable = (
            value.flags.writeable and value.dtype.isnative and min(value.strides, default=0) >= 0
        )
        value = value if is_usable else np.array(value, value.dtype.name)
    return torch.as_tensor(value)


def _is_image(value: Any) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def _as_array(value: Any, layout: Any) -> Array:
    if isinstance(value, tuple | list) and value and is_sample(value[0]):  # A clip's frames.
        axis = max((layout or "").find("T") - 1, 0)
        frames = [_as_array(frame, layout and layout.replace("T", "")) for frame in value]
        return torch.stack(list(map(as_tensor, frames)), axis)
    if not _is_image(value):
        return value if kind_of(value) else np.asarray(value)
    if layout == MASK:
        if len(value.getbands()) > 1:
            raise ValueError(
                f"a mask has one id a pixel, got mode {value.mode}; map colours to ids"
            )
        return np.asarray(value)
    if value.mode in ("P", "PA"):
        raise ValueError("a palette image holds indices, not colours; call its convert('RGB')")
    pixels = np.asarray(value) if layout == "NHW" else np.atleast_3d(np.asarray(value))
    return pixels if layout in ("NHWC", "NHW") else pixels.transpose(2, 0, 1)
