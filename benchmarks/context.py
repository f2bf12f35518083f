"""Mixing in context: `python -m benchmarks.context`.

The cold start, and mixing's share of a training step.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import timm
import torch

from . import clocks, peers, results
from .workloads import Workload

_COLD = """
import json, sys, time, torch
x, y = torch.rand(8, 3, 32, 32, device=sys.argv[1]), torch.arange(8, device=sys.argv[1])
times = [time.perf_counter()]
import fastmix, fastmix.torch
times.append(time.perf_counter())
fastmix.Mixup(8)(x, y)[1][0, 0].item()
times.append(time.perf_counter())
samples = [(image.byte(), 0) for image in x.cpu()]
collate = fastmix.torch.Collate(fastmix.Mixup(8))
next(iter(torch.utils.data.DataLoader(samples, 8, num_workers=1, collate_fn=collate)))
times.append(time.perf_counter())
print(json.dumps([stop - start for start, stop in zip(times, times[1:])]))
"""


def cold_start(device: str) -> dict[str, float]:
    """Seconds in a new process that has torch loaded, with the compiled code on disk."""
    command = [sys.executable, "-c", _COLD, device]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(3)][1:]
    names = "import", "first call", "a new worker's first batch"
    return dict(zip(names, map(statistics.mean, zip(*runs, strict=True)), strict=True))


def training_step(device: str) -> dict[str, Any]:
    """Seconds for a ResNet-50 step, and for preparing its batch from uint8."""
    gpu = device != "cpu"
    dtype = "bfloat16" if gpu else "float32"
    work = Workload("", "224", dtype="uint8", to=dtype, to_channels_last=True, device=device)
    (x, y), mix, theirs = work.batch(), work.mixer(), peers.steps(work)["timm"]
    images, targets = mix(x, y)
    model = timm.create_model("resnet50").to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, enabled=gpu):
            loss = torch.nn.functional.cross_entropy(model(images), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    calls = {"model": step, "timm": lambda: theirs(x, y), "fastmix": lambda: mix(x, y)}
    repeats = 10 if gpu else 1
    times = {name: min(clocks.wall(f, repeats, gpu) for _ in range(2)) for name, f in calls.items()}
    return {"batch": len(x), **times}


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=results.FOLDER / f"{device}-context.json")
    path = parser.parse_args().json
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    found = {"cold start": cold_start(device)}
    found["training step"] = training_step(device)
    print(json.dumps(found))
    results.save(path, device, **found)
    print(f"results are in {path}")


if __name__ == "__main__":
    main()
