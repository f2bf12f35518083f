"""Partners from a sample's own class, its nearest neighbours, or both."""

from __future__ import annotations

import torch
from torch import Tensor

_ROWS_AT_ONCE = 1024


class Partners:
    """Draws from the whole training set. A sample with no candidate is its own partner."""

    def __init__(self, x: Tensor, y: Tensor, same_class: bool, neighbours: int | None) -> None:
        groups = y if same_class else torch.zeros_like(y)
        members = [(groups == group).nonzero()[:, 0] for group in groups.unique()]
        self._count = torch.empty_like(y)
        self._start = torch.empty_like(y)  # Of each sample's candidates in `_pool`.
        pools, used = [], 0
        for rows in members:
            if neighbours is None:
                pool = rows
                self._count[rows], self._start[rows] = len(rows), used
            else:
                count = max(min(neighbours, len(rows) - 1), 1)
                pool = rows[_nearest(x[rows].flatten(1), count)].flatten()
                self._count[rows] = count
                self._start[rows] = used + count * torch.arange(len(rows), device=y.device)
            pools.append(pool)
            used += len(pool)
        self._pool = torch.cat(pools)

    def draw(self, rows: Tensor) -> Tensor:
        choice = torch.randint(2**62, rows.shape, device=rows.device) % self._count[rows]
        return self._pool[self._start[rows] + choice]


def _nearest(points: Tensor, count: int) -> Tensor:
    """Each point's `count` nearest others, by Euclidean distance."""
    found = []
    for start in range(0, len(points), _ROWS_AT_ONCE):
        distances = torch.cdist(points[start : start + _ROWS_AT_ONCE], points)
        distances.diagonal(start).fill_(torch.inf)
        found.append(distances.topk(count, largest=False).indices)
    return torch.cat(found)
