"""The rule "keep": each row has its own sample's value."""

from typing import Any

from ..plan import PlanData
from .picking import pick


class Keep:
    def __init__(self, rows: int | None) -> None:
        self._rows = rows or 0  # That an index picks from.

    def checked(self, value: Any, index: Any, sizes: Any = None) -> Any:
        return value if index is None else pick(value, index, self._rows)

    def mix(self, plan: PlanData, own: Any, other: Any) -> Any:
        return own
