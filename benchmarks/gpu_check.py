"""Everything that needs a GPU, with no network and no install: `python -m benchmarks.gpu_check`.

It takes nine minutes at most, does the most important first, and saves after each check and each
cell of the benchmark. It goes on past a failure, and names what it could not run. A further run of
the same code adds to the results: `--only benchmark` measures the cells that are still missing.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch

from . import results
from .workloads import HAS_DALI

ROOT = Path(__file__).parents[1]
SECONDS = 540
# The files that have GPU tests. The others need packages that a GPU machine may lack.
KERNEL_TESTS = "gather backends gpu"
INTERFACE_TESTS = (
    "contract views regions batches call collate compile fields geometry peers recipe rules "
    "survival timm tracing workers"
)
DALI_TESTS = "dali contract foreign views regions rules"
_LAST_CELL_SECONDS = 25  # The benchmark starts no cell later than this before its limit.


class Check(NamedTuple):
    command: list[str]
    share: int  # Of the time. What a check leaves goes to the next.
    why_not: str = ""
    is_default: bool = True


def _checks(out: Path) -> dict[str, Check]:
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:benchmark"]
    spread = ["-n", str(min(os.cpu_count() or 1, 14))] if find_spec("xdist") else []

    def tests(marks: str, names: str, *more: str) -> list[str]:
        return [*pytest, "-m", marks, *(f"tests/test_{name}.py" for name in names.split()), *more]

    def benchmark(module: str, name: str, *more: str) -> list[str]:
        return [sys.executable, "-m", module, "--json", str(out / f"{name}.json"), *more]

    sanitizer = shutil.which("compute-sanitizer")
    # Without torch's pool each tensor is an allocation of its own, with bounds of its own.
    sanitize = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", str(sanitizer), "--error-exitcode=1"]
    bounds = "many_blocks or layout or bad_index or length_of_line or (structure and uint8)"
    return {
        "trials": Check([sys.executable, "-m", "fastmix"], 30),
        "kernel tests": Check(tests("gpu", KERNEL_TESTS, *spread), 80),
        "kernel times": Check(benchmark("benchmarks.kernels", "cuda-kernels"), 50),
        "benchmark": Check(benchmark("benchmarks", "cuda", "--rounds", "5"), 160),
        "interface tests": Check(tests("gpu and not dali", INTERFACE_TESTS, *spread), 110),
        "compute-sanitizer": Check(
            [*sanitize, *tests("gpu", "backends gather", "-k", bounds)],
            50,
            "" if sanitizer else "it is not on the PATH",
        ),
        "DALI tests": Check(
            tests("gpu and dali", DALI_TESTS, *spread), 60, "" if HAS_DALI else "DALI is missing"
        ),
        "loaders": Check(
            benchmark("benchmarks.loaders", "cuda-loaders", "--rounds", "3"), 200, is_default=False
        ),
        "context": Check(benchmark("benchmarks.context", "cuda-context"), 50, is_default=False),
    }


def _run(command: list[str], limit: float, log: Path) -> dict[str, object]:
    start, env = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": "1"}
    with log.open("w") as file:
        try:
            streams = {"stdout": file, "stderr": subprocess.STDOUT}
            done = subprocess.run(command, cwd=ROOT, env=env, timeout=limit, **streams)
            outcome = "FAILED" if done.returncode else "passed"
        except subprocess.TimeoutExpired:
            outcome = "FAILED: out of time; run it alone, with --only"
    lines = log.read_text().splitlines()
    summary = [
        line.strip("= ") for line in lines if re.search(" passed|ERROR SUMMARY|of copy speed", line)
    ]
    print("\n".join((summary or lines[-2:]) if outcome == "passed" else lines[-30:]), flush=True)
    return {"outcome": outcome, "seconds": round(time.perf_counter() - start), "summary": summary}


def main() -> int:
    start = time.perf_counter()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=results.FOLDER, help="folder for the results")
    parser.add_argument("--logs", type=Path, default=ROOT / "out")
    parser.add_argument(
        "--only", help="a regular expression for the checks; 'loaders' and 'context' need it"
    )
    parser.add_argument("--seconds", type=int, default=SECONDS, help="for all of them together")
    args = parser.parse_args()
    out, logs = args.out.resolve(), args.logs.resolve()
    checks = _checks(out)
    chosen = {
        name: check
        for name, check in checks.items()
        if (re.search(args.only, name) if args.only else check.is_default)
    }
    if not chosen:
        parser.error(f"--only must match one of: {', '.join(checks)}")
    if not torch.cuda.is_available():
        print("not run: torch finds no GPU; `python -m fastmix` says why")
        return 1
    logs.mkdir(parents=True, exist_ok=True)

    saved = out / "gpu_check.json"
    report = results.of_this_code(saved, "cuda").get("checks", {})
    total, used = sum(check.share for check in chosen.values() if not check.why_not), 0
    for name, (command, share, why_not, _) in chosen.items():
        print(f"--- {name}", flush=True)
        if why_not:
            report[name] = {"outcome": f"not run: {why_not}"}
        else:
            used += share
            limit = start + args.seconds * used / total - time.perf_counter()
            if name == "benchmark":
                command = [*command, "--seconds", f"{limit - _LAST_CELL_SECONDS:.0f}"]
            report[name] = _run(command, limit, logs / f"{name.replace(' ', '-').lower()}.log")
        results.save(saved, "cuda", checks=report)
    for name in checks:
        print(f"{name:18} {report[name]['outcome'] if name in report else 'not run'}")
    print(f"results are in {out}, and logs in {logs}")
    return int(any("FAILED" in str(result["outcome"]) for result in report.values()))


if __name__ == "__main__":
    sys.exit(main())
