"""Read a batch's dicts of objects into one table, and write such dicts again."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays import NUMPY, Spec, is_torchvision, kind_of
from ...transforms import Objects
from . import coordinates
from .stacking import floats_in

GEOMETRY = ("boxes", "masks", "keypoints")
OF_THE_IMAGE = ("image_id", "orig_size", "size")  # Arrays that have no row for each object.
_NUMBERS = ("weight", "area")  # Which the rule itself changes.
_OTHER_GEOMETRY = ("mask", "segmentation", "polygons", "landmarks")


class Table(NamedTuple):
    """A batch's objects, with all samples' rows end to end.

    "boxes" are xyxy and "keypoints" xy or xyv, both float64 pixels. "masks" holds no values.
    """

    samples: Sequence[Mapping[Any, Any]]
    sizes: np.ndarray  # Each image's height and width.
    counts: np.ndarray  # Of each sample's objects.
    columns: dict[Any, np.ndarray]
    masks: list[np.ndarray]  # Of each sample that has any.
    measured: list[np.ndarray]  # Empty until `Instances` has measured those.
    examples: dict[Any, Any]  # Of torchvision's types that geometric columns have.
    dtypes: dict[Any, Any]  # That the columns came in.


def read(samples: Sequence[Any], sizes: np.ndarray, rule: Objects, moves: bool) -> Table:
    """`moves` says whether pixels do."""
    parts: dict[Any, list[np.ndarray]] = {}
    examples = _examples(samples)
    counts, masks = np.zeros(len(samples), np.int64), []
    for number, (sample, size) in enumerate(zip(samples, sizes.tolist(), strict=True)):
        if not isinstance(sample, Mapping):
            raise TypeError(f"sample {number} must be a dict of objects, got {sample!r:.80}")
        rows = _rows(number, sample, rule, moves)
        counts[number] = count = _count(number, rows)
        for key in GEOMETRY:
            if key in rows and count:
                _check_geometry(number, key, sample[key], rows[key], size, examples, rule)
        if "masks" in rows and count:
            masks.append(rows["masks"])
            rows["masks"] = np.empty(count, rows["masks"].dtype)
        for key, values in rows.items():
            parts.setdefault(key, []).append(values)

    columns = {}
    for key, arrays in parts.items():
        filled = [rows for rows in arrays if len(rows)]  # An empty list has no dtype to speak of.
        if sum(map(len, filled)) != counts.sum():
            raise ValueError(f"only some samples with objects have {key!r}; give it to all")
        if len({rows.shape[1:] for rows in filled}) > 1:
            raise ValueError(f"the samples' {key!r} have rows of different shapes; make them alike")
        columns[key] = np.concatenate(filled) if filled else arrays[0]
    if not counts.any():
        columns = _without_objects(columns, rule)
    columns.setdefault("weight", np.ones(counts.sum(), np.float32))
    dtypes = {key: column.dtype for key, column in columns.items()}
    table = Table(samples, sizes, counts, columns, masks, [], examples, dtypes)
    return table._replace(columns=columns | coordinates.in_pixels(table, rule))


def _examples(samples: Sequence[Any]) -> dict[Any, Any]:
    """For each geometric key, the first value that has one of torchvision's types."""
    found: dict[Any, Any] = {}
    for sample in samples:
        for key in GEOMETRY if isinstance(sample, Mapping) else ():
            if key not in found and is_torchvision(sample.get(key), "TVTensor"):
                found[key] = sample[key]
    return found


def _rows(number: int, sample: Mapping[Any, Any], rule: Objects, moves: bool) -> dict[Any, Any]:
    """The sample's entries that have a row for each object."""
    found = {}
    for key, value in sample.items():
        if key in ("labels", "boxes") and not has_rows(value):
            raise ValueError(
                f"sample {number}'s {key} must have one for each object, got {value!r}"
            )
        is_known = key in (*GEOMETRY, *OF_THE_IMAGE, *_NUMBERS, *rule.keep)
        if moves and not is_known and isinstance(value, Mapping) and floats_in(value) > 1:
            raise _may_be_geometry(key)
        if key in OF_THE_IMAGE or not has_rows(value):
            continue
        rows = _on_host(value)
        found[key] = rows[:0] if key == "boxes" and not rows.size else rows
        if is_known:
            continue
        is_typed = is_torchvision(value, "Mask", "KeyPoints", "BoundingBoxes")
        has_planes = getattr(value, "ndim", 0) > 2
        if is_typed or has_planes or key in _OTHER_GEOMETRY or (moves and _has_points(rows)):
            raise _may_be_geometry(key)
    return found


