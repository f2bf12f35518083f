"""Threads for the compiled loops. Numba's own pools are either not fork-safe or not shipped."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

_LEAST_BYTES = 1 << 21  # For each thread; with less, waking it costs more than it saves.


def count(size: int) -> int:
    """How many threads to move `size` bytes with: at most as many as torch is set to use."""
    torch = sys.modules.get("torch")
    if size < 2 * _LEAST_BYTES or torch is None:
        return 1
    return int(min(torch.get_num_threads(), size // _LEAST_BYTES))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process gets its own pool."""
    return ThreadPoolExecutor(os.cpu_count(), "fastmix")


def run(work: Callable[[int], None], threads: int) -> None:
    """Call `work(0)` to `work(threads - 1)` side by side."""
    futures = [_pool(os.getpid()).submit(work, index) for index in range(1, threads)]
    try:
        work(0)
    finally:
        wait(futures)  # They hold bare addresses, which the caller keeps alive until we return.
    for future in futures:
        future.result()
