"""The recipe of "mixup: Beyond Empirical Risk Minimization", under its customary names."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch

from ..batch import shorthand
from ..batch.program import check_batch
from ..compat import eager
from ..draw import as_in_paper, seeding
from ..draw.rates import Rates
from ..options import Options

_OPTIONS, _RATES = Options(targets="pair"), Rates()


@eager
def mixup_data(
    x: torch.Tensor, y: torch.Tensor, alpha: float = 1.0, use_cuda: bool | None = None
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, float]:
    """Return `mixed_x, y_a, y_b, lam`, with partners from a plain random permutation.

    lam is 1 if `alpha <= 0`. Draws follow `np.random.seed`. `use_cuda` is accepted and not needed:
    the results are on x's device.
    """
    if not isinstance(alpha, Real) or not math.isfinite(alpha):
        raise ValueError(f"alpha must be a finite number, got {alpha!r}")
    if y is None:
        raise TypeError("y must be the batch's labels, got None; without any, use fastmix.Mixup")
    schema, leaves = shorthand.of_call(None, x, y)
    program, arrays = check_batch(_OPTIONS, schema, leaves, _RATES)
    plan = as_in_paper(alpha, seeding.from_numpy(), program.frame.size)
    mixed, (y_a, y_b, _) = schema.rebuild(program.run(plan, arrays))
    return mixed, y_a, y_b, plan.lam.item(0) if program.frame.size else 1.0


def mixup_criterion(
    criterion: Callable[[Any, Any], torch.Tensor], pred: Any, y_a: Any, y_b: Any, lam: Any
) -> torch.Tensor:
    """`lam * criterion(pred, y_a) + (1 - lam) * criterion(pred, y_b)`.

    With a lam for each sample or pixel the criterion must be unreduced, and so is the result.
    """
    if not getattr(lam, "ndim", 0) and not torch.is_tensor(lam) and not 0 <= lam <= 1:
        raise ValueError(f"lam must be from 0 to 1, got {lam!r}")
    loss_a, loss_b = criterion(pred, y_a), criterion(pred, y_b)
    if getattr(lam, "ndim", 0):
        lam = _weights_for(loss_a, torch.as_tensor(lam, device=loss_a.device))
    return lam * loss_a + (1 - lam) * loss_b


def _weights_for(loss: torch.Tensor, lam: torch.Tensor) -> torch.Tensor:
    weights = lam
    if lam.ndim == 1:
        weights = lam.reshape(-1, *[1] * (loss.ndim - 1))
    elif lam.ndim == loss.ndim + 1:  # The loss has summed over the classes.
        weights = lam.squeeze(1)
    pairs = zip(weights.shape, loss.shape, strict=False)
    fits = weights.ndim == loss.ndim and all(mine in (1, theirs) for mine, theirs in pairs)
    if not fits or len(weights) != len(loss):
        raise ValueError(
            f"lam has shape {tuple(lam.shape)}, so the criterion must give a loss for each of its "
            f"entries, got shape {tuple(loss.shape)}; use reduction='none' and take the mean of "
            "the result"
        )
    return weights


def mixup_accuracy(pred: torch.Tensor, y_a: Any, y_b: Any, lam: Any) -> torch.Tensor:
    """The share of right predictions, where each label counts by its weight.

    `pred` holds class scores on axis 1, and the labels are ids.
    """
    if pred.ndim < 2 or pred.shape[1] < 2:
        raise ValueError(
            f"pred must have a score for each class on axis 1, got {tuple(pred.shape)}"
        )
    guess = pred.argmax(dim=1)
    for y in (y_a, y_b):
        if y.numel() != guess.numel():
            raise ValueError(
                f"expected class ids of shape {tuple(guess.shape)}, got {tuple(y.shape)}"
            )
    return mixup_criterion(
        lambda g, y: (g == y.reshape(g.shape)).float(), guess, y_a, y_b, lam
    ).mean()
