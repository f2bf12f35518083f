"""Batches with more fields than an image and a label, and the same work in plain torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timm.data.mixup import cutmix_bbox_and_lam

from .workloads import Workload

_MEAN_OBJECTS = 7  # As in COCO.


def third_field(work: Workload) -> Any:
    if work.field == "mask":
        return work.masks()
    rng, (height, width), targets = np.random.default_rng(0), work.shape[2:], []
    for count in rng.poisson(_MEAN_OBJECTS, work.shape[0]):
        corners = rng.random((count, 2, 2), np.float32) * np.float32([width, height])
        corners = np.sort(corners, axis=1).reshape(-1, 4)
        labels = torch.from_numpy(rng.integers(80, size=count))
        targets.append({"boxes": torch.from_numpy(corners), "labels": labels})
        if work.field == "instances":
            targets[-1]["masks"] = _ellipses(targets[-1]["boxes"], height, width)
    return targets


def _ellipses(boxes: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """One in each box. They cover 9% of an image on average."""
    left, top, right, bottom = boxes.T[..., None, None]
    x = (2 * torch.arange(width) - left - right) / (right - left)
    y = (2 * torch.arange(height)[:, None] - top - bottom) / (bottom - top)
    return (x**2 + y**2 <= 1).to(torch.uint8)


def _area(boxes: torch.Tensor) -> torch.Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=0).prod(1)


def _cut_objects(targets: list[Any], partners: list[int], rectangle: list[int]) -> list[Any]:
    """All samples' boxes at once, since they share the rectangle."""
    counts = [len(target["boxes"]) for target in targets]
    boxes, labels = (torch.cat([target[key] for target in targets]) for key in ("boxes", "labels"))
    corners = torch.tensor(rectangle, dtype=boxes.dtype)
    overlap = torch.cat([boxes[:, :2].maximum(corners[:2]), boxes[:, 2:].minimum(corners[2:])], 1)
    covered, reaches, rest = _area(overlap), overlap == boxes, boxes.clone()
    for along, across in ((0, 1), (1, 0)):
        spans = (covered > 0) & reaches[:, across] & reaches[:, across + 2]
        for side, opposite in ((along, along + 2), (along + 2, along)):
            rest[:, side] = torch.where(
                spans & reaches[:, side], overlap[:, opposite], boxes[:, side]
            )
    share = covered / _area(boxes)
    own, theirs = (
        [(b[keep], y[keep]) for b, y, keep in zip(*(t.split(counts) for t in parts), strict=True)]
        for parts in ((rest, labels, share <= 0.75), (overlap, labels, share >= 0.25))
    )
    return [_joined(own[i], theirs[j], 1.0, 1.0) for i, j in enumerate(partners)]


def _joined(own: Any, theirs: Any, own_weight: float, their_weight: float) -> dict[str, Any]:
    weights = torch.tensor([own_weight] * len(own[1]) + [their_weight] * len(theirs[1]))
    boxes, labels = map(torch.cat, zip(own, theirs, strict=True))
    return {"boxes": boxes, "labels": labels, "weight": weights}


def naive(work: Workload, third: Any) -> Callable[[torch.Tensor, torch.Tensor], Any]:
    def step(x: torch.Tensor, y: torch.Tensor) -> Any:
        index, lam = torch.randperm(len(x)), np.random.beta(1, 1)
        partners, index = index.tolist(), index.to(x.device, non_blocking=True)
        if not work.cutmix:
            x, pairs = x[index].lerp_(x, lam), [(t["boxes"], t["labels"]) for t in third]
            made = [_joined(pairs[i], pairs[j], lam, 1 - lam) for i, j in enumerate(partners)]
        else:
            (top, bottom, left, right), lam = cutmix_bbox_and_lam(x.shape, lam)
            box, x = (..., slice(top, bottom), slice(left, right)), x.clone()
            x[box] = x[box][index]
            if work.field == "mask":
                made = third.clone()
                made[box] = made[box][index]
            else:
                made = _cut_objects(third, partners, [left, top, right, bottom])
        rows = torch.nn.functional.one_hot(y, work.classes).float()
        return x, rows[index].lerp_(rows, lam), made

    return step
