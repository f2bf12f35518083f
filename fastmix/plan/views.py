"""Each sample's view in a step, `erase(normalise(mirror(crop(x))))`: plain data."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np

from ..transforms import Crop

# The columns of `Views.table`. After the starts, one for each cut axis, a table with erasing has
# the noise's key and then the box.
MIRRORED, STARTS = 0, 1

# Noise is looked up by a hash of the sample's key and the element's place, so that every backend
# has the same and needs no generator.
NOISE_BITS, NOISE_FACTORS = 12, (0x9E3779B1, 0x85EBCA77)


@dataclass(frozen=True, eq=False, slots=True)
class Views:
    """What was drawn for each sample.

    Attributes:
        table: `(B, columns)` int32, which the properties read.
        source: the sizes of the cut axes before the crop.
        crop, mirror, ignore_index: the options that it was drawn with.
    """

    table: np.ndarray
    source: tuple[int, ...]
    crop: Crop | None
    mirror: str | None
    ignore_index: int | None = None

    def __setstate__(self, state: list[Any]) -> None:
        self.__init__(*state)  # type: ignore[misc]  # An older pickle has fewer values.

    @property
    def start(self) -> np.ndarray:
        """`(B, cut axes)`: where the crop starts in the sample; below 0 in the padding."""
        return self.table[:, STARTS : STARTS + len(self.source)]

    def mirrored(self, letter: str) -> np.ndarray:
        """`(B,)` bool: whether the axis with this letter is reversed."""
        return self.table[:, MIRRORED] & letter_bits(letter) != 0

    @property
    def erases(self) -> bool:
        return self.table.shape[1] > STARTS + len(self.source)

    @property
    def erased(self) -> Any:
        """`(B, cut axes, 2)` half-open ranges in the view, empty if nothing is erased; or None."""
        boxes = self.table[:, STARTS + len(self.source) + 1 :]
        return boxes.reshape(len(boxes), len(self.source), 2) if self.erases else None

    @property
    def noise_key(self) -> np.ndarray:
        return self.table[:, STARTS + len(self.source)]

    def rows(self, rows: slice) -> "Views":
        return Views(self.table[rows], self.source, self.crop, self.mirror, self.ignore_index)


def letter_bits(letters: str) -> int:
    return sum(1 << (ord(letter) - ord("A")) for letter in letters)


def reflected(position: np.ndarray, size: int) -> np.ndarray:
    """Positions beyond an axis's ends, folded back without repeating the ends."""
    period = max(2 * size - 2, 1)
    position = position % period
    return np.minimum(position, period - position)


@cache
def noise_table() -> np.ndarray:
    """The normal distribution's quantiles, evenly spaced."""
    size = 1 << NOISE_BITS
    return np.array([NormalDist().inv_cdf((i + 0.5) / size) for i in range(size)], np.float32)
