"""The rule "keep": each row has its own sample's value."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

from ...arrays import kind_of
from ...plan.data import PlanData
from ..picking import pick
from .base import Rule


class UnnamedRule(Rule):
    """For a field that `inputs=` and `labels=` leave out. It is collated as torch would."""

    is_array = is_mixed = stays_on_host = False

    @staticmethod
    def stack(values: Sequence[Any]) -> Any:
        from torch.utils.data import default_collate

        return default_collate(list(values))

    def prepare(self, value: Any, index: Any, sizes: Any) -> Any:
        return value if index is None else pick(value, index, self.home.picked_from or 0)

    def mix(self, plan: PlanData, own: Any, other: Any) -> Any:
        return own


class KeepRule(UnnamedRule):
    @staticmethod
    def stack(values: Sequence[Any]) -> Any:
        are_numbers = kind_of(values[0]) or isinstance(values[0], Number)
        return UnnamedRule.stack(values) if are_numbers else list(values)
