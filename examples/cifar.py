"""The mixup paper's CIFAR-10 recipe: PreAct ResNet-18, pad 4, crop, flip, alpha 1, 200 epochs.

    python examples/cifar.py FOLDER            # with mixup
    python examples/cifar.py FOLDER --alpha 0  # without

FOLDER is cifar-10-batches-bin, the binary version of CIFAR-10 by Alex Krizhevsky, Vinod Nair and
Geoffrey Hinton: https://www.cs.toronto.edu/~kriz/cifar.html
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

import fastmix

MEAN, STD = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)
GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"


def read(folder: Path, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each record is a label and then 3x32x32 pixels. The images stay where they lie."""
    records = np.concatenate(
        [np.fromfile(folder / name, np.uint8).reshape(-1, 3073) for name in names]
    )
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0].astype(np.int64)


def loaders(folder: Path, alpha: float, batch_size: int) -> tuple[fastmix.Batches, fastmix.Batches]:
    normalize = fastmix.Normalize(MEAN, STD, "bfloat16" if GPU else "float32", channels_last=True)
    mix = fastmix.Mixup(
        10, alpha, crop=fastmix.Crop(32, padding=4), mirror="W", normalize=normalize
    )
    train = read(folder, [f"data_batch_{number}.bin" for number in range(1, 6)])
    test = read(folder, ["test_batch.bin"])
    return (
        fastmix.Batches(train, mix, batch_size, drop_last=True, device=DEVICE),
        fastmix.Batches(test, mix.for_eval(), 500, shuffle=False, device=DEVICE),
    )


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.activate = nn.Sequential(nn.BatchNorm2d(before), nn.ReLU())
        self.residual = nn.Sequential(
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(),
            nn.Conv2d(after, after, 3, 1, 1, bias=False),
        )
        self.shortcut = nn.Conv2d(before, after, 1, stride, bias=False) if stride > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.activate(x)
        return self.residual(active) + (x if self.shortcut is None else self.shortcut(active))


def preact_resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = nn.Conv2d(3, 64, 3, 1, 1, bias=False)
    head = nn.BatchNorm2d(512), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)
    model = nn.Sequential(stem, *map(Block, widths, widths[1:]), *head)
    return model.to(DEVICE, memory_format=torch.channels_last)


def make_optimizer(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=1e-4, fused=True)


def steps(model: Any, optimizer: torch.optim.Optimizer, batches: Iterable[Any]) -> Iterator[Tensor]:
    """Each step's loss, which stays on the device so that nothing waits for it."""
    model.train()
    for images, targets in batches:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
            loss = nn.functional.cross_entropy(model(images), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.detach()


@torch.no_grad()
def error(model: nn.Module, batches: Iterable[Any]) -> float:
    model.eval()
    with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
        wrong = [model(images).argmax(1) != targets.argmax(1) for images, targets in batches]
    return torch.cat(wrong).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--alpha", type=float, default=1.0)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not (args.folder / "test_batch.bin").is_file():
        parser.error(f"{args.folder} has no test_batch.bin; name the folder cifar-10-batches-bin")

    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = True
    train, test = loaders(args.folder, args.alpha, args.batch_size)
    model = preact_resnet18()
    # At this size a step is bound by its launches, which CUDA graphs take away.
    fast = torch.compile(model, mode="reduce-overhead") if GPU else model
    optimizer = make_optimizer(model)
    drops = [-(-args.epochs // 2), -(-args.epochs * 3 // 4)]
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, drops, 0.1)
    for epoch in range(1, args.epochs + 1):
        progress = tqdm(train, f"epoch {epoch}/{args.epochs}", leave=False)
        loss = torch.stack(list(steps(fast, optimizer, progress))).mean()
        schedule.step()
        print(f"epoch {epoch}: loss {loss:.3f}, test error {error(model, test):.2%}", flush=True)


if __name__ == "__main__":
    main()
