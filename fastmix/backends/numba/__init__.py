"""The CPU backend: runs a compiled loop over each batch, on one thread or several."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE, Array
from ...arrays.strides import lies_densely
from ...arrays.unstacked import locate
from ...compat import numba as compat
from ...plan.data import PlanData
from ..descriptions import Input, Labels
from . import targets, threads, work

warm_up = targets.warm_up


def unfit(field: Input) -> str:
    if "float16" in field.carriers and not compat.converts_half():
        return "Numba compiles for a processor with no float16 conversion"
    return ""


def reads(field: Input) -> bool:
    other = field.other or field.spec
    if field.view is not None:
        return field.spec.strides[1:] == other.strides[1:]
    both = field.spec, other
    return any(all(lies_densely(spec, order) for spec in both) for order in field.channel_orders)


def prepare(field: Input, labels: Labels | None) -> Callable[..., tuple[Array, Any]]:
    spec, other, inplace = field.spec, field.other or field.spec, field.inplace
    work_for = work.prepare(field)
    traffic = spec.shape[0] * field.sample_size * (ITEMSIZE[spec.dtype] + ITEMSIZE[field.dtype])
    allocate, address, second = field.allocator(), spec.kind.address, field.other is not None
    make_targets = None if labels is None else targets.prepare(labels, spec)

    def mix(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        out = a if inplace else allocate()
        at_a = locate(spec, a)
        at_b = locate(other, b) if second else at_a
        if inplace:
            spec.kind.mark_written(a)
        count = threads.count(traffic)
        loop, scratch, shares, rest = work_for(plan, count)
        rest = (address(out), *at_a, *at_b), *rest
        if count == 1:
            loop(np.empty(scratch, np.uint8), shares[0], *rest)
        else:
            works = [partial(loop, np.empty(scratch, np.uint8), share, *rest) for share in shares]
            threads.run(works, (out, a, b))
        return out, None if make_targets is None else make_targets(plan, y_a, y_b)

    return mix
