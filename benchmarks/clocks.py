"""Two clocks. Each returns the seconds that one of `repeats` calls takes."""

from __future__ import annotations

import time
from collections.abc import Callable

import torch

_CYCLES_PER_SECOND = 2e9


def wall(call: Callable[[], object], repeats: int, gpu: bool = False) -> float:
    """What the caller waits for: Python, launches, and on a GPU the device too."""
    if gpu:
        torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    if gpu:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def device(call: Callable[[], object], repeats: int, host_seconds: float) -> float:
    """The GPU's time alone: the calls are queued while it is kept busy, as behind a model."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(int(host_seconds * repeats * _CYCLES_PER_SECOND))
    start.record()
    for _ in range(repeats):
        call()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop) / 1000 / repeats
