"""The rule "objects": each row gets the boxes that show, of all its samples; on the host."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays import NUMPY, Array, kind_of
from ...plan.data import PlanData, partners
from ...transforms import Crop
from . import visibility
from .base import Batch, Leaf, Rule

_LEAST_SHOWN = 0.25  # Of a box's area. With less, it is dropped.
_OF_THE_IMAGE = ("image_id", "orig_size", "size")  # Arrays that have no row for each box.
_GEOMETRIC = ("mask", "masks", "segmentation", "polygons", "keypoints", "landmarks")


class Table(NamedTuple):
    """A batch's objects, with all samples' rows end to end."""

    samples: Sequence[Mapping[Any, Any]]
    counts: np.ndarray  # Of each sample's boxes.
    columns: dict[Any, np.ndarray]  # "boxes" is float64 xyxy.
    box_dtype: Any
    like: Any  # Boxes of the type and format that all have.


class ObjectRule(Rule):
    """The results have the first input's kind of array and device."""

    is_array, needs_axes = False, True

    def __init__(self, batch: Batch, leaf: Leaf) -> None:
        super().__init__(batch, leaf)
        self._frame = batch.first.field.frame
        if len(self._frame.extent) != 2:
            raise ValueError(
                f"boxes need an input with the axes H and W, got shape {self.home.shape}"
            )
        _check_padding(batch.options.crop)

    @staticmethod
    def stack(values: Sequence[Any]) -> Any:
        return list(values)

    def prepare(self, samples: Any, index: Any, sizes: Any) -> Table:
        count = self._frame.size if index is None else self.home.picked_from
        if not isinstance(samples, tuple | list) or len(samples) != count:
            raise ValueError(
                f"expected a list with a dict of objects for each of {count} samples, got "
                f"{samples!r:.80}; collate them with fastmix.torch.Collate, or as a list"
            )
        samples = samples if index is None else [samples[row] for row in index.tolist()]
        sizes = np.broadcast_to(self._frame.source if sizes is None else sizes, (len(samples), 2))
        return _table(samples, sizes)

    def check_alike(self, own: Table, other: Table) -> None:
        if set(own.columns) != set(other.columns):
            raise ValueError(f"other's objects have {[*other.columns]}, not {[*own.columns]}")

    def mix(self, plan: PlanData, own: Table, other: Table) -> list[dict[Any, Any]]:
        if plan.views is not None:  # `Collate` may have cropped the images already.
            _check_padding(plan.views.crop)
        size, partner = len(plan), partners(plan)
        # A candidate is an object in a row: first each row's own, then each of its partners'.
        counts = np.column_stack([own.counts, other.counts[partner]]).ravel()
        firsts = [np.cumsum(table.counts) - table.counts for table in (own, other)]
        starts = np.column_stack([firsts[0], firsts[1][partner] + own.counts.sum()]).ravel()
        part = np.repeat(np.arange(len(counts)), counts)
        picked = np.arange(len(part)) + (starts - (np.cumsum(counts) - counts))[part]
        row, source = np.divmod(part, partner.shape[1] + 1)
        columns = {
            key: np.concatenate([column, other.columns[key]])[picked]
            for key, column in own.columns.items()
        }

        whole = visibility.area(columns["boxes"])
        extent = self._frame.extent
        boxes, shown, weight = visibility.in_rows(columns["boxes"], plan, row, source, extent)
        stays = (weight > 0) & (shown > 0) & (shown >= _LEAST_SHOWN * whole)

        columns["boxes"], columns["weight"] = boxes, weight * columns.get("weight", 1)
        if "area" in columns:  # As COCO has it.
            area = columns["area"]
            columns["area"] = (area * shown / np.where(stays, whole, 1)).astype(area.dtype)
        columns = {key: column[stays] for key, column in columns.items()}
        return self._split(own, columns, np.bincount(row[stays], minlength=size).tolist())

    def _split(
        self, own: Table, columns: dict[Any, Any], counts: list[int]
    ) -> list[dict[Any, Any]]:
        first, ends = self.home, np.cumsum(counts).tolist()
        like = own.like
        columns["boxes"] = _converted(columns["boxes"], "XYXY", _format(like)).astype(own.box_dtype)
        results = [dict(sample) for sample in own.samples]
        for key, column in columns.items():
            are_numbers = column.dtype.kind in "biuf"
            whole = first.kind.adopt(column, first.device) if are_numbers else column.tolist()
            for result, end, count in zip(results, ends, counts, strict=True):
                result[key] = whole[end - count : end]
        if hasattr(like, "canvas_size") and first.kind is not NUMPY:
            wrap = sys.modules["torchvision.tv_tensors"].wrap
            for result in results:
                result["boxes"] = wrap(result["boxes"], like=like, canvas_size=self._frame.extent)
        return results


def are_objects(value: Any) -> bool:
    return isinstance(value, tuple | list) and bool(value) and is_object_dict(value[0])


def is_object_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and "boxes" in value


