"""Try launch settings on a GPU: `python -m benchmarks.sweep`.

Prints each workload's share of the copy bandwidth with the shipped settings and with the best
ones. Workloads marked "gather" read both samples of each row and rely on L2, where the others
walk along the permutation.
"""

from __future__ import annotations

import argparse
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import torch
from tqdm import tqdm

import fastmix
from fastmix.backends.cuda import runtime, walk_kernel
from fastmix.batch import program

from . import clocks

IMAGES, ODD = (256, 3, 224, 224), (192, 3, 299, 299)
CUT = {"alpha": 0, "cutmix_alpha": 1}


def _to(dtype: str, channels_last: bool = False) -> dict:
    return {"normalize": fastmix.Normalize((0.4, 0.5, 0.6), 0.25, dtype, channels_last)}


# Words in the name set the input's memory, the plan and `inplace`.
WORKLOADS = {
    "float32": (IMAGES, "float32", {}),
    "float32 gather": (IMAGES, "float32", {}),
    "bfloat16": (IMAGES, "bfloat16", {}),
    "uint8": ((512, *IMAGES[1:]), "uint8", {}),
    "uint8 gather": ((512, *IMAGES[1:]), "uint8", {}),
    "float32 cutmix": (IMAGES, "float32", CUT),
    "uint8 cutmix per sample": (IMAGES, "uint8", CUT | {"per": "sample"}),
    "float32 inplace": (IMAGES, "float32", {}),
    "bfloat16 inplace flip": (IMAGES, "bfloat16", {"pairing": "flip"}),
    "float32 odd": (ODD, "float32", {}),
    "uint8 nhwc to bfloat16 last": (IMAGES, "uint8", _to("bfloat16", True)),
    "uint8 nhwc cutmix to bfloat16 last": (IMAGES, "uint8", CUT | _to("bfloat16", True)),
    "uint8 to float32": (IMAGES, "uint8", _to("float32")),
    "uint8 to bfloat16 last": (IMAGES, "uint8", _to("bfloat16", True)),
    "uint8 nhwc to float32": (IMAGES, "uint8", _to("float32")),
    "uint8 nhwc to bfloat16": (IMAGES, "uint8", _to("bfloat16")),
    "uint8 cutmix to bfloat16 last": (IMAGES, "uint8", CUT | _to("bfloat16", True)),
    "video": ((16, 3, 16, 224, 224), "float32", {}),
    "cifar": ((128, 3, 32, 32), "float32", {}),
}


def _measurer(name: str):
    shape, dtype, options = WORKLOADS[name]
    x = torch.randint(256, shape, device="cuda", dtype=torch.uint8).to(getattr(torch, dtype))
    if "nhwc" in name:
        x = x.contiguous(memory_format=torch.channels_last)
    y = torch.randint(1000, shape[:1], device="cuda")
    batches = itertools.cycle([x.clone() for _ in range(4)])  # More than L2 holds.
    mix = fastmix.Mixup(1000, seed=3, backend="cuda", **options)
    plan = mix.draw(shape)
    if "gather" in name:
        plan = fastmix.Plan(plan.partner, plan.lam)

    def run():
        return mix(next(batches), y, plan=plan, inplace="inplace" in name)

    def seconds(work) -> float:
        work()
        return min(clocks.device(work, 8, 1e-4) for _ in range(2))

    half = (x.nbytes + sum(out.nbytes for out in run())) // 32 * 16
    sources = itertools.cycle(torch.randint(256, (4, half), device="cuda", dtype=torch.uint8))
    copy = seconds(lambda: next(sources).clone())
    return lambda: copy / seconds(run), run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a word that the workload's name must hold")
    parser.add_argument("--json", type=Path, help="where to write every measurement")
    for field, values in {
        "threads": [64, 128, 256], "ahead": [2, 4, 8], "run": [3, 7, 15], "group": [8, 512]
    }.items():  # fmt: skip
        parser.add_argument(f"--{field}", type=int, nargs="+", default=values)
    arguments = vars(parser.parse_args())
    only, path = arguments.pop("only"), arguments.pop("json")
    grid = [dict(zip(arguments, v, strict=True)) for v in itertools.product(*arguments.values())]

    shipped, results = walk_kernel.tuning_for, {}
    for name in tqdm([name for name in WORKLOADS if only in name], disable=None):
        share, run = _measurer(name)
        program.program_for.cache_clear()
        with patch.object(runtime, "raw_kernel", wraps=runtime.raw_kernel) as compiled:
            run()
        variant = compiled.call_args.args[0]
        variants = {variant._replace(THREADS=s["threads"], AHEAD=s["ahead"]) for s in grid}
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda v: runtime.raw_kernel(v).compile(), variants))

        now, tried = share(), []
        for settings in grid:
            tuning = replace(walk_kernel.Tuning(), **settings)
            program.program_for.cache_clear()
            with patch.object(walk_kernel, "tuning_for", lambda *_, tuning=tuning: tuning):
                tried.append((round(share(), 3), asdict(tuning)))
        program.program_for.cache_clear()
        assert walk_kernel.tuning_for is shipped
        results[name] = {"shipped": round(now, 3), "tried": tried}
        best = sorted(tried, key=lambda item: -item[0])[:3]
        shown = "  ".join(f"{s:.0%} {tuple(t[k] for k in arguments)}" for s, t in best)
        tqdm.write(f"{name:36} shipped {now:4.0%}   best {shown}")
    print(f"settings are {tuple(arguments)}")
    if path:
        path.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
