"""Integer arithmetic and logic."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy import int32, int64, uint32, uint64

from .operands import COMPARISONS, INTEGER_TYPES, Operands, Values, is_predicate, joined


def _by_truth_table(table: str, a: Values, b: Values, c: Values) -> Values:
    found = a ^ a
    for row in range(8):
        if int(table, 0) >> row & 1:
            found |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return found


class Integers(Operands):
    def _addend(self, operand: str) -> Values:
        """As it counts towards a carry: a negation is the complement, and 1."""
        if re.match(r"-[RUc]", operand):
            return (~self.unsigned(operand[1:])).astype(int64) + 1
        return self.unsigned(operand).astype(int64)

    def _add(
        self, d: str, operands: Sequence[str], addends: Callable[..., Iterable[Values]]
    ) -> None:
        """`operands` are the carries out, what `addends` takes, and the carries in."""
        places = [n for n, operand in enumerate(operands) if not is_predicate(operand)]
        first, stop = places[0], places[-1] + 1
        total = sum(addends(*operands[first:stop])) + sum(map(self.predicate, operands[stop:]))
        self.put(d, total)
        for n, carry in enumerate(operands[:first]):
            self.put(carry, total >> 32 > n)

    def IADD3(self, d: str, *operands: str) -> None:
        self._add(d, operands, lambda *values: map(self._addend, values))

    def LEA(self, d: str, *operands: str) -> None:
        """(a << shift) + b; with HI, the high word of a shift of 64 bits."""

        def addends(a: str, b: str, *rest: str) -> tuple[Values, Values]:
            low, shift = self.unsigned(a), self.unsigned(rest[-1])
            if "HI" not in self.modifiers:
                return (low << shift).astype(int64), self._addend(b)
            high = self.signed(a) >> 31 if "SX32" in self.modifiers else self.unsigned(rest[0])
            return (joined(low, high) << shift >> uint64(32)).astype(int64), self._addend(b)

        self._add(d, operands, addends)

    def IMAD(self, d: str, *operands: str) -> None:
        def addends(a: str, b: str, c: str) -> tuple[Values, Values]:
            return (self.unsigned(a) * self.unsigned(b)).astype(int64), self._addend(c)

        if "WIDE" in self.modifiers or "HI" in self.modifiers:
            self._wide_multiply_add(d, operands)
        else:
            self._add(d, operands, addends)

    def _wide_multiply_add(self, d: str, operands: Sequence[str]) -> None:
        has_carry_out = is_predicate(operands[0])
        a, b, c, *carries_in = operands[has_carry_out:]
        addend = self.wide(c)
        total = (self.integer(a).astype(int64) * self.integer(b)).astype(uint64) + addend
        for carry in carries_in:
            total += self.predicate(carry)
        if "WIDE" in self.modifiers:
            self.put_wide(d, total)
        else:
            self.put(d, total >> uint64(32))
        if has_carry_out:
            self.put(operands[0], total < addend)

    def IABS(self, d: str, a: str) -> None:
        self.put(d, abs(self.signed(a)))

    def _extreme(self, d: str, a: Values, b: Values, takes_least: str) -> None:
        found = np.where(self.predicate(takes_least), np.minimum(a, b), np.maximum(a, b))
        self.put(d, np.maximum(found, 0) if "RELU" in self.modifiers else found)

    def VIMNMX(self, d: str, a: str, b: str, p: str) -> None:
        self._extreme(d, self.integer(a), self.integer(b), p)

    def VIADDMNMX(self, d: str, a: str, b: str, c: str, p: str) -> None:
        self._extreme(d, self.integer(a) + self.integer(b), self.integer(c), p)

    def LOP3(self, *operands: str) -> None:
        *is_set, d, a, b, c, table, p = operands
        found = _by_truth_table(table, *map(self.unsigned, (a, b, c)))
        self.put(d, found)
        for name in is_set:
            self.put(name, (found != 0) | self.predicate(p))

    def PLOP3(self, d: str, e: str, a: str, b: str, c: str, of_d: str, of_e: str) -> None:
        given = [self.signed(x) < 0 if x.endswith("SIGN") else self.predicate(x) for x in (a, b, c)]
        self.put(d, _by_truth_table(of_d, *given))
        self.put(e, _by_truth_table(of_e, *given))

    def SHF(self, d: str, low: str, count: str, high: str) -> None:
        """A funnel shift."""
        has = set(self.modifiers)
        most = 64 if has & {"U64", "S64"} else 32
        given = self.unsigned(count)
        shift = (given % most if "W" in has else np.minimum(given, most)).astype(uint64)
        both = joined(self.unsigned(low), self.unsigned(high))
        if "L" in has:
            both = both << shift
        elif has & {"S32", "S64"}:
            both = (both.view(int64) >> shift.astype(int64)).view(uint64)
        else:
            both = both >> shift
        self.put(d, both >> uint64(32) if "HI" in has else both)

    def PRMT(self, d: str, a: str, selector: str, b: str) -> None:
        if self.modifiers:
            raise NotImplementedError(f"the simulator lacks PRMT with {self.modifiers}")
        both, found = joined(self.unsigned(a), self.unsigned(b)), np.zeros(self.size, uint32)
        for n in range(4):
            nibble = self.unsigned(selector) >> 4 * n
            byte = (both >> 8 * (nibble & 7)).astype(uint32) & 255
            found |= np.where(nibble & 8, (byte >> 7) * 255, byte) << 8 * n
        self.put(d, found)

    def SGXT(self, d: str, a: str, bits: str) -> None:
        """The low bits, extended."""
        spare = 32 - np.minimum(self.unsigned(bits), 32)
        moved = self.unsigned(a) << spare
        if "U32" in self.modifiers:
            self.put(d, moved >> spare)
        else:
            self.put(d, moved.view(int32) >> spare.view(int32))

    def BMSK(self, d: str, start: str, width: str) -> None:
        ones = (uint64(1) << np.minimum(self.unsigned(width), 32)) - uint64(1)
        self.put(d, ones << np.minimum(self.unsigned(start), 32))

    def POPC(self, d: str, a: str) -> None:
        self.put(d, np.bitwise_count(self.unsigned(a)))

    def FLO(self, d: str, a: str) -> None:
        """The highest bit that is set, or with SH the shift that would make it the top one."""
        highest = np.frexp(self.unsigned(a))[1] - 1
        self.put(d, np.where(highest < 0, -1, 31 - highest) if "SH" in self.modifiers else highest)

    def IDP(self, d: str, a: str, b: str, c: str) -> None:
        """A dot product of bytes, or of halves with two of the bytes."""
        left, right = (
            self.unsigned(x).view(INTEGER_TYPES[name]).reshape(self.size, -1).astype(int64)
            for x, name in zip((a, b), self.modifiers[-2:], strict=True)
        )
        right = right[:, 2:] if "HI" in self.modifiers else right[:, : left.shape[1]]
        self.put(d, (left * right).sum(axis=1) + self.unsigned(c))

    def ISETP(self, d: str, e: str, a: str, b: str, p: str, of_low_words: str = "") -> None:
        left, right = self.integer(a), self.integer(b)
        truth = self.modifier(COMPARISONS)(left, right)
        if of_low_words:
            truth = np.where(left == right, self.predicate(of_low_words), truth)
        self.put_test(d, e, truth, p)
