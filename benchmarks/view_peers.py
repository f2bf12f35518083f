"""Crop, flip, normalise, erase and mix, as users do it today, each in its best form.

A peer is made from the whole uint8 images and labels, and turns a batch's rows into a mixed batch.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2

from .workloads import ERASE_PROB, MEAN, STD, Workload

Peer = Callable[[Any], Any]  # The rows are a tensor on the device, or a slice of them all.


def _mixed(work: Workload, x: torch.Tensor, y: torch.Tensor, lam: Any = None) -> Any:
    """The batch is shuffled, so each sample's neighbour serves as its partner."""
    lam = np.random.beta(1, 1) if lam is None else lam
    rows = (y[:, None] == torch.arange(work.classes, device=y.device)).float()
    memory = torch.channels_last if work.to_channels_last else torch.contiguous_format
    out = x.roll(1, 0).lerp_(x, lam).to(getattr(torch, work.to), memory_format=memory)
    return out, rows.roll(1, 0).lerp_(rows, lam)


def per_sample(work: Workload, x: torch.Tensor, y: torch.Tensor) -> Peer:
    steps = [v2.RandomCrop(work.side, work.padding or None), v2.RandomHorizontalFlip()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    steps += [v2.RandomErasing(ERASE_PROB, inplace=True)] * work.erases
    transform, every = v2.Compose(steps), torch.arange(len(x))
    return lambda rows: _mixed(
        work, torch.stack([transform(x[i]) for i in every[rows].tolist()]), y[rows]
    )


def _draws(work: Workload, count: int, spare: int) -> list[torch.Tensor]:
    """Each sample's top, left and flip; and its erased box, clipped and not drawn again."""
    u = torch.rand(8 if work.erases else 3, count, device=work.device)
    drawn = [*(u[:2] * (spare + 1)).long(), u[2] < 0.5]
    if work.erases:
        side = ((0.02 + 0.31 * u[3]).sqrt() * work.side) * (u[4] < ERASE_PROB)
        stretch = ((u[5] - 0.5) * math.log(3.3)).exp()
        sides = torch.stack([side * stretch, side / stretch]).round().clamp_(max=work.side)
        starts = (u[6:] * (work.side - sides + 1)).floor()
        drawn += [starts, starts + sides]
    return drawn


def _erased(work: Workload, starts: torch.Tensor, stops: torch.Tensor) -> torch.Tensor:
    position = torch.arange(work.side, device=starts.device)
    rows, columns = (position >= starts[..., None]) & (position < stops[..., None])
    return rows[:, None, :, None] & columns[:, None, None, :]


def _views(work: Workload, x: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    """The data is padded once, ahead of time, and each window is copied in one indexing step."""
    padded = torch.nn.functional.pad(x, [work.padding] * 4)
    windows = padded.unfold(2, work.side, 1).unfold(3, work.side, 1)
    dtype = getattr(torch, work.to)

    def views(rows: torch.Tensor) -> torch.Tensor:
        top, left, flips, *box = _draws(work, len(rows), windows.shape[2] - 1)
        batch = windows[rows, :, top, left]
        batch = torch.where(flips[:, None, None, None], batch.flip(3), batch)
        batch = batch.to(dtype).sub_(255 * MEAN[0]).div_(255 * STD[0])
        return batch.masked_fill_(_erased(work, *box), 0) if box else batch

    return views


def batched(work: Workload, x: torch.Tensor, y: torch.Tensor) -> Peer:
    views, every = _views(work, x), torch.arange(len(x), device=x.device)
    return lambda rows: _mixed(work, views(every if isinstance(rows, slice) else rows), y[rows])


def whole_epoch(work: Workload, x: torch.Tensor, y: torch.Tensor) -> Callable[[], Any]:
    """All of an epoch's views at once; it returns the last batch."""
    views, size = _views(work, x), work.shape[0]

    def epoch() -> Any:
        order = torch.randperm(len(x), device=x.device)
        for batch in zip(views(order).split(size), y[order].split(size), strict=True):
            mixed = _mixed(work, *batch)
        return mixed

    return epoch


def compiled(work: Workload, x: torch.Tensor, y: torch.Tensor) -> Peer:
    padded = torch.nn.functional.pad(x, [work.padding] * 4)
    position, every = (torch.arange(n, device=x.device) for n in (work.side, len(x)))

    def graph(rows: torch.Tensor, lam: torch.Tensor) -> Any:
        top, left, flips, *box = _draws(work, len(rows), padded.shape[2] - work.side)
        lines = top[:, None] + position
        columns = left[:, None] + torch.where(flips[:, None], work.side - 1 - position, position)
        batch = padded[
            rows[:, None, None, None],
            torch.arange(3, device=x.device)[:, None, None],
            lines[:, None, :, None],
            columns[:, None, None, :],
        ]
        batch = (batch.float() - 255 * MEAN[0]) / (255 * STD[0])
        batch = batch.masked_fill(_erased(work, *box), 0) if box else batch
        return _mixed(work, batch, y[rows], lam)

    torch.compiler.reset()
    fused = torch.compile(graph, fullgraph=True, dynamic=False)
    return lambda rows: fused(
        every if isinstance(rows, slice) else rows, torch.tensor(np.random.beta(1, 1)).float()
    )


def with_kornia(work: Workload, x: torch.Tensor, y: torch.Tensor) -> Peer:
    from kornia import augmentation

    steps = [augmentation.RandomCrop((work.side,) * 2, work.padding or None)]
    steps += [augmentation.RandomHorizontalFlip()]
    steps += [augmentation.Normalize(255 * MEAN[0], 255 * STD[0])]
    steps += [augmentation.RandomErasing(p=ERASE_PROB)] * work.erases
    transform = torch.nn.Sequential(*steps)
    return lambda rows: _mixed(work, transform(x[rows].float()), y[rows])


def peers(work: Workload, x: torch.Tensor, y: torch.Tensor) -> dict[str, Peer]:
    makers = {"batched torch": batched, "torch.compile": compiled}
    if work.device == "cpu":
        makers["torchvision by sample"] = per_sample
    if find_spec("kornia"):
        makers["kornia"] = with_kornia
    return {name: make(work, x, y) for name, make in makers.items()}
