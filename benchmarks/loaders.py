"""Whole loaders, from JPEG files to mixed batches: `python -m benchmarks.loaders`.

Each decodes, takes a random resized crop of 224, flips, normalises, erases and mixes. It is timed
alone, and feeding a loop whose main thread is busy for three quarters of the time.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
from collections.abc import Callable, Iterable
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import timm.data
import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate
from torchvision.transforms import v2

import fastmix.torch

from . import clocks, results
from .workloads import ERASE_PROB, HAS_DALI, MEAN, STD, Workload

_SAMPLES = {
    "skimage.data": ["rocket.jpg"],
    "sklearn.datasets.images": ["china.jpg", "flower.jpg"],
    "matplotlib": ["mpl-data/sample_data/grace_hopper.jpg"],
}
_BUSY_SHARE = 0.75


class _Photos(torch.utils.data.Dataset):
    def __init__(self, paths: list[str], transform: Any = None) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index % 1000


def _data_loaders(work: Workload, paths: list[str], size: int, workers: int) -> dict[str, Any]:
    gpu = work.device != "cpu"

    def loader(steps: list[Any], collate: Any) -> DataLoader:
        data = _Photos(paths, v2.Compose([v2.PILToTensor(), v2.RandomResizedCrop(224), *steps]))
        return DataLoader(
            data, size, num_workers=workers, collate_fn=collate, persistent_workers=True,
            pin_memory=gpu, multiprocessing_context="fork",
        )  # fmt: skip

    views = [v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)]
    views += [v2.Normalize(MEAN, STD, inplace=True), v2.RandomErasing(ERASE_PROB, inplace=True)]
    mix, ours = v2.MixUp(num_classes=1000), work.mixer(crop=None)
    return {
        "decoding and cropping alone": loader([], default_collate),
        "torchvision": loader(views, lambda samples: mix(*default_collate(samples))),
        "timm": timm.data.create_loader(
            _Photos(paths), (3, 224, 224), size, is_training=True, color_jitter=0,
            re_prob=ERASE_PROB, mean=MEAN, std=STD, num_workers=workers, pin_memory=gpu,
            collate_fn=timm.data.FastCollateMixup(), device=torch.device(work.device),
        ),
        "fastmix Collate": loader([], fastmix.torch.Collate(ours, work.device if gpu else None)),
    }  # fmt: skip


def _step(operations: int) -> Callable[[], None]:
    """Many small operators, as a model's step has: each lets go of the GIL for a moment."""
    value = torch.zeros(1)

    def step() -> None:
        for _ in range(operations):
            value.add_(1)

    return step


def _epoch(batches: Iterable[Any], step: Callable[[], None], device: str) -> None:
    for x, _ in batches:
        if x.shape[1:] not in ((3, 224, 224), (224, 224, 3)):
            raise AssertionError(f"a loader gives images of shape {x.shape}")
        x.to(device, non_blocking=True)
        step()


def _gpu_seconds(epoch: Callable[[], None]) -> float:
    """Of all kernels and copies in the process, DALI's included."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        clocks.wall(epoch, 1, gpu=True)
    return sum(event.self_device_time_total for event in profile.key_averages()) / 1e6


def whole_turns(batches: int, workers: int) -> int:
    """A DataLoader's worker makes whole batches, so an epoch lasts as long as the busiest one."""
    return -(-batches // workers) * workers


def measure(device: str, photos: list[Path], batches: int, size: int, rounds: int) -> Any:
    """Seconds a batch, for each loader."""
    gpu, work = (
        device != "cpu",
        Workload("", "224", to="float32", side=224, erases=True, device=device),
    )
    workers = max((os.cpu_count() or 1) - 1, 1) if gpu else 1
    batches = whole_turns(batches, workers)
    paths = list(map(str, itertools.islice(itertools.cycle(photos), batches * size)))
    loaders = _data_loaders(work, paths, size, workers)
    if HAS_DALI:
        from .dali_pipelines import from_files

        loaders |= from_files(work, paths, size, workers)

    def timed(name: str, operations: int) -> float:
        epoch = partial(_epoch, loaders[name], _step(operations), device)
        return clocks.wall(epoch, 1, gpu) / batches

    # DALI and the DataLoaders each get a step that suits the fastest of them.
    first = {name: min(timed(name, 0) for _ in range(2)) for name in loaders}
    operation = clocks.wall(_step(10_000), 3) / 10_000
    times: dict[str, Any] = {name: {"alone": [], "busy": []} for name in loaders}
    for _, name in itertools.product(range(rounds), loaders):
        fastest = min(
            s for n, s in first.items() if n.startswith("DALI") == name.startswith("DALI")
        )
        times[name]["alone"].append(timed(name, 0))
        times[name]["busy"].append(timed(name, int(_BUSY_SHARE * fastest / operation)))
    for name in (name for name in loaders if gpu and name.startswith("DALI")):
        epoch = partial(_epoch, loaders[name], lambda: None, device)
        times[name]["GPU"] = [_gpu_seconds(epoch) / batches for _ in range(2)]
    found = {
        name: {k: results.summary(v) for k, v in kinds.items()} for name, kinds in times.items()
    }
    return {"batch": size, "workers": workers, "photographs": len(photos), "loaders": found}


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs; default: four samples")
    parser.add_argument("--batches", type=int, default=16, help="in a round, at least")
    parser.add_argument("--size", type=int, default=64 if device == "cpu" else 256)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, default=results.FOLDER / f"{device}-loaders.json")
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.photos:
        photos = [
            p for p in sorted(args.photos.rglob("*")) if p.suffix.lower() in (".jpg", ".jpeg")
        ]
    else:
        found = [(name, paths) for name, paths in _SAMPLES.items() if find_spec(name.split(".")[0])]
        photos = [Path(str(files(name) / path)) for name, paths in found for path in paths]
    if not photos:
        parser.error("there are no photographs; pass --photos with a folder of JPEGs")
    measured = measure(device, photos, args.batches, args.size, args.rounds)
    print(json.dumps(measured))
    results.save(args.json, device, **measured)
    print(f"results are in {args.json}")


if __name__ == "__main__":
    main()
