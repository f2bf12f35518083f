"""Time fastmix beside its peers and a plain copy: `python -m benchmarks`."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import re
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from . import results
from .measure import measure
from .report import HEADLINES, SHOWN
from .workloads import HAS_DALI, Workload, workloads

# Other terms than the usual, for the headline workloads. With the second, glibc frees nothing.
_ALLOCATORS = {
    "default": {"THP_MEM_ALLOC_ENABLE": "0"},
    "caching": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)},
}


def _measured(work: Workload, rounds: int) -> dict[str, Any]:
    if work.device != "cpu":
        return measure(work, rounds, 0.01)
    # Free heap left by earlier workloads would spare some contenders their page faults.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure, work, rounds, 0.05).result()


def main() -> int:
    start = time.perf_counter()
    parser = argparse.ArgumentParser(description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default)
    parser.add_argument("--only", default="", help="a regular expression for the workloads' names")
    parser.add_argument("--threads", type=int, default=1, help="torch's CPU threads, and so ours")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, help="default: benchmarks/results/, for a whole run")
    parser.add_argument("--allocator", choices=list(_ALLOCATORS), help="torch's, for all")
    parser.add_argument(
        "--seconds",
        type=float,
        help="start no workload after this long, and keep those that this code has saved already",
    )
    args = parser.parse_args()
    if not os.environ.items() >= (wanted := _ALLOCATORS.get(args.allocator, {})).items():
        os.execve(sys.executable, sys.orig_argv, os.environ | wanted)  # They are read at the start.
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)

    chosen = [work for work in workloads(args.device) if re.search(args.only, work.name)]
    chosen = [work for work in chosen if not args.allocator or work.name in HEADLINES]
    if not chosen:
        parser.error(f"no workload's name matches {args.only!r}")
    name = args.device if args.threads == 1 else f"{args.device}-{args.threads}-threads"
    name += f"-{args.allocator}-allocator" if args.allocator else ""
    path = args.json or (None if args.only else results.FOLDER / f"{name}.json")
    cells, failed = [], []
    if path and args.seconds is not None:
        cells = results.of_this_code(path, args.device).get("cells", [])

    def not_run() -> list[str]:
        done = {cell["name"] for cell in cells}
        return [work.name for work in chosen if work.name not in done]

    waiting = [w for w in chosen if w.name in not_run() and (HAS_DALI or w.interface != "dali")]
    shown = {name: place for place, name in enumerate(SHOWN[args.device])}
    waiting.sort(key=lambda work: shown.get(work.name, len(shown)))  # Those in the docs go first.
    for work in (progress := tqdm(waiting, mininterval=1)):
        if args.seconds is not None and time.perf_counter() - start > args.seconds:
            break
        progress.set_postfix_str(work.name, refresh=sys.stderr.isatty())
        try:
            cells.append(_measured(work, args.rounds))
        except Exception:
            traceback.print_exc()
            failed.append(work.name)
        if path and cells:
            results.save(path, args.device, threads=args.threads, cells=cells, not_run=not_run())

    print(results.table(cells))
    skipped = [name for name in not_run() if name not in failed]
    for title, names in (("not run, for want of DALI or of time", skipped), ("FAILED", failed)):
        if names:
            print(f"{title}: {'; '.join(names)}")
    if path and cells:
        print(f"results are in {path}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
