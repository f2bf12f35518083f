"""Choose a backend for a job, and bring the arrays into a form that it reads.

A backend is a module with `prepare(job, targets)`, which returns a `Runner`, and `reads(job)`,
which says whether it takes the input's strides as they are.
"""

from __future__ import annotations

import importlib
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from ..arrays import ITEMSIZE, Array, Samples, Spec, describe
from ..arrays.strides import dense_strides
from ..jobs import InputJob, Runner, TargetJob
from ..options import Options
from ..plan import Plan
from . import availability, reference

MOST_CUDA_SAMPLE_BYTES = 2**31 - 1  # Offsets are 64-bit between samples and 32-bit within one.


def choose(wanted: str, job: InputJob, other: Spec) -> str:
    """The backend that will run the job. One named outright raises if it cannot."""
    spec = job.spec
    if wanted == "reference" or math.prod(spec.shape) == 0:
        return "reference"
    name = wanted if wanted != "auto" else "numba" if spec.gpu is None else "cuda"
    unfit = _unfit(name, job, other)
    missing = "" if unfit else availability.why_not(name)
    if not (unfit or missing):
        return name
    if wanted != "auto":
        raise ValueError(
            f"backend={name!r} cannot mix this input: {unfit or missing}. "
            "backend='auto' picks one that can"
        )
    if missing and name == "cuda":
        _warn_once(f"fastmix is mixing on the GPU without its kernel, which is slower: {missing}")
    return "reference"


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def _unfit(name: str, job: InputJob, other: Spec) -> str:
    spec = job.spec
    if (spec.device != "cpu") if name == "numba" else (spec.gpu is None):
        return f"it is on {spec.device}"
    if job.scale is not None and (spec.requires_grad or other.requires_grad):
        return "it requires grad and is normalised"
    if name == "cuda" and job.sample_size * ITEMSIZE[spec.dtype] > MOST_CUDA_SAMPLE_BYTES:
        return f"one sample is over {MOST_CUDA_SAMPLE_BYTES} bytes"
    if (
        name == "numba"
        and "float16" in (spec.dtype, job.dtype)
        and not availability.converts_half()
    ):
        return "this processor has no float16 conversion"
    return spec.opaque or other.opaque


def warm_up(options: Options) -> None:
    """Load the CPU backend now, so that forked workers inherit it and do not each load it."""
    if options.backend in ("auto", "numba") and not availability.why_not("numba"):
        importlib.import_module(f"{__name__}.numba").warm_up()


def checks_labels(name: str, spec: Spec, labels: Sequence[Spec]) -> bool:
    """Whether the backend takes the labels where they are, and checks their values itself."""
    return name == "cuda" and all(
        y.device == spec.device and y.kind is spec.kind and not (y.requires_grad or y.opaque)
        for y in labels
    )


def prepare(
    name: str,
    job: InputJob,
    other: Spec,
    targets: TargetJob | None = None,
    labels: Sequence[Spec] = (),
) -> Runner:
    if targets is not None and any(y.requires_grad for y in labels):
        return _with_reference_targets(prepare(name, job, other), targets)
    backend = importlib.import_module(f"{__name__}.{name}")
    spec = job.spec
    if name == "reference":
        run: Runner = backend.prepare(job, targets)
        return _after_stacking(run) if spec.cls is Samples else run

    if backend.reads(job) and (spec.cls is Samples, spec.strides) == (
        other.cls is Samples,
        other.strides,
    ):
        run = backend.prepare(job, targets)
    else:
        run = _through_copy(backend, job, targets)
    if spec.requires_grad or other.requires_grad:
        from .autograd import with_gradient

        run = with_gradient(run, name, job)
    return run


def _stacked(x: Array) -> Array:
    return x.stack() if isinstance(x, Samples) else x


def _after_stacking(run: Runner) -> Runner:
    def stack_and_run(plan: Plan, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        stacked = _stacked(a)
        return run(plan, stacked, stacked if b is a else _stacked(b), y_a, y_b)

    return stack_and_run


def _through_copy(backend: Any, job: InputJob, targets: TargetJob | None) -> Runner:
    """For strides that the backend does not take: mix a dense copy."""
    spec = job.spec
    strides = dense_strides(spec.shape, job.order, ITEMSIZE[spec.dtype])
    allocate = spec.kind.allocator(spec.shape, strides, spec.dtype, spec.device)
    dense = replace(spec, cls=object, strides=strides)
    run = backend.prepare(replace(job, spec=dense, inplace=False), targets)

    def copied(x: Array) -> Array:
        copy = allocate()
        copy[...] = _stacked(x)
        return copy

    def copy_and_run(plan: Plan, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        copy = copied(a)
        out, mixed = run(plan, copy, copy if b is a else copied(b), y_a, y_b)
        if job.inplace:
            a[...] = out
        return a if job.inplace else out, mixed

    return copy_and_run


def _with_reference_targets(run: Runner, targets: TargetJob) -> Runner:
    """For labels that require grad, such as a teacher's."""

    def run_both(plan: Plan, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        spec = next(s for s in (describe(y, "labels") for y in (y_a, y_b)) if s.requires_grad)
        y_a, y_b = (spec.kind.xp.as_tensor(y, device=spec.device) for y in (y_a, y_b))
        return run(plan, a, b, None, None)[0], reference.mix_targets(targets, plan, y_a, y_b)

    return run_both
