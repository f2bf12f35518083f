"""All policy: who is mixed, with whom and where, and how each sample is seen."""

import sys

import numpy as np

from ..options import Options
from ..plan import Frame, PlanData, as_lam, each_row
from ..views import Views
from . import pairing, regions, views
from .rates import Rates


def draw(
    options: Options,
    rates: Rates,
    rng: np.random.Generator,
    frame: Frame,
    seen: Views | None = None,
) -> PlanData:
    """A step's plan. `seen` are its views, if they have been drawn already."""
    refuse_in_backward()
    if seen is None and options.has_views:  # First, so that they do not depend on the rates.
        seen = views.draw(options, rng, frame)
    size, extent, _, second, cell = frame
    if not (rates.enabled and rates.mixes) or size < (1 if second else 2):
        return unmixed(size, extent, seen)
    count = size if options.per == "sample" else None
    skipped = None if rates.prob == 1 else np.atleast_1d(rng.random(count) >= rates.prob)
    if skipped is not None and skipped.all():
        return unmixed(size, extent, seen)

    grid = extent if cell == 1 else tuple(side // cell for side in extent)
    lam, box = regions.draw(options, rates, rng, count, grid)
    if box is not None and cell > 1:
        box *= cell
    partner, cycles = pairing.draw(options.pairing, rng, size)
    if size % 2 and options.pairing == "flip" and not second:
        middle = np.arange(size) == size // 2
        skipped = middle if skipped is None else skipped | middle
    if skipped is not None and skipped.any():
        partner, cycles = np.where(skipped, np.arange(size), partner), None
        lam = np.where(skipped, np.float32(1), lam)
        box = None if box is None else np.where(skipped[:, None, None], np.int32(0), box)
    return PlanData(partner, each_row(lam, size), each_row(box, size), extent, cycles, seen)


def unmixed(size: int, extent: tuple[int, ...], seen: Views | None = None) -> PlanData:
    return PlanData(np.arange(size), each_row(as_lam(1.0), size), None, extent, None, seen)


def as_in_paper(alpha: float, rng: np.random.Generator, size: int) -> PlanData:
    """One lam and a plain permutation, in which a sample may be its own partner."""
    refuse_in_backward()
    if alpha <= 0 or size < 2:
        return unmixed(size, ())
    lam = each_row(as_lam(rng.beta(alpha, alpha)), size)
    return PlanData(rng.permutation(size), lam)


def refuse_in_backward() -> None:
    compat = sys.modules.get("fastmix.compat.torch")  # Which `eager` imports once torch is in use.
    if compat is not None and compat.in_backward():
        raise RuntimeError(
            "a plan is being drawn during the backward pass, as activation checkpointing does, and "
            "would differ from the forward pass's; mix outside the checkpointed function, or draw "
            "there with mix.draw and pass plan="
        )
