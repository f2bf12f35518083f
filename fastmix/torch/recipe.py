"""The recipe of "mixup: Beyond Empirical Risk Minimization", under its customary names."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch

from .. import seeding
from ..call import Call
from ..eager import eager
from ..options import Options


@lru_cache(16)
def _options(alpha: float) -> Options:
    return Options(alpha=max(alpha, 0), targets="pair", self_pairs=True)


@eager
def mixup_data(
    x: torch.Tensor, y: torch.Tensor, alpha: float = 1.0, use_cuda: bool | None = None
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, float]:
    """Return `mixed_x, y_a, y_b, lam`, with partners from a plain random permutation.

    lam is 1 if `alpha <= 0`. Draws follow `np.random.seed`. `use_cuda` is accepted and not needed:
    the results are on x's device.
    """
    call = Call(_options(alpha), seeding.from_numpy, x, y)
    plan = call.plan()
    mixed, (y_a, y_b, _) = call.run(plan)
    return mixed, y_a, y_b, plan._lam.item()


def mixup_criterion(
    criterion: Callable[[Any, Any], torch.Tensor], pred: Any, y_a: Any, y_b: Any, lam: Any
) -> torch.Tensor:
    """`lam * criterion(pred, y_a) + (1 - lam) * criterion(pred, y_b)`.

    With a lam for each sample the criterion must be unreduced, and so is the result.
    """
    loss_a, loss_b = criterion(pred, y_a), criterion(pred, y_b)
    if getattr(lam, "ndim", 0):
        if loss_a.shape[:1] != lam.shape:
            raise ValueError(
                f"lam has shape {tuple(lam.shape)}, so the criterion must give a loss for each "
                f"sample, got shape {tuple(loss_a.shape)}; use reduction='none' and take the mean "
                "of the result"
            )
        lam = torch.as_tensor(lam, device=loss_a.device).reshape(-1, *[1] * (loss_a.ndim - 1))
    return lam * loss_a + (1 - lam) * loss_b


def mixup_accuracy(pred: torch.Tensor, y_a: Any, y_b: Any, lam: Any) -> torch.Tensor:
    """The share of right predictions, where each label counts by its weight.

    `pred` holds class scores on axis 1, and the labels are ids.
    """
    if pred.ndim < 2 or pred.shape[1] < 2:
        raise ValueError(
            f"pred must have a score for each class on axis 1, got {tuple(pred.shape)}"
        )
    guess = pred.argmax(dim=1)
    return mixup_criterion(
        lambda g, y: (g == y.reshape(g.shape)).float(), guess, y_a, y_b, lam
    ).mean()
