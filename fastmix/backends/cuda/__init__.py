"""The GPU backend: one launch for each input, on the caller's stream."""

import math
from collections.abc import Callable
from functools import lru_cache
from threading import get_ident
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE, NUMPY, Array, Spec, describe
from ...arrays.picked import Picked
from ...arrays.strides import dense_allocator, is_dense
from ...plan.data import PlanData
from ..descriptions import Input, Labels
from . import faults, gather_kernel, walk_kernel
from .launch import Launch, LaunchKey, TargetsKey
from .structs import IN_TABLE, MAX_AXES, NUMBER_TYPES, PER_CALL
from .table import Table, sections_of

_NO_TARGETS = (0,) * 6
_NO_INDEX = (0, 0)
MOST_SAMPLE_BYTES = 2**31 - 1  # Offsets are 64-bit between samples and 32-bit within one.


def _kernel_for(field: Input) -> Any:
    """The walk reads each sample once, but only serves pairs from whole batches, with no views."""
    if field.view is not None or field.spec.picked_from is not None or field.any_plan:
        return gather_kernel
    gather_is_quick = gather_kernel.reads(field) and not gather_kernel.is_slow(field)
    return gather_kernel if walk_kernel.is_slow(field) and gather_is_quick else walk_kernel


def reads(field: Input) -> bool:
    is_alike = field.other is None or field.other.strides == field.spec.strides
    return is_alike and _kernel_for(field).reads(field)


def unfit(field: Input) -> str:
    elements = max(field.sample_size, math.prod(field.spec.shape[1:]))  # After a crop, and before.
    if elements * ITEMSIZE[field.spec.dtype] > MOST_SAMPLE_BYTES:
        return f"one sample is over {MOST_SAMPLE_BYTES} bytes"
    if (field.view or field.cut) and len(field.shape) - 1 > MAX_AXES:
        return f"one sample has over {MAX_AXES} axes"
    return ""


def prepare(field: Input, labels: Labels | None, gpu: Any = None) -> Callable[..., Any]:
    """`gpu` is a `runtime.Gpu`; the tests pass one that runs the same source on the host."""
    spec, kind, inplace, second = field.spec, field.spec.kind, field.inplace, bool(field.other)
    if gpu is None:
        from .runtime import Gpu

        gpu = Gpu(spec)
    kernel, is_picked = _kernel_for(field), spec.picked_from is not None
    allocate, address, route = field.allocator(), kind.address, kernel.router(field)
    current_device, current_stream = gpu.current_device, gpu.current_stream
    reported = memoryview(gpu.fault.view(np.int32))
    pack = PER_CALL.pack_into
    targets: _Targets | None = None

    @lru_cache(16)
    def launch_for(
        thread: int, aligned: bool, detail: Any, *shapes: Any
    ) -> tuple[Launch, Callable[[int], None]]:
        key = LaunchKey(aligned, Table(*shapes), detail, targets.key if targets else None)
        launch = kernel.configure(field, key, gpu)
        return launch, gpu.kernel(launch)

    def mix(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        nonlocal targets
        if current_device() != gpu.index:
            return gpu.enter(mix, plan, a, b, y_a, y_b)
        if reported[0]:
            faults.raise_report(gpu.fault)
        out = a if inplace else allocate()
        host_index, at_index = None, _NO_INDEX
        if is_picked:
            a, b, index = a.array, b.array, a.index
            if type(index) is np.ndarray:
                host_index = index
            else:  # It is read and checked on the device.
                at_index = address(index), NUMBER_TYPES[describe(index).dtype]
        at_a = address(a)
        at_b = address(b) if second else at_a
        made, ids, at_targets = None, (None, None), _NO_TARGETS
        if labels is not None:
            targets = targets or _Targets(labels, y_a, y_b, spec, second)
            made, ids, at_targets, y_a, y_b = targets.prepare(y_a, y_b)

        order, starts, partner, mask, detail = route(plan)
        table = (order, starts, partner, *sections_of(plan, field), host_index, *ids)
        shapes = [None if section is None else section.shape for section in table]
        launch, start = launch_for(get_ident(), (at_a | at_b) % 16 == 0, detail, *shapes)
        # What is uploaded stays alive until the launch is on the stream.
        words = launch.fill(table)
        words = None if words is None else kind.from_host(words, spec.device)
        mask = None if mask is None else kind.from_host(mask, spec.device)
        at_uploads = 0 if words is None else address(words), 0 if mask is None else address(mask)
        pack(launch.argument, 0, address(out), at_a, at_b, *at_uploads, *at_index, *at_targets)
        start(current_stream(gpu.index))
        if inplace:
            kind.mark_written(a)
        return out, made

    return mix


class _Targets:
    """How labels go to the kernel, and what comes back. Later labels are like the first."""

    def __init__(self, field: Labels, y_a: Array, y_b: Array, like: Spec, second: bool) -> None:
        self._is_picked = type(y_a) is Picked
        specs = [describe(y.array if self._is_picked else y) for y in (y_a, y_b)]
        dtype = "float32" if field.rows else specs[0].dtype
        width = math.prod(field.shape[1:]) * (1 if field.rows else ITEMSIZE[dtype])
        if width >= 2**30:
            raise ValueError(f"a sample's target must be under {2**30} long, got {width}")
        self._in_table = specs[0].kind is NUMPY and field.rows and field.ids
        self.key = TargetsKey(field, width, self._is_picked)
        self._ignore, self._second, self._address = field.ignore, second, like.kind.address
        self._types = [NUMBER_TYPES[spec.dtype] for spec in specs]
        self._make_dense = [_densifier(spec, like) for spec in specs]
        self._allocate = dense_allocator(like, field.shape, dtype)
        pairs = field.mode == "pair"
        self._allocate_lam = dense_allocator(like, field.shape[:1], "float32") if pairs else None

    def prepare(self, y_a: Array, y_b: Array) -> tuple[Any, Any, Any, Array, Array]:
        """The result, the table's ids, members of `Call`, and the labels to keep alive."""
        address, made = self._address, self._allocate()
        at_targets, at_lam = address(made), 0
        if self._allocate_lam is not None:
            made = made, self._allocate_lam()
            at_lam = address(made[1])
        if self._in_table:
            ids = self._for_table(y_a), self._for_table(y_b) if self._second else None
            return made, ids, (at_targets, at_lam, 0, IN_TABLE, 0, IN_TABLE), y_a, y_b
        if self._is_picked:
            y_a, y_b = y_a.array, y_b.array
        (dense_a, dense_b), (type_a, type_b) = self._make_dense, self._types
        y_a = y_a if dense_a is None else dense_a(y_a)
        at_a = at_b = address(y_a)
        if self._second:
            y_b = y_b if dense_b is None else dense_b(y_b)
            at_b = address(y_b)
        return made, (None, None), (at_targets, at_lam, at_a, type_a, at_b, type_b), y_a, y_b

    def _for_table(self, ids: np.ndarray) -> np.ndarray:
        return ids if self._ignore is None else np.where(ids == self._ignore, -1, ids)


def _densifier(spec: Spec, like: Spec) -> Callable[[Array], Array] | None:
    if is_dense(spec):
        return None
    allocate = dense_allocator(like, spec.shape, spec.dtype)

    def dense(y: Array) -> Array:
        copy = allocate()
        copy[...] = y
        return copy

    return dense
