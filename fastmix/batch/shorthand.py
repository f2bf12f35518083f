"""A batch's schema, from `fields=` or from a shorthand: `mix(x, y)`, or `inputs=` and `labels=`."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..arrays import is_torchvision, kind_of
from .containers import flatten, keys_of
from .rules import UNNAMED
from .rules.objects import are_objects
from .schema import Schema, schema_for, take_apart

# Of the usual calls, by the types of their arrays.
_USUAL: dict[tuple[type, type], Schema] = {}
# Of flat records, by their keys and their values' types.
_FLAT: dict[Any, Schema] = {}
_MOST_FLAT = 256


def of_call(fields: Any, x: Any, y: Any) -> tuple[Schema, list[Any]]:
    """The schema and the leaves of a mixer's arguments."""
    types = type(x), type(y)
    if fields is None and types in _USUAL:
        return _USUAL[types], [x] if y is None else [x, y]
    *arguments, leaves = parts_of_call(fields, x, y)
    schema = schema_for(*arguments)
    if fields is None and all(map(kind_of, leaves)) and leaves[0] is x:
        _USUAL[types] = schema
    return schema, leaves


def parts_of_call(fields: Any, x: Any, y: Any) -> tuple[Any, Any, bool, list[Any]]:
    """The arguments of its `Schema`, and the leaves. torch.compile can trace this."""
    rules = fields
    if fields is None:
        rules = _rules_of_inputs(x, y, _is_container)
        rules = rules if y is None else (rules, _rule_of_labels(y))
    found, root, leaves = take_apart(rules, x if y is None else (x, y), fields is not None)
    return found, root, fields is None and y is None, leaves


def of_fields(fields: Any) -> Schema:
    """As far as the rules alone tell."""
    return of_call(fields, fields, None)[0]


def leaves_of_other(schema: Schema, other: Any) -> list[Any]:
    is_pair = len(keys_of(other) or ()) == 2 and not (isinstance(other, tuple) and other[1] is None)
    if not (schema.is_bare or schema.fields[0].name or is_pair):
        raise TypeError(f"with labels, other must be (inputs, labels), got {other!r:.80}")
    return schema.leaves(other, "other")


def checked_keys(fields: Any, inputs: Any, labels: Hashable, names: Sequence[Any] = ()) -> Any:
    """A tuple of the inputs' keys, and the labels' key. Positions count along `names`, if any."""
    if fields is not None and (inputs != 0 or labels not in (1, None)):
        raise ValueError("the mixer's fields= names every field; drop inputs= and labels=")
    by_position = {position: name for position, name in enumerate(names) if position not in names}
    given = inputs if isinstance(inputs, tuple | list) else [inputs]
    input_keys = tuple(by_position.get(key, key) for key in given)
    labels_key = by_position.get(labels, labels)  # type: ignore[call-overload]
    if not input_keys or len({*input_keys, labels_key}) <= len(input_keys):
        raise ValueError(
            f"inputs and labels must name different fields, got {inputs!r} and {labels_key!r}"
        )
    return input_keys, labels_key


def of_record(
    fields: Any, keys: Any, record: Any, holds_inputs: Callable[[Any], bool] | None = None
) -> tuple[Schema, list[Any]]:
    """The schema and the leaves of a tuple or dict. `keys` are from `checked_keys`.

    The record is a batch, unless `holds_inputs` tells which of its containers hold several inputs.
    """
    form, (inputs, labels) = None, keys
    if fields is None and (own_keys := keys_of(record)) is not None:
        form = keys, type(record), own_keys, *[type(record[key]) for key in own_keys]
    if (schema := _FLAT.get(form)) is not None:
        return schema, [record[field.path[0]] for field in schema.fields]

    rules = fields or _rules_of_record(record, inputs, labels, holds_inputs)
    found, root, leaves = take_apart(rules, record, fields is not None)
    schema = schema_for(found, root, False)
    # What a container among the inputs or labels holds depends on more than its type.
    mixed = [record[field.path[0]] for field in found if field.rule.is_mixed]
    if form is not None and not any(map(_is_container, mixed)) and len(_FLAT) < _MOST_FLAT:
        _FLAT[form] = schema
    return schema, leaves


def _rules_of_record(record: Any, inputs: Any, labels: Any, holds_inputs: Any) -> dict[Any, Any]:
    """A field that is not named is left alone, unless it is one of torchvision's dense types."""
    keys, named = keys_of(record), inputs if labels is None else (*inputs, labels)
    if keys is None:
        raise TypeError(
            f"expected a tuple, list or dict that holds the fields {named}, "
            f"got {type(record).__name__}"
        )
    for key in named:
        if key not in keys:
            raise ValueError(
                f"there is no field {key!r} among {list(keys)}; name the right ones with "
                "inputs= and labels=, or pass labels=None"
            )
    y = None if labels is None else record[labels]
    if labels is not None and y is None:
        raise ValueError(f"field {labels!r} is None; pass labels=None for no labels")

    others = [key for key in keys if key not in named]
    typed = [key for key in others if is_torchvision(record[key], "Image", "Video", "Mask")]
    batch_labels = y if holds_inputs is None else None
    rules = {
        key: _rules_of_inputs(record[key], batch_labels, holds_inputs or _is_container)
        for key in (*inputs, *typed)
    }
    if labels is not None:
        rules[labels] = _rule_of_labels(y)
    return rules | {key: UNNAMED for key in others if key not in typed}


def _is_container(value: Any) -> bool:
    return keys_of(value) is not None


def _rules_of_inputs(x: Any, y: Any, holds_inputs: Callable[[Any], bool]) -> Any:
    """Nested as `x` is. `y` are its labels, if they may tell that it is a list of samples."""
    if holds_inputs(x) and not flatten(x):
        raise ValueError(f"inputs must hold at least one batch, got {x!r}")
    if isinstance(x, tuple | list) and are_objects(y) and len(x) == len(y):
        return "input"  # A detection loader's images.
    if type(x) is tuple and type(y) is tuple and len(x) == len(y):
        raise TypeError(
            f"inputs and labels are both tuples of {len(x)}, like samples that are not stacked "
            "yet; stack them, or give the labels of several inputs as an array"
        )
    return _rules_within(x, holds_inputs)


def _rules_within(x: Any, holds_inputs: Callable[[Any], bool]) -> Any:
    if not holds_inputs(x):
        return "mask" if is_torchvision(x, "Mask") else "input"
    return {key: _rules_within(x[key], holds_inputs) for key in keys_of(x) or ()}


def _rule_of_labels(y: Any) -> str:
    return "objects" if are_objects(y) else "labels"
