"""Train on an image folder with DeiT's recipe: mixup 0.8, CutMix 1, erasing 0.25, smoothing 0.1.

    torchrun --nproc-per-node=8 examples/imagenet.py FOLDER --pipeline dataloader
    torchrun --nproc-per-node=8 examples/imagenet.py FOLDER --pipeline dali

FOLDER has a subfolder for each class. Images stay uint8 until one pass flips, normalises, erases
and mixes them.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import fastmix
import fastmix.torch

Epochs = Callable[[int], Iterable[Any]]


def with_dataloader(args: argparse.Namespace, mix: fastmix.Mixup, device: torch.device) -> Epochs:
    crop = v2.RandomResizedCrop(args.size)
    data = ImageFolder(args.folder, crop)
    sampler: DistributedSampler[Any] = DistributedSampler(data)
    loader = DataLoader(
        data,
        args.batch_size,
        sampler=sampler,
        num_workers=args.workers,
        pin_memory=device.type == "cuda",
        collate_fn=fastmix.torch.Collate(mix, device=device),
    )

    def epoch(number: int) -> Iterable[Any]:
        sampler.set_epoch(number)
        return loader

    return epoch


def with_dali(args: argparse.Namespace, mix: fastmix.Mixup, device: torch.device) -> Epochs:
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    import fastmix.dali

    @pipeline_def(
        batch_size=args.batch_size, num_threads=max(args.workers, 1), device_id=device.index
    )
    def pipeline() -> Any:
        shard = {"shard_id": distributed.get_rank(), "num_shards": distributed.get_world_size()}
        files, labels = fn.readers.file(
            file_root=args.folder, shuffle_after_epoch=True, name="reader", **shard
        )
        images = fn.decoders.image(files, device="mixed" if device.type == "cuda" else "cpu")
        images = fn.random_resized_crop(images, size=args.size)
        return fastmix.dali.mixup(images, labels, mix)

    batches = DALIGenericIterator(pipeline(), ["x", "y"], reader_name="reader", auto_reset=True)
    # DALI gives channels-last memory as NHWC; the permutation copies nothing.
    return lambda number: ((batch["x"].permute(0, 3, 1, 2), batch["y"]) for (batch,) in batches)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("--pipeline", choices=["dataloader", "dali"], default="dataloader")
    parser.add_argument("--model", default="deit_small_patch16_224", help="any of timm's")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=128, help="for each rank")
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--unmixed-epochs", type=int, default=10, help="at the end")
    parser.add_argument("--save", type=Path, help="a new file for the trained weights")
    args = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start this script with torchrun")
    if args.save and args.save.exists():
        parser.error(f"{args.save} exists; name a new file")
    return args


def main() -> None:
    args, gpu = parse(), torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if gpu else "cpu")
    if gpu:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if gpu else "gloo")

    classes = sum(path.is_dir() for path in Path(args.folder).iterdir())
    dtype = torch.bfloat16 if gpu and args.pipeline == "dataloader" else torch.float32
    mix = fastmix.Mixup(
        classes,
        alpha=0.8,
        cutmix_alpha=1.0,
        label_smoothing=0.1,
        mirror="W",
        erase=fastmix.Erase(0.25, scale=(0.02, 1 / 3), value="random"),
        normalize=fastmix.Normalize(
            IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, dtype, channels_last=True
        ),
        seed=0,  # The same on every rank, whose draws differ all the same.
    )
    batches = (with_dali if args.pipeline == "dali" else with_dataloader)(args, mix, device)

    net = timm.create_model(args.model, num_classes=classes)
    model = torch.nn.parallel.DistributedDataParallel(
        net.to(device, memory_format=torch.channels_last)
    )
    rate = 5e-4 * args.batch_size * distributed.get_world_size() / 512
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    for epoch in range(args.epochs):
        mix.enabled = epoch < args.epochs - args.unmixed_epochs
        losses = []
        for images, targets in batches(epoch):
            with torch.autocast(device.type, torch.bfloat16, enabled=gpu):
                loss = torch.nn.functional.cross_entropy(model(images), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        schedule.step()
        if distributed.get_rank() == 0:
            mixing = "on" if mix.enabled else "off"
            print(
                f"epoch {epoch}: loss {torch.stack(losses).mean():.3f}, mixing {mixing}", flush=True
            )
    if args.save and distributed.get_rank() == 0:
        torch.save(net.state_dict(), args.save)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
