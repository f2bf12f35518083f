"""What a trained network does away from its training points."""

from __future__ import annotations

import numpy as np
import torch
from torch import nn

from fastmix import Mixup, Plan

from .data import Data
from .settings import Outcome, Probe
from .training import predict

LAMS = np.linspace(0, 1, 11)
REACH = 2.5  # The boundary is mapped from -REACH to REACH on both axes.
_CELLS = 48


def between(probe: Probe, data: Data, network: nn.Module) -> Outcome:
    """Along lines between training points: how often the prediction is neither end's class, and
    the norm of the gradient of the predicted class's probability with respect to the input."""
    network.eval()
    mix = Mixup(data.classes, targets="pair", seed=0)
    x, y = data.x[: probe.samples], data.y[: probe.samples]
    partner = mix.draw(x.shape).partner
    misses, norms = [], []
    for lam in LAMS:
        mixed, (y_a, y_b, _) = mix(x, y, plan=Plan(partner, lam))
        guesses, lengths = [], []
        for part in mixed.split(256):
            part = part.detach().requires_grad_()
            confidence, guess = network(part).softmax(1).max(1)
            (gradient,) = torch.autograd.grad(confidence.sum(), part)
            guesses.append(guess)
            lengths.append(gradient.flatten(1).norm(dim=1))
        guess = torch.cat(guesses)
        misses.append(100 * ((guess != y_a) & (guess != y_b)).float().mean().item())
        norms.append(torch.cat(lengths).mean().item())
    return {
        "miss": float(np.mean(misses[1:-1])),
        "norm": float(np.mean(norms[1:-1])),
        "misses": misses,
        "norms": norms,
    }


def boundary(data: Data, network: nn.Module) -> Outcome:
    """Class 1's probability over the plane, and the percentage of it between 0.1 and 0.9."""
    axis = torch.linspace(-REACH, REACH, _CELLS, device=data.x.device)
    chance = predict(network, torch.cartesian_prod(axis, axis)).softmax(1)[:, 1]
    return {
        "unsure": 100 * ((chance - 0.5).abs() < 0.4).float().mean().item(),
        "picture": {
            "percent": (100 * chance).round().int().reshape(_CELLS, _CELLS).T.tolist(),
            "x": data.x.double().round(decimals=2).tolist(),
            "y": data.y.tolist(),
        },
    }
