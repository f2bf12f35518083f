"""Tuples, named tuples, lists and dicts, at any depth. Others take them apart through these."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def plain_type(cls: type) -> Any:
    """What a container of this class is rebuilt as; None if it is no container."""
    if cls is dict or cls is tuple or cls is list:
        return cls
    if issubclass(cls, tuple):
        return cls if hasattr(cls, "_make") else tuple
    if issubclass(cls, list):
        return list
    return dict if issubclass(cls, Mapping) else None


def keys_of(value: Any) -> tuple[Any, ...] | None:
    """A container's keys or positions; None for a leaf."""
    cls = plain_type(type(value))
    if cls is None:
        return None
    return tuple(value.keys() if cls is dict else range(len(value)))


def holds_fields(value: Any) -> bool:
    """Whether it is a dict, or a tuple of arrays, and not one value for each sample."""
    if isinstance(value, tuple):
        return bool(value) and all(getattr(item, "ndim", 0) for item in value)
    return isinstance(value, Mapping)


def rebuilt(cls: type, keys: Sequence[Any], items: Sequence[Any]) -> Any:
    """A plain container of the sort that `cls` is."""
    plain = plain_type(cls)
    if plain is dict:
        return dict(zip(keys, items, strict=True))
    return plain(items) if plain is tuple or plain is list else plain._make(items)


def flatten(value: Any) -> list[Any]:
    keys = keys_of(value)
    return [value] if keys is None else [leaf for key in keys for leaf in flatten(value[key])]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    keys = keys_of(value)
    if keys is None:
        return function(value)
    return rebuilt(type(value), keys, [map_leaves(function, value[key]) for key in keys])
