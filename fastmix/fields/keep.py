"""The rule "keep": each row has its own sample's value."""

from typing import Any

from ..arrays import describe, kind_of
from ..arrays.picked import Picked
from ..arrays.unstacked import stacked, typed_like
from ..plan import PlanData
from .containers import keys_of, map_leaves


class Keep:
    def __init__(self, rows: int | None) -> None:
        self._rows = rows  # That an index picks from.

    def checked(self, value: Any, index: Any, sizes: Any = None) -> Any:
        return value if index is None else self._picked(value, index)

    def _picked(self, value: Any, index: Any) -> Any:
        if keys_of(value) is not None and not isinstance(value, list):
            return map_leaves(lambda leaf: self._picked(leaf, index), value)
        if not hasattr(value, "__len__") or len(value) != self._rows:
            raise ValueError(f"index picks from {self._rows} rows, got {value!r:.80}")
        if kind_of(value) is None:
            return [value[row] for row in index.tolist()]
        spec = describe(value)
        return typed_like(spec, stacked(spec, Picked(value, index)), value)

    def mix(self, plan: PlanData, own: Any, other: Any) -> Any:
        return own
