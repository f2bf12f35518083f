"""Check labels, and work out the job that makes targets of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from .arrays import FLOATS, ITEMSIZE, NUMPY, Array, Spec, kind_of
from .jobs import TargetJob
from .options import Options


def as_array(labels: Any) -> Array:
    """A batch's labels as an array of some library; a list or a frame's column becomes NumPy."""
    if kind_of(labels) is not None:
        return labels
    if (
        isinstance(labels, list | tuple)
        and labels
        and kind_of(labels[0]) not in (None, NUMPY)
        and labels[0].ndim
    ):
        raise TypeError(
            f"labels are a {type(labels).__name__} of {len(labels)} tensors, which may be rows or "
            "columns; stack them, on axis 1 if default_collate made them from lists"
        )
    return stacked(labels)


def stacked(labels: Any) -> Array:
    """The labels of single samples, as one array."""
    first = labels[0] if isinstance(labels, list | tuple) and labels else labels
    if isinstance(first, Mapping):
        raise TypeError(f"labels must be ids or rows, got a dict of {list(first)}; pick one entry")
    kind = kind_of(first)
    if kind is not None and kind is not NUMPY:
        check_kind(type(first))
        labels = [y if kind_of(y) is kind else kind.xp.asarray(y) for y in labels]
        shapes = [y.shape for y in labels]
        if len(set(shapes)) > 1:
            _refuse_ragged(labels, next(i for i, shape in enumerate(shapes) if shape != shapes[0]))
        return kind.xp.stack(labels)
    try:
        return np.asarray(labels)
    except ValueError:
        shapes = [np.array(label, object).shape for label in labels]
        _refuse_ragged(labels, next((i for i, s in enumerate(shapes) if s != shapes[0]), 0))


def _refuse_ragged(labels: Any, index: int) -> NoReturn:
    raise ValueError(
        f"labels are ragged: labels[0] is {labels[0]!r:.80} and labels[{index}] is "
        f"{labels[index]!r:.80}; give one id a sample, or multi-hot rows of one width"
    ) from None


def check_kind(cls: type) -> None:
    if cls.__name__ in ("BoundingBoxes", "KeyPoints", "MaskedArray"):
        raise TypeError(f"labels of type {cls.__name__} cannot be mixed; pass class ids or rows")


def make_job(options: Options, spec: Spec, size: int, extent: tuple[int, ...]) -> TargetJob:
    check_kind(spec.cls)
    shape, classes, mode = spec.shape, options.num_classes, options.targets
    if spec.dtype not in ITEMSIZE:
        raise TypeError(
            f"labels must be numbers, got dtype {spec.dtype}; map class names to integer ids"
        )
    if shape[:1] != (size,):
        raise ValueError(
            f"expected {size} labels, one for each sample, got labels of shape {shape}"
        )
    if classes is None:
        rows = mode in ("blend", "union")
        if rows and spec.dtype not in FLOATS and size:
            raise ValueError(
                f"labels of dtype {spec.dtype} are not blended as numbers; pass num_classes= for "
                "class ids, float targets for regression, or targets='pair'"
            )
        if (
            mode != "pair"
            and extent
            and any(shape[start : start + len(extent)] == extent for start in range(1, len(shape)))
        ):
            raise ValueError(
                f"labels of shape {shape} span the axes that CutMix cuts, so they must be pasted "
                "like the input and not blended; pass them as a second input, or use plan.paste"
            )
        return TargetJob(mode, shape, rows, ids=False, classes=None)

    ids = shape[1:] in ((), (1,))
    if not ids and shape[1:] != (classes,):
        raise ValueError(
            f"with num_classes={classes}, labels must be ids of shape ({size},) or rows of shape "
            f"({size}, {classes}), got shape {shape}; for masks use plan.paste or plan.pair"
        )
    if not ids and options.ignore_index is not None:
        raise ValueError(
            f"ignore_index={options.ignore_index} is for class ids, but labels are rows of shape "
            f"{shape}; drop it, and give a row of zeros to leave a sample out"
        )
    if ids and spec.requires_grad:
        raise ValueError("labels require grad but are class ids, which have none; detach them")
    if ids and classes > {"float16": 2049, "bfloat16": 257}.get(spec.dtype, classes):
        raise ValueError(
            f"{spec.dtype} cannot hold every id of num_classes={classes}; pass integer labels"
        )
    if mode == "pair":
        return TargetJob(mode, (size,) if ids else shape, False, ids, classes, options.ignore_index)
    smoothing = options.label_smoothing
    keep = float(np.float32(1 - smoothing))
    floor = float(np.float32(smoothing / (2 if options.multi_label else classes)))
    return TargetJob(mode, (size, classes), True, ids, classes, options.ignore_index, keep, floor)


def check_alike(job: TargetJob, other: TargetJob, spec: Spec, other_spec: Spec) -> None:
    """The second batch's labels must have the first's form."""
    copied = not job.rows and not job.ids
    if (job.ids, job.shape) != (other.ids, other.shape) or (
        copied and spec.dtype != other_spec.dtype
    ):
        raise ValueError(
            f"other's labels must be like labels, {spec.dtype} {spec.shape}, "
            f"got {other_spec.dtype} {other_spec.shape}; convert them"
        )


def checked(job: TargetJob, labels: np.ndarray) -> np.ndarray:
    """Host labels, their values checked: int64 ids, float32 rows, or else as they came."""
    if job.ids:
        assert job.classes is not None
        labels = labels.reshape(-1)
        if labels.dtype == np.int64 and labels.view(np.uint64).max(initial=0) < job.classes:
            return np.ascontiguousarray(labels)  # The usual case, in one pass.
        values = labels.astype(np.float64)
        good = (values >= 0) & (values < job.classes) & (values == np.floor(values))
        if job.ignore is not None:
            good |= values == job.ignore
        if not good.all():
            position = int(good.argmin())
            raise ValueError(bad_id(position, labels[position], job.classes))
        return labels.astype(np.int64)
    if job.classes is not None and labels.dtype.kind in "iu":
        bad = (labels < 0) | (labels > 1)
        if bad.any():
            raise ValueError(bad_row(int(bad.any(axis=1).argmax()), labels[bad][0]))
    if job.rows:
        return np.ascontiguousarray(labels, np.float32)
    return np.ascontiguousarray(labels, labels.dtype.name)


def bad_id(position: int, value: object, classes: int) -> str:
    return (
        f"labels[{position}] is {value}, but class ids are whole numbers from 0 to {classes - 1}; "
        "mend the label, raise num_classes, or pass ignore_index= to leave such samples out"
    )


def bad_row(position: int, value: object) -> str:
    return (
        f"labels[{position}] holds {value}, but integer rows must be 0 or 1; "
        "pass float rows for soft labels"
    )
