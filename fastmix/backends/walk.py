"""The order in which a fast backend visits the samples.

Row i needs samples i and partner[i]. If row partner[i] comes next, its own sample is already at
hand, in registers on a GPU and in cache on a CPU, so a permutation reads each sample once.
"""

from typing import NamedTuple

import numpy as np

from ..plan.data import PlanData


class Walk(NamedTuple):
    """Chains of samples, end to end. Each sample in a chain is mixed with the one after it.

    `visits` holds `~i` where a chain starts at sample i, so `[~0, 2, 0, ~1, 1]` has the rows 0 with
    2, 2 with 0, and 1 with itself.

    `starts`, if there, makes the walk fit for work in place. Part g runs from visit `starts[g]` to
    visit `starts[g + 1]`. Parts share no row's samples, and within one, no sample is read after its
    row is written, save the first, which the backend keeps.
    """

    visits: np.ndarray
    starts: np.ndarray | None
    period: int  # Cutting the walk at multiples of this costs the fewest extra reads.


def for_plan(plan: PlanData, second: bool, inplace: bool) -> Walk:
    """`second` says that partners come from a second batch, so that no sample is read twice."""
    if second or plan.cycles is None:
        return _in_place(plan.partner) if inplace and not second else pairs(plan.partner)
    count, length = plan.cycles.shape
    visits = plan.cycles.flatten()
    if count == 1:
        visits[0] = ~visits.item(0)
        return Walk(visits, np.array([0, length - 1]) if inplace else None, 1)
    visits[::length] = ~visits[::length]
    starts = None
    if inplace:
        starts = np.arange(0, len(visits) + 1, length)
        starts[-1] -= 1
    return Walk(visits, starts, length)


def rows_in_order(plan: PlanData) -> np.ndarray:
    """Each row once, followed by its partner's as far as the plan's cycles tell."""
    return np.arange(len(plan)) if plan.cycles is None else plan.cycles[:, :-1].ravel()


def pairs(partner: np.ndarray, rows: np.ndarray | None = None) -> Walk:
    """A chain for each row. This serves any partners, also those in a second batch."""
    visits = np.empty(2 * len(partner), np.int64)
    visits[0::2] = np.arange(-1, ~len(partner), -1) if rows is None else ~rows
    visits[1::2] = partner if rows is None else partner[rows]
    return Walk(visits, None, 2)


def _in_place(partner: np.ndarray) -> Walk:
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

    visits: list[int] = []
    starts = []
    for head, rows in cycles.items():
        starts.append(len(visits))
        for row in (head, *leading[head], *rows[1:]):
            if row == head or visits[-1] != row:
                visits.append(~row)
            visits.append(follower[row])
    return Walk(np.array(visits), np.array([*starts, len(visits) - 1]), 1)
