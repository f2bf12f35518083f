"""All policy: who is mixed, with whom and where, and how each sample is seen."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..options import Options
from ..plan.data import Frame, PlanData, as_lam, each_row
from ..plan.views import Views
from . import pairing, regions
from .rates import Rates


def draw(
    options: Options,
    rates: Rates,
    rng: np.random.Generator,
    frame: Frame,
    seen: Views | None,
    choices: Callable[[], Any] | None = None,
) -> PlanData:
    """A step's plan. `seen` are its views, which are drawn first.

    For a `cut` that is drawn from the batch, `choices()` gives its classes or its instances.
    """
    size, extent, _, second, cell = frame
    if not (rates.enabled and rates.mixes) or size < (1 if second else 2):
        return unmixed(size, extent, seen)
    count = size if options.per == "sample" else None
    skipped = None if rates.prob == 1 else np.atleast_1d(rng.random(count) >= rates.prob)
    if skipped is not None and skipped.all():
        return unmixed(size, extent, seen)

    grid = extent if cell == 1 else tuple(side // cell for side in extent)
    sources = min(options.sources, size + second)
    if choices is None:
        region = regions.draw(options, rates, rng, count, grid, sources, None)
        partner, cycles = pairing.draw(options.pairing, rng, size)
    else:
        partner, cycles = pairing.draw(options.pairing, rng, size)
        region = regions.draw(
            options, rates, rng, count, grid, sources, lambda: (choices(), partner, cell)
        )
    if cell > 1:
        region = regions.in_pixels(region, cell)
    if size % 2 and options.pairing == "flip" and not second:
        middle = np.arange(size) == size // 2
        skipped = middle if skipped is None else skipped | middle
    if region.lam.ndim == 2:
        partner = pairing.followers(partner, region.lam.shape[1] - 1)
    if skipped is not None and skipped.any():
        region, cycles = regions.with_blends(region, skipped, as_lam(1.0)), None
        partner[skipped] = np.flatnonzero(skipped).reshape(-1, *[1] * (partner.ndim - 1))
    lam, box, mask, shift = region
    plan = PlanData(partner, each_row(lam, size), each_row(box, size), extent, cycles, seen)
    if mask is not None or shift is not None:
        plan.mask, plan.shift = each_row(mask, size), each_row(shift, size)
    return plan


def why_not_cut(options: Options, frame: Frame, has_choices: bool) -> str:
    """Empty if the mixer's `cut` can be drawn for such a batch."""
    if options.cut == "mosaic" and len(frame.extent) < 2:
        return "cut='mosaic' needs an input with the axes H and W; check layout=, or use cut='box'"
    if options.cut == "classes" and not has_choices:
        return (
            "cut='classes' is drawn from the batch's class masks; give those the rule 'mask' in "
            "fields= and let the call draw, with return_plan=True if need be"
        )
    if options.cut == "instances" and not has_choices:
        return (
            "cut='instances' is drawn from the batch's instance masks; give it objects with "
            "'masks', and let the call draw, with return_plan=True if need be"
        )
    return ""


def unmixed(size: int, extent: tuple[int, ...], seen: Views | None = None) -> PlanData:
    return PlanData(np.arange(size), each_row(as_lam(1.0), size), None, extent, None, seen)


def as_in_paper(alpha: float, rng: np.random.Generator, size: int) -> PlanData:
    """One lam and a plain permutation, in which a sample may be its own partner."""
    if alpha <= 0 or size < 2:
        return unmixed(size, ())
    lam = each_row(as_lam(rng.beta(alpha, alpha)), size)
    return PlanData(rng.permutation(size), lam)
