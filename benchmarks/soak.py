"""Long runs and large inputs: `python -m benchmarks.soak`.

Sends 20,000 batches through each interface and watches memory, shared memory and file descriptors,
workers included. Then grows the batch, the image and the class count tenfold.
"""

from __future__ import annotations

import argparse
import itertools
import tracemalloc
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

import fastmix.timm
import fastmix.torch

from . import clocks, results
from .workloads import HAS_DALI


def _dali(x: torch.Tensor, y: torch.Tensor, mix: fastmix.Mixup, gpu: bool) -> Iterator[Any]:
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    import fastmix.dali

    pixels = x.permute(0, 2, 3, 1).contiguous().numpy()

    @pipeline_def(batch_size=len(x), num_threads=1, device_id=0 if gpu else None)
    def pipeline() -> Any:
        images = fn.external_source(lambda: pixels, layout="HWC")
        return fastmix.dali.mixup(
            images.gpu() if gpu else images, fn.external_source(lambda: y.numpy()), mix
        )

    yield from DALIGenericIterator(pipeline(), ["x", "y"])


def interfaces(device: str, count: int) -> dict[str, Iterable[Any]]:
    x, y = torch.randint(256, (32, 3, 32, 32), dtype=torch.uint8), torch.arange(32)
    mix = fastmix.Mixup(32, cutmix_alpha=1, normalize=fastmix.Normalize(0.5, 0.25))
    samples, gpu = list(zip(x, y.tolist(), strict=True)), device != "cpu"

    def in_worker(collate: Any) -> Iterator[Any]:
        batches = [range(32)] * count
        loader = DataLoader(
            samples, batch_sampler=batches, num_workers=1, collate_fn=collate, pin_memory=gpu
        )
        yield from map(tuple, loader)

    views = {"crop": fastmix.Crop(32, 4), "mirror": "W", "erase": fastmix.Erase()}
    with_views = fastmix.Batches((x, y), mix.replace(**views), 32, device=device)
    found = {
        "call": (mix(x.to(device), y.to(device)) for _ in range(count)),
        "Loader": fastmix.torch.Loader(itertools.repeat((x, y)), mix, device),
        "Batches": (batch for _ in itertools.count() for batch in with_views),
        "Collate(device=)": in_worker(fastmix.torch.Collate(mix, device)),
    }
    if not gpu:
        found["Collate"] = in_worker(fastmix.torch.Collate(mix))
        found["timm collate"] = in_worker(fastmix.timm.FastCollateMixup(num_classes=32))
    if HAS_DALI:
        found["DALI"] = _dali(x, y, mix, gpu)
    return found


def _usage(device: str) -> dict[str, float]:
    family = [psutil.Process(), *psutil.Process().children()]
    memory = [process.memory_info() for process in family]
    usage = {
        "private MB": sum(m.rss - m.shared for m in memory) / 1e6,
        "shared MB": sum(m.shared for m in memory) / 1e6,
        "descriptors": sum(process.num_fds() for process in family),
    }
    if device != "cpu":
        free, total = torch.cuda.mem_get_info()
        usage["GPU MB"] = (total - free) / 1e6
    return usage


def soak(name: str, batches: Iterable[Any], count: int, device: str) -> dict[str, list[int]]:
    """Each measure after a tenth, half and nine tenths of the batches."""
    marks = {count // 10, count // 2, count * 9 // 10}
    taken = tqdm(itertools.islice(batches, count), name, count, disable=None)
    seen = [_usage(device) for index, _ in enumerate(taken) if index in marks]
    return {key: [round(usage[key]) for usage in seen] for key in seen[0]}


def growth(size: int, side: int, classes: int) -> dict[str, float]:
    """Of a call on NumPy arrays, whose memory tracemalloc sees."""
    x = np.random.default_rng(0).integers(256, size=(size, 3, side, side), dtype=np.uint8)
    y, mix = (
        np.arange(size) % classes,
        fastmix.Mixup(classes, normalize=fastmix.Normalize(0.5, 0.25)),
    )
    seconds = min(clocks.wall(lambda: mix(x, y), 1) for _ in range(6))
    tracemalloc.start()
    result = sum(part.nbytes for part in mix(x, y))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "ms": round(seconds * 1e3, 2),
        "result MB": round(result / 1e6, 1),
        "peak MB": round(peak / 1e6, 1),
    }


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=20_000)
    parser.add_argument("--json", type=Path, default=results.FOLDER / f"{device}-soak.json")
    args = parser.parse_args()
    torch.set_num_threads(1)
    found = interfaces(device, args.batches)
    soaked = {name: soak(name, found.pop(name), args.batches, device) for name in list(found)}
    sizes = {
        "128x3x224x224, 1,000 classes": (128, 224, 1000),
        "10x the batch": (1280, 224, 1000),
        "10x the pixels": (128, 708, 1000),
        "10x the classes": (128, 224, 10_000),
    }
    grown = {name: growth(*size) for name, size in sizes.items() if device == "cpu"}
    for name, row in (soaked | grown).items():
        print(f"{name:30} {row}")
    results.save(args.json, device, batches=args.batches, soak=soaked, growth=grown)
    print(f"results are in {args.json}")


if __name__ == "__main__":
    main()
