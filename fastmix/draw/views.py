"""Each sample's crop, mirror and erased box, with torchvision's distributions."""

import math
from typing import Any

import numpy as np

from ..options import Options
from ..plan.data import Frame
from ..plan.views import MIRRORED, STARTS, Views, letter_bits
from ..transforms import Crop, Erase

_ERASE_ATTEMPTS = 10  # To find a box that fits. After that, the sample stays whole.


def draw(
    options: Options,
    rng: np.random.Generator,
    frame: Frame,
    sources: Any = None,
    lengths: np.ndarray | None = None,
) -> Views:
    """`sources`, of shape `(B, cut axes)`, are the samples' sizes if those differ.

    With `lengths`, a crop stays within those, or else starts at 0.
    """
    size, axes = frame.size, len(frame.extent)
    columns = STARTS + axes + (0 if options.erase is None else 1 + 2 * axes)
    table = np.zeros((size, columns), np.int32)
    views = Views(table, frame.source, options.crop, options.mirror, options.ignore_index)
    if options.crop is not None:
        if lengths is not None:
            sources = np.maximum(lengths[:, None], frame.extent)
        sources = np.array(frame.source if sources is None else sources)
        views.start[:] = frame.cell * _starts(options.crop, rng, sources // frame.cell, frame)
    if options.mirror:
        table[:, MIRRORED] = _random_bits(rng, size) & letter_bits(options.mirror)
    if options.erase is not None:
        views.noise_key[:] = _random_bits(rng, size)
        _erase(options.erase, rng, views.erased, frame.extent)
    return views


def _random_bits(rng: np.random.Generator, size: int) -> np.ndarray:
    """31 for each sample. `rng.integers` takes longer to start than to draw a batch."""
    return (rng.random(size) * 2**31).astype(np.int32)


def _starts(crop: Crop, rng: np.random.Generator, sources: np.ndarray, frame: Frame) -> np.ndarray:
    """In cells of the frame's grid, as `sources` are."""
    size, extent = frame.size, np.array(frame.extent) // frame.cell
    if crop.center:
        spare = sources - extent
        return np.where(spare < 0, -(-spare // 2), np.round(spare / 2))
    before, after = crop.sides(len(extent)) // frame.cell
    spare = sources + before + after - extent
    # A sample that is too small gets what it lacks on both sides, and so lands anywhere inside.
    first = np.minimum(spare, 0) - before
    return first + np.floor(rng.random((size, len(extent))) * (np.abs(spare) + 1))


def _erase(erase: Erase, rng: np.random.Generator, boxes: np.ndarray, extent: Any) -> None:
    waiting = np.flatnonzero(rng.random(len(boxes)) < erase.prob)
    volume, extent = math.prod(extent), np.array(extent)
    flattest, tallest = map(math.log, erase.ratio)
    for _ in range(_ERASE_ATTEMPTS):
        if not len(waiting):
            return
        side = (volume * rng.uniform(erase.scale[0], erase.scale[1], len(waiting))) ** (
            1 / len(extent)
        )
        sides = np.repeat(side[:, None], len(extent), axis=1)
        if len(extent) > 1:
            stretch = np.exp(rng.uniform(flattest, tallest, len(waiting)) / 2)
            sides[:, -2] *= stretch
            sides[:, -1] /= stretch
        sides = np.rint(sides)
        fits = (sides < extent).all(axis=1)
        rows, sides, waiting = waiting[fits], sides[fits], waiting[~fits]
        start = np.floor(rng.random(sides.shape) * (extent - sides + 1))
        boxes[rows, :, 0], boxes[rows, :, 1] = start, start + sides
