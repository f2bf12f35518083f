"""Instance masks, on the host. Most of one is empty, so only a window of it is worked on.

A piece is such a window, placed in a row: the row's pixel `(y, x)` is the mask's
`(y0 + y_sign * y, x0 + x_sign * x)`. `show` here is the reference for the compiled one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

_NAMES = "sample instance top bottom left right y0 y_sign x0 x_sign row source slot"
# `hole` is a box that is left out. `source` is 0 for a row's own sample.
PIECE = np.dtype([*((name, np.int64) for name in _NAMES.split()), ("hole", np.int64, 4)])
# Of what shows: the tight box, the pixels, and the sum of their weights.
SHOWN = np.dtype([("box", np.int64, 4), ("area", np.int64), ("weight", np.float64)])


def show(masks: Sequence[np.ndarray], pieces: Any, region: Any, out: Any) -> np.ndarray:
    """What shows of each piece. Boxes are (top, bottom, left, right).

    Args:
        masks: each sample's, `(n, H, W)`.
        region: a plan's mask, or None. A piece shows where its source has any weight.
        out: if given, each piece is drawn into the mask at its `slot`, and not measured.
    """
    shown = np.zeros(len(pieces), SHOWN)
    for n, piece in enumerate(pieces):
        ys, xs = np.arange(piece["top"], piece["bottom"]), np.arange(piece["left"], piece["right"])
        mask, window = masks[piece["sample"]][piece["instance"]], np.ix_(ys, xs)
        pixels = mask[piece["y0"] + piece["y_sign"] * ys][:, piece["x0"] + piece["x_sign"] * xs]
        top, bottom, left, right = piece["hole"]
        is_hole = ((top <= ys) & (ys < bottom))[:, None] & (left <= xs) & (xs < right)
        shows, weights = (pixels != 0) & ~is_hole, None
        if region is not None:
            weights = np.abs(piece["source"] - region[piece["row"]][window])
            shows &= weights > 0
        if out is not None:
            out[piece["slot"]][window] = np.where(shows, pixels, out[piece["slot"]][window])
        elif area := np.count_nonzero(shows):
            ys, xs = ys[shows.any(axis=1)], xs[shows.any(axis=0)]
            weight = area if weights is None else weights[shows].sum(dtype=np.float64)
            shown[n] = (ys[0], ys[-1] + 1, xs[0], xs[-1] + 1), area, weight
    return shown
