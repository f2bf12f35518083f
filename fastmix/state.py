"""What changes in a mixer while it runs, and its saved form."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from multiprocessing import context, sharedctypes
from typing import Any

import numpy as np

from . import checks, seeding

FORMAT = 1
_ENABLED, _RESUMES = 0, 1

# A cell that another process may be reading must never be recycled for a new mixer.
_live: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_shared: dict[int, Any] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: _shared.update(_live))


def _new_cells(values: list[int]) -> Any:
    cells = sharedctypes.RawArray("q", values)
    _live[id(cells)] = cells
    return cells


class State:
    """The seed, the step and the switch.

    The switch and the count of resumes live in shared memory, so that they reach DataLoader
    workers that are already running. Pickles and copies get cells of their own.
    """

    def __init__(self, seed: int | None, rank: int | None) -> None:
        self.seed = seeding.new_seed() if seed is None else checks.integer("seed", seed)
        self.rank = None if rank is None else checks.integer("rank", rank)
        self.step = 0
        self._inherited_rank: int | None = None
        self._cells = _new_cells([1, 0])

    @property
    def enabled(self) -> bool:
        return bool(self._cells[_ENABLED])

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._cells[_ENABLED] = checks.flag("enabled", value)

    @property
    def resumes(self) -> int:
        return int(self._cells[_RESUMES])

    def generator(self, *key: int) -> np.random.Generator | None:
        """The generator for this seed, this rank and `key`; None while switched off."""
        if not self._cells[_ENABLED]:
            return None
        rank = seeding.rank(self._inherited_rank) if self.rank is None else self.rank
        return seeding.generator(self.seed, rank, *key)

    def advance(self) -> np.random.Generator | None:
        """The generator for the next step."""
        step = self.step
        self.step = step + 1
        worker = seeding.worker_seed()
        if worker is None:
            return self.generator(step)
        # A worker's steps never reach the training process, and a restarted run hands out the
        # first epoch's worker seeds again. The count of resumes keeps those draws from repeating.
        return self.generator(step, worker, self.resumes)

    def save(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "seed": self.seed,
            "step": self.step,
            "resumes": self.resumes,
            "enabled": self.enabled,
        }

    def load(self, saved: Mapping[str, Any]) -> None:
        keys = list(self.save())
        if not isinstance(saved, Mapping) or "format" not in saved:
            raise ValueError(f"expected what Mixup.state_dict() returns, got {saved!r:.200}")
        if saved["format"] != FORMAT:
            raise ValueError(
                f"the state has format {saved['format']!r}, but this fastmix reads format "
                f"{FORMAT}; upgrade fastmix"
            )
        if set(saved) != set(keys):
            raise ValueError(f"the state must have the keys {keys}, got {list(saved)}")
        seed, step = checks.integer("seed", saved["seed"]), checks.integer("step", saved["step"])
        resumes = checks.integer("resumes", saved["resumes"], most=2**62)
        self.enabled = saved["enabled"]
        self.seed, self.step, self._cells[_RESUMES] = seed, step, resumes + 1

    def __getstate__(self) -> dict[str, Any]:
        fields = dict(vars(self))
        if context.get_spawning_popen() is None:
            fields["_cells"] = list(self._cells)
            return fields
        _shared[id(self._cells)] = self._cells
        if (rank := seeding.group_rank()) is not None:
            fields["_inherited_rank"] = rank  # A spawned worker is in no process group.
        return fields

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        if isinstance(self._cells, list):
            self._cells = _new_cells(self._cells)
