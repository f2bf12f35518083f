"""Arrays of other libraries, such as JAX's and DALI's, which are mixed as NumPy's or CuPy's."""

from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any

from ..arrays import is_foreign, kind_of
from ..fields.containers import flatten, map_leaves
from ..fields.leaves import walk_fields
from ..options import Options
from ..rules import DENSE, each
from . import dali_layouts
from .libraries import library_of


def call(
    mix: Callable[..., Any],
    options: Options,
    cuts: bool,
    x: Any,
    y: Any,
    plan: Any,
    other: Any,
    index: Any,
) -> Any:
    """`mix(options, x, y, plan, other, index, False)`, with results of the first input's kind."""
    given, rules = _leaves(options, x, y)
    kept = [leaf for leaf, rule in enumerate(rules) if rule == "keep"]
    untouched = {id(part) for leaf in kept if index is None for part in flatten(given[leaf])[0]}
    originals: dict[int, Any] = {}  # By the id of what they became, which stays alive.

    def imported(value: Any) -> Any:
        if not is_foreign(value) or id(value) in untouched:
            return value
        array = _exchanged(value, library_of(value).imported, value)
        originals[id(array)] = value
        return array

    x, y, other, index = map_leaves(imported, (x, y, other, index))
    first = rules.index("input" if "input" in rules else "mask")
    like = flatten(given[first])[0][0]  # A field may be a list of samples.
    if not is_foreign(like):
        return mix(options, x, y, plan, other, index, False)
    library = library_of(like)
    library.check_way_back(like, options)
    letters = list(map(library.layout, given))
    if any(letters):
        leaves = _leaves(options, x, y)[0]
        options, layouts = dali_layouts.options_for(options, leaves, rules, letters, cuts)
        letters[first] = dali_layouts.normalized(options, layouts[first]) or letters[first]
    result = mix(options, x, y, plan, other, index, False)

    parts = enumerate(_of_result(options, result, y is not None))
    leaf_of = {id(array): leaf for leaf, part in parts for array in flatten(part)[0]}

    def exported(value: Any) -> Any:
        leaf, kind = leaf_of.get(id(value), -1), kind_of(value)
        is_kept = leaf in kept and not is_foreign(given[leaf])
        if id(value) in originals or is_kept or kind is None or kind.name == "torch":
            return originals.get(id(value), value)
        layout = letters[leaf] if leaf >= 0 and rules[leaf] in DENSE else ""
        if leaf == first and library.has_layouts:
            value = dali_layouts.as_it_lies(options, value, layout)
        if value.dtype.kind in "OSU":
            return value
        return _exchanged(like, library.exported, value, like, layout)

    return map_leaves(exported, result)


def _exchanged(foreign: Any, convert: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return convert(*arguments)
    except BufferError as error:  # DLPack's word for every array that it cannot hand over.
        raise TypeError(
            f"fastmix cannot exchange memory with this {type(foreign).__name__} ({error}); put it "
            "on one device, or convert it to a NumPy, torch or CuPy array of plain numbers"
        ) from None


def _leaves(options: Options, x: Any, y: Any) -> tuple[list[Any], list[Any]]:
    """With their rules. Of the shorthand, the inputs alone."""
    if options.fields is None:
        leaves = flatten(x)[0]
        return leaves, ["input"] * len(leaves)
    leaves, _, rules = walk_fields(options.fields, x if y is None else (x, y))
    return leaves, list(rules)


def _of_result(options: Options, result: Any, has_labels: bool) -> list[Any]:
    """What became of each of `_leaves`."""
    if options.fields is None:
        return flatten(result[0] if has_labels or options.return_plan else result)[0]
    return [reduce(getitem, path, result) for path, _ in each(options.fields)]
