"""Place instance masks in the rows of a plan."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import backends
from ...backends.pieces import PIECE
from .object_table import Table
from .visibility import Placed


class Instances:
    """The masks of some tables, numbered end to end.

    Attributes:
        whole: each one's tight box and area, as `pieces.SHOWN` has them.
    """

    def __init__(self, tables: Sequence[Table], backend: str) -> None:
        masks = [each for table in tables for each in table.masks]
        self._masks, self._backend = list(map(np.ascontiguousarray, masks)), backend
        counts = [len(each) for each in masks]
        self._pieces = pieces = np.zeros(sum(counts), PIECE)
        pieces["sample"] = np.repeat(np.arange(len(masks)), counts)
        pieces["instance"] = np.arange(len(pieces)) - (np.cumsum(counts) - counts)[pieces["sample"]]
        sizes = np.reshape([each.shape[1:] for each in masks], (-1, 2))
        pieces["bottom"], pieces["right"] = sizes[pieces["sample"]].T
        pieces["y_sign"] = pieces["x_sign"] = 1
        ends = np.cumsum([table.counts.sum() for table in tables])
        for table, own in zip(tables, np.split(pieces, ends[:-1]), strict=True):
            if not table.measured:  # It reads all of each mask, so a draw and a mix share it.
                table.measured.append(self.show(own))
        self.whole = np.concatenate([table.measured[0] for table in tables])

    def placed(self, numbers: np.ndarray, placed: Placed) -> np.ndarray:
        """The pieces that these masks are in their rows."""
        pieces, size = self._pieces[numbers], np.array(placed.extent)[:, None]
        start, shift = placed.start[..., None], placed.shift[..., None]
        is_mirrored = placed.is_mirrored[..., None]
        # For H and W, the range that each has: cropped, mirrored, and then shifted.
        ranges = np.clip(self.whole["box"][numbers].reshape(-1, 2, 2) - start, 0, size)
        ranges = np.clip(np.where(is_mirrored, size - ranges[..., ::-1], ranges) + shift, 0, size)
        is_pasted = placed.is_boxed & (placed.source > 0)
        in_box = np.clip(ranges, placed.box[..., :1], placed.box[..., 1:])
        ranges = np.where(is_pasted[:, None, None], in_box, ranges)
        pieces["hole"] = placed.box.reshape(-1, 4) * (placed.is_boxed & ~is_pasted)[:, None]
        pieces["top"], pieces["bottom"], pieces["left"], pieces["right"] = ranges.reshape(-1, 4).T
        origin = start + np.where(is_mirrored, size - 1 + shift, -shift)
        pieces["y0"], pieces["x0"] = origin[..., 0].T
        pieces["y_sign"], pieces["x_sign"] = np.where(placed.is_mirrored, -1, 1).T
        pieces["row"], pieces["source"] = placed.row, placed.source
        return pieces

    def show(self, pieces: np.ndarray, region: Any = None, out: Any = None) -> np.ndarray:
        return backends.show_pieces(self._backend, self._masks, pieces, region, out)

    def drawn(self, pieces: Any, slots: Any, region: Any, shape: Any, dtype: Any) -> np.ndarray:
        """New masks of this shape, with each piece in its slot."""
        out, pieces["slot"] = np.zeros(shape, dtype), slots
        self.show(pieces, region, out)
        return out
