"""All policy: Beta draws, pairing, boxes and probabilities."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from . import walk
from .options import Options
from .plan import Plan, share_outside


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
    lonely = size < (1 if second or options.self_pairs else 2)
    if rng is None or lonely or not (options.alpha or options.cutmix_alpha):
        return unmixed(size)
    count = size if options.per == "sample" else 1
    skipped = None if options.prob == 1 else rng.random(count) >= options.prob
    if skipped is not None and skipped.all():
        return unmixed(size)

    lam, box = _weights(options, rng, count, extent)
    if options.mirrored:
        source = np.minimum(np.arange(count), np.arange(count)[::-1])
        lam, box, skipped = (None if a is None else a[source] for a in (lam, box, skipped))  # type: ignore[assignment]
    plan = Plan._of(size, _pairing(options, rng, size), lam, box, extent)

    if options.pairing == "flip" and size % 2 and not second:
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
    options: Options, rng: np.random.Generator, count: int, extent: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray | None]:
    """`count` values of lam, and their boxes if any of them cuts."""
    cuts = None
    if options.alpha and options.cutmix_alpha:
        cuts = rng.random(count) < options.switch_prob
    if not options.cutmix_alpha or (cuts is not None and not cuts.any()):
        return rng.beta(options.alpha, options.alpha, count).astype(np.float32), None

    drawn = rng.beta(options.cutmix_alpha, options.cutmix_alpha, count)
    box = _boxes(options, rng, drawn, extent)
    lam = share_outside(box, extent)
    if not options.correct_lam and options.cutmix_minmax is None:
        lam = np.where(lam < 1, drawn.astype(np.float32), lam)
    if cuts is not None and not cuts.all():
        blends = ~cuts
        lam[blends] = rng.beta(options.alpha, options.alpha, int(blends.sum()))
        box[blends] = 0
    return lam, box


def _boxes(
    options: Options, rng: np.random.Generator, lam: np.ndarray, extent: tuple[int, ...]
) -> np.ndarray:
    sizes = np.array(extent)
    place = rng.random((len(lam), len(extent)))
    if options.cutmix_minmax is None:
        # The volume is 1 - lam of the sample's, around a uniform centre, before clipping.
        side = (sizes * (1 - lam[:, None]) ** (1 / len(extent))).astype(np.int32)
        start = (place * sizes).astype(np.int32) - side // 2
    else:
        least, most = (np.floor(sizes * share) for share in options.cutmix_minmax)
        side = (least + rng.random(place.shape) * (most - least)).astype(np.int32)
        start = (place * (sizes - side + 1)).astype(np.int32)
    box = np.empty((*place.shape, 2), np.int32)
    box[..., 0] = np.maximum(start, 0)
    box[..., 1] = np.minimum(start + side, sizes)
    return box


def _without(plan: Plan, skipped: np.ndarray) -> Plan:
    """The plan with the skipped rows unmixed."""
    partner = np.where(skipped, np.arange(len(plan)), plan.partner)
    lam = np.where(skipped, np.float32(1), plan._lam)
    box = None if plan._box is None else np.where(skipped[:, None, None], np.int32(0), plan._box)
    return Plan._of(len(plan), partner, lam, box, plan._extent)