def has_rows(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


def _has_points(rows: np.ndarray) -> bool:
    """Whether an object has several numbers, and those are no flags."""
    if rows.dtype.kind == "O":
        return any(floats_in(row) > 1 for row in rows)
    if rows.size <= len(rows):
        return False
    return rows.dtype.kind == "f" or (rows.dtype.kind in "iu" and rows.max() > 1)


def _may_be_geometry(key: Any) -> ValueError:
    return ValueError(
        f"{key!r} may have coordinates, which would have to move with the pixels. If so, pass it "
        "as 'boxes' (n, 4), 'masks' (n, H, W) or 'keypoints' (n, K, 2 or 3). If not, give the "
        f"field the rule fastmix.Objects(keep=[{key!r}])"
    )


def _on_host(value: Any) -> np.ndarray:
    if (kind := kind_of(value)) is not None:
        return kind.to_host(value)
    if not len(value):
        return np.zeros(0, np.int64)  # As of labels.
    try:
        return np.asarray(value)
    except ValueError:  # Its rows differ in length.
        return np.fromiter(value, object, len(value))


def _count(number: int, rows: dict[Any, np.ndarray]) -> int:
    lead = next((key for key in GEOMETRY if key in rows), None)
    count = 0 if lead is None else len(rows[lead])
    for key, values in rows.items():
        if len(values) != count:
            raise ValueError(
                f"sample {number} has {count} {lead or 'boxes, masks or keypoints'}, but "
                f"{len(values)} of {key!r}; give a row for each object, or make it a field of "
                "its own"
            )
    return count


def _check_geometry(
    number: int,
    key: str,
    value: Any,
    rows: np.ndarray,
    size: list[int],
    examples: Any,
    rule: Objects,
) -> None:
    fits, wanted = {
        "boxes": (rows.shape[1:] == (4,), "(n, 4)"),
        "masks": (rows.shape[1:] == tuple(size), f"(n, {size[0]}, {size[1]}), as its image has"),
        "keypoints": (rows.ndim == 3 and rows.shape[2] in (2, 3), "(n, K, 2) or (n, K, 3)"),
    }[key]
    if key == "boxes":
        mine, theirs = (coordinates.format_of(x, rule) for x in (value, examples.get(key)))
        if mine != theirs:
            raise ValueError(f"sample {number} has {mine} boxes, but another has {theirs}")
    if not fits or rows.dtype.kind not in "biuf":
        raise ValueError(
            f"sample {number}'s {key} must be numbers of shape {wanted}, got {rows.dtype} of shape "
            f"{rows.shape}; reshape them, with a row for each of n objects"
        )
    canvas = getattr(value, "canvas_size", size)
    if list(canvas) != size:
        raise ValueError(
            f"sample {number} has {key} on a canvas of {canvas}, but an image of {size}"
        )


def _without_objects(columns: dict[Any, np.ndarray], rule: Objects) -> dict[Any, np.ndarray]:
    """Empty columns of the right shapes. Samples that tell nothing get what a model may ask for."""
    empty: dict[str, np.ndarray] = {
        "boxes": np.zeros((0, 4), np.float32),
        "masks": np.zeros(0, np.uint8),
        "keypoints": np.zeros((0, 0, 3), np.float32),
    }
    if not columns:
        keys = GEOMETRY if rule.pairs is not None else ("boxes", "masks")
        return {key: empty[key] for key in keys} | {"labels": np.zeros(0, np.int64)}
    for key in set(columns) & set(GEOMETRY):
        if key != "keypoints" or columns[key].ndim != 3:
            is_typed = key == "masks" and columns[key].ndim > 1
            columns[key] = empty[key].astype(columns[key].dtype) if is_typed else empty[key]
    return columns


def written(
    samples: Sequence[Any], counts: list[int], columns: Any, examples: Any, first: Spec, extent: Any
) -> list[dict[Any, Any]]:
    """Each sample's dict with its rows of the columns, as the `first` input's kind of array."""
    results, ends = [dict(sample) for sample in samples], np.cumsum(counts).tolist()
    for key, column in columns.items():
        if column.dtype.kind not in "biuf":
            whole = column.tolist()
        elif key == "masks":  # They are too large to copy once more.
            whole = first.kind.from_host(column, first.device)
        else:
            whole = first.kind.adopt(column, first.device)
        like = examples.get(key)
        is_typed = first.kind is not NUMPY and like is not None
        canvas = {"canvas_size": extent} if hasattr(like, "canvas_size") else {}
        for result, end, count in zip(results, ends, counts, strict=True):
            rows = whole[end - count : end]
            if is_typed:
                rows = sys.modules["torchvision.tv_tensors"].wrap(rows, like=like, **canvas)
            result[key] = rows
    return results
