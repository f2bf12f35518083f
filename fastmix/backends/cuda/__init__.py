"""The GPU backend: one launch of kernels/mix.cu for each input, on the caller's stream."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from threading import get_ident
from typing import Any

import numpy as np

from ... import labels
from ...arrays import ITEMSIZE, NUMPY, Array, Spec, describe
from ...arrays.strides import dense_strides
from ...jobs import InputJob, Runner, TargetJob
from ...plan import Plan
from . import launch
from .args import IN_TABLE, LABEL_TYPES, PER_CALL
from .launch import reads

__all__ = ["prepare", "reads"]


def prepare(job: InputJob, targets: TargetJob | None, gpu: Any = None) -> Runner:
    """`gpu` is a `runtime.Gpu`; the tests pass one that runs the same source built for the host."""
    spec, kind, inplace, second = job.spec, job.spec.kind, job.inplace, job.second
    if gpu is None:
        from .runtime import Gpu

        gpu = Gpu(spec)
    allocate, address, fault = job.allocator(), kind.address, gpu.fault
    current_device, current_stream = gpu.current_device, gpu.current_stream
    reported = memoryview(fault.view(np.int32))
    regroup, pack = launch.needs_regrouping(job), launch.pack_size(job)
    ignore = None if targets is None else targets.ignore
    constants = 0
    if job.scale is not None and job.shift is not None:
        constants = gpu.constant(np.stack([job.scale, job.shift], axis=1))

    @lru_cache(64)
    def launcher(thread: int, *form: Any) -> tuple[launch.Launch, Callable[[int], None]]:
        made = launch.Launch(job, targets, constants, fault.ctypes.data, gpu.near_words, *form)
        return made, gpu.kernel(made)

    forms: list[_LabelForm] = []  # A runner always gets labels of the same specs.

    def run(plan: Plan, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        if current_device() != gpu.index:
            return gpu.enter(run, plan, a, b, y_a, y_b)
        stream, capturing = current_stream(gpu.index)
        if capturing:
            raise RuntimeError(
                "a CUDA graph is being captured, and would replay this one plan for good; "
                "mix outside the graph and copy the result into its input"
            )
        if reported[0]:
            _raise_fault(fault)
        out = a if inplace else allocate()
        at_a = address(a)
        at_b = address(b) if second else at_a

        made: Any = None
        width = at_targets = at_lam = at_y_a = at_y_b = type_a = type_b = id_batches = 0
        if targets is not None:
            if not forms:
                forms[:] = (_LabelForm(targets, describe(y, "labels"), spec) for y in (y_a, y_b))
            form_a, form = forms
            type_a, type_b = form_a.code, form.code
            if type_a == IN_TABLE:
                id_batches = 1 + second
            else:
                y_a = y_a if form_a.is_dense else form_a.dense(y_a)
                y_b = y_a if not second else y_b if form.is_dense else form.dense(y_b)
                at_y_a, at_y_b = address(y_a), address(y_b)
            made, width = form.allocate(), form.width
            at_targets = address(made)
            if form.allocate_lam is not None:
                made = made, form.allocate_lam()
                at_lam = address(made[1])

        route = launch.regrouped(plan, pack) if regroup else plan._route(second, inplace)
        call, start = launcher(
            get_ident(),
            (at_a | at_b) % 16 == 0,
            len(route.steps),
            route.period,
            len(route.starts) - 1 if inplace and route.starts is not None else 0,
            len(plan._lam),
            0 if plan._box is None else len(plan._box),
            width,
            id_batches,
        )
        call.fill(plan, route)
        for ids, y in zip(call.ids, (y_a, y_b), strict=False):
            ids[:] = y if ignore is None else np.where(y == ignore, -1, y)
        far = None if call.far is None else kind.from_host(call.far, spec.device)
        PER_CALL.pack_into(
            call.argument, 0, address(out), at_a, at_b, at_targets, at_lam,
            0 if far is None else address(far), at_y_a, type_a, at_y_b, type_b,
        )  # fmt: skip
        start(stream)
        if inplace:
            kind.mark_written(a)
        return out, made

    return run


class _LabelForm:
    """How labels of one spec go to the kernel, and what comes back."""

    def __init__(self, job: TargetJob, spec: Spec, like: Spec) -> None:
        on_host = spec.kind is NUMPY and job.rows and job.ids
        self.code = IN_TABLE if on_host else LABEL_TYPES[spec.dtype]
        self.width = math.prod(job.shape[1:]) * (1 if job.rows else ITEMSIZE[spec.dtype])
        if self.width >= 2**30:
            raise ValueError(f"a sample's target must be under {2**30} long, got {self.width}")
        self.allocate = _allocator(like, job.shape, "float32" if job.rows else spec.dtype)
        pairs = job.mode == "pair"
        self.allocate_lam = _allocator(like, job.shape[:1], "float32") if pairs else None
        wanted = dense_strides(spec.shape, range(len(spec.shape)), ITEMSIZE[spec.dtype])
        self.is_dense = wanted == spec.strides
        self._allocate_copy = _allocator(like, spec.shape, spec.dtype)

    def dense(self, y: Array) -> Array:
        copy = self._allocate_copy()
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
