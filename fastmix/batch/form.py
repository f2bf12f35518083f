"""Bind each field's rule to one form of batch, which refuses what is wrong with that form."""

from typing import Any

from ..arrays import Spec
from ..arrays.picked import picked_spec
from ..checks import in_field
from ..options import Options
from . import mistakes
from .layouts import layouts_of
from .rules import Batch, Leaf
from .schema import Schema


def bind_rules(
    options: Options,
    schema: Schema,
    specs: tuple[Any, ...],
    other_specs: tuple[Any, ...] | None,
    index: Spec | None,
    cuts: bool,
    inplace: bool,
) -> list[Any]:
    """A rule for each field. A leaf that is no array has None for its spec.

    Args:
        other_specs: those of the second batch, if there is one.
        index: of the index that picks the batch from whole arrays, if there is one.
        cuts: whether plans may have boxes or masks.
    """
    fields = schema.fields
    own, theirs = list(specs), list(other_specs or [None] * len(specs))
    if index is not None:
        own, theirs = _picked(schema, own, index, own), _picked(schema, theirs, index, own)
    needs_axes = cuts or any(field.rule.needs_axes for field in fields)
    layouts = layouts_of(options, schema, own, needs_axes)
    if options.fields is None:
        mistakes.check_inputs(options, schema, own, layouts[schema.dense[0]])

    batch = Batch(options, cuts, needs_axes, inplace, [own[leaf].shape for leaf in schema.dense])
    bound: dict[int, Any] = {}
    for leaf in dict.fromkeys([schema.first, *schema.dense, *range(len(fields))]):
        _, rule, given, name = fields[leaf]
        noun = "it" if name else "inputs" if len(schema.dense) == 1 else f"input {leaf}"
        try:
            described = Leaf(own[leaf], theirs[leaf], layouts.get(leaf), given, name, noun)
            bound[leaf] = rule(batch, described)
        except (ValueError, TypeError) as error:
            raise in_field(name, error) from None
        batch.first = bound[schema.first]
    return [bound[leaf] for leaf in range(len(fields))]


def _picked(schema: Schema, specs: list[Any], index: Spec, own: list[Any]) -> list[Any]:
    """The specs of the batch that the index picks."""
    shape = own[schema.first].shape
    rows = shape[0] if shape else 0
    found = []
    for field, spec in zip(schema.fields, specs, strict=True):
        name = field.name or ("an input" if field.rule.is_dense else "labels")
        found.append(spec and picked_spec(spec, index, rows, name))
    return found
