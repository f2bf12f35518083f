"""A call with other libraries' arrays, such as JAX's and DALI's, mixed as NumPy's or CuPy's."""

from functools import partial
from typing import Any

from ..arrays import is_foreign, kind_of
from ..arrays.foreign import exchanged, library_of
from ..options import Options
from . import dali_layouts
from .containers import flatten, map_leaves
from .schema import Schema


class Exchange:
    """`options`, `leaves`, `other` and `index` are the call's, fit for `check_batch`."""

    def __init__(
        self,
        options: Options,
        schema: Schema,
        leaves: list[Any],
        other: Any,
        index: Any,
        cuts: bool,
    ) -> None:
        self._schema, self._given = schema, leaves
        self._originals: dict[int, Any] = {}  # By the id of what they became, which stays alive.
        self.options, self.index = options, self._imported(index)
        self.leaves = self._imported_leaves(leaves)
        self.other = other and self._imported_leaves(other)

        self._like = flatten(leaves[schema.first])[0]  # A field may be a list of samples.
        self._library = library_of(self._like) if is_foreign(self._like) else None
        self._letters: dict[int, str] = {}  # DALI's layout of each input and mask.
        if self._library is not None:
            dtype = options.normalize.dtype if options.normalize else None
            self._library.check_way_back(self._like, dtype)
            self._letters = {leaf: self._library.layout(leaves[leaf]) for leaf in schema.dense}
        if any(self._letters.values()):
            self.options, layout = dali_layouts.options_for(
                options, schema, self.leaves, self._letters, cuts
            )
            normalized = dali_layouts.normalized(options, layout)
            self._letters[schema.first] = normalized or self._letters[schema.first]

    def _imported_leaves(self, leaves: list[Any]) -> list[Any]:
        """A field that is kept stays as it is, unless its rows must be picked."""
        found = []
        for field, leaf in zip(self._schema.fields, leaves, strict=True):
            is_read = field.rule.is_mixed or self.index is not None
            found.append(map_leaves(self._imported, leaf) if is_read else leaf)
        return found

    def _imported(self, value: Any) -> Any:
        if not is_foreign(value):
            return value
        array = exchanged(value, library_of(value).imported, value)
        self._originals[id(array)] = value
        return array

    def exported(self, results: list[Any]) -> list[Any]:
        """As arrays of the first input's kind."""
        return [map_leaves(partial(self._exported, leaf), x) for leaf, x in enumerate(results)]

    def _exported(self, leaf: int, value: Any) -> Any:
        library, kind = self._library, kind_of(value)
        is_users_own = not (
            self._schema.fields[leaf].rule.is_mixed or is_foreign(self._given[leaf])
        )
        if id(value) in self._originals and library is not None:
            return self._originals[id(value)]
        if library is None or is_users_own or kind is None or kind.name == "torch":
            return value
        if value.dtype.kind in "OSU":  # Which DLPack does not have.
            return value
        layout = self._letters.get(leaf, "")
        if leaf == self._schema.first and library.has_layouts:
            value = dali_layouts.as_it_lies(self.options, value, layout)
        return exchanged(self._like, library.exported, value, self._like, layout)
