"""A GAN in the plane whose discriminator trains on mixes of real and generated points."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as logistic_loss

from fastmix import Mixup

from .networks import mlp
from .settings import Gan, Outcome

SPREAD = 0.05  # Each mode's standard deviation.
_LATENT = 8
_CHECKS = 20
_CHECK_POINTS = 2000
_PICTURE_POINTS = 200


def modes(shape: str) -> Tensor:
    """8 centres on a ring, or 25 on a grid."""
    if shape == "ring":
        angles = torch.arange(8) * torch.pi / 4
        return 2 * torch.stack([angles.cos(), angles.sin()], 1)
    return torch.cartesian_prod(*[torch.arange(-2.0, 3.0)] * 2)


def train_gan(run: Gan) -> Outcome:
    """Scores are means over ten checks in the second half, so that swinging about counts."""
    torch.manual_seed(run.seed)
    centres = modes(run.shape)
    generator, critic = mlp(_LATENT, run.width, 2), mlp(2, run.width, 1)
    optimisers = {
        network: torch.optim.Adam(network.parameters(), run.rate, (0.5, 0.999), fused=True)
        for network in (generator, critic)
    }
    mix = Mixup(alpha=run.alpha, per="sample", seed=run.seed)
    ones, zeros = torch.ones(run.batch, 1), torch.zeros(run.batch, 1)

    def real(count: int) -> Tensor:
        return centres[torch.randint(len(centres), (count,))] + SPREAD * torch.randn(count, 2)

    def descend(network: torch.nn.Module, loss: Tensor) -> None:
        network.zero_grad()
        loss.backward(inputs=list(network.parameters()))
        optimisers[network].step()

    reference, latents = real(_CHECK_POINTS), torch.randn(_CHECK_POINTS, _LATENT)
    checks = np.linspace(0, run.steps, _CHECKS + 1)[1:].round().astype(int).tolist()
    clouds = {}
    for step in range(1, run.steps + 1):
        fake = generator(torch.randn(run.batch, _LATENT))
        sides = (real(run.batch), ones), (fake.detach(), zeros)
        # Each side is mixed with the other, so at alpha 0 this is the plain GAN's batch.
        halves = mix(*sides[0], other=sides[1]), mix(*sides[1], other=sides[0])
        points, realness = (torch.cat(parts) for parts in zip(*halves, strict=True))
        descend(critic, logistic_loss(critic(points), realness))
        descend(generator, logistic_loss(critic(fake), ones))
        if step in checks:
            clouds[step] = generator(latents).detach()

    scores = [score(clouds[step], reference, centres) for step in checks[_CHECKS // 2 :]]
    outcome: Outcome = {name: float(np.mean([s[name] for s in scores])) for name in scores[0]}
    outcome["picture"] = {
        str(step): clouds[step][:_PICTURE_POINTS].double().round(decimals=2).tolist()
        for step in (checks[1], checks[_CHECKS // 2 - 1], checks[-1])
    }
    return outcome


def score(points: Tensor, reference: Tensor, centres: Tensor) -> dict[str, float]:
    """A point is on a mode within three deviations; a mode is covered by a tenth of its share."""
    distance, nearest = torch.cdist(points, centres).min(1)
    close = distance < 3 * SPREAD
    counts = nearest[close].bincount(minlength=len(centres))
    angles = torch.arange(32) * torch.pi / 32
    directions = torch.stack([angles.cos(), angles.sin()])
    ours, theirs = ((cloud @ directions).sort(0).values for cloud in (points, reference))
    return {
        "distance": (ours - theirs).abs().mean().item(),  # Sliced Wasserstein.
        "modes": (counts >= len(points) / len(centres) / 10).sum().item(),
        "close": 100 * close.float().mean().item(),
    }
