"""Choose a backend for an input, and bring the arrays into a form that it reads.

A fast backend is a package with `unfit(field)`, which says why it cannot serve, `reads(field)`,
which says whether it takes the strides as they are, and `prepare(field, labels)`, which returns a
function `mix(plan, a, b, y_a, y_b) -> (mixed, targets)`. Partners come from `b` and `y_b`, which
are `a` and `y_a` unless there is a second batch. That function gets plain pairs only, unless
`field.any_plan` is set.
"""

import importlib
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import cache, partial
from typing import Any

import numpy as np

from ..arrays import ITEMSIZE, WRAPPED, Array, Spec
from ..arrays.strides import dense_strides
from ..arrays.unstacked import stacked
from ..plan.data import PlanData, is_plain_pair
from . import availability, pieces, reference
from .descriptions import Input, Labels

Mix = Callable[[PlanData, Array, Array, Array, Array], tuple[Array, Any]]


class LabelRoute(Enum):
    """How labels reach a backend."""

    UNTOUCHED = auto()
    TO_HOST = auto()  # They are checked there.
    TO_DEVICE = auto()  # They are checked on the host, and then uploaded.


def choose(wanted: str, field: Input) -> str:
    """The backend that will mix the input. One named outright raises if it cannot."""
    spec = field.spec
    if wanted == "reference" or math.prod(spec.shape) == 0:
        return "reference"
    name = wanted if wanted != "auto" else "numba" if spec.gpu is None else "cuda"
    unfit = spec.opaque or (field.other or spec).opaque
    if (spec.device != "cpu") if name == "numba" else (spec.gpu is None):
        unfit = f"it is on {spec.device}"
    missing = "" if unfit else availability.why_not(name, spec.gpu)
    reason = unfit or missing or _module(name).unfit(field)
    if not reason:
        return name
    if wanted != "auto":
        raise ValueError(
            f"backend={name!r} cannot mix this input: {reason}. backend='auto' picks one that can"
        )
    if missing and name == "cuda":
        _warn_once(f"fastmix is mixing on the GPU without its kernel, which is slower: {missing}")
    return "reference"


def _module(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def warm_up(wanted: str) -> None:
    """Load the CPU backend now, so that forked workers inherit it and do not each load it."""
    if wanted in ("auto", "numba") and not availability.why_not("numba"):
        _module("numba").warm_up()


def show_pieces(wanted: str, masks: list[Any], placed: Any, region: Any, out: Any) -> Any:
    """`pieces.show`, compiled if that can serve. It always runs on the host."""
    are_bytes = all(each is None or each.itemsize == 1 for each in (*masks, region, out))
    if wanted == "reference" or not are_bytes or availability.why_not("numba"):
        return pieces.show(masks, placed, region, out)
    if region is not None and region.strides[-1] != 1:
        region = np.ascontiguousarray(region)
    return _module("numba.pieces").show(masks, placed, region, out)


def label_route(name: str, first: Spec, labels: Labels) -> LabelRoute:
    both = labels.spec, labels.other
    beside = all(y.device == first.device and y.kind is first.kind for y in both)
    if beside and name == "cuda" and not any(y.requires_grad or y.opaque for y in both):
        return LabelRoute.UNTOUCHED  # The kernel checks them.
    if beside and not labels.needs_check and (first.opaque or not labels.rows):
        return LabelRoute.UNTOUCHED  # There is nothing to check.
    by_value = name == "cuda" and labels.rows and labels.ids  # In the kernel's argument.
    return LabelRoute.TO_HOST if first.device == "cpu" or by_value else LabelRoute.TO_DEVICE


def reads(name: str, field: Input) -> bool:
    return bool(_module(name).reads(field))


def checks_index(name: str, field: Input, index: Spec) -> bool:
    """Whether the backend takes the index where it is, and checks its values itself."""
    beside = index.device == field.spec.device and index.kind is field.spec.kind
    if name != "cuda" or not beside or index.opaque or field.requires_grad:
        return False
    return index.strides == (ITEMSIZE[index.dtype],) and reads(name, field)


def prepare(name: str, field: Input, labels: Labels | None = None) -> Mix:
    if labels is not None and (labels.spec.requires_grad or labels.other.requires_grad):
        return _with_tracked_targets(prepare(name, field), labels)
    if name == "reference":
        return _by_reference(field, labels)
    # Each is compiled when the first such plan comes.
    of_pairs = cache(partial(_fast, name, field, labels))
    of_any = cache(partial(_for_any_plan, name, field, labels))

    def mix(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        return (of_pairs() if is_plain_pair(plan) else of_any())(plan, a, b, y_a, y_b)

    if field.requires_grad:
        from .autograd import with_gradient

        return with_gradient(mix, field, lambda of_gradient: prepare(name, of_gradient))
    return mix


def _fast(name: str, field: Input, labels: Labels | None) -> Mix:
    backend = _module(name)
    if backend.reads(field):
        return backend.prepare(field, labels)
    return _through_copy(backend, field, labels)


def _for_any_plan(name: str, field: Input, labels: Labels | None) -> Mix:
    """Any row may read any sample there, so work in place goes through a new batch."""
    mix = _fast(name, replace(field, any_plan=True, inplace=False), labels)

    def in_place(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        a[...], targets = mix(plan, a, b, y_a, y_b)
        return a, targets

    return in_place if field.inplace else mix


def _by_reference(field: Input, labels: Labels | None) -> Mix:
    allocate, other = field.allocator(), field.other or field.spec
    is_wrapped = WRAPPED in (field.spec.opaque, other.opaque)

    def mix(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        own = stacked(field.spec, a)
        out = mixed = reference.mix_inputs(field, plan, own, own if b is a else stacked(other, b))
        # A copy fixes the order in memory, but a transform's value does not fit a plain tensor.
        if field.inplace or not is_wrapped:
            out = a if field.inplace else allocate()
            out[...] = mixed
        return out, None if labels is None else reference.mix_targets(labels, plan, y_a, y_b)

    return mix


def _through_copy(backend: Any, field: Input, labels: Labels | None) -> Mix:
    """For strides that the backend does not take: mix a dense copy."""
    spec = field.spec
    strides = dense_strides(spec.shape, field.order, ITEMSIZE[spec.dtype])
    allocate = spec.kind.allocator(spec.shape, strides, spec.dtype, spec.device)
    dense = replace(spec, strides=strides, picked_from=None)
    mix_dense = backend.prepare(
        replace(field, spec=dense, other=field.other and dense, inplace=False), labels
    )

    def copied(of: Spec, x: Array) -> Array:
        copy = allocate()
        copy[...] = stacked(of, x)
        return copy

    def mix(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        copy = copied(spec, a)
        out, targets = mix_dense(
            plan, copy, copy if b is a else copied(field.other or spec, b), y_a, y_b
        )
        if field.inplace:
            a[...] = out
        return a if field.inplace else out, targets

    return mix


def _with_tracked_targets(mix_inputs: Mix, labels: Labels) -> Mix:
    """For labels that require grad, such as a teacher's."""
    spec = labels.spec if labels.spec.requires_grad else labels.other

    def mix(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        y_a, y_b = (spec.kind.xp.as_tensor(y, device=spec.device) for y in (y_a, y_b))
        return mix_inputs(plan, a, b, None, None)[0], reference.mix_targets(labels, plan, y_a, y_b)

    return mix
