"""Instance masks. Most of one is empty, so only the patch around its object is worked on."""

from typing import Any, NamedTuple

import numpy as np

from .visibility import Placed


class Patch(NamedTuple):
    top: int
    left: int
    pixels: np.ndarray

    @property
    def window(self) -> tuple[slice, slice]:
        height, width = self.pixels.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    def within(self, top: int, bottom: int, left: int, right: int) -> "Patch":
        rows = slice(max(top - self.top, 0), max(bottom - self.top, 0))
        columns = slice(max(left - self.left, 0), max(right - self.left, 0))
        return Patch(self.top + rows.start, self.left + columns.start, self.pixels[rows, columns])

    def moved(self, down: int, right: int) -> "Patch":
        return Patch(self.top + down, self.left + right, self.pixels)

    def tight(self) -> "Patch":
        return _around(self, self.pixels.any(axis=1))


def patches_of(masks: np.ndarray) -> list[Patch]:
    is_set = masks.view(bool) if masks.itemsize == 1 else masks != 0  # `any` is quickest on bools.
    return [
        _around(Patch(0, 0, m), rows) for m, rows in zip(masks, is_set.any(axis=2), strict=True)
    ]


def _around(patch: Patch, has_pixels: Any) -> Patch:
    """The least patch with all its pixels, given the rows that have any."""
    (rows,) = has_pixels.nonzero()
    if not len(rows):
        return Patch(0, 0, patch.pixels[:0, :0])
    top, bottom = rows.item(0), rows.item(-1) + 1
    (columns,) = patch.pixels[top:bottom].max(axis=0).nonzero()
    left, right = columns.item(0), columns.item(-1) + 1
    return Patch(patch.top + top, patch.left + left, patch.pixels[top:bottom, left:right])


def viewed(patch: Patch, start: list[int], is_mirrored: list[bool], extent: Any) -> Patch:
    """Cropped, and then mirrored."""
    height, width = extent
    top, left, pixels = patch.moved(-start[0], -start[1]).within(0, height, 0, width)
    if is_mirrored[0]:
        top, pixels = height - top - pixels.shape[0], pixels[::-1]
    if is_mirrored[1]:
        left, pixels = width - left - pixels.shape[1], pixels[:, ::-1]
    return Patch(top, left, pixels)


def what_shows(patches: list[Patch], placed: Placed) -> tuple[list[Patch], np.ndarray]:
    """Each candidate's tight patch in its row, and its weight."""
    (height, width), mask = placed.extent, placed.mask
    found, weights = [], placed.weight.copy()
    for n, whole in enumerate(patches):
        source, (down, right) = placed.source.item(n), placed.shift[n].tolist()
        patch = viewed(
            whole, placed.start[n].tolist(), placed.is_mirrored[n].tolist(), placed.extent
        )
        if down or right:
            patch = patch.moved(down, right).within(0, height, 0, width)
        if mask is not None and patch.pixels.size:
            own = mask[placed.row.item(n)][patch.window]
            patch = patch._replace(pixels=patch.pixels * (own != source))
            if own.dtype != bool and patch.pixels.any():
                weights[n] = abs(source - own[patch.pixels != 0].mean(dtype=np.float64))
        elif placed.is_boxed[n]:
            patch = _beside_box(patch, placed.box[n].ravel().tolist(), source)
        is_whole = (
            mask is None and not placed.is_boxed[n] and patch.pixels.size == whole.pixels.size
        )
        found.append(patch if is_whole else patch.tight())
    return found, weights


def _beside_box(patch: Patch, box: list[int], source: int) -> Patch:
    """The partner shows inside the box, and the own sample outside."""
    if source:
        return patch.within(*box)
    rest = patch._replace(pixels=patch.pixels.copy())
    rest.within(*box).pixels[...] = 0
    return rest


def corners(patches: list[Patch]) -> np.ndarray:
    found = [(x, y, x + pixels.shape[1], y + pixels.shape[0]) for y, x, pixels in patches]
    return np.array(found, np.float64).reshape(-1, 4)


def areas(patches: list[Patch]) -> np.ndarray:
    return np.array([np.count_nonzero(patch.pixels) for patch in patches], np.float64)


def as_masks(patches: list[Patch], extent: Any, dtype: Any) -> np.ndarray:
    masks = np.zeros((len(patches), *extent), dtype)
    for mask, patch in zip(masks, patches, strict=True):
        mask[patch.window] = patch.pixels
    return masks
