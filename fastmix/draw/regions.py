"""Where a partner shows, and how much: a blend, a box, a mask or a mosaic."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..options import Options
from ..plan.data import as_lam, boxes, enlarged, mean_of, share_outside, source_weights
from . import masks
from .rates import Rates

# One draw for a batch works on Python numbers, ten times quicker than on arrays of one element.
_SCALARS = SimpleNamespace(floor=math.floor, maximum=max, minimum=min)
_QUADRANTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])  # Whether each is below, and to the right.


class Region(NamedTuple):
    """Those attributes of a plan, each with a row for every sample or one for all."""

    lam: np.ndarray
    box: np.ndarray | None = None
    mask: np.ndarray | None = None
    shift: np.ndarray | None = None


def draw(
    options: Options,
    rates: Rates,
    rng: np.random.Generator,
    count: int | None,
    extent: tuple[int, ...],
    sources: int,
    choices: Any,
) -> Region:
    """`count` rows, or one if it is None. A blend has `sources` samples.

    For a cut that is drawn from the batch, `choices()` gives each sample's ids or instances, each
    row's partner among them, and the frame's cell.
    """
    cuts: Any = rates.cutmix_alpha > 0
    if cuts and rates.alpha:
        cuts = rng.random(count) < options.switch_prob
    if cuts is not True:
        blended = as_lam(_weights(options, rng, rates.alpha, count, sources))
    if cuts is False:
        return Region(blended)

    if options.cut == "mosaic":
        cut = mosaic(rng, count or 1, extent, options.dominant)
    elif options.cut == "classes":
        ids, partner, _ = choices()
        mask = masks.classes(rng, ids, options.ignore_index)[partner]
        cut = Region(mean_of(mask), mask=mask)
    elif options.cut == "instances":
        (samples, covered), partner, cell = choices()
        chosen = masks.half_of_each(rng, samples)
        rows = np.argsort(partner)[samples[chosen]]
        mask = covered(chosen, rows)[:, cell // 2 :: cell, cell // 2 :: cell] == 0
        cut = Region(mean_of(mask), mask=mask)
    elif options.cut == "fourier":
        lam = np.atleast_1d(_weights(options, rng, rates.cutmix_alpha, count, 2))
        mask = masks.fourier(rng, lam, extent)
        cut = Region(mean_of(mask), mask=mask)
    else:
        cut = box(rng, _weights(options, rng, rates.cutmix_alpha, count, 2), count, extent)
    return cut if cuts is True else with_blends(cut, ~cuts, blended)


def _weights(options: Options, rng: Any, alpha: float, count: int | None, sources: int) -> Any:
    if sources == 2:
        lam = rng.beta(alpha, alpha, count)
        return np.maximum(lam, 1 - lam) if options.dominant else lam
    lam = rng.dirichlet([alpha] * sources, count or 1)
    return -np.sort(-lam, axis=1) if options.dominant else lam


def box(rng: np.random.Generator, lam: Any, count: int | None, extent: tuple[int, ...]) -> Region:
    """CutMix: a box with the sample's shape and `1 - lam` of its area, anywhere, and clipped."""
    xp: Any = _SCALARS if count is None else np
    side = (1 - lam) ** (1 / len(extent))
    ranges = [_range(xp, size, side, rng.random(count)) for size in extent]
    lam = as_lam(share_outside([stop - start for start, stop in ranges], extent))
    if count is None:
        return Region(lam, np.array([ranges], np.int32))
    return Region(lam, np.array(ranges, np.int32).transpose(2, 0, 1).copy())


def _range(xp: Any, size: int, side: Any, centre: Any) -> tuple[Any, Any]:
    """A box's start and stop on one axis, clipped. `side` and `centre` are shares of the axis."""
    length = xp.floor(size * side)
    start = xp.floor(size * centre) - xp.floor(length / 2)
    return xp.maximum(start, 0), xp.minimum(start + length, size)


def mosaic(rng: np.random.Generator, count: int, extent: tuple[int, ...], dominant: bool) -> Region:
    """Four samples, each moved so that a corner lies on one point in the middle half of H and W.

    The own sample is at the top left, or if it is dominant, wherever there is most room.
    """
    sizes = np.array(extent)
    least = -(-sizes[-2:] // 4)
    choices = np.maximum(3 * sizes[-2:] // 4 - least, 0) + 1
    point = (least + rng.random((count, 1, 2)) * choices).astype(np.int32)
    quadrants = _QUADRANTS ^ (2 * point < sizes[-2:]) if dominant else _QUADRANTS
    shift = np.zeros((count, 4, len(extent)), np.int32)
    shift[..., -2:] = point + (quadrants - 1) * sizes[-2:]
    ranges = np.empty((*shift.shape, 2), np.int32)
    ranges[..., 0], ranges[..., 1] = np.maximum(shift, 0), np.minimum(shift, 0) + sizes
    lam = (sizes - np.abs(shift)).prod(axis=2) / max(math.prod(extent), 1)
    return Region(lam.astype(np.float32), ranges[:, 1:].copy(), shift=shift)


def with_blends(region: Region, rows: np.ndarray, lam: np.ndarray) -> Region:
    """The region, but for some rows, which blend with the weights `lam`."""

    def in_rows(values: Any, usual: Any) -> Any:
        if usual is None:
            return None
        return np.where(rows.reshape(-1, *[1] * (usual.ndim - 1)), values, usual)

    usual_lam, box, mask, shift = region
    if mask is not None:  # A blend is a mask with one weight everywhere.
        weights = lam.reshape(-1, *[1] * (mask.ndim - 1))
        stays_bool = not (rows & (lam != 1)).any()
        mask = in_rows(True if stays_bool else weights, mask)
    sources = max(source_weights(each).shape[1] for each in (usual_lam, lam))
    if sources > 2:
        lam, usual_lam = (_padded(source_weights(each), sources) for each in (lam, usual_lam))
        box = None if box is None else _padded(boxes(box), sources - 1)
    return Region(in_rows(lam, usual_lam), in_rows(0, box), mask, in_rows(0, shift))


def _padded(values: np.ndarray, count: int) -> np.ndarray:
    """With zeros for the sources that it lacks."""
    padded = np.zeros((len(values), count, *values.shape[2:]), values.dtype)
    padded[:, : values.shape[1]] = values
    return padded


def in_pixels(region: Region, cell: int) -> Region:
    """A region that was drawn on a grid of this step."""
    box, shift = (None if part is None else part * cell for part in (region.box, region.shift))
    mask = None if region.mask is None else enlarged(region.mask, cell)
    return Region(region.lam, box, mask, shift)
