"""All policy: Beta draws, pairing, boxes and probabilities."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from . import walk
from .options import Options
from .plan import Plan, as_lam, share_outside


@lru_cache(64)
def unmixed(size: int) -> Plan:
    return Plan._of(size, np.arange(size), np.ones(1, np.float32))


def draw(
    options: Options,
    rng: np.random.Generator | None,
    size: int,
    extent: tuple[int, ...],
    second: bool = False,
) -> Plan:
    """A plan for `size` samples whose cut axes have the sizes `extent`.

    `rng` is None when mixing is switched off. `second` says that partners come from a second
    batch, where a sample's own index is a partner like any other.
    """
    lonely = size < (1 if second else 2)
    if rng is None or lonely or not (options.alpha or options.cutmix_alpha):
        return unmixed(size)
    count = size if options.per == "sample" else None
    skipped = None if options.prob == 1 else np.atleast_1d(rng.random(count) >= options.prob)
    if skipped is not None and skipped.all():
        return unmixed(size)

    lam, box = _weights(options, rng, count, extent)
    if options.mirrored:
        source = np.minimum(np.arange(size), np.arange(size)[::-1])
        lam = lam[source]
        box, skipped = (None if rows is None else rows[source] for rows in (box, skipped))
    plan = Plan._of(size, _pairing(options, rng, size), lam, box, extent)

    if size % 2 and options.pairing == "flip" and not second:
        middle = np.arange(size) == size // 2
        skipped = middle if skipped is None else skipped | middle
    return plan if skipped is None or not skipped.any() else _without(plan, skipped)


def _pairing(options: Options, rng: np.random.Generator, size: int) -> walk.Walk | np.ndarray:
    if options.pairing == "flip":
        return walk.flip(size)
    if options.self_pairs:
        return rng.permutation(size)
    return walk.cycle(size, rng if options.pairing == "shuffle" else None)


def _weights(
    options: Options, rng: np.random.Generator, count: int | None, extent: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray | None]:
    """lam and the boxes, if any row cuts.

    With `count` None these lines work on Python numbers, which is ten times quicker than on arrays
    of one element. Hence products with 0 or 1 in place of `np.where`.
    """
    cuts: Any = options.cutmix_alpha > 0
    if cuts and options.alpha:
        cuts = rng.random(count) < options.switch_prob
    blended = 1 if cuts is True else rng.beta(options.alpha, options.alpha, count)
    if cuts is False:
        return as_lam(blended), None

    drawn = rng.beta(options.cutmix_alpha, options.cutmix_alpha, count)
    ranges = [
        _range(options, rng, count, size, (1 - drawn) ** (1 / len(extent))) for size in extent
    ]
    lam = share_outside([stop - start for start, stop in ranges], extent)
    if not options.correct_lam and options.cutmix_minmax is None:
        lam = (lam < 1) * drawn + (lam == 1)
    box = np.array([(start * cuts, stop * cuts) for start, stop in ranges], np.int32)
    box = box[None] if count is None else np.ascontiguousarray(box.transpose(2, 0, 1))
    return as_lam(cuts * lam + (1 - cuts) * blended), box


def _range(
    options: Options, rng: np.random.Generator, count: int | None, size: int, share: Any
) -> tuple[Any, Any]:
    """A box's start and stop on one axis."""
    floor: Any = math.floor if count is None else np.floor
    if options.cutmix_minmax is None:  # Around a uniform centre, and then clipped.
        side = floor(size * share)
        start = floor(size * rng.random(count)) - floor(side / 2)
    else:
        least, most = (math.floor(size * limit) for limit in options.cutmix_minmax)
        side = least + floor((most - least) * rng.random(count))
        start = floor((size - side + 1) * rng.random(count))
    over = start + side - size
    return start * (start > 0), size + over * (over < 0)


def _without(plan: Plan, skipped: np.ndarray) -> Plan:
    """The plan with the skipped rows unmixed."""
    partner = np.where(skipped, np.arange(len(plan)), plan.partner)
    lam = np.where(skipped, np.float32(1), plan._lam)
    box = None if plan._box is None else np.where(skipped[:, None, None], np.int32(0), plan._box)
    return Plan._of(len(plan), partner, lam, box, plan._extent)
