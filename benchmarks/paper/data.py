"""A run's own samples: split, scaled, and with some labels corrupted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fastmix import Crop, Mixup

from .settings import Training
from .sources import Source

_TEST_SHARE = 0.3  # Of a data set with no official split.
_SHIFT = 4


@dataclass(frozen=True)
class Data:
    """Pixels run from 0 to 1; other features are standardised. Regression has no `classes`."""

    x: Tensor
    y: Tensor  # What the network is shown.
    true_y: Tensor
    test_x: Tensor
    test_y: Tensor
    classes: int | None


def prepare(source: Source, run: Training, device: str = "cpu") -> Data:
    """The split and the corruption depend on the seed alone, so that methods can be paired."""
    rng = np.random.default_rng([run.seed, 0])
    total = len(source.y)
    order = np.arange(total) if source.test else rng.permutation(total)
    train, test = np.split(order, [total - (source.test or round(total * _TEST_SHARE))])
    train = rng.permutation(train)[: run.samples]

    def scaled(values: np.ndarray, rows: np.ndarray) -> Tensor:
        if values.dtype == np.uint8:
            return torch.tensor(values[rows], device=device).contiguous() / 255
        standard = (values[rows] - values[train].mean(0)) / values[train].std(0)
        return torch.tensor(standard, dtype=torch.float32, device=device)

    x, test_x = scaled(source.x, train), scaled(source.x, test)
    if source.classes is None:
        y, test_y = (scaled(source.y[:, None], rows) for rows in (train, test))
        return Data(x, y, y, test_x, test_y, None)
    shown = source.y[train]
    count = round(run.corruption * len(train))
    shown[:count] = rng.integers(source.classes, size=count)
    y, true_y, test_y = (
        torch.tensor(ids, dtype=torch.int64, device=device)
        for ids in (shown, source.y[train], source.y[test])
    )
    return Data(x, y, true_y, test_x, test_y, source.classes)


def views(images: Tensor, seed: int) -> Mixup:
    """Moves each image by up to four pixels, over black, mirrors half of them, and mixes none."""
    return Mixup(prob=0, crop=Crop(tuple(images.shape[2:]), _SHIFT), mirror="W", seed=seed)
