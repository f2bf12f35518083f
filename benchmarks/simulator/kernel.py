"""A kernel's machine code, and the loop that runs it."""

from __future__ import annotations

import re
import struct
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from . import compiler
from .floats import Floats
from .integers import Integers
from .memory import Memory
from .moves import Moves
from .operands import WARP, is_predicate

_INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,5}\*/\s+(?:@(!?U?P\w+) )?([\w.]+)(.*?);")
_INSTRUCTION_BYTES = 16
_ARGUMENT_AT, _STACK_AT = 0x210, 0x28  # In the first bank of constants.
_THREADS_AT_ONCE = 1 << 15

_JUMPS = {"BRA", "EXIT", "CALL", "RET"}
# Threads that have parted meet again by themselves, since the lowest address always runs first.
_WITHOUT_EFFECT = {"BSSY", "BSYNC", "BREAK", "NOP", "WARPSYNC", "BAR", "YIELD", "DEPBAR"}
_SAME_AS = {"S2UR": "S2R", "R2UR": "MOV", "VOTEU": "VOTE", "VIADD": "IADD3", "I2FP": "I2F"}


class Instruction(NamedTuple):
    guard: str  # The predicate, if there is one.
    name: str
    modifiers: list[str]
    operands: list[str]


class Threads(Moves, Integers, Floats, Memory):
    """Some blocks of a launch, with a method for each instruction."""


class Kernel:
    def __init__(self, cubin: bytes) -> None:
        self.text = compiler.disassembled(cubin)
        used = dict(re.findall(r"(REG|SHARED|STACK):(\d+)", self.text))
        self.registers = int(used["REG"])
        self._shared_bytes, self._stack_bytes = int(used["SHARED"]), int(used["STACK"])
        self._banks = {
            int(match[1]): data
            for name, data in compiler.sections(cubin).items()
            if (match := re.match(r"\.nv\.constant(\d+)", name))
        }
        self._code = [_parsed(*parts) for parts in _INSTRUCTION.findall(self.text)]
        self._jump_targets = {
            _target_of(each) for each in self._code if each.name in ("BRA", "CALL")
        }

    def launch(
        self, blocks: int, threads: int, argument: bytes, only: np.ndarray | None = None
    ) -> Counter[str]:
        """Run a grid, or `only` some of its blocks, on this process's memory.

        Returns how often a warp issued each instruction, by its name in capitals, and the counts
        that `memory.py` keeps.
        """
        first_bank = bytearray(self._banks[0])
        if len(argument) != len(first_bank) - _ARGUMENT_AT:
            raise ValueError(f"the kernel's argument is not {len(argument)} bytes long")
        first_bank[_ARGUMENT_AT:] = argument
        struct.pack_into("6I", first_bank, 0, threads, 1, 1, blocks, 1, 1)
        struct.pack_into("I", first_bank, _STACK_AT, self._stack_bytes)
        banks = self._banks | {0: bytes(first_bank)}

        chosen = np.arange(blocks) if only is None else only
        counts: Counter[str] = Counter()
        at_once = _THREADS_AT_ONCE // threads
        for first in range(0, len(chosen), at_once):
            state = Threads(chosen[first : first + at_once], threads, banks)
            state.reserve(self._shared_bytes, self._stack_bytes)
            with np.errstate(all="ignore"):
                self._run(state)
            counts += state.counts
        return counts

    def _run(self, state: Threads) -> None:
        """The threads at the lowest address go next, so a warp that parts pays for both ways."""
        places = np.zeros(state.size, np.int64)
        while (place := int(places.min())) < len(self._code):
            here = places == place
            warps = int(here.reshape(-1, WARP).any(axis=1).sum())
            while True:
                instruction = self._code[place]
                place += 1
                state.counts[instruction.name] += warps
                state.modifiers = instruction.modifiers
                guard = instruction.guard
                state.active = here & state.predicate(guard) if guard else here
                if instruction.name not in _JUMPS:
                    _execute(state, instruction)
                if instruction.name in _JUMPS or place in self._jump_targets:
                    break
            places[here] = place
            if instruction.name in _JUMPS:
                self._jump(state, instruction, places)

    def _jump(self, state: Threads, instruction: Instruction, places: np.ndarray) -> None:
        first = instruction.operands[0]
        jumps = state.active & state.predicate(first) if is_predicate(first) else state.active
        if instruction.name == "EXIT":
            places[jumps] = len(self._code)
        elif instruction.name == "RET":
            places[jumps] = state.unsigned(first.split()[0])[jumps] // _INSTRUCTION_BYTES
        elif "DIV" not in instruction.modifiers:  # Taken only by a warp that has not met again.
            places[jumps] = _target_of(instruction)


@cache
def kernel_of(variant: Any) -> Kernel:
    return Kernel(compiler.compiled(variant).cubin)


def _parsed(guard: str, dotted_name: str, operands: str) -> Instruction:
    name, *modifiers = dotted_name.split(".")
    parts = [part.strip().replace(".reuse", "") for part in operands.split(",")]
    return Instruction(guard, name, modifiers, parts)


def _target_of(jump: Instruction) -> int:
    return int(jump.operands[-1], 16) // _INSTRUCTION_BYTES


def _execute(state: Threads, instruction: Instruction) -> None:
    if instruction.name in _WITHOUT_EFFECT or not state.active.any():
        return
    # A U in front means uniform registers, which are kept for each thread like any others.
    name = _SAME_AS.get(instruction.name, instruction.name.removeprefix("U"))
    if not hasattr(state, name):
        raise NotImplementedError(f"the simulator lacks {instruction}")
    getattr(state, name)(*instruction.operands)
