"""The layout of the kernel's argument, as kernels/args.cuh declares it."""

from __future__ import annotations

import struct

import numpy as np

MAX_RANK, MAX_CUTS = 6, 3
# Sizes of the table that follows the fields below. The last needs CUDA 12.1; the others keep
# within the 4 KiB that every driver takes by value.
NEAR_WORDS = (256, 896, 3968)

MODES = ("blend", "union", "nearest", "pick nearest", "pick pair")
_LABELS = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64"
LABEL_TYPES = {name: index for index, name in enumerate(_LABELS.split())}
IN_TABLE = len(LABEL_TYPES)

_DIVISOR, _AXIS = ("u4", 3), ("u4", (2, 3))


def _ints(names: str) -> list[tuple[str, str]]:
    return [(name, "i4") for name in names.split()]


# out, a, b, targets, lam_out, far, and the address and type of each batch's labels.
PER_CALL = struct.Struct("10Q")
ARGS = np.dtype(
    [
        ("per_call", "u1", PER_CALL.size),
        ("stride_out", "i8"),
        ("stride_in", "i8"),
        ("constants", "u8"),
        *_ints("size packs margin rank"),
        ("sizes", "u4", (MAX_RANK, 3)),
        ("strides", "i4", MAX_RANK),
        ("channel", *_AXIS),
        ("cuts", "i4"),
        ("cut", "u4", (MAX_CUTS, 2, 3)),
        ("cut_place", "i4", MAX_CUTS),
        ("line", *_DIVISOR),
        *_ints("mode width classes ids"),
        ("keep", "f4"),
        ("floor", "f4"),
        ("ignore", "f8"),
        ("fault", "u8"),
        *_ints("target_blocks target_lanes_log2 target_items"),
        ("target_chunks", *_DIVISOR),
        *_ints("lanes_log2 parts"),
        ("group", *_DIVISOR),
        ("part_blocks", *_DIVISOR),
        ("ways", *_DIVISOR),
        *_ints("blocks_per_way rows starts_at lam_at lam_step box_at box_step ids_at ids_step"),
    ],
    align=True,
)

# What the kernel leaves in host memory when it meets a bad label.
FAULT = np.dtype([("position", "i4"), ("classes", "i4"), ("value", "f8")])


def divisor(value: int) -> tuple[int, int, int]:
    """For 0 <= n < 2**31, `n // value == ((n * magic >> 32) + n) >> shift`."""
    shift = (value - 1).bit_length()
    return value, (1 << 32) * ((1 << shift) - value) // value + 1, shift


def axis(stride: int, size: int) -> tuple[tuple[int, int, int], ...]:
    return divisor(stride), divisor(size)
