"""Instance masks in torchvision, sample by sample, with boxes drawn tight as fastmix has them."""

from collections.abc import Callable
from typing import Any

import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from .workloads import Workload


def _tight(masks: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
    """Drops the empty ones. It is many times as fast as torchvision's `masks_to_boxes`."""
    rows, columns = masks.amax(2), masks.amax(1)
    starts = [has.argmax(1) for has in (columns, rows)]
    stops = [has.shape[1] - has.flip(1).argmax(1) for has in (columns, rows)]
    boxes, stays = torch.stack(starts + stops, 1).float(), rows.amax(1) > 0
    if stays.all():
        return {"boxes": boxes, "masks": masks, "labels": labels}
    return {"boxes": boxes[stays], "masks": masks[stays], "labels": labels[stays]}


def _viewed(work: Workload, targets: list[Any]) -> Callable[..., Any]:
    transform = v2.Compose([v2.RandomCrop(work.side), v2.RandomHorizontalFlip()])

    def one(x: torch.Tensor, i: int) -> Any:
        image, masks = transform(tv_tensors.Image(x[i]), tv_tensors.Mask(targets[i]["masks"]))
        return image, _tight(masks.as_subclass(torch.Tensor).contiguous(), targets[i]["labels"]), 1

    return one


def _pasted(targets: list[Any]) -> Callable[..., Any]:
    def one(x: torch.Tensor, i: int) -> Any:
        own, theirs = targets[i], targets[i - 1]
        chosen = torch.randperm(len(theirs["masks"]))[: (len(theirs["masks"]) + 1) // 2]
        new = theirs["masks"][chosen]
        shows = new.amax(0) if len(new) else torch.zeros_like(x[i, 0])
        hidden = 1 - shows
        masks = torch.cat([own["masks"] * hidden, new])
        labels = torch.cat([own["labels"], theirs["labels"][chosen]])
        lam = hidden.count_nonzero() / hidden.numel()
        return (x[i] * hidden).addcmul_(x[i - 1], shows), _tight(masks, labels), lam

    return one


def step(work: Workload, targets: list[Any]) -> Callable[[torch.Tensor, torch.Tensor], Any]:
    one = _pasted(targets) if work.mixes else _viewed(work, targets)

    def whole_batch(x: torch.Tensor, y: torch.Tensor) -> Any:
        images, made, lams = zip(*(one(x, i) for i in range(len(x))), strict=True)
        rows = torch.nn.functional.one_hot(y, work.classes).float()
        return (
            torch.stack(images),
            rows.roll(1, 0).lerp_(rows, torch.tensor(lams).float()[:, None]),
            made,
        )

    return whole_batch
