"""The compiled loop for short rows, such as a table's, where a walk would jump about for little.

It gathers the partners of a block of rows in scratch memory, and blends the block in one sweep.
"""

from functools import cache
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE
from .blending import copy_short
from .compiling import Addresses, Floats, Ints, Scratch, compiled
from .memory import AHEAD, MOST_CACHED_ROWS, load, prefetch, store

MOST_ROW_BYTES, SCRATCH_BYTES = 512, 1 << 14


@cache
def loop(dtype: str) -> Any:
    itemsize = ITEMSIZE[dtype]

    def mix(
        scratch: Scratch,
        share: tuple[int, int],
        addresses: Addresses,  # Rows lie end to end in all three arrays.
        partner: Ints,
        lam: Floats,
        width: int,
    ) -> None:
        (first_row, last_row), (out, a, _, b, _), size = share, addresses, width * itemsize
        gathered: Any = np.int64(scratch.ctypes.data)
        for first in range(first_row, last_row, SCRATCH_BYTES // size):
            last = min(first + SCRATCH_BYTES // size, last_row)
            for i in range(first, last):
                if len(partner) > max(MOST_CACHED_ROWS, i + AHEAD):
                    prefetch(b + partner[i + AHEAD] * size)
                    prefetch(b + partner[i + AHEAD] * size + size - 1)
                copy_short(gathered + (i - first) * size, b + partner[i] * size, size)
            rows = 1 if lam.strides[0] else last - first  # That share a weight.
            for i in range(first, last, rows):
                to, own, theirs = out + i * size, a + i * size, gathered + (i - first) * size
                w, v = lam[i], np.float32(1) - lam[i]
                if w == 0 or w == 1:
                    copy_short(to, own if w else theirs, rows * size)
                else:
                    for e in range(rows * width):
                        store(to, e, w * load(own, e, dtype) + v * load(theirs, e, dtype), dtype)

    return compiled(mix, "rows", dtype)
