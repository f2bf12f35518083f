"""The settings that can change during a run, and how they reach child processes."""

import ctypes
import math
import mmap
from multiprocessing import context, reduction, sharedctypes
from typing import Any, NamedTuple

from ..compat import processes

_handed_out: list[Any] = []  # Memory that a child may still read must never be recycled.


class Rates(NamedTuple):
    enabled: bool = True
    prob: float = 1.0
    alpha: float = 1.0
    cutmix_alpha: float = 0.0
    resumes: int = 0

    @property
    def blends(self) -> bool:
        return self.prob > 0 and self.alpha > 0

    @property
    def cuts(self) -> bool:
        return self.cutmix_alpha > 0

    @property
    def mixes(self) -> bool:
        return self.prob > 0 and (self.alpha > 0 or self.cutmix_alpha > 0)


class SharedRates:
    """Rates whose changes travel down to running child processes, and never up or sideways.

    A process that has children writes what it assigns to shared memory of its own, with NaN for
    what it leaves to its ancestors. Pickles and copies stand alone.
    """

    def __init__(self, values: Any, inherited: tuple[Any, ...] = ()) -> None:
        self._own, self._inherited = Rates(*values), inherited
        self._shared: Any = None
        processes.watch_forks(self)

    def read(self) -> Rates:
        if not self._inherited:
            return self._own
        values = list(self._own)
        for shared in self._inherited:  # The parent's first.
            values = [up if math.isnan(v) else v for v, up in zip(values, shared[:], strict=True)]
        return Rates(bool(values[0]), values[1], values[2], values[3], int(values[4]))

    def write(self, **changes: Any) -> None:
        self._own = self._own._replace(**changes)
        if self._shared is not None:
            self._shared[:] = self._own

    def before_child(self) -> None:
        if self._shared is not None:
            return
        try:
            self._shared = sharedctypes.RawArray(ctypes.c_double, len(self._own))
            _handed_out.append(self._shared)
        except OSError:  # There is no /dev/shm. This memory needs none, but serves forks only.
            self._shared = _Numbers.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Numbers)))
        self._shared[:] = self._own

    def in_child(self) -> None:
        self._own, self._inherited = _UNASSIGNED, (self._shared, *self._inherited)
        self._shared = None

    def __reduce__(self) -> tuple[Any, ...]:
        if context.get_spawning_popen() is None:
            return SharedRates, (tuple(self.read()),)
        self.before_child()
        return SharedRates, (_UNASSIGNED, (self._shared, *self._inherited))


_Numbers = ctypes.c_double * len(Rates._fields)
# The first RawArray would register this too late for the pickler that asked for it.
reduction.register(_Numbers, sharedctypes.reduce_ctype)  # type: ignore[attr-defined]
_UNASSIGNED = Rates._make([math.nan] * len(Rates._fields))
