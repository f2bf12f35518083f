"""A batch as a flat list of fields, each with its rule."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from ..options.fields import name_of
from .containers import keys_of, plain_type, rebuilt
from .rules import InputRule, Rule, rule_for


class Field(NamedTuple):
    path: tuple[Any, ...]  # The keys that lead to it.
    rule: type[Rule]
    given: Any  # Its rule as `fields` has it: a name, a number of classes or an `Objects`.
    name: str  # For messages; empty if the user has not named it.


class Container(NamedTuple):
    cls: Any
    keys: tuple[Any, ...]
    parts: tuple[Any, ...]  # Each is a container, or the number of a field.


class Schema:
    """The fields, in the order of their rules, and the containers that hold them.

    A field's value is a leaf.

    Attributes:
        is_bare: whether the batch is only a call's inputs, with no tuple around them.
        arrays, dense: the numbers of the fields that are arrays; and of the inputs and masks.
        lengths: those of the fields that a crop must stay within.
        first: that of the first input, which all else follows; failing that, of the first mask.
    """

    def __init__(
        self, fields: tuple[Field, ...], root: Container | int, is_bare: bool = False
    ) -> None:
        self.fields, self.root, self.is_bare = fields, root, is_bare
        self.arrays = [number for number, field in enumerate(fields) if field.rule.is_array]
        self.dense = [number for number, field in enumerate(fields) if field.rule.is_dense]
        self.lengths = [number for number, field in enumerate(fields) if field.rule.limits_crop]
        inputs = [number for number in self.dense if fields[number].rule is InputRule]
        self.first = (inputs or self.dense)[0]
        positions = tuple(range(len(fields)))
        self._is_flat_tuple = root == (tuple, positions, positions)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.fields, self.root, self.is_bare)

    def rebuild(self, leaves: list[Any]) -> Any:
        """The batch with these leaves."""
        return tuple(leaves) if self._is_flat_tuple else _rebuilt(self.root, leaves)

    def leaves(self, batch: Any, name: str = "the batch") -> list[Any]:
        """Of another batch with the same keys."""

        def split(value: Any, keys: tuple[Any, ...]) -> list[Any]:
            if set(keys_of(value) or ()) != set(keys):
                raise ValueError(f"{name} must have the fields {list(keys)}, got {value!r:.80}")
            return [value[key] for key in keys]

        return self._collect(batch, split)

    def columns(self, samples: Sequence[Any]) -> list[Any]:
        """Each field's values in a list of samples."""
        return self._collect(samples, _columns)

    def _collect(self, whole: Any, split: Callable[[Any, Any], list[Any]]) -> list[Any]:
        found: list[Any] = [None] * len(self.fields)

        def descend(part: Container | int, value: Any) -> None:
            if isinstance(part, int):
                found[part] = value
                return
            for inner, item in zip(part.parts, split(value, part.keys), strict=True):
                descend(inner, item)

        descend(self.root, whole)
        return found


# Equal schemas are one object, and so a cheap cache key.
schema_for: Callable[..., Schema] = lru_cache(256)(Schema)


def _unpickled(*arguments: Any) -> Schema:
    return schema_for(*arguments)


def take_apart(rules: Any, batch: Any, are_named: bool) -> tuple[Any, Any, list[Any]]:
    """The fields, the root and the leaves. `rules` are nested as the batch is.

    Rules that the user has named are checked against the batch. Others were made from it.
    """
    fields: list[Field] = []
    leaves: list[Any] = []

    def walk(rule: Any, value: Any, path: tuple[Any, ...]) -> Container | int:
        if not isinstance(rule, dict | tuple):
            name = name_of(path) if are_named else ""
            fields.append(Field(path, rule_for(rule, value), rule, name))
            leaves.append(value)
            return len(leaves) - 1
        if are_named:
            _check_keys(rule, value, path)
        parts = {key: walk(rule[key], value[key], (*path, key)) for key in keys_of(rule) or ()}
        keys = keys_of(value) or ()
        return Container(plain_type(type(value)), keys, tuple([parts[key] for key in keys]))

    root = walk(rules, batch, ())
    return tuple(fields), root, leaves


def _check_keys(rules: Any, value: Any, path: tuple[Any, ...]) -> None:
    wanted, found = keys_of(rules) or (), keys_of(value)
    if found is None:
        where = name_of(path) if path else "the batch"
        raise TypeError(
            f"fields has rules for {list(wanted)}, so {where} must be a dict or tuple of those, "
            f"got {type(value).__name__}"
        )
    if isinstance(rules, dict) and isinstance(value, tuple | list):
        raise TypeError(f"fields names {list(wanted)}, but got a tuple; give it a tuple of rules")
    for key in found:
        if key not in wanted:
            raise ValueError(
                f"{name_of((*path, key))} has no rule; add it to fields=, with 'keep' if it is to "
                "stay as it is"
            )
    for key in wanted:
        if key not in found:
            raise ValueError(
                f"fields has a rule for {name_of((*path, key))}, but the batch has only "
                f"{list(found)}; drop the rule"
            )


def _rebuilt(part: Container | int, leaves: list[Any]) -> Any:
    if isinstance(part, int):
        return leaves[part]
    return rebuilt(part.cls, part.keys, [_rebuilt(inner, leaves) for inner in part.parts])


def _columns(samples: Sequence[Any], keys: tuple[Any, ...]) -> list[Any]:
    with suppress(KeyError, TypeError):
        if set(map(len, samples)) == {len(keys)}:
            return [list(map(itemgetter(key), samples)) for key in keys]
    found = [list(keys_of(sample) or ()) for sample in samples]
    index = next(i for i, fields in enumerate(found) if set(fields) != set(keys))
    raise ValueError(
        f"sample {index} has the fields {found[index]}, being a {type(samples[index]).__name__}, "
        f"but sample 0 has {list(keys)}; give all the same"
    )
