"""The GPU's time for each large call, beside a copy: `python -m benchmarks.kernels`."""

import argparse
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from . import clocks, results
from .calls import Ready, calls

_CALLS, _ROUNDS = 12, 5


def device_seconds(call: Callable[[], Any], rounds: int = _ROUNDS) -> tuple[float, float]:
    """The median and the spread."""
    call()
    host_seconds = 1.5 * clocks.wall(call, 3, gpu=True)
    return results.summary([clocks.device(call, _CALLS, host_seconds) for _ in range(rounds)])


def copy_seconds(moved_bytes: int) -> float:
    """Of the faster of two plain copies."""
    sources = torch.randint(256, (5, moved_bytes // 32 * 16), dtype=torch.uint8, device="cuda")
    target, turns = sources[0].view(torch.int32), itertools.cycle(sources[1:].view(torch.int32))
    copies = lambda: target.copy_(next(turns)), lambda: torch.neg(next(turns), out=target)
    return min(device_seconds(copy)[0] for copy in copies)


def measure(name: str, ready: Ready) -> dict[str, Any]:
    moved_bytes = sum(ready.traffic(ready.run()))
    seconds, spread = device_seconds(ready.run)
    copy = copy_seconds(moved_bytes)
    return {"name": name, "bytes": moved_bytes, "seconds": seconds, "spread": spread, "copy": copy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the calls' names")
    parser.add_argument("--json", type=Path, help="default: benchmarks/results/, for a whole run")
    args = parser.parse_args()
    chosen = {name: ready for name, ready in calls().items() if re.search(args.only, name)}
    if not chosen:
        parser.error(f"no call's name matches {args.only!r}")
    path = args.json or (None if args.only else results.FOLDER / "cuda-kernels.json")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    cells = []
    for name, ready in chosen.items():
        cells.append(cell := measure(name, ready("cuda")))
        share = cell["copy"] / cell["seconds"]
        print(f"{name:50} {cell['seconds'] * 1e6:6.0f} µs {share:5.0%} of copy", flush=True)
        if path:
            results.save(path, "cuda", cells=cells)
    if path:
        print(f"results are in {path}")


if __name__ == "__main__":
    main()
