"""The option `fields`: the names of rules, nested as a batch is."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

from .. import checks
from ..transforms import Objects

MOST_CLASSES = 2**24  # Up to here every id is exact in float32, which ids may come as.


class FrozenDict(dict[Any, Any]):
    """Hashable, so that it can be an option. The order counts, as it tells the first input."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


def frozen(fields: Any, name: str = "fields") -> Any:
    """A tuple or dict of rules, which may nest."""
    if isinstance(fields, Mapping) and fields:
        return FrozenDict({key: frozen(rule, f"fields[{key!r}]") for key, rule in fields.items()})
    if isinstance(fields, tuple | list) and fields:
        return tuple(frozen(rule, f"fields[{key}]") for key, rule in enumerate(fields))
    if name == "fields":
        raise TypeError(
            f"fields must be a dict or tuple with a rule for each field, got {fields!r}"
        )
    if isinstance(fields, Integral):
        return checks.integer(name, fields, 1, MOST_CLASSES)
    if not isinstance(fields, str | Objects):
        raise ValueError(f"{name} must be a rule or a number of classes, got {fields!r}")
    return fields


def each(fields: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The keys that lead to each rule, and the rule."""
    if isinstance(fields, dict | tuple):
        for key in fields if isinstance(fields, dict) else range(len(fields)):
            yield from each(fields[key], (*path, key))
    else:
        yield path, fields


def name_of(path: tuple[Any, ...]) -> str:
    return f"field {path[0]!r}" + "".join(f"[{key!r}]" for key in path[1:])
