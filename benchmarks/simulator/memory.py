"""Loads and stores. They count "L1 lines", "read sectors" and "written sectors".

Global memory is this process's own, and its bounds are not checked.
"""

from __future__ import annotations

import ctypes

import numpy as np

from .operands import INTEGER_TYPES, WARP, Operands, Values, following

LINE_BYTES = 128  # L1 serves a warp one line a cycle. The banks of shared memory are as wide.
SECTOR_BYTES = 32  # What L2 and memory move.

_ORIGIN = 4096  # An address, less this, is an index into `_PROCESS`.
_ADDRESS_SPACE = (ctypes.c_char * (2**47 - _ORIGIN)).from_address(_ORIGIN)
_PROCESS = np.frombuffer(memoryview(_ADDRESS_SPACE), np.uint8)
_SIZES = {"128": 16, "64": 8} | {name: dtype.itemsize for name, dtype in INTEGER_TYPES.items()}
_STALE = 0xA5  # What shared memory holds before it is written.


def _distinct(rows: Values) -> Values:
    """How many values each row has, -1 aside."""
    return (np.diff(np.sort(rows), prepend=-1) != 0).sum(axis=1)


class Memory(Operands):
    def reserve(self, shared_bytes: int, stack_bytes: int) -> None:
        """Shared memory for each block, and a stack for each thread."""
        self._shared_bytes = -(-shared_bytes // LINE_BYTES) * LINE_BYTES
        self._shared = np.full((self.block_slot[-1] + 1) * self._shared_bytes, _STALE, np.uint8)
        self._stacks = np.zeros(self.size * stack_bytes, np.uint8)
        self._stack_starts = np.arange(self.size) * stack_bytes

    def LDC(self, d: str, source: str) -> None:
        self._put_words(d, self.constant(source, self._access_bytes()))

    def LDG(self, d: str, source: str) -> None:
        self._load(d, _PROCESS, self._in_global(source, "read"))

    def STG(self, target: str, a: str) -> None:
        self._store(a, _PROCESS, self._in_global(target, "written"))

    def LDS(self, d: str, source: str) -> None:
        self._load(d, self._shared, self._in_shared(source))

    def STS(self, target: str, a: str) -> None:
        self._store(a, self._shared, self._in_shared(target))

    def LDL(self, d: str, source: str) -> None:
        self._load(d, self._stacks, self.address(source) + self._stack_starts)

    def STL(self, target: str, a: str) -> None:
        self._store(a, self._stacks, self.address(target) + self._stack_starts)

    def _access_bytes(self) -> int:
        return int(self.modifier(_SIZES, 4))

    def _put_words(self, d: str, words: Values) -> None:
        for n, word in enumerate(words):
            self.put(following(d, n), word)

    def _load(self, d: str, memory: Values, addresses: Values) -> None:
        self._put_words(d, self.read(memory, addresses, self._access_bytes()))

    def _store(self, a: str, memory: Values, addresses: Values) -> None:
        size = self._access_bytes()
        typed, places = self.locate(memory, addresses, size)
        for n in range(max(size // 4, 1)):
            typed[places + n] = self.unsigned(following(a, n))[self.active]

    def _by_warp(self, values: Values) -> Values:
        """A row for each warp, with -1 for a thread that is not active."""
        return np.where(self.active, values, -1).reshape(-1, WARP)

    def _in_global(self, operand: str, verb: str) -> Values:
        addresses = self.address(operand)
        for name, size in (("L1 lines", LINE_BYTES), (f"{verb} sectors", SECTOR_BYTES)):
            self.counts[name] += int(_distinct(self._by_warp(addresses // size)).sum())
        return addresses - _ORIGIN

    def _in_shared(self, operand: str) -> Values:
        addresses = self.address(operand) & 0xFFFFFF
        if (addresses[self.active] + self._access_bytes() > self._shared_bytes).any():
            raise MemoryError("an access past the end of shared memory")
        # A wide access serves a part of the warp at a time. Different words in one bank take turns.
        size = max(self._access_bytes(), 4)
        banks = LINE_BYTES // size
        for words in np.split(self._by_warp(addresses // size), size // 4, axis=1):
            turns = [_distinct(np.where(words % banks == bank, words, -1)) for bank in range(banks)]
            self.counts["L1 lines"] += int(np.max(turns, axis=0).sum())
        return addresses + self.block_slot * self._shared_bytes
