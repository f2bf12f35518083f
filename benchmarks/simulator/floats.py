"""Floating-point arithmetic and conversions."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy import float16, float32, float64, int32, uint16, uint32, uint64

from .operands import COMPARISONS, INTEGER_TYPES, Operands, Values

_FLOAT_TYPES: dict[str, Any] = {"F16": float16, "F32": float32, "F64": float64}
_ROUNDINGS = {"TRUNC": np.trunc, "FLOOR": np.floor, "CEIL": np.ceil}
_fused = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL("libm.so.6")))


class Floats(Operands):
    def FSETP(self, d: str, e: str, a: str, b: str, p: str, dtype: Any = float32) -> None:
        left, right, how = self.real(a, dtype), self.real(b, dtype), self.modifiers[0]
        unordered = np.isnan(left) | np.isnan(right)
        if how in ("NAN", "NUM"):
            truth = unordered == (how == "NAN")
        else:
            truth = np.where(unordered, how.endswith("U"), COMPARISONS[how[:2]](left, right))
        self.put_test(d, e, truth, p)

    def DSETP(self, d: str, e: str, a: str, b: str, p: str) -> None:
        self.FSETP(d, e, a, b, p, float64)

    def FADD(self, d: str, a: str, b: str) -> None:
        self.put(d, self.real(a) + self.real(b))

    def FMUL(self, d: str, a: str, b: str) -> None:
        self.put(d, self.real(a) * self.real(b))

    def FFMA(self, d: str, a: str, b: str, c: str) -> None:
        self.put(d, (self.real(a).astype(float64) * self.real(b) + self.real(c)).astype(float32))

    def DADD(self, d: str, a: str, b: str) -> None:
        self.put(d, self.real(a, float64) + self.real(b, float64))

    def DMUL(self, d: str, a: str, b: str) -> None:
        self.put(d, self.real(a, float64) * self.real(b, float64))

    def DFMA(self, d: str, *operands: str) -> None:
        given = [self.real(operand, float64)[self.active].tolist() for operand in operands]
        found = np.zeros(self.size)
        found[self.active] = list(map(_fused, *given))
        self.put(d, found)

    def FMNMX(self, d: str, a: str, b: str, takes_least: str) -> None:
        both = self.real(a), self.real(b)
        self.put(d, np.where(self.predicate(takes_least), np.fmin(*both), np.fmax(*both)))

    def MUFU(self, d: str, a: str) -> None:
        if self.modifiers == ["RCP"]:
            self.put(d, 1 / self.real(a))
        elif self.modifiers == ["RCP64H"]:  # From and to the high word of a float64.
            value = (self.unsigned(a).astype(uint64) << uint64(32)).view(float64)
            self.put(d, (1 / value).view(uint64) >> uint64(32))
        else:
            raise NotImplementedError(f"the simulator lacks MUFU with {self.modifiers}")

    def FCHK(self, p: str, *_: str) -> None:
        """Whether a division needs the slow path, which no ordinary one does."""
        self.put(p, np.zeros(self.size, bool))

    def HADD2(self, d: str, a: str, b: str) -> None:
        if (self.modifiers, a) != (["F32"], "-RZ"):
            raise NotImplementedError("the simulator has HADD2 only as a way to widen")
        self.put(d, self.real(b, float16).astype(float32))

    def HFMA2(self, d: str, a: str, b: str, high: str, low: str) -> None:
        if (a, b) != ("-RZ", "RZ"):
            raise NotImplementedError("the simulator has HFMA2 only as a way to load a constant")
        halves = [self.real(x, float16).view(uint16).astype(uint32) for x in (high, low)]
        self.put(d, halves[0] << 16 | halves[1])

    def _narrowed(self, x: Values) -> Values:
        """The bits of a float16 or a bfloat16, rounded to nearest even."""
        if "BF16" not in self.modifiers:
            return x.astype(float16).view(uint16).astype(uint32)
        bits = x.view(uint32)
        return np.where(np.isnan(x), uint32(0x7FFF), (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)

    def F2FP(self, d: str, high: str, low: str) -> None:
        self.put(d, self._narrowed(self.real(high)) << 16 | self._narrowed(self.real(low)))

    def F2F(self, d: str, a: str) -> None:
        to, source = (name for name in self.modifiers if name != "FTZ")
        x = self.real(a, _FLOAT_TYPES[source])
        self.put(d, self._narrowed(x) if to.endswith("16") else x.astype(_FLOAT_TYPES[to]))

    def I2F(self, d: str, a: str) -> None:
        source = self.modifier(INTEGER_TYPES, np.dtype(int32))
        x = (self.wide(a) if source.itemsize == 8 else self.unsigned(a)).astype(source)
        found = x.astype(self.modifier(_FLOAT_TYPES, float32))
        if "RP" in self.modifiers:  # Rounds up.
            found = np.where(found < x.astype(float64), np.nextafter(found, float32("inf")), found)
        self.put(d, found)

    def _whole(self, a: str) -> Values:
        x = self.real(a, self.modifier(_FLOAT_TYPES, float32))
        return self.modifier(_ROUNDINGS, np.rint)(x)

    def FRND(self, d: str, a: str) -> None:
        self.put(d, self._whole(a))

    def F2I(self, d: str, a: str) -> None:
        to = np.iinfo(self.modifier(INTEGER_TYPES, np.dtype(int32)))
        found = np.nan_to_num(self._whole(a).astype(float64)).clip(to.min, to.max).astype(to.dtype)
        put = self.put_wide if to.bits == 64 else self.put
        put(d, found)
