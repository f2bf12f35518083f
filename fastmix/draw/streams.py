"""A mixer's stream of draws, which no other process or mixer repeats, and its saved form."""

import copy
import multiprocessing
import os
import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import checks
from ..compat import processes
from . import seeding
from .rates import Rates, SharedRates

FORMAT = 2


class Stream:
    """A draw is a function of the seed, the rank and the step.

    A copy that must not repeat this stream jumps to a step far away. So it needs no more state
    than any other, and resumes like any other.
    """

    def __init__(self, seed: int | None, rank: int | None, rates: Rates) -> None:
        self.seed = seeding.new_seed() if seed is None else seed
        self.rank, self.step, self.rates = rank, 0, SharedRates(rates)
        # The count of resumes when a DALI pipeline last began without its own checkpoint.
        self.restart = 0
        self._knows_its_place = False  # In the run: from a state, or from an epoch's number.
        self._children = 0
        # Which child this process is, until it is known whether it must jump.
        self._birth = seeding.SIBLINGS.birth(seeded=seed is not None)
        self.parent_group: seeding.Group | None = None  # Of the process that started this one.
        self._launched_rank: int | None = None  # `RANK`, as it was at this process's first draw.
        processes.watch_forks(self)

    def generator(self, *key: int) -> np.random.Generator:
        """The generator for this seed, this rank and `key`."""
        rank = self.rank
        if rank is None and (group := seeding.group() or self.parent_group):
            rank = group.rank
        if rank is None:
            if self._launched_rank is None:
                self._launched_rank = seeding.launched_rank()
            rank = self._launched_rank
        if (worker := seeding.worker()) is not None:
            # A worker's steps never reach the training process, and a restarted run hands out the
            # first epoch's worker seeds again. The count of resumes keeps those draws apart.
            key = *key, worker.seed, self.rates.read().resumes
        return seeding.generator(self.seed, rank, *key)

    def take_step(self) -> int:
        if self._birth is not None:
            self._leave_parent()
        step = self.step
        self.step = step + 1
        return step

    def advance(self) -> np.random.Generator:
        """The generator for the next step."""
        seeding.refuse_in_backward()
        return self.generator(self.take_step())

    def begin_epoch(self, epoch: int) -> None:
        """A run whose first epoch is a later one has been restarted, and must not repeat draws."""
        if epoch > 0 and not self._knows_its_place:
            self._leave_parent()
            self._jump(epoch)
        self._knows_its_place = True

    def copy(self) -> "Stream":
        """A stream with the same draws, and rates of its own."""
        self._leave_parent()
        twin = copy.copy(self)
        twin.rates, twin._launched_rank = SharedRates(self.rates.read()), None
        processes.watch_forks(twin)
        return twin

    def branch(self, takes_step: bool) -> "Stream":
        """A stream with other draws. If this one takes a step, its next branch has others again."""
        branch = self.copy()
        branch._jump(self.take_step() if takes_step else self.step)
        return branch

    def _jump(self, *key: int) -> None:
        self.step = 2**62 + seeding.hashed(self.step, *key) % 2**62

    def _leave_parent(self) -> None:
        """A DataLoader's workers and a group's ranks have draws of their own; others must jump."""
        birth, self._birth = self._birth, None
        is_rank = self.parent_group is None and seeding.group() is not None
        if birth is not None and not is_rank and seeding.worker() is None:
            self._jump(birth, self.rates.read().resumes)

    def before_child(self) -> None:
        self._leave_parent()
        self._children += 1

    def in_child(self) -> None:
        self._birth, self.parent_group = self._children, seeding.group() or self.parent_group
        self._launched_rank = None

    def save(self) -> dict[str, Any]:
        self._leave_parent()
        rates = self.rates.read()
        return {
            "format": FORMAT,
            "seed": self.seed,
            "step": self.step,
            "resumes": rates.resumes,
            "restart": self.restart,
            "enabled": rates.enabled,
        }

    def load(self, saved: Mapping[str, Any]) -> None:
        self._set(saved, more_resumes=1)
        self._knows_its_place = self.step > 0

    def _set(self, saved: Mapping[str, Any], more_resumes: int) -> None:
        checks.saved_state("Mixup", saved, list(self.save()), FORMAT)
        numbers = [checks.integer(name, saved[name]) for name in ("seed", "step", "restart")]
        resumes = checks.integer("resumes", saved["resumes"], most=2**62) + more_resumes
        self.rates.write(enabled=checks.flag("enabled", saved["enabled"]), resumes=resumes)
        self.seed, self.step, self.restart = numbers

    def pack(self) -> dict[str, Any]:
        """Its part of a mixer's pickle: plain values, but for a child that is starting."""
        group = self.parent_group and tuple(self.parent_group)
        process = processes.identity(os.getpid())
        packed: dict[str, Any] = {"state": self.save(), "process": process, "group": group}
        packed["knows its place"] = self._knows_its_place
        if multiprocessing.context.get_spawning_popen() is not None:
            self.before_child()
            packed["group"] = seeding.group() or group  # A spawned child is in no process group.
            packed["child"] = self._children, self.rates
        return packed

    def unpack(self, packed: Mapping[str, Any]) -> None:
        self._birth = None
        self._set(packed["state"], more_resumes=0)
        self.parent_group = packed["group"] and seeding.Group(*packed["group"])
        self._knows_its_place = packed["knows its place"]
        if "child" in packed:
            self._birth, self.rates = packed["child"]
            return
        # A pool gets the same pickle with every task, so only chance can tell them apart. A pickle
        # whose process has ended is a checkpoint, and goes on where it was.
        if packed["process"] is not None and _is_task(*packed["process"]):
            self._birth = secrets.randbits(64)


def _is_task(pid: int, started: int | None) -> bool:
    """Whether a pickle is from another process that is still running."""
    if pid == os.getpid():
        return False
    if started is None:  # This system does not tell.
        return multiprocessing.parent_process() is not None
    return processes.identity(pid) == (pid, started)
