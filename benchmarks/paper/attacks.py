"""FGSM and iterated FGSM, white box and black box."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .data import Data
from .settings import Outcome, Probe
from .training import error


def fgsm(network: nn.Module, x: Tensor, y: Tensor, radius: float, steps: int) -> Tensor:
    """Steps of `radius / steps` up the loss, so that no pixel moves by more than `radius`."""
    network.eval()
    parts = []
    for images, labels in zip(x.split(256), y.split(256), strict=True):
        for _ in range(steps):
            images = images.detach().requires_grad_()
            # In float32 a confident network's own class gets a gradient of exactly 0, which
            # would pass for robustness.
            loss = nn.functional.cross_entropy(network(images).double(), labels, reduction="sum")
            (gradient,) = torch.autograd.grad(loss, images)
            images = (images.detach() + radius / steps * gradient.sign()).clamp(0, 1)
        parts.append(images)
    return torch.cat(parts)


def attack(probe: Probe, data: Data, target: nn.Module, source: nn.Module) -> Outcome:
    """The target's error on examples made on itself (white box) and on `source` (black box)."""
    x, y = data.test_x[: probe.samples], data.test_y[: probe.samples]
    outcome = {"no attack": error(target, x, y)}
    for box, network in (("white", target), ("black", source)):
        for name, steps in (("FGSM", 1), ("I-FGSM", probe.iterations)):
            for radius in probe.radii:
                examples = fgsm(network, x, y, radius / 255, steps)
                outcome[f"{box} box, {name}, {radius}/255"] = error(target, examples, y)
    return outcome
