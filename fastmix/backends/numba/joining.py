"""Compiled helpers that join runs of elements: by a weight for all, or by a mask."""

from functools import cache
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE
from .compiling import helper_for
from .memory import load, load_bits, store, store_bits


@cache
def weigher(source: str, wide: str) -> Any:
    @helper_for(source, wide)
    def by_weights(to: int, sources: Any, skip: int, weights: Any, count: int) -> None:
        """The weighted sum of the elements `skip` bytes past those sources that have weight."""
        first, passes = -1, 0
        for k in range(len(weights)):
            x, w = sources[k] + skip, weights[k]
            if w == 0:
                continue
            if first < 0:
                first = k
            elif passes == 0:  # The first pass takes two sources.
                own, u, passes = sources[first] + skip, weights[first], 1
                for e in range(count):
                    store(to, e, u * load(own, e, source) + w * load(x, e, source), wide)
            else:
                for e in range(count):
                    store(to, e, load(to, e, wide) + w * load(x, e, source), wide)
        for e in range(0 if passes else count):  # One weight, a rounding short of 1.
            store(to, e, weights[first] * load(sources[first] + skip, e, source), wide)

    return by_weights


@cache
def masker(source: str, wide: str, is_soft: bool, unrolled: int) -> Any:
    """A soft mask gives `wide` elements; a hard one copies bits. `unrolled` is `spread`, or 0."""
    size = ITEMSIZE[source]

    @helper_for(source, wide, is_soft, unrolled)
    def by_mask(
        to: int, own: int, partner: int, first: int, count: int, mask: Any, row: int
    ) -> None:
        """`count` elements, the first of which is number `first` in its sample."""
        values = np.int64(mask.rows.ctypes.data) + row * mask.rows.strides[0]
        period, spread = mask.period, unrolled if unrolled else mask.spread

        def join(e: int, place: int) -> None:
            if is_soft:
                w = load(values, place, "float32")
                a, b = load(own, e, source), load(partner, e, source)
                m = w * a + (np.float32(1) - w) * b
                store(to, e, a if w == 1 else b if w == 0 else m, wide)
            else:
                mine, theirs = load_bits(own, e, size), load_bits(partner, e, size)
                store_bits(to, e, mine if load_bits(values, place, 1) else theirs, size)

        done = 0
        while done < count:
            place, skipped = divmod(first + done, spread)
            place %= period
            whole = 0 if skipped else min((count - done) // spread, period - place)
            for p in range(whole):
                for c in range(spread):
                    join(done + p * spread + c, place + p)
            # A tile may start or end among the elements that share a value.
            part = 0 if whole else min(spread - skipped, count - done)
            for c in range(part):
                join(done + c, place)
            done += whole * spread + part

    return by_mask
