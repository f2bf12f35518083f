"""The kernels' argument, with the layout that kernels/args.cuh declares."""

import re
import struct
from typing import Any

import numpy as np

from ...arrays import FLOATS
from . import source

_HEADER = re.sub(r"//.*|alignas\(\d+\) ", "", (source.FOLDER / "args.cuh").read_text())
_CONSTANTS = {name: int(n) for name, n in re.findall(r"constexpr int (\w+) = (\d+);", _HEADER)}
_TYPES: dict[str, Any] = {
    "int": "i4", "unsigned": "u4", "long long": "i8", "float": "f4", "double": "f8",
}  # fmt: skip


def _struct(name: str) -> np.dtype[Any]:
    """The members before the first method."""
    body = re.split(r"__device__|};", _HEADER.split(f"struct {name} {{")[1])[0]
    members = []
    for base, names in re.findall(r"(?:const )?(long long|\w+)([^;]+);", body):
        for star, member, size in re.findall(r"(\*?) *(\w+)(?:\[(\w+)\])?", names):
            dtype = "u8" if star else _TYPES.get(base) or _struct(base)
            members.append((member, dtype, (_CONSTANTS.get(size) or int(size),) if size else ()))
    return np.dtype(members, align=True)


CALL, WALK, GATHER, CHANNEL, FAULT = map(_struct, ("Call", "Walk", "Gather", "Channel", "Fault"))
MAX_AXES, MAX_CUTS = _CONSTANTS["MAX_AXES"], _CONSTANTS["MAX_CUTS"]
MAX_CHANNELS = _CONSTANTS["MAX_CHANNELS"]
ID_ENTRIES, ROW_ENTRIES = _CONSTANTS["ID_ENTRIES"], _CONSTANTS["ROW_ENTRIES"]
# The members that change with every call come first, and are all 64 bits wide.
PER_CALL = struct.Struct(f"{CALL.fields['stride_out'][1] // 8}Q")  # type: ignore[index]

# The bytes that a kernel takes by value, before CUDA 12.1 and since.
ARGUMENT_BYTES = (4096, 32764)

# In the order of the enums in kernels/targets.cuh and kernels/sources.cuh.
MODES = ("blend", "union", "nearest", "pick nearest", "pick pair")
_INTEGERS = ("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
NUMBER_TYPES = {name: index for index, name in enumerate(_INTEGERS + FLOATS)}
IN_TABLE = len(NUMBER_TYPES)


def divisor(value: int) -> tuple[int, int, int]:
    """For 0 <= n < 2**31, `n // value == ((n * magic >> 32) + n) >> shift`."""
    shift = (value - 1).bit_length()
    return value, (1 << 32) * ((1 << shift) - value) // value + 1, shift


def axis(stride: int, size: int) -> tuple[tuple[int, int, int], ...]:
    return divisor(stride), divisor(size)
