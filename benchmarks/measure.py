"""Check every contender's result, then time them in turns."""

from __future__ import annotations

import math
from typing import Any

import torch

from . import clocks, contenders, field_peers, results
from .workloads import MEAN, STD, Workload


def check(work: Workload, name: str, result: Any) -> None:
    """The weights in the pixels must be those in the labels."""
    x, targets, *_ = result
    levels = work.levels()
    if targets is None:  # kornia's.
        told = x.flatten(1).mean(1).clamp(levels.min(), levels.max())
    elif isinstance(targets, tuple):
        y_a, y_b, lam = targets
        told = lam * levels[y_a] + (1 - lam) * levels[y_b]
    else:
        told = targets.float() @ levels
    if work.side:  # Padding and erasing hide up to a third of a batch.
        seen = (x.float() * STD[0] + MEAN[0]) * 255 if work.to else x
        shown = seen - told.reshape(-1, 1, 1, 1)
        if x.shape[2:] != (work.side,) * 2 or (shown.abs() < 10).float().mean() < 0.6:
            raise AssertionError(f"{work.name}: {name} gives {x.shape}, or pixels that are off")
        return
    seen = x.detach().flatten(1).float().mean(1)
    seen = (seen * STD[0] + MEAN[0]) * 255 if work.to else seen
    error = (seen - told).abs().max().item()
    noise = 25 / math.sqrt(x[0].numel())
    if x.dtype != getattr(torch, work.to or work.dtype) or not error <= 2.5 + noise:
        raise AssertionError(f"{work.name}: {name} gives {x.dtype}, off by {error:.1f} levels")


def _check_against_reference(work: Workload) -> None:
    third = [field_peers.third_field(work)] if work.field else []
    batch = [part[:16] for part in (*work.batch(), *third)]
    pairs = zip(work.mixer()(*batch), work.mixer(backend="reference")(*batch), strict=True)
    if not all(torch.equal(*pair) for pair in pairs if torch.is_tensor(pair[0])):
        raise AssertionError(f"{work.name}: fastmix differs from its reference backend")


def measure(work: Workload, rounds: int, seconds: float) -> dict[str, Any]:
    """Median seconds a batch. Each round times each contender for about `seconds`."""
    _check_against_reference(work)
    found = getattr(contenders, "views" if work.side and not work.field else work.interface)(work)
    gpu = work.device != "cpu"
    repeats = {}
    for name, contender in found.items():
        result = contender.call()
        if not name.startswith("copy"):
            check(work, name, result)
        del result
        once = min(clocks.wall(contender.call, 1, gpu) for _ in range(2))
        least = 8 if work.cutmix and contender.batches == 1 else 1  # Boxes vary in size.
        repeats[name] = max(round(seconds / once), least)

    walls: dict[str, list[float]] = {name: [] for name in found}
    devices: dict[str, list[float]] = {
        name: [] for name in found if gpu and work.interface == "call" and "dali" not in name
    }
    for _ in range(rounds):
        for name, (call, batches) in found.items():
            if (
                batches == 1
                or (work.small and batches < 100)
                or "dali" in (work.interface, name[:4])
            ):
                call()  # Warms the caches, and uses up what was prefetched.
            walls[name].append(clocks.wall(call, repeats[name], gpu) / batches)
            if name in devices:
                host = 1.5 * walls[name][-1]
                devices[name].append(clocks.device(call, min(repeats[name], 24), host))
    return {
        "name": work.name,
        "shape": work.shape,
        "bytes": contenders.traffic(work),
        "wall": {name: results.summary(times)[0] for name, times in walls.items()},
        "spread": {name: results.summary(times)[1] for name, times in walls.items()},
        "device": {name: results.summary(times)[0] for name, times in devices.items()},
    }
