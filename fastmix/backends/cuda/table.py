"""The table: a plan as the 32-bit words that both kernels read."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...plan.data import PlanData, distinct_rows
from ..descriptions import Input

# What each kernel makes of a plan: the table's `order`, `starts` and `partner`; the mask, as it is
# uploaded; and whatever else its launch depends on.
Route = tuple[np.ndarray, np.ndarray | None, np.ndarray | None, np.ndarray | None, Any]

_WEIGHTS = ("lam", "label_lam")
_STAND_INS = {"label_lam": "lam", "other_ids": "ids"}  # For a section that is missing.


class Table(NamedTuple):
    """Its sections, or their shapes; None for one that is missing."""

    order: Any  # Of the rows; for mix.cu, the visits of a walk.
    starts: Any  # Of a walk's parts.
    partner: Any
    lam: Any
    label_lam: Any
    box: Any
    shift: Any
    views: Any
    index: Any  # The last three are there if they came from the host.
    ids: Any
    other_ids: Any


def sections_of(plan: PlanData, field: Input) -> list[np.ndarray | None]:
    """Those from `lam` to `views`. A row that serves all samples is there once."""
    parts = plan.lam, plan.label_lam, plan.box, plan.shift
    views = plan.views.table if plan.views and field.view else None
    return [*[None if part is None else distinct_rows(part) for part in parts], views]


class Layout:
    """Where the sections lie.

    `starts` makes that section, if it is the same in every call. It is a function so that a
    cached layout holds nothing that grows with the batch.
    """

    def __init__(self, shapes: Table, starts: Callable[[], np.ndarray] | None = None) -> None:
        self._starts = starts
        if starts is not None:
            shapes = shapes._replace(starts=starts().shape)
        self._places: dict[str, tuple[int, tuple[int, ...]]] = {}
        self.words = 0
        for name, shape in shapes._asdict().items():
            if shape is not None:
                self._places[name] = self.words, shape
                self.words += math.prod(shape)

    def members(self) -> dict[str, tuple[int, int]]:
        """Each `Section` of the kernels' argument."""
        found = {
            name: (at, math.prod(shape[1:]) if shape[0] > 1 else 0)
            for name, (at, shape) in self._places.items()
        }
        return {name: found[other] for name, other in _STAND_INS.items() if other in found} | found

    def slots(self, words: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """For each section that a call writes, its place in a `Table` and in `words`."""
        found = []
        for name, (at, shape) in self._places.items():
            slot = words[at : at + math.prod(shape)].reshape(shape)
            if name == "starts" and self._starts is not None:
                slot[...] = self._starts()
            else:
                typed = slot.view(np.float32) if name in _WEIGHTS else slot
                found.append((Table._fields.index(name), typed))
        return found
