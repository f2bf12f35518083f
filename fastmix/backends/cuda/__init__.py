"""The GPU backend: one launch for each input, on the caller's stream."""

import math
from collections.abc import Callable
from functools import lru_cache
from threading import get_ident
from typing import Any

import numpy as np

from ...arrays import ITEMSIZE, NUMPY, Array, Spec, describe
from ...arrays.picked import Picked, bad_index
from ...arrays.strides import dense_allocator, dense_strides
from ...fields.inputs import Input
from ...fields.labels import Labels, bad_id, bad_row
from ...plan import PlanData, distinct_rows
from . import gather_kernel, walk_kernel
from .launch import Form, Launch
from .structs import IN_TABLE, INDEX, LABEL_TYPES, PER_CALL

MOST_SAMPLE_BYTES = 2**31 - 1  # Offsets are 64-bit between samples and 32-bit within one.


def _kernel_for(field: Input) -> Any:
    """The walk is the faster, and serves whole batches whose samples are seen as they are."""
    is_plain = field.view is None and field.spec.picked_from is None
    return walk_kernel if is_plain else gather_kernel


def reads(field: Input) -> bool:
    is_alike = field.other is None or field.other.strides == field.spec.strides
    return is_alike and _kernel_for(field).reads(field)


def unfit(field: Input) -> str:
    too_large = field.sample_size * ITEMSIZE[field.spec.dtype] > MOST_SAMPLE_BYTES
    return f"one sample is over {MOST_SAMPLE_BYTES} bytes" if too_large else ""


