"""The masks of FMix, ClassMix and Copy-Paste: true where the own sample shows."""

import math
from functools import lru_cache

import numpy as np

_DECAY = 3  # FMix's: the noise's amplitudes fall as 1 / f**3.
_NOISE_PIXELS = 1 << 17  # That are made at once, which keeps them in cache.
_MOST_ID_RANGE = 1024  # Ids that lie further apart are numbered first.


def fourier(rng: np.random.Generator, lam: np.ndarray, extent: tuple[int, ...]) -> np.ndarray:
    """For each lam, that share of the pixels: those where smooth noise is highest."""
    pixels = math.prod(extent)
    masks, step = np.zeros((len(lam), pixels), bool), max(_NOISE_PIXELS // max(pixels, 1), 1)
    for first in range(0, len(lam) if pixels else 0, step):
        shares = lam[first : first + step].tolist()
        noise = _smooth_noise(rng, len(shares), extent).reshape(-1, pixels)
        for share, values, mask in zip(shares, noise, masks[first:], strict=False):
            hidden = round((1 - share) * pixels)
            if hidden < pixels:
                ranked = values.copy()
                ranked.partition(hidden)
                np.greater_equal(values, ranked[hidden], mask)
    return masks.reshape(len(lam), *extent)


def _smooth_noise(rng: np.random.Generator, count: int, extent: tuple[int, ...]) -> np.ndarray:
    shape, places, amplitudes = _waves(extent)
    waves = rng.standard_normal((count, 2 * len(places)), np.float32).view(np.complex64)
    spectrum = np.zeros((count, math.prod(shape)), np.complex64)
    spectrum[:, places] = waves * amplitudes
    return np.fft.irfftn(spectrum.reshape(count, *shape), extent, range(1, len(extent) + 1))


@lru_cache(8)
def _waves(extent: tuple[int, ...]) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
    """The shape of a spectrum for `irfftn`, the places in it that count, and their amplitudes.

    Waves of more than about sqrt(size) cycles along the longest axis are left out. Together they
    would move a mask's edge by less than a tenth of a pixel.
    """
    *others, last = extent
    highest = 4 + math.sqrt(max(extent))
    along_last = np.fft.rfftfreq(last)[: 2 + int(highest * last / max(extent))]
    frequencies = np.ix_(*map(np.fft.fftfreq, others), along_last)
    cycles = np.sqrt(sum(f**2 for f in frequencies)) * max(extent)
    amplitudes = np.maximum(cycles, 1) ** -_DECAY
    amplitudes[..., 0] *= math.sqrt(2)  # `irfftn` drops half of their power, which skews masks.
    places = np.flatnonzero(cycles <= highest)
    return cycles.shape, places, amplitudes.ravel()[places].astype(np.float32)


def classes(rng: np.random.Generator, ids: np.ndarray, ignored: int | None) -> np.ndarray:
    """All but the pixels of a random half, rounded up, of the classes in each row of `ids`."""
    if not ids.size:
        return np.ones(ids.shape, bool)
    # Neighbours are mostly alike, so the work is done on runs of one id.
    flat, pixels = ids.reshape(-1), ids[0].size
    is_start = np.empty(len(flat), bool)
    np.not_equal(flat[1:], flat[:-1], out=is_start[1:])
    is_start[::pixels] = True
    starts = np.flatnonzero(is_start)
    values, rows = flat[starts], starts // pixels
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < _MOST_ID_RANGE:
        numbers, count = values, int(values.max()) + 1
    else:
        known, numbers = np.unique(values, return_inverse=True)
        count = len(known)

    is_there = np.zeros((len(ids), count), bool)
    is_there[rows, numbers] = True if ignored is None else values != ignored
    turn = np.where(is_there, rng.random(is_there.shape), 2).argsort(axis=1).argsort(axis=1)
    stays = 2 * turn >= is_there.sum(axis=1, keepdims=True)
    return np.repeat(stays[rows, numbers], np.diff(starts, append=len(flat))).reshape(ids.shape)


def half_of_each(rng: np.random.Generator, samples: np.ndarray) -> np.ndarray:
    """A random half, rounded up, of each sample's instances. `samples` has theirs, in order."""
    shuffled = np.lexsort((rng.random(len(samples)), samples))
    turn = np.arange(len(samples)) - np.searchsorted(samples, samples)
    return shuffled[2 * turn < np.bincount(samples)[samples]]
