"""The rule "keep": each row has its own sample's value."""

from collections.abc import Mapping
from typing import Any

from ..arrays import describe, kind_of
from ..arrays.picked import Picked
from ..arrays.unstacked import stacked, typed_like
from ..plan import PlanData
from .containers import holds_fields, keys_of, rebuilt


class Keep:
    def __init__(self, rows: int | None) -> None:
        self._rows = rows  # That an index picks from.

    def checked(self, value: Any, index: Any, sizes: Any = None) -> Any:
        return value if index is None else self._picked(value, index)

    def _picked(self, value: Any, index: Any) -> Any:
        keys = keys_of(value) or ()
        if holds_fields(value) and (isinstance(value, Mapping) or len(keys) != self._rows):
            return rebuilt(type(value), keys, [self._picked(value[key], index) for key in keys])
        if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != self._rows:
            raise ValueError(f"index picks from {self._rows} rows, got {value!r:.80}")
        if kind_of(value) is None:
            return [value[row] for row in index.tolist()]
        spec = describe(value)
        return typed_like(spec, stacked(spec, Picked(value, index)), value)

    def mix(self, plan: PlanData, own: Any, other: Any) -> Any:
        return own
