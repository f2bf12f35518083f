"""One launch of a kernel: its argument, the table in it, and the blocks that make the targets."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..descriptions import Input, Labels
from .structs import CALL, ID_ENTRIES, MODES, ROW_ENTRIES, divisor
from .table import Layout, Table


class TargetsKey(NamedTuple):
    labels: Labels
    width: int  # The entries in a row of the targets, or its bytes if labels are only copied.
    picks_labels: bool  # The labels are whole, and the index picks from them too.


class LaunchKey(NamedTuple):
    """What a launch depends on beyond the input's field."""

    aligned: bool  # Both inputs' addresses are multiples of 16, as every new result's is.
    shapes: Table
    detail: Any  # The kernel's own; see its `router`.
    targets: TargetsKey | None


class Launch:
    """It is filled anew for each call, so keep one for each thread.

    Args:
        geometry, args: the kernel's own struct, and its members.
        inline_sizes: the words of table that may go by value. A larger table is uploaded.
    """

    variant: Any  # A named tuple of the kernel's macros.
    blocks: int

    def __init__(
        self,
        field: Input,
        gpu: Any,
        geometry: np.dtype[Any],
        args: dict[str, Any],
        layout: Layout,
        inline_sizes: Sequence[int],
    ) -> None:
        table_at = CALL.itemsize + geometry.itemsize
        room = (gpu.argument_bytes - table_at) // 4
        self.inline_words = next((n for n in inline_sizes if layout.words <= n <= room), 0)
        self.argument: Any = np.zeros(table_at + 4 * (self.inline_words or 2), np.uint8)
        self._call, self._layout = self.argument[: CALL.itemsize].view(CALL), layout
        _assign(self.argument[CALL.itemsize : table_at].view(geometry), args)
        common = {
            "stride_out": field.result_stride,
            "stride_in": field.spec.strides[0],
            "source_rows": field.spec.picked_from or 0,
            "fault": gpu.fault.ctypes.data,
        }
        _assign(self._call, common | layout.members())
        if self.inline_words:
            self._slots = layout.slots(self.argument[table_at:].view(np.int32))

    def add_targets(self, key: TargetsKey | None, visits: int, threads: int) -> int:
        """Have the grid's first blocks make a row for each visit. Returns how many those are."""
        if key is None:
            return 0
        labels = key.labels
        has_ids = labels.ids and labels.rows
        entries = ID_ENTRIES if has_ids else ROW_ENTRIES
        lanes = lanes_log2(ceil(key.width, entries), threads)
        chunks = max(ceil(key.width, entries << lanes), 1)
        blocks = chunks * ceil(visits, threads >> lanes)
        members = {
            "mode": MODES.index(labels.mode if labels.rows else f"pick {labels.mode}"),
            "width": key.width,
            "classes": labels.classes or 0,
            "has_ids": has_ids,
            "picks_labels": key.picks_labels,
            "keep": labels.keep,
            "floor": labels.floor,
            "ignore": math.nan if labels.ignore is None else labels.ignore,
            "target_blocks": blocks,
            "target_visits": visits,
            "target_lanes_log2": lanes,
            "target_chunks": divisor(chunks),
        }
        _assign(self._call, members)
        return blocks

    def fill(self, table: Sequence[Any]) -> np.ndarray | None:
        """Write a `Table`'s sections into the argument; or return them, to be uploaded."""
        words = None if self.inline_words else np.empty(self._layout.words, np.int32)
        for number, slot in self._slots if words is None else self._layout.slots(words):
            slot[...] = table[number]
        return words


def _assign(struct: np.ndarray, members: dict[str, Any]) -> None:
    for name, value in members.items():
        struct[name] = value


def lanes_log2(work: int, threads: int) -> int:
    """Threads that share a row; a block takes several rows that are narrower than it is."""
    return (min(max(work, 1), threads) - 1).bit_length()


def ceil(count: int, each: int) -> int:
    return -(-count // each)
