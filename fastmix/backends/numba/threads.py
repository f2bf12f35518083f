"""Threads for the compiled loops.

Numba's own pools are either not fork-safe or not shipped, and `concurrent.futures` takes no work
once the main thread has ended.
"""

import os
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

_LEAST_BYTES = 1 << 21  # For each thread; with less, waking it costs more than it saves.


def count(size: int) -> int:
    """How many threads to move `size` bytes with: at most as many as torch is set to use."""
    torch = sys.modules.get("torch")
    if size < 2 * _LEAST_BYTES or torch is None:
        return 1
    return int(min(torch.get_num_threads(), size // _LEAST_BYTES))


class _Share:
    """Work that is done once, by whichever thread comes first."""

    def __init__(self, work: Callable[[], None], arrays: Any) -> None:
        # The work has bare addresses. Their arrays must outlive it, even if the caller is gone.
        self._pending: Any = work, arrays
        self._lock = threading.RLock()  # An interrupt can leave it in the caller's hands.
        self.error: Exception | None = None

    def finish(self, cancel: bool = False) -> None:
        with self._lock:
            pending, self._pending = self._pending, None
            try:
                if pending is not None and not cancel:
                    pending[0]()
            except Exception as error:
                self.error = error

    def help(self) -> None:
        """Do the work, unless the caller has come to it."""
        if self._lock.acquire(blocking=False):
            self.finish()
            self._lock.release()


class _Pool:
    def __init__(self) -> None:
        self.shares: queue.SimpleQueue[_Share] = queue.SimpleQueue()
        self.size = 0

    def grow(self, size: int) -> None:
        with suppress(RuntimeError):  # If no thread can start, the caller does the work.
            while self.size < size:
                threading.Thread(target=self._serve, name="fastmix", daemon=True).start()
                self.size += 1

    def _serve(self) -> None:
        while True:
            self.shares.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


def run(works: Sequence[Callable[[], None]], arrays: Any) -> None:
    """Do the works side by side. When this returns or raises, none is running."""
    shares = [_Share(work, arrays) for work in works]
    try:
        if not sys.is_finalizing():  # Other threads no longer run then.
            _pool.grow(len(shares) - 1)
        for share in shares[1 : 1 + _pool.size]:
            _pool.shares.put(share)
        for share in shares:
            share.finish()
    finally:
        for share in shares:
            share.finish(cancel=True)
    for share in shares:
        if share.error is not None:
            raise share.error
