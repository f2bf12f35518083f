"""The order in which a fast backend visits the samples.

Row i needs samples i and partner[i]. If row partner[i] comes next, its own sample is already at
hand, in registers on a GPU and in cache on a CPU, so a permutation reads each sample once.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np


class Walk(NamedTuple):
    """Chains of samples, end to end. Each sample in a chain is mixed with the one after it.

    `steps` holds `~i` where a chain starts at sample i, so `[~0, 2, 0, ~1, 1]` has the rows 0 with
    2, 2 with 0, and 1 with itself.

    `starts`, if there, makes the walk fit for work in place. Part g runs from `steps[starts[g]]`
    to `steps[starts[g + 1]]`. Parts share no row's samples, and within one, no sample is read after
    its row is written, save the first, which the backend keeps.
    """

    steps: np.ndarray
    starts: np.ndarray | None
    period: int  # Cutting the walk at multiples of this costs the fewest extra reads.


@lru_cache(64)
def _whole(size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(size + 1), np.array([0, size], np.int32)


def cycle(size: int, rng: np.random.Generator | None = None) -> Walk:
    """One cycle through all samples: a random one, or each with the one before it."""
    indices, starts = _whole(size)
    if rng is None:
        steps = indices[::-1] % size
    else:
        steps = indices.copy()
        rng.shuffle(steps[:size])
    first = steps.item(0)
    steps[0], steps[size] = ~first, first
    return Walk(steps, starts, 1)


@lru_cache(64)
def flip(size: int) -> Walk:
    """Each sample with its mirror image, B-1-i."""
    low = np.arange((size + 1) // 2)
    steps = np.stack([~low, size - 1 - low, low], axis=1).ravel()
    steps = steps[: len(steps) - size % 2]  # The middle of an odd batch is one row, not two.
    return Walk(steps, np.append(3 * low, len(steps) - 1).astype(np.int32), 3)


def pairs(partner: np.ndarray, rows: np.ndarray | None = None) -> Walk:
    """A chain for each row. This serves any partners, also those in a second batch."""
    steps = np.empty(2 * len(partner), np.int64)
    np.invert(_whole(len(partner))[0][:-1] if rows is None else rows, out=steps[0::2])
    steps[1::2] = partner if rows is None else partner[rows]
    return Walk(steps, None, 2)


def in_place(partner: np.ndarray) -> Walk:
    """A walk with `starts`, for any partners.

    Following partners from any sample ends in a cycle. Each cycle makes one part: its first row,
    then the rows that lead into the cycle, outermost first, then the rest of the cycle.
    """
    follower: list[int] = partner.tolist()
    readers: list[int] = np.bincount(partner, minlength=len(partner)).tolist()
    outside = [row for row, count in enumerate(readers) if count == 0]
    for row in outside:  # Grows while it is read.
        readers[follower[row]] -= 1
        if readers[follower[row]] == 0:
            outside.append(follower[row])

    head_of: dict[int, int] = {}
    cycles: dict[int, list[int]] = {}
    for head, count in enumerate(readers):
        row = head
        while count and row not in head_of:
            head_of[row] = head
            cycles.setdefault(head, []).append(row)
            row = follower[row]
    for row in reversed(outside):
        head_of[row] = head_of[follower[row]]
    leading: dict[int, list[int]] = {head: [] for head in cycles}
    for row in outside:
        leading[head_of[row]].append(row)

    steps: list[int] = []
    starts = []
    for head, rows in cycles.items():
        starts.append(len(steps))
        for row in (head, *leading[head], *rows[1:]):
            if row == head or steps[-1] != row:
                steps.append(~row)
            steps.append(follower[row])
    return Walk(np.array(steps), np.array([*starts, len(steps) - 1], np.int32), 1)


def _is_cycle(walk: Walk, size: int) -> bool:
    """With a row for each sample, only a single cycle is this short and ends where it began."""
    return len(walk.steps) == size + 1 and walk.steps.item(0) == ~walk.steps.item(-1)


def partners(walk: Walk, size: int) -> np.ndarray:
    own, following = walk.steps[:-1], walk.steps[1:]
    partner = np.empty(size, np.int64)
    if _is_cycle(walk, size):
        partner[own[1:]], partner[~own[0]] = following[1:], following[0]
    else:
        is_row = following >= 0
        partner[np.maximum(own, ~own)[is_row]] = following[is_row]
    return partner


def inverse(walk: Walk, size: int) -> Walk | None:
    """The walk of the inverse permutation; None if the partners are no permutation."""
    if _is_cycle(walk, size):
        steps = walk.steps[::-1].copy()
        steps[0], steps[size] = steps[size], steps[0]
        return walk._replace(steps=steps)
    partner = np.full(size, -1)
    partner[partners(walk, size)] = np.arange(size)
    return None if partner.min() < 0 else pairs(partner)
