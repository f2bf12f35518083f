"""Recognise an array and describe it. A library is looked at only if it is already imported."""

import sys
from typing import Any

from .base import FLOATS, ITEMSIZE, NUMPY, WRAPPED, Array, Kind, Spec
from .unstacked import Samples, SamplesKind

__all__ = ["FLOATS", "ITEMSIZE", "NUMPY", "WRAPPED", "Array", "Kind", "Spec", "describe", "kind_of"]

DALI_DYNAMIC = "nvidia.dali.experimental.dynamic"
_MOST_SPECS = 1024  # Batches of ever new shapes, as in audio, must not grow the table for good.
_kinds: dict[type, Kind] = {Samples: SamplesKind()}
_specs: dict[tuple[Any, ...], Spec] = {}


def kind_of(value: object) -> Kind | None:
    """The library that `value` belongs to, or None if it is no array."""
    kind = _kinds.get(type(value))
    if kind is None:
        if isinstance(value, NUMPY.xp.ndarray):
            kind = NUMPY
        elif "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            from .torch import TORCH

            kind = TORCH
        elif "cupy" in sys.modules and isinstance(value, sys.modules["cupy"].ndarray):
            from .cupy import CUPY

            kind = CUPY
        else:
            return None
        _kinds[type(value)] = kind
    return kind


class NoArray(TypeError):
    """Which a rule may answer by making one."""


class ForeignArray(NoArray):
    """Which a mixer's call answers by converting its arguments; see `batch.foreign`."""


def is_foreign(value: object) -> bool:
    """Whether it is an array of a library that has no `Kind`."""
    has_way_out = hasattr(type(value), "__dlpack__") or is_dali_batch(value)
    return has_way_out and kind_of(value) is None


def is_torchvision(value: object, *names: str) -> bool:
    """Whether it has one of these types of torchvision's."""
    types = sys.modules.get("torchvision.tv_tensors")
    return types is not None and isinstance(value, tuple([getattr(types, n) for n in names]))


def is_dali_batch(value: object) -> bool:
    return DALI_DYNAMIC in sys.modules and isinstance(value, sys.modules[DALI_DYNAMIC].Batch)


def describe(array: Array, name: str = "each input") -> Spec:
    """The array's `Spec`. Like arrays share one object, so a spec is a cheap cache key."""
    kind = _kinds.get(type(array)) or kind_of(array)
    if kind is None:
        if is_foreign(array):
            raise ForeignArray(
                f"{name} must be a NumPy, torch or CuPy array here, got {type(array).__name__}; "
                "only a mixer's own call takes other libraries' arrays"
            )
        raise NoArray(
            f"{name} must be a NumPy, torch or CuPy array, got {type(array).__name__}; "
            "stack the samples first, or let fastmix.torch.Collate do it"
        )
    signature = kind.signature(array)
    spec = _specs.get(signature)
    if spec is None:
        if len(_specs) >= _MOST_SPECS:
            _specs.clear()
        spec = _specs[signature] = kind.spec(array)
    return spec
