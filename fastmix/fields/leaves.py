"""Take a call's arguments apart into leaves, each with its rule.

`mix(x, y)` is shorthand for `mix((x, y))` with the rules "inputs" and "labels". The first is
"input" for each array in x; under both, torchvision's Mask and a list of objects name their own
rule.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import checks
from ..arrays import Array, Spec, describe, is_dali_batch, kind_of
from ..rules import DENSE, each, name_of
from . import labels
from .containers import Structure, flatten, flatten_like, keys_of
from .picking import is_lazy

Leaves = tuple[list[Any], Structure, tuple[Any, ...]]  # As they came; their structure; their rules.
_PAIR: Structure = (tuple, (0, 1), (None, None))


def of_shorthand(x: Any, y: Any) -> Leaves:
    if kind_of(x) is not None:  # The usual calls, which need no walk.
        if y is None:
            return [x], None, ("inputs",)
        if kind_of(y) is not None:
            return [x, y], _PAIR, ("inputs", "labels")
    if are_objects(y):
        is_one = kind_of(x) is not None or (isinstance(x, tuple | list) and len(x) == len(y))
        xs, structure = ([x], None) if is_one else flatten(x)
        return [*xs, y], (tuple, (0, 1), (structure, None)), ("input",) * len(xs) + ("objects",)
    if type(y) is tuple and type(x) is tuple and len(x) == len(y):
        raise TypeError(
            f"inputs and labels are both tuples of {len(x)}, like samples that are not stacked "
            "yet; stack them, or give the labels of several inputs as an array"
        )
    xs, structure = flatten(x)
    if not xs:
        raise ValueError(f"inputs must hold at least one batch, got {x!r}")
    rules = ("inputs",) * len(xs)
    if y is None:
        return xs, structure, rules
    return [*xs, y], (tuple, (0, 1), (structure, None)), (*rules, "labels")


def walk_fields(fields: Any, batch: Any) -> Leaves:
    """In the order of their rules."""
    leaves: list[Any] = []
    rules: list[Any] = []

    def walk(rule: Any, value: Any, path: Any) -> Structure:
        if not isinstance(rule, dict | tuple):
            leaves.append(value)
            rules.append(rule)
            return None
        keys = matching_keys(rule, value, path)
        return type(value), keys, tuple(walk(rule[key], value[key], (*path, key)) for key in keys)

    return leaves, walk(fields, batch, ()), tuple(rules)


def of_other(other: Any, structure: Structure, rules: tuple[Any, ...]) -> list[Any]:
    is_pair = len(keys_of(other) or ()) == 2 and not (isinstance(other, tuple) and other[1] is None)
    if rules[-1] == "labels" and rules[0] == "inputs" and not is_pair:
        raise TypeError(f"with labels, other must be (inputs, labels), got {other!r:.80}")
    return flatten_like(structure, other, "other")


def matching_keys(rules: Any, value: Any, path: tuple[Any, ...]) -> tuple[Any, ...]:
    """The keys of a container of rules, which must be the value's."""
    wanted, found = keys_of(rules) or (), keys_of(value)
    if found is None:
        where = name_of(path) if path else "the batch"
        raise TypeError(
            f"fields has rules for {list(wanted)}, so {where} must be a dict or tuple of those, "
            f"got {type(value).__name__}"
        )
    if isinstance(rules, dict) and isinstance(value, (tuple, list)):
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
    return wanted


def are_objects(value: Any) -> bool:
    return isinstance(value, tuple | list) and bool(value) and is_object_dict(value[0])


def is_object_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and "boxes" in value


def named(path: tuple[Any, ...], function: Any, *arguments: Any) -> Any:
    """Call `function`, and name the field in its refusal."""
    try:
        return function(*arguments)
    except (ValueError, TypeError) as error:
        raise renamed(path, error) from None


def renamed(path: tuple[Any, ...], error: Exception) -> Exception:
    """The error with the field's name in front. A field of the shorthand has no path."""
    return type(error)(f"{name_of(path)}: {error}") if path else error


def must_be_picked_first(leaves: list[Any], rules: tuple[Any, ...]) -> bool:
    """Whether a field that is mixed would have to be converted or read whole."""
    for rule, leaf in zip(rules, leaves, strict=True):
        if kind_of(leaf) is not None or rule in ("objects", "keep"):
            continue
        if isinstance(leaf, list | tuple) or is_lazy(leaf):
            return True
    return False


def described(leaves: list[Any], rules: tuple[Any, ...], fields: Any) -> tuple[Spec | None, ...]:
    """Convert the leaves to arrays, in place, and give their specs; None for other rules'."""
    specs: list[Spec | None] = []
    for number, rule in enumerate(rules):
        if rule in ("objects", "keep"):
            specs.append(None)
            continue
        if kind_of(leaves[number]) is None:
            path = () if fields is None else list(each(fields))[number][0]
            leaves[number] = named(path, _converted, rule, leaves[number])
        specs.append(describe(leaves[number]))
    return tuple(specs)


def _converted(rule: Any, value: Any) -> Any:
    if rule in DENSE and isinstance(value, tuple | list) and value:
        return _batch_of(value)
    if rule in (*DENSE, "inputs") or is_dali_batch(value):
        describe(value)  # Which refuses what is no array.
        return value
    return labels.as_array(value)


def _batch_of(samples: Sequence[Array]) -> Array:
    """A detection loader's tuple of images, for one."""
    kind = describe(samples[0], "each sample").kind
    if kind.name != "torch":
        checks.samples_alike([f"{sample.dtype} {sample.shape}" for sample in samples])
        return kind.stack(samples)
    from ..arrays.gather import gather

    return gather(samples, kind)
