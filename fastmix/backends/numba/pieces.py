"""The compiled `backends.pieces.show`, for contiguous masks of bytes and a region of bools."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import numba
import numpy as np
from numba import types

from ..pieces import PIECE, SHOWN
from .compiling import IntRows, compiled, inlined
from .memory import copy, load_bits, store_bits

_Pieces = Annotated[Any, types.Array(numba.from_dtype(PIECE), 1, "A", readonly=True)]
_Shown = Annotated[Any, types.Array(numba.from_dtype(SHOWN), 1, "C")]
_Stack = tuple[int, int, int]  # An address, or 0; and the strides from mask to mask and along y.


def show(masks: Sequence[np.ndarray], pieces: Any, region: Any, out: Any) -> np.ndarray:
    shown = np.zeros(len(pieces), SHOWN)
    scratch = np.empty(2 * pieces["right"].max(initial=0), np.uint8)
    stacks = np.array(list(map(_stack, masks)), np.int64).reshape(-1, 3)
    _loop()(scratch.ctypes.data, stacks, pieces, _stack(region), _stack(out), shown)
    return shown


def _stack(masks: Any) -> tuple[int, ...]:
    return (0, 0, 0) if masks is None else (masks.ctypes.data, *masks.strides[:2])


@cache
def _loop() -> Any:
    def show(
        scratch: int, masks: IntRows, pieces: _Pieces, region: _Stack, out: _Stack, shown: _Shown
    ) -> None:
        for n in range(len(pieces)):
            piece, found = pieces[n], shown[n]
            left, width = piece.left, piece.right - piece.left
            first, mask_stride, line_stride = masks[piece.sample]
            start = first + piece.instance * mask_stride + piece.x0 + piece.x_sign * left
            columns = scratch + width  # Which of them have any pixel.
            for x in range(width):
                store_bits(columns, x, 0, 1)

            for y in range(piece.top, piece.bottom):
                # The line stays where it lies until something changes it, in scratch memory.
                line = start + (piece.y0 + piece.y_sign * y) * line_stride
                if piece.x_sign < 0:
                    for x in range(width):
                        store_bits(scratch, x, load_bits(line, -x, 1), 1)
                    line = scratch
                if width == line_stride and _is_empty(line, width):
                    continue
                if region[0]:
                    own = region[0] + piece.row * region[1] + y * region[2] + left
                    _keep_where(scratch, line, own, piece.source == 0, width)
                    line = scratch
                elif piece.hole[0] <= y < piece.hole[1]:
                    if line != scratch:
                        copy(scratch, line, width)
                    for x in range(max(piece.hole[2] - left, 0), min(piece.hole[3] - left, width)):
                        store_bits(scratch, x, 0, 1)
                    line = scratch

                if out[0]:
                    _add(out[0] + piece.slot * out[1] + y * out[2] + left, line, width)
                    continue
                count = _add(columns, line, width)
                if count > 0:
                    if not found.area:
                        found.box[0] = y
                    found.box[1] = y + 1
                    found.area += count

            found.weight = found.area
            for x in range(width):
                if load_bits(columns, x, 1):
                    if not found.box[3]:
                        found.box[2] = left + x
                    found.box[3] = left + x + 1

    return compiled(show)


@inlined
def _is_empty(line: int, width: int) -> bool:
    bits = np.int8(0)
    for x in range(width):
        bits = np.int8(bits | load_bits(line, x, 1))
    return not bits


@inlined
def _keep_where(to: int, line: int, region: int, value: bool, width: int) -> None:
    if to == line:  # LLVM vectorises this only if it can see that the two addresses are one.
        for x in range(width):
            store_bits(to, x, load_bits(to, x, 1) * ((load_bits(region, x, 1) != 0) == value), 1)
    else:
        for x in range(width):
            store_bits(to, x, load_bits(line, x, 1) * ((load_bits(region, x, 1) != 0) == value), 1)


@inlined
def _add(to: int, line: int, width: int) -> Any:
    """Set the line's bits there too. Returns how many pixels it has."""
    count = np.int32(0)
    for x in range(width):
        count = np.int32(count + (load_bits(line, x, 1) != 0))
        store_bits(to, x, load_bits(to, x, 1) | load_bits(line, x, 1), 1)
    return count