def _check_padding(crop: Crop | None) -> None:
    if crop is not None and crop.padding_mode == "reflect":
        raise ValueError("reflected padding would show objects with no box; pad with a constant")


def _table(samples: Sequence[Any], sizes: np.ndarray) -> Table:
    for number, sample in enumerate(samples):
        if not isinstance(sample, Mapping) or "boxes" not in sample:
            raise TypeError(f"sample {number} must be a dict with 'boxes', got {sample!r:.80}")
    given = [sample["boxes"] for sample in samples]
    like = next((boxes for boxes in given if hasattr(boxes, "canvas_size")), None)
    parts: dict[Any, list[np.ndarray]] = {"boxes": []}
    for number, sample in enumerate(samples):
        for key, rows in _rows(number, sample, like, sizes[number]).items():
            parts.setdefault(key, []).append(rows)
    counts = np.array([len(boxes) for boxes in parts["boxes"]], np.int64)
    columns = {}
    for key, arrays in parts.items():
        filled = [rows for rows in arrays if len(rows)]  # An empty list has no dtype to speak of.
        if sum(map(len, filled)) != counts.sum():
            raise ValueError(f"only some samples with boxes have {key!r}; give it to all")
        columns[key] = np.concatenate(filled or arrays[:1] or [np.zeros((0, 4))])
    dtype = columns["boxes"].dtype
    form = _format(like)
    boxes = columns["boxes"] = _converted(columns["boxes"].astype(np.float64), form, "XYXY")
    _check_boxes(boxes, counts, sizes)
    return Table(samples, counts, columns, dtype, like)


def _rows(number: int, sample: Mapping[Any, Any], like: Any, size: Any) -> dict[Any, np.ndarray]:
    """The sample's entries that have a row for each box."""
    boxes = sample["boxes"]
    canvas = getattr(boxes, "canvas_size", None)
    is_alike = _format(boxes) == _format(like) or not len(boxes)
    if not is_alike or (canvas and list(canvas) != size.tolist()):
        raise ValueError(
            f"sample {number} has {_format(boxes)} boxes on a canvas of {canvas}, but they must be "
            f"{_format(like)}, as the others are, on its image of {tuple(size.tolist())}"
        )
    found = {"boxes": _on_host(boxes)}
    if not found["boxes"].size:
        found["boxes"] = found["boxes"].reshape(0, 4).astype(np.float32)
    if found["boxes"].shape[1:] != (4,):
        raise ValueError(
            f"sample {number}'s boxes must have shape (n, 4), got {found['boxes'].shape}"
        )
    for key, value in sample.items():
        is_sequence = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
        if key == "labels" and not is_sequence:
            raise ValueError(f"sample {number}'s labels must have one for each box, got {value!r}")
        if key == "boxes" or key in _OF_THE_IMAGE or not is_sequence:
            continue
        is_typed = type(value).__name__ in ("Mask", "KeyPoints", "BoundingBoxes")
        if key in _GEOMETRIC or is_typed or getattr(value, "ndim", 0) > 2:
            raise ValueError(
                f"{key!r} would have to move with the boxes, which instance masks and key points "
                "do not; leave it out"
            )
        found[key] = _on_host(value)
        if len(value) != len(found["boxes"]):
            raise ValueError(
                f"sample {number} has {len(found['boxes'])} boxes, but {len(value)} of {key!r}; "
                "give a row for each box, or make it a field of its own"
            )
    return found


def _on_host(value: Array) -> np.ndarray:
    array = (kind_of(value) or NUMPY).to_host(value)
    return array if kind_of(value) or array.size else array.astype(np.int64)  # As of labels.


def _check_boxes(boxes: np.ndarray, counts: np.ndarray, sizes: np.ndarray) -> None:
    limits = np.repeat(sizes[:, ::-1], counts, axis=0)
    swapped: Any = (boxes[:, 2:] < boxes[:, :2]).any(axis=1)
    # Boxes that were resized may be off by a rounding.
    inside = ((boxes[:, :2] >= -1e-3) & (boxes[:, 2:] <= limits * (1 + 1e-6))).all(axis=1)
    bad = swapped | ~inside
    if bad.any():
        row = int(bad.argmax())
        sample = int(np.searchsorted(np.cumsum(counts), row, side="right"))
        width, height = limits[row].tolist()
        fault = "has its corners swapped" if swapped[row] else f"leaves its {width}x{height} image"
        raise ValueError(
            f"sample {sample}'s box {boxes[row].tolist()} {fault}; give (left, top, right, bottom) "
            "in pixels, clamped to the image"
        )


def _format(boxes: Any) -> str:
    name = str(boxes.format.name) if hasattr(boxes, "canvas_size") else "XYXY"
    if name not in ("XYXY", "XYWH", "CXCYWH"):
        raise ValueError(f"rotated boxes ({name}) cannot be cut; convert them to XYXY")
    return name


def _converted(boxes: np.ndarray, old: str, new: str) -> np.ndarray:
    if old == new:
        return boxes
    import torch
    from torchvision.ops import box_convert

    return box_convert(torch.from_numpy(boxes), old.lower(), new.lower()).numpy()
