"""Describe the targets that labels give, or refuse them."""

import math
from dataclasses import replace

import numpy as np

from ...arrays import FLOATS, ITEMSIZE, Spec
from ...backends.descriptions import Labels, bad_id, bad_row
from ...checks import BadValue
from ...options import Options
from .stacking import AS_OBJECTS, check_type

_INT64 = np.dtype(np.int64)


def describe_blend(spec: Spec, other: Spec | None, size: int, extent: tuple[int, ...]) -> Labels:
    """The rule "blend": numbers that are weighted by lam, whatever `targets` is."""
    wanted = (size, *spec.shape[1:])
    for each in (spec, other or spec):
        check_type(each.cls)
        if each.dtype not in ITEMSIZE or each.shape != wanted:
            raise ValueError(f"expected numbers of shape {wanted}, got {each.dtype} {each.shape}")
    sizes = spec.shape[1:]
    if extent and any(sizes[i : i + len(extent)] == extent for i in range(len(sizes))):
        raise ValueError(
            f"its shape {spec.shape} spans the axes that are cut, cropped or mirrored, which "
            "'blend' does not follow; give it the rule 'input'"
        )
    return Labels(spec, other or spec, "blend", spec.shape, rows=True, second=other is not None)


def describe_labels(
    options: Options, spec: Spec, second: Spec | None, size: int, extent: tuple[int, ...]
) -> Labels:
    """`extent` is the sizes of the axes along which pixels move."""
    other = second or spec
    mine, theirs = (_field(options, each, other, size, extent) for each in (spec, other))
    copied = not mine.rows and not mine.ids
    if (mine.ids, mine.shape) != (theirs.ids, theirs.shape) or (
        copied and spec.dtype != other.dtype
    ):
        raise ValueError(
            f"other's labels must be like labels, {spec.dtype} {spec.shape}, "
            f"got {other.dtype} {other.shape}; convert them"
        )
    return replace(mine, classes=mine.classes or theirs.classes, second=second is not None)


def _field(options: Options, spec: Spec, other: Spec, size: int, extent: tuple[int, ...]) -> Labels:
    check_type(spec.cls)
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
        rows, cut = mode in ("blend", "union"), _cut_axes(options, spec, extent)
        if not rows or spec.dtype in FLOATS or not size:
            return Labels(spec, other, mode, shape, rows, cut=cut)
        if len(shape) != 2 or shape[1] < 2:
            raise ValueError(
                f"labels of dtype {spec.dtype} are not blended as numbers; pass num_classes= for "
                "class ids, float targets for regression, or targets='pair'"
            )
        return Labels(spec, other, mode, shape, rows, classes=shape[1])  # One-hot or multi-hot.

    is_single = shape[1:] in ((), (1,))
    ids = is_single and classes > 1
    if not is_single and shape[1:] != (classes,):
        raise BadValue(
            f"with num_classes={classes}, labels must be ids of shape ({size},) or rows of shape "
            f"({size}, {classes}), got shape {shape}",
            "for masks use the rule 'mask' in fields=, or plan.paste",
            option="fields",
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
    ignore, smoothing = options.ignore_index, options.label_smoothing
    if mode == "pair":
        return Labels(spec, other, mode, (size,) if ids else shape, False, ids, classes, ignore)
    keep = float(np.float32(1 - smoothing))
    floor = float(np.float32(smoothing / (2 if options.multi_label else classes)))
    return Labels(spec, other, mode, (size, classes), True, ids, classes, ignore, keep, floor)


def _cut_axes(options: Options, spec: Spec, extent: tuple[int, ...]) -> tuple[int, ...]:
    """For a "pair" of masks, the axes that boxes span. Refuses other labels that boxes may span."""
    sizes, count, mode = spec.shape[1:], len(extent), options.targets
    if not extent or math.prod(sizes) <= 1:
        return ()
    is_row = len(sizes) == 1 and sizes[0] not in (*extent, math.prod(extent))
    if is_row and count > 1:  # Numbers for the whole sample.
        return ()
    starts = [i + 1 for i in range(len(sizes)) if sizes[i : i + count] == extent]
    if mode == "pair" and len(starts) == 1 and not options.moves_pixels:
        return tuple(range(starts[0], starts[0] + count))
    raise ValueError(
        f"labels of shape {spec.shape} may lie along the axes that are cut, cropped or mirrored, "
        f"of sizes {extent}, and then must be pasted like the input. If so, give them the rule "
        "'input' or 'mask' in fields=, or use plan.paste; if they hold for the whole sample, give "
        "them the rule 'blend', or pass num_classes="
    )


def checked_labels(field: Labels, labels: np.ndarray) -> np.ndarray:
    """Host labels, their values checked: int64 ids, float32 rows, or else as they came."""
    if field.ids:
        assert field.classes is not None
        labels = labels if labels.ndim == 1 else labels.reshape(-1)
        if labels.dtype == _INT64 and len(labels):
            unsigned = labels.view(np.uint64)  # The usual case in one pass; `max` takes longer.
            if unsigned.item(unsigned.argmax()) < field.classes:
                return np.ascontiguousarray(labels)
        values = labels.astype(np.float64)
        good = (values >= 0) & (values < field.classes) & (values == np.floor(values))
        if field.ignore is not None:
            good |= values == field.ignore
        if not good.all():
            position = int(good.argmin())
            raise bad_id(position, labels[position], field.classes)
        return labels.astype(np.int64)
    if field.classes is not None and labels.dtype.kind in "iu":
        bad = (labels < 0) | (labels > 1)
        if bad.any():
            raise bad_row(int(np.argwhere(bad)[0, 0]), labels[bad][0])
    if field.rows:
        return np.ascontiguousarray(labels, np.float32).reshape(field.shape)
    return np.ascontiguousarray(labels, labels.dtype.name)


def check_no_coordinates(labels: np.ndarray) -> None:
    """Of labels with several values each and no number of classes, while pixels move."""
    if not ((labels == 0) | (labels == 1)).all():
        raise ValueError(
            f"labels of shape {labels.shape} may be coordinates, which would not move with the "
            f"pixels. {AS_OBJECTS}. If they hold for the whole sample, pass num_classes=, or give "
            "them the rule 'blend' in fields="
        )
