"""Count what large calls ask of an H100, with no GPU: `python -m benchmarks.simulator`."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path
from typing import Any

import torch
from cuda.bindings import nvrtc

import fastmix

from .. import results
from ..calls import calls
from .count import Cost, cost_of

_SHOWN_INSTRUCTIONS = 12


def _cell(name: str, cost: Cost) -> dict[str, Any]:
    busiest = max(cost.loads, key=cost.loads.__getitem__)
    return {
        "name": name,
        "kernel": " and ".join(sorted({f"{variant.kernel}.cu" for variant in cost.variants})),
        "instructions": round(cost.instructions.total(), 1),
        "registers": cost.registers,
        "busiest": busiest,
        "load": round(cost.loads[busiest], 2),
        "stores": round(cost.stores, 2),
    }


def _details(cost: Cost) -> str:
    commonest = cost.instructions.most_common(_SHOWN_INSTRUCTIONS)
    lines = [
        *map(repr, cost.variants),
        ", ".join(f"{unit} {load:.2f}" for unit, load in cost.loads.items()),
        ", ".join(f"{name} {count:.1f}" for name, count in commonest),
    ]
    return "\n".join(f"    {line}" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the calls' names")
    parser.add_argument("--details", action="store_true", help="each unit and instruction")
    parser.add_argument("--json", type=Path, help="default: benchmarks/results/, for a whole run")
    args = parser.parse_args()
    chosen = {name: ready for name, ready in calls().items() if re.search(args.only, name)}
    if not chosen:
        parser.error(f"no call's name matches {args.only!r}")

    row = "{:50} {:>9} {:>12} {:>9} {:>10} {:>5} {:>6}"
    print(
        row.format("simulated", "kernel", "instructions", "registers", "busiest", "load", "stores")
    )
    cells = []
    for name, ready in chosen.items():
        torch.manual_seed(0)
        cost = cost_of(ready("cpu"))
        cells.append(_cell(name, cost))
        print(row.format(*cells[-1].values()), flush=True)
        if args.details:
            print(_details(cost))
    if args.json or not args.only:
        compiler = "{}.{}".format(*nvrtc.nvrtcVersion()[1:])
        saved = {"versions": {"fastmix": fastmix.__version__, "NVRTC": compiler}, "cells": cells}
        path = args.json or results.FOLDER / "simulated.json"
        path.write_text(json.dumps(saved, indent=1) + "\n")
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
