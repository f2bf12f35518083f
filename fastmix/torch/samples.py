"""Turn one field of a list of samples into a batch that has not been copied yet."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from .. import inputs
from ..arrays import Array, Kind, Samples, describe, kind_of


def by_field(samples: Sequence[Any], keys: list[Any]) -> dict[Any, Any]:
    """Each field's values; refuses a sample whose fields differ."""
    with suppress(KeyError, TypeError):
        if set(map(len, samples)) == {len(keys)}:
            return {key: [sample[key] for sample in samples] for key in keys}
    found = [_keys(sample) for sample in samples]
    index = next(i for i, fields in enumerate(found) if set(fields) != set(keys))
    raise ValueError(
        f"sample {index} has the fields {found[index]}, being a {type(samples[index]).__name__}, "
        f"but sample 0 has {keys}; give all the same"
    )


def _keys(sample: Any) -> list[Any]:
    if isinstance(sample, Mapping):
        return list(sample)
    return list(range(len(sample))) if isinstance(sample, tuple | list) else []


def gather(values: Sequence[Any], result: Kind, layouts: Iterator[str | None] | None = None) -> Any:
    """A batch, or a tuple or dict of batches if that is what each sample holds.

    Each batch takes the next of `layouts`, which say how to lay out PIL images.
    """
    first = values[0]
    several = (
        isinstance(first, tuple | list) and first and (kind_of(first[0]) or _is_image(first[0]))
    )
    if several or isinstance(first, Mapping):
        fields = by_field(values, _keys(first)).items()
        batches = {key: gather(column, result, layouts) for key, column in fields}
        return tuple(batches.values()) if several else batches

    layout = layouts and next(layouts, None)
    if len(set(map(type, values))) > 1 or kind_of(first) is None:
        values = [_as_array(value, layout) for value in values]
    spec = describe(values[0], "each sample")
    inputs.check_blendable(spec, "each sample")
    alike = len(set(map(type, values))) == 1 and spec.kind.all_alike(values)
    if not alike:
        _refuse_unlike(values)
    if alike and spec.device == "cpu" and not (spec.requires_grad or spec.opaque):
        return Samples(values, spec, result)
    return torch.stack([_as_tensor(value) for value in values])


def _as_tensor(value: Array) -> torch.Tensor:
    if isinstance(value, np.ndarray):
        value = np.array(value, value.dtype.name)
    return torch.as_tensor(value)


def _is_image(value: Any) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def _as_array(value: Any, layout: Any) -> Array:
    if not _is_image(value):
        return value if kind_of(value) else np.asarray(value)
    if value.mode in ("P", "PA"):
        raise ValueError("a palette image holds indices, not colours; call its convert('RGB')")
    pixels = np.asarray(value) if layout == "NHW" else np.atleast_3d(np.asarray(value))
    return pixels if layout in ("NHWC", "NHW") else pixels.transpose(2, 0, 1)


def _refuse_unlike(values: Sequence[Array]) -> None:
    specs = [describe(value, "each sample") for value in values]
    for index, spec in enumerate(specs):
        inputs.check_blendable(spec, f"sample {index}")
        if (spec.dtype, spec.shape) != (specs[0].dtype, specs[0].shape):
            raise inputs.unlike_samples(
                index, f"{spec.dtype} {spec.shape}", f"{specs[0].dtype} {specs[0].shape}"
            )
