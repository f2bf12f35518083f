"""Train examples/cifar.py's model fed by fastmix and by torchvision, and compare the losses.

python -m benchmarks.cifar_loss FOLDER
"""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from examples import cifar

from . import results

BATCH, WINDOW = 128, 50


def _by_torchvision(folder: Path) -> Any:
    names = [f"data_batch_{number}.bin" for number in range(1, 6)]
    images, labels = map(torch.from_numpy, cifar.read(folder, names))
    steps = [v2.RandomCrop(32, 4), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)]
    transform, mix = (
        v2.Compose([*steps, v2.Normalize(cifar.MEAN, cifar.STD)]),
        v2.MixUp(num_classes=10),
    )

    def collate(rows: list[int]) -> Any:
        x, y = mix(torch.stack([transform(images[row]) for row in rows]), labels[rows])
        return x.to(cifar.DEVICE, memory_format=torch.channels_last), y.to(cifar.DEVICE)

    return DataLoader(range(len(labels)), BATCH, shuffle=True, drop_last=True, collate_fn=collate)


def _train(folder: Path, count: int, feeder: str) -> dict[str, Any]:
    """Both feeders start from the same weights, and draw their own batches."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = cifar.preact_resnet18()
    train, test = cifar.loaders(folder, 1.0, BATCH)
    loader = train if feeder == "fastmix" else _by_torchvision(folder)
    batches = itertools.islice((batch for _ in itertools.count() for batch in loader), count)
    start = time.perf_counter()
    losses = torch.stack(list(cifar.steps(model, cifar.make_optimizer(model), batches)))
    windows = losses.reshape(-1, WINDOW)
    return {
        "mean loss": windows.mean(1).tolist(),
        "standard error": (windows.std(1) / WINDOW**0.5).tolist(),
        "seconds": round(time.perf_counter() - start),
        "test error": cifar.error(model, test),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="cifar-10-batches-bin")
    parser.add_argument("--windows", type=int, default=6, help=f"of {WINDOW} steps each")
    parser.add_argument("--json", type=Path, default=results.FOLDER / "cifar-loss.json")
    args = parser.parse_args()
    feeders, train = ["fastmix", "torchvision"], partial(_train, args.folder, args.windows * WINDOW)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        runs = dict(zip(feeders, pool.map(train, feeders), strict=True))
    results.save(args.json, cifar.DEVICE, window=WINDOW, runs=runs)
    print(f"results are in {args.json}")


if __name__ == "__main__":
    main()
