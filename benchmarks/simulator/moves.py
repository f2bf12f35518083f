"""Moves between registers, predicates and the threads of a warp."""

from __future__ import annotations

import numpy as np

from .operands import WARP, Operands, Values

_PREDICATES = 7


class Moves(Operands):
    def MOV(self, d: str, a: str, *_: str) -> None:
        self.put(d, self.unsigned(a))

    def S2R(self, d: str, name: str) -> None:
        """Special registers. The grid has one dimension, so all others are 0."""
        known = {"SR_TID.X": self.thread, "SR_CTAID.X": self.block, "SR_LANEID": self.thread % WARP}
        self.put(d, known.get(name, np.zeros(self.size, np.uint32)))

    def CS2R(self, d: str, _: str) -> None:
        """Only as a way to clear registers."""
        put = self.put if "32" in self.modifiers else self.put_wide
        put(d, np.zeros(self.size, np.uint32))

    def SEL(self, d: str, a: str, b: str, p: str) -> None:
        self.put(d, np.where(self.predicate(p), self.unsigned(a), self.unsigned(b)))

    def FSEL(self, d: str, a: str, b: str, p: str) -> None:
        self.put(d, np.where(self.predicate(p), self.real(a), self.real(b)))

    def P2R(self, d: str, _: str, a: str, mask: str) -> None:
        """Predicates into the bits of one byte."""
        shift = self.modifier({f"B{n}": 8 * n for n in range(4)}, 0)
        bits = sum(self.predicate(f"P{n}").astype(np.uint32) << n for n in range(_PREDICATES))
        chosen = self.unsigned(mask) << shift
        self.put(d, self.unsigned(a) & ~chosen | bits << shift & chosen)

    def R2P(self, _: str, a: str, mask: str) -> None:
        for n in range(_PREDICATES):
            if int(mask, 0) >> n & 1:
                self.put(f"P{n}", self.unsigned(a) >> n & 1)

    def SHFL(self, is_valid: str, d: str, a: str, b: str, c: str) -> None:
        """`b` is a lane or a distance. `c` holds the segments' mask and the last lane."""
        lane, given = self.thread % WARP, self.signed(b) & 31
        segment = self.signed(c) >> 8 & 31
        edge = lane & segment | self.signed(c) & 31 & ~segment
        source = self.modifier(
            {
                "IDX": lane & segment | given & ~segment,
                "UP": lane - given,
                "DOWN": lane + given,
                "BFLY": lane ^ given,
            }
        )
        valid = source >= edge if "UP" in self.modifiers else source <= edge
        self.counts["L1 lines"] += int(self.active.reshape(-1, WARP).any(axis=1).sum())
        self.put(d, self.unsigned(a)[np.arange(self.size) + np.where(valid, source - lane, 0)])
        self.put(is_valid, valid)

    def VOTE(self, *operands: str) -> None:
        *ballots, d, p = operands
        votes, voters = _ballot(self.predicate(p) & self.active), _ballot(self.active)
        self.put(d, votes == voters if "ALL" in self.modifiers else votes != 0)
        for name in ballots:
            self.put(name, votes)


def _ballot(truth: Values) -> Values:
    """For each thread, a bit for each lane of its warp."""
    return (truth.reshape(-1, WARP) << np.arange(WARP)).sum(axis=1).repeat(WARP)
