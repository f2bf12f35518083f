"""The variant, grid and arguments of kernels/gather.cu. Pure functions: no GPU is touched here."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ...arrays import ITEMSIZE
from ...fields.inputs import Input
from ...fields.labels import Labels
from ...plan import PlanData
from ...views import STARTS, noise_table
from .. import walk
from ..geometry import Axis, axes_of
from .launch import Launch, LaunchKey, ceil, common_args, lanes_log2, table_layout, target_args
from .structs import GATHER, MAX_NDIM, divisor

THREADS = 128
_MOST_LINES = 8  # For each thread, which works out its place along x once for all of them.
_LEAST_THREADS = 1 << 17  # Threads take fewer lines until there are this many.


class Variant(NamedTuple):
    """The macros of kernels/gather.cu."""

    IN: str
    OUT: str
    NORMALIZE: int
    ERASE: int
    CUTS: int
    INLINE_WORDS: int
    THREADS: int

    @property
    def kernel(self) -> str:
        return "gather"


def reads(field: Input) -> bool:
    axes = axes_of(field, field.order)
    reach = sum((axis.source_size - 1) * abs(axis.stride) for axis in axes)
    return len(axes) - 3 <= MAX_NDIM and reach < 2**31


def walker(field: Input) -> Callable[[PlanData], walk.Walk]:
    """Rows are taken in the walk's order, so that a sample's second read finds it in L2."""
    return partial(walk.for_plan, second=field.other is not None, inplace=False)


def configure(field: Input, labels: Labels | None, key: LaunchKey, gpu: Any) -> Launch:
    *outer, y, x, inner = axes_of(field, field.order)
    pack = min(16 // max(ITEMSIZE[field.spec.dtype], ITEMSIZE[field.dtype]), 8)
    line, planes = x.size * inner.size, math.prod(axis.size for axis in outer)
    line_packs = ceil(line, pack)
    all_packs = field.shape[0] * planes * y.size * line_packs
    y_step = ceil(y.size, min(max(all_packs // _LEAST_THREADS, 1), _MOST_LINES))
    row_threads = planes * y_step * line_packs
    lanes = lanes_log2(row_threads, THREADS)
    row_blocks = ceil(row_threads, 1 << lanes)

    sections, args = table_layout(field, key, 0)
    size, is_picked = field.shape[0], field.spec.picked_from is not None
    sections |= {"index": size * is_picked, "views": size * key.view_words}
    args |= common_args(field, gpu) | _view_args(field, gpu)
    args |= {
        "source_rows": field.spec.picked_from or 0,
        "picks_labels": key.picks_labels,
        "scale_step": field.constants is not None and len(field.constants) > 1,
        "outers": len(outer),
        "outer": [_packed(axis) for axis in [*outer[::-1], *[Axis()] * MAX_NDIM][:MAX_NDIM]],
        "y": _packed(y),
        "x": _packed(x),
        "inner": _packed(inner),
        "line_packs": divisor(line_packs),
        "y_step": divisor(y_step),
        "row_threads": row_threads,
        "row_blocks": divisor(row_blocks),
        "lanes_log2": lanes,
        "whole_packs": line % pack == 0,
        "view_words": key.view_words,
        "key_word": STARTS + len(field.cut),
        "cuts": len(field.cut),
    }
    if labels is not None:
        args |= target_args(labels, key.width, THREADS, key.steps - 1)
    launch = Launch(args, sections, gpu.argument_bytes, GATHER)
    launch.starts = lambda: None
    launch.blocks = args.get("target_blocks", 0) + row_blocks * ceil(args["rows"], THREADS >> lanes)
    source, result = field.carriers
    launch.variant = Variant(
        IN=source,
        OUT=result,
        NORMALIZE=int(field.constants is not None),
        ERASE=[None, "before", "after"].index(field.view.erase if field.view else None),
        CUTS=int(key.boxes > 0),
        INLINE_WORDS=launch.inline_words,
        THREADS=THREADS,
    )
    return launch


def _view_args(field: Input, gpu: Any) -> dict[str, Any]:
    view = field.view
    if view is None:
        return {}
    args = {
        "fill": gpu.constant(view.fill_bits(field.spec.dtype)),
        "fill_step": len(view.fill) > 1,
        "crops": view.crops,
        "reflects": view.reflects,
    }
    if view.erase is None:
        return args
    if view.erased is None:
        return args | {"erased": gpu.constant(noise_table()), "is_noise": 1}
    return args | {"erased": gpu.constant(view.erased), "erased_step": len(view.erased) > 1}


def _packed(axis: Axis) -> tuple[Any, ...]:
    return divisor(axis.size), *axis[1:]