def prepare(field: Input, labels: Labels | None, gpu: Any = None) -> Callable[..., Any]:
    """`gpu` is a `runtime.Gpu`; the tests pass one that runs the same source built for the host."""
    spec, kind, inplace, second = field.spec, field.spec.kind, field.inplace, bool(field.other)
    if gpu is None:
        from .runtime import Gpu

        gpu = Gpu(spec)
    kernel, is_picked = _kernel_for(field), spec.picked_from is not None
    allocate, address, walk_of = field.allocator(), kind.address, kernel.walker(field)
    current_device, current_stream = gpu.current_device, gpu.current_stream
    reported = memoryview(gpu.fault.view(np.int32))
    targets: _Targets | None = None

    @lru_cache(16)
    def launch_for(thread: int, *form: Any) -> tuple[Launch, Callable[[int], None]]:
        launch = kernel.configure(field, labels, Form(*form), gpu)
        return launch, gpu.kernel(launch)

    def mix(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        nonlocal targets
        if current_device() != gpu.index:
            return gpu.enter(mix, plan, a, b, y_a, y_b)
        if reported[0]:
            _raise_fault(gpu.fault)
        out = a if inplace else allocate()
        index = None
        if is_picked:
            a, b, index = a.array, b.array, a.index
        # An index on the host goes in the table; one on the device is read, and checked, there.
        rows = index if type(index) is np.ndarray else None
        views = plan.views.table if field.view and plan.views else None
        at_a = address(a)
        at_b = address(b) if second else at_a
        made, ids, at_targets, at_labels, label_form = (
            None,
            None,
            (0, 0),
            (0, 0, 0, 0),
            (0, 0, False),
        )
        if labels is not None:
            if picks_labels := type(y_a) is Picked:
                y_a, y_b = y_a.array, y_b.array
            targets = targets or _Targets(labels, y_a, y_b, spec, second)
            made, at_targets = targets.allocate()
            y_a, y_b, ids, at_labels = targets.locate(y_a, y_b)
            label_form = *targets.form, picks_labels

        steps, starts, period = walk_of(plan)
        lam, box = distinct_rows(plan.lam), plan.box
        box = None if box is None else distinct_rows(box)
        launch, start = launch_for(
            get_ident(),
            (at_a | at_b) % 16 == 0,
            len(steps),
            period,
            0 if starts is None else len(starts) - 1,
            len(lam),
            0 if box is None else len(box),
            *label_form,
            0 if rows is None else len(rows),
            0 if views is None else views.shape[1],
        )
        if starts is None and not launch.inline_words:
            starts = launch.starts()
        box, views = box if box is None else box.ravel(), views if views is None else views.ravel()
        table = launch.fill((steps, starts, lam, box, ids, rows, views))
        uploaded = None if table is None else kind.from_host(table, spec.device)
        at_table = 0 if uploaded is None else address(uploaded)
        addresses = address(out), at_a, at_b, *at_targets, at_table, *at_labels
        PER_CALL.pack_into(launch.argument, launch.args_at, *addresses)
        if index is not rows:
            INDEX.pack_into(launch.argument, 0, address(index), LABEL_TYPES[describe(index).dtype])
        start(current_stream(gpu.index))
        if inplace:
            kind.mark_written(a)
        return out, made

    return mix


class _Targets:
    """How labels go to the kernel, and what comes back. Later labels are like the first."""

    def __init__(self, field: Labels, y_a: Array, y_b: Array, like: Spec, second: bool) -> None:
        specs = describe(y_a, "labels"), describe(y_b, "labels")
        dtype = "float32" if field.rows else specs[0].dtype
        width = math.prod(field.shape[1:]) * (1 if field.rows else ITEMSIZE[dtype])
        if width >= 2**30:
            raise ValueError(f"a sample's target must be under {2**30} long, got {width}")
        self._in_table = specs[0].kind is NUMPY and field.rows and field.ids
        self.form = width, (1 + second) if self._in_table else 0
        self._ignore, self._second, self._address = field.ignore, second, like.kind.address
        self._types = [LABEL_TYPES[spec.dtype] for spec in specs]
        self._make_dense = [_densifier(spec, like) for spec in specs]
        self._allocate = dense_allocator(like, field.shape, dtype)
        pairs = field.mode == "pair"
        self._allocate_lam = dense_allocator(like, field.shape[:1], "float32") if pairs else None

    def allocate(self) -> tuple[Any, tuple[int, int]]:
        """The result, and the addresses of the targets and of lam."""
        targets = self._allocate()
        if self._allocate_lam is None:
            return targets, (self._address(targets), 0)
        lam = self._allocate_lam()
        return (targets, lam), (self._address(targets), self._address(lam))

    def locate(self, y_a: Array, y_b: Array) -> tuple[Array, Array, Array, Any]:
        """The labels to keep alive, the ids for the table, and each batch's address and type."""
        if self._in_table:
            ids = np.concatenate([y_a, y_b]) if self._second else y_a
            ids = ids if self._ignore is None else np.where(ids == self._ignore, -1, ids)
            return y_a, y_b, ids, (0, IN_TABLE, 0, IN_TABLE)
        dense_a, dense_b = self._make_dense
        y_a = y_a if dense_a is None else dense_a(y_a)
        y_b = y_a if not self._second else y_b if dense_b is None else dense_b(y_b)
        where = self._address(y_a), self._types[0], self._address(y_b), self._types[1]
        return y_a, y_b, None, where


def _densifier(spec: Spec, like: Spec) -> Callable[[Array], Array] | None:
    if spec.strides == dense_strides(spec.shape, range(len(spec.shape)), ITEMSIZE[spec.dtype]):
        return None
    allocate = dense_allocator(like, spec.shape, spec.dtype)

    def dense(y: Array) -> Array:
        copy = allocate()
        copy[...] = y
        return copy

    return dense


def _raise_fault(fault: np.ndarray) -> None:
    position, classes, value = fault.item()
    fault[0] = 0, 0, 0
    shown = int(value) if value.is_integer() else value
    if classes < 0:
        cause = bad_index(position - 1, shown, -classes)
    else:
        cause = bad_id(position - 1, shown, classes) if classes else bad_row(position - 1, shown)
    raise ValueError(f"in an earlier batch on the GPU, {cause}")
