"""The GPU backend: one launch of kernels/mix.cu for each input, on the caller's stream."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ... import labels
from ...arrays import ITEMSIZE, Array, Spec, describe
from ...jobs import InputJob, Runner, TargetJob, dense_strides
from ...plan import Plan
from . import launch
from .args import LABEL_TYPES, PER_CALL
from .launch import reads

__all__ = ["prepare", "reads"]


def prepare(job: InputJob, targets: TargetJob | None, gpu: Any = None) -> Runner:
    """`gpu` is a `runtime.Gpu`; the tests pass one that runs the same source built for the host."""
    spec, kind, inplace, second = job.spec, job.spec.kind, job.inplace, job.second
    if gpu is None:
        from .runtime import Gpu

        gpu = Gpu(spec)
    allocate, address, fault = job.allocator(), kind.address, gpu.fault
    reported = memoryview(fault.view(np.int32))
    regroup, pack = launch.needs_regrouping(job), launch.pack_size(job)
    constants = None, 0
    if job.scale is not None and job.shift is not None:
        constants = gpu.enter(gpu.constant, np.stack([job.scale, job.shift], axis=1))

    @lru_cache(64)
    def launcher(*shape: Any) -> tuple[launch.Launch, Callable[[int, np.ndarray, int], None]]:
        made = launch.Launch(job, targets, constants[1], fault.ctypes.data, *shape)
        return made, gpu.kernel(made.variant)

    @lru_cache(8)
    def label_form(y: Spec) -> _LabelForm:
        assert targets is not None
        return _LabelForm(targets, y)

    def run(plan: Plan, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        stream = gpu.stream()
        if reported[0]:
            _raise_fault(fault)
        out = a if inplace else allocate()
        at_a = address(a)
        at_b = address(b) if second else at_a

        made: Any = None
        width, at_targets, at_lam, label_words = 0, 0, 0, (0, 0, 0, 0)
        if targets is not None:
            form = form_b = label_form(describe(y_a, "labels"))
            if second:
                form_b = label_form(describe(y_b, "labels"))
            y_a = form.dense(y_a)
            y_b = form_b.dense(y_b) if second else y_a
            label_words = address(y_a), form.code, address(y_b), form_b.code
            made, width = form_b.allocate(), form_b.width
            if form.allocate_lam is not None:
                made = made, form.allocate_lam()
                at_targets, at_lam = map(address, made)
            else:
                at_targets = address(made)

        route = launch.regrouped(plan, pack) if regroup else plan._route(second, inplace)
        call, kernel = launcher(
            (at_a | at_b) % 16 == 0,
            len(route.steps),
            route.period,
            len(route.starts) - 1 if inplace and route.starts is not None else 0,
            len(plan._lam),
            0 if plan._box is None else len(plan._box),
            width,
        )
        args, table = call.arguments(plan, route)
        far = None if table is None else kind.from_host(table, spec.device)
        at_far = 0 if far is None else address(far)
        PER_CALL.pack_into(
            args, 0, address(out), at_a, at_b, at_targets, at_lam, at_far, *label_words
        )
        kernel(call.blocks, args, stream)
        if inplace:
            kind.mark_written(a)
        return out, made

    return partial(gpu.enter, run)


class _LabelForm:
    """How labels of one spec go to the kernel, and what comes back."""

    def __init__(self, job: TargetJob, spec: Spec) -> None:
        self.code = LABEL_TYPES[spec.dtype]
        self.width = math.prod(job.shape[1:]) * (1 if job.rows else ITEMSIZE[spec.dtype])
        if self.width >= 2**30:
            raise ValueError(f"a sample's target must be under {2**30} long, got {self.width}")
        self.allocate = _allocator(spec, job.shape, "float32" if job.rows else spec.dtype)
        pairs = job.mode == "pair"
        self.allocate_lam = _allocator(spec, job.shape[:1], "float32") if pairs else None
        wanted = dense_strides(spec.shape, range(len(spec.shape)), ITEMSIZE[spec.dtype])
        self._copy = None if wanted == spec.strides else _allocator(spec, spec.shape, spec.dtype)

    def dense(self, y: Array) -> Array:
        if self._copy is None:
            return y
        copy = self._copy()
        copy[...] = y
        return copy


def _allocator(like: Spec, shape: tuple[int, ...], dtype: str) -> Callable[[], Array]:
    strides = dense_strides(shape, range(len(shape)), ITEMSIZE[dtype])
    return like.kind.allocator(shape, strides, dtype, like.device)


def _raise_fault(fault: np.ndarray) -> None:
    position, classes, value = fault.item()
    fault[0] = 0, 0, 0
    shown = int(value) if value.is_integer() else value
    cause = (
        labels.bad_id(position - 1, shown, classes)
        if classes
        else labels.bad_row(position - 1, shown)
    )
    raise ValueError(f"in an earlier batch on the GPU, {cause}")
