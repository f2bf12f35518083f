"""The registers of many threads, read and written by their names in the disassembly.

A value is an array with an element for each thread. Instructions write to `d`, from `a`, `b`, `c`
and the predicate `p`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import float16, float32, float64, int32, int64, uint8, uint16, uint32, uint64

Values = Any
WARP = 32
INTEGER_TYPES: dict[str, Any] = {
    f"{sign}{bits}": np.dtype(f"{kind}{bits // 8}")
    for sign, kind in (("S", "i"), ("U", "u"))
    for bits in (8, 16, 32, 64)
}
COMPARISONS = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}
_COMBINATIONS = {"AND": np.logical_and, "OR": np.logical_or, "XOR": np.logical_xor}
_LEAST_NORMAL = float32(2**-126)
_BANK_MARGIN = bytes(16)  # The compiler reads constants ahead of the test for whether they exist.


def is_predicate(operand: str) -> bool:
    return bool(re.match(r"!?U?P", operand))


def following(register: str, count: int) -> str:
    """The register that comes `count` after this one."""
    return re.sub(r"\d+", lambda number: str(int(number[0]) + count), register, count=1)


def joined(low: Values, high: Values) -> Values:
    return high.astype(uint64) << uint64(32) | low


def _is_negated_register(operand: str) -> bool:
    return operand[0] in "-~" and not operand[1].isdigit()


class Operands:
    """`blocks` are the indices of the blocks that run, and `banks` the banks of constants."""

    active: Values  # The threads that execute the present instruction.
    modifiers: list[str]  # Of that instruction.

    def __init__(self, blocks: np.ndarray, threads: int, banks: dict[int, bytes]) -> None:
        self.size = len(blocks) * threads
        self.thread = np.tile(np.arange(threads), len(blocks))
        self.block_slot = np.repeat(np.arange(len(blocks)), threads)  # Its place in `blocks`.
        self.block = blocks[self.block_slot]
        self.counts: Counter[str] = Counter()
        self._banks = {n: np.frombuffer(data + _BANK_MARGIN, uint8) for n, data in banks.items()}
        self._registers: dict[str, Values] = {}

    def modifier(self, meanings: Mapping[str, Any], default: Any = None) -> Any:
        """The meaning of the instruction's first modifier that has one."""
        return next((meanings[name] for name in self.modifiers if name in meanings), default)

    def predicate(self, operand: str) -> Values:
        name = operand.lstrip("!")
        value = self._registers.get(name, np.full(self.size, name.endswith("T")))
        return ~value if operand[0] == "!" else value

    def unsigned(self, operand: str) -> Values:
        if _is_negated_register(operand):
            return ~self.unsigned(operand[1:]) + uint32(operand[0] == "-")
        if operand[0] == "c":
            return self.constant(operand, 4)[0]
        if operand[0] not in "RU":
            return np.full(self.size, int(operand, 0) & 0xFFFFFFFF, uint32)
        name, _, part = operand.partition(".")
        value = self._registers.get(name, np.zeros(self.size, uint32))
        part_bits = {"B": 8, "H": 16}.get(part[:1])  # As in R4.B2, the third byte.
        return value >> uint32(int(part[1]) * part_bits) if part_bits else value

    def signed(self, operand: str) -> Values:
        return self.unsigned(operand).view(int32)

    def integer(self, operand: str) -> Values:
        """Signed, unless the instruction says otherwise."""
        return self.unsigned(operand) if "U32" in self.modifiers else self.signed(operand)

    def wide(self, operand: str) -> Values:
        """64 bits, from a pair of registers."""
        if _is_negated_register(operand):
            return ~self.wide(operand[1:]) + uint64(operand[0] == "-")
        if operand[0] == "c":
            return joined(*self.constant(operand, 8))
        return joined(self.unsigned(operand), self.unsigned(following(operand, 1)))

    def real(self, operand: str, dtype: Any = float32) -> Values:
        if re.match(r"[-+]?(\d|INF|QNAN)", operand):
            return np.full(self.size, np.nan if "NAN" in operand else float(operand), dtype)
        if operand[0] == "-":
            return -self.real(operand[1:], dtype)
        if operand[0] == "|":
            return abs(self.real(operand.replace("|", ""), dtype))
        if dtype is float16:
            return self.unsigned(operand).astype(uint16).view(float16)
        if dtype is float64:
            return self.wide(operand).view(float64)
        return self._flushed(self.unsigned(operand).view(float32))

    def _flushed(self, x: Values) -> Values:
        if "FTZ" not in self.modifiers:
            return x
        return np.where(abs(x) < _LEAST_NORMAL, x * float32(0), x)

    def put(self, name: str, value: Values) -> None:
        """Floats go as their bits, and a float64 takes two registers."""
        if name in ("RZ", "URZ", "PT", "UPT"):
            return
        if value.dtype == float64:
            self.put_wide(name, value.view(uint64))
            return
        if value.dtype == float32:
            value = self._flushed(value).view(uint32)
        value = value.astype(bool if is_predicate(name) else uint32)
        self._registers[name] = np.where(self.active, value, self._registers.get(name, value))

    def put_wide(self, name: str, value: Values) -> None:
        value = value.astype(uint64)
        self.put(name, value)
        self.put(following(name, 1), value >> uint64(32))

    def put_test(self, d: str, opposite: str, truth: Values, p: str) -> None:
        """A comparison's result and its opposite, each combined with a predicate."""
        combine, given = self.modifier(_COMBINATIONS), self.predicate(p)
        self.put(d, combine(truth, given))
        self.put(opposite, combine(~truth, given))

    def address(self, operand: str) -> Values:
        """The sum in the operand's last brackets."""
        total = np.zeros(self.size, int64)
        for term in operand[operand.rindex("[") + 1 : -1].split("+"):
            name, *suffixes = term.split(".")
            if "64" in suffixes or (name.startswith("UR") and "E" in self.modifiers):
                value = self.wide(name)
            else:
                value = self.unsigned(name) if "U32" in suffixes else self.signed(name)
            scale = next((int(suffix[1:]) for suffix in suffixes if suffix[0] == "X"), 1)
            total += value.astype(int64) * scale
        return total

    def constant(self, operand: str, size: int) -> Values:
        bank = self._banks[int(operand[2 : operand.index("]")], 16)]
        return self.read(bank, self.address(operand), size)

    def read(self, memory: Values, addresses: Values, size: int) -> Values:
        """A row for each word of an access of `size` bytes."""
        typed, places = self.locate(memory, addresses, size)
        words = np.zeros((max(size // 4, 1), self.size), uint32)
        for n, row in enumerate(words):
            row[self.active] = typed[places + n]
        return words

    def locate(self, memory: Values, addresses: Values, size: int) -> tuple[Values, Values]:
        """The memory as words, or as a smaller access's type; and the active threads' places."""
        addresses = addresses[self.active]
        if (addresses % size).any() or (addresses < 0).any():
            raise MemoryError(f"a misaligned or negative address in an access of {size} bytes")
        dtype = self.modifier(INTEGER_TYPES) if size < 4 else np.dtype(uint32)
        return memory[: len(memory) // 4 * 4].view(dtype), addresses // dtype.itemsize
