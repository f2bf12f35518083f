"""Every variant of the study, written with `Mixup` and `Plan`."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from fastmix import Mixup, Plan

from .settings import Training

Batch = tuple[Tensor, Tensor]


class Method:
    """Turns a batch and its labels into what the network trains on, with dense targets."""

    def __init__(self, run: Training, classes: int | None, seed: int) -> None:
        self._run = run
        self._rng = np.random.default_rng(seed)
        self._mix = Mixup(
            classes, run.alpha, targets=run.targets, label_smoothing=run.smoothing, seed=seed
        )

    def __call__(self, x: Tensor, y: Tensor, partners: Batch | None = None) -> Batch:
        """Row i of `partners`, if given, is sample i's partner."""
        if self._run.noise:
            x = x + self._run.noise * torch.randn_like(x)
        if self._run.weights == "dirichlet":
            return self._three(x, y)
        plan = self._mix.draw(x.shape)
        if self._run.weights == "half":
            # SamplePairing: on this tie, targets="nearest" keeps the first label.
            plan = Plan(np.roll(np.arange(len(x)), 1), 0.5)
        if partners is not None:
            plan = Plan(np.arange(len(x)), plan.lam)
        return self._mix(x, y, plan=plan, other=partners)

    def _three(self, x: Tensor, y: Tensor) -> Batch:
        """`u*a + v*b + w*c` in two passes. The batch is shuffled, so the next rows are random."""
        u, v, w = self._rng.dirichlet([self._run.alpha] * 3)
        rows = np.arange(len(x))
        dense = self._mix(x, y, plan=Plan(rows, 1.0))
        two = self._mix(x, y, plan=Plan(np.roll(rows, 1), u / (u + v)))
        return self._mix(*two, plan=Plan(np.roll(rows, 2), 1 - w), other=dense)
