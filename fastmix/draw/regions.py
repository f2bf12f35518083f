"""Where a partner shows, and how much: a blend, or a box."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..options import Options
from ..plan import as_lam, share_outside
from .rates import Rates

# One draw for a batch works on Python numbers, ten times quicker than on arrays of one element.
_SCALARS = SimpleNamespace(floor=math.floor, maximum=max, minimum=min)


def draw(
    options: Options,
    rates: Rates,
    rng: np.random.Generator,
    count: int | None,
    extent: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray | None]:
    """lam, and the boxes if any row cuts: `count` rows of each, or one if it is None."""
    cuts: Any = rates.cutmix_alpha > 0
    if cuts and rates.alpha:
        cuts = rng.random(count) < options.switch_prob
    blended = 1 if cuts is True else rng.beta(rates.alpha, rates.alpha, count)
    if cuts is False:
        return as_lam(blended), None

    xp: Any = _SCALARS if count is None else np
    side = (1 - rng.beta(rates.cutmix_alpha, rates.cutmix_alpha, count)) ** (1 / len(extent))
    ranges = [_range(xp, size, side, rng.random(count)) for size in extent]
    lam = share_outside([stop - start for start, stop in ranges], extent)
    if count is None:
        return as_lam(lam), np.array([ranges], np.int32)
    box = np.where(cuts, np.array(ranges, np.int32), 0).transpose(2, 0, 1).copy()
    return as_lam(np.where(cuts, lam, blended)), box


def _range(xp: Any, size: int, side: Any, centre: Any) -> tuple[Any, Any]:
    """A box's start and stop on one axis, clipped. `side` and `centre` are shares of the axis."""
    length = xp.floor(size * side)
    start = xp.floor(size * centre) - xp.floor(length / 2)
    return xp.maximum(start, 0), xp.minimum(start + length, size)
