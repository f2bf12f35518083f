"""The rule for labels: class ids and rows become targets, weighted by lam."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from ..arrays import FLOATS, ITEMSIZE, NUMPY, Array, Spec, kind_of
from ..options import Options

_INT64 = np.dtype(np.int64)


@dataclass(frozen=True, eq=False)
class Labels:
    """All that a backend must know to make the targets.

    With `rows`, each label becomes the float32 row `y * keep + floor`, zeros if it is ignored, and
    rows are combined as `mode` says. Without, labels are copied as they are: the heaviest
    sample's for "nearest", and for "pair" the partner's, returned with lam.
    """

    spec: Spec
    other: Spec  # Of the batch that partners come from.
    mode: str
    shape: tuple[int, ...]  # Of the result.
    rows: bool
    ids: bool = False  # The labels are class ids, one a sample.
    classes: int | None = None
    ignore: int | None = None
    keep: float = 1.0
    floor: float = 0.0
    second: bool = False  # Whether there is a second batch.
    cut: tuple[int, ...] = ()  # The axes that a box spans, if a "pair" is of masks.

    @property
    def needs_check(self) -> bool:
        """Whether values may be bad: ids out of range, or other integers than 0 and 1 in rows."""
        are_floats = self.spec.dtype in FLOATS and self.other.dtype in FLOATS
        return bool(self.classes) and (self.ids or not are_floats)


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
    return stack(labels)


def stack(labels: Any) -> Array:
    """The labels of single samples, as one array."""
    first = labels[0] if isinstance(labels, list | tuple) and labels else labels
    if isinstance(first, Mapping):
        raise TypeError(f"labels must be ids or rows, got a dict of {list(first)}; pick one entry")
    kind = kind_of(first)
    if kind is not None and kind is not NUMPY:
        _check_type(type(first))
        labels = [y if kind_of(y) is kind else kind.xp.asarray(y) for y in labels]
        shapes = [y.shape for y in labels]
        if len(set(shapes)) > 1:
            _refuse_ragged(labels, next(i for i, shape in enumerate(shapes) if shape != shapes[0]))
        return kind.stack(labels)
    try:
        return np.asarray(labels)
    except ValueError:
        shapes = [np.array(label, object).shape for label in labels]
        _refuse_ragged(labels, next((i for i, s in enumerate(shapes) if s != shapes[0]), 0))


def _refuse_ragged(labels: Any, index: int) -> NoReturn:
    raise ValueError(
        f"labels are ragged: labels[0] is {labels[0]!r:.80} and labels[{index}] is "
        f"{labels[index]!r:.80}; give one id a sample, or multi-hot rows of one width. For masks, "
        "give the mixer fields=('input', 'mask')"
    ) from None


def _check_type(cls: type) -> None:
    if cls.__name__ in ("BoundingBoxes", "KeyPoints", "MaskedArray"):
        raise TypeError(
            f"labels of type {cls.__name__} cannot be mixed; pass class ids or rows, or for each "
            "sample a dict with its 'boxes'"
        )


def blended(spec: Spec, other: Spec | None, size: int, extent: tuple[int, ...]) -> Labels:
    """The rule "blend": numbers that are weighted by lam, whatever `targets` is."""
    wanted = (size, *spec.shape[1:])
    for each in (spec, other or spec):
        _check_type(each.cls)
        if each.dtype not in ITEMSIZE or each.shape != wanted:
            raise ValueError(f"expected numbers of shape {wanted}, got {each.dtype} {each.shape}")
    sizes = spec.shape[1:]
    if extent and any(sizes[i : i + len(extent)] == extent for i in range(len(sizes))):
        raise ValueError(
            f"its shape {spec.shape} spans the axes that are cut, cropped or mirrored, which "
            "'blend' does not follow; give it the rule 'input'"
        )
    return Labels(spec, other or spec, "blend", spec.shape, rows=True, second=other is not None)


def field(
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
    _check_type(spec.cls)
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
        raise ValueError(
            f"with num_classes={classes}, labels must be ids of shape ({size},) or rows of shape "
            f"({size}, {classes}), got shape {shape}; for masks use the rule 'mask' in fields=, "
            "or plan.paste"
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
    if len(sizes) == 1 < count and sizes[0] not in (*extent, math.prod(extent)):
        return ()  # A row of numbers for the whole sample.
    starts = [i + 1 for i in range(len(sizes)) if sizes[i : i + count] == extent]
    if mode == "pair" and len(starts) == 1 and not options.moves_pixels:
        return tuple(range(starts[0], starts[0] + count))
    raise ValueError(
        f"labels of shape {spec.shape} may lie along the axes that are cut, cropped or mirrored, "
        f"of sizes {extent}, and then must be pasted like the input. If so, give them the rule "
        "'input' or 'mask' in fields=, or use plan.paste; if they hold for the whole sample, give "
        "them the rule 'blend', or pass num_classes="
    )


def checked(field: Labels, labels: np.ndarray) -> np.ndarray:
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
            raise ValueError(bad_id(position, labels[position], field.classes))
        return labels.astype(np.int64)
    if field.classes is not None and labels.dtype.kind in "iu":
        bad = (labels < 0) | (labels > 1)
        if bad.any():
            raise ValueError(bad_row(int(np.argwhere(bad)[0, 0]), labels[bad][0]))
    if field.rows:
        return np.ascontiguousarray(labels, np.float32).reshape(field.shape)
    return np.ascontiguousarray(labels, labels.dtype.name)


def bad_id(position: int, value: object, classes: int) -> str:
    return (
        f"labels[{position}] is {value}, but class ids are whole numbers from 0 to {classes - 1}; "
        "mend the label, raise num_classes, or pass ignore_index= to leave such samples out"
    )


def bad_row(position: int, value: object) -> str:
    return (
        f"labels[{position}] holds {value}, but integer rows must be 0 or 1; "
        "pass float rows for soft labels or regression"
    )
