"""Boxes and key points, between the user's form and float64 pixels, where boxes are xyxy.

A box's coordinates are those of pixels' edges. A point's are those of their centres, as in
torchvision; but a relative one is measured from edge to edge.
"""

from typing import Any

import numpy as np

from ...transforms import Objects

_ROUNDING = 0.01  # Of an image's side, or else one pixel: how far a label file may be off.
_FLOAT32_STEPS = 2**-22  # Of an image's side: what float32's rounding does to a corner.


def format_of(boxes: Any, rule: Objects) -> str:
    """torchvision's boxes know their own."""
    if not hasattr(boxes, "canvas_size"):
        return rule.format
    name = str(boxes.format.name).lower()
    if name not in ("xyxy", "xywh", "cxcywh"):
        raise ValueError(f"rotated boxes ({name}) cannot be cut; convert them to XYXY")
    if rule.format not in ("xyxy", name):
        raise ValueError(
            f"the boxes are {name}, but the rule has format={rule.format!r}; drop that"
        )
    return name


def in_pixels(table: Any, rule: Objects) -> dict[str, np.ndarray]:
    """Those two columns of a table that has just been read, checked."""
    found, limits = {}, np.repeat(table.sizes[:, ::-1], table.counts, axis=0)
    if "boxes" in table.columns:
        boxes = table.columns["boxes"].astype(np.float64)
        _check_units("boxes", boxes, limits, rule)
        boxes = _to_corners(boxes, format_of(table.examples.get("boxes"), rule))
        limits_of_boxes = np.hstack([limits, limits])
        boxes = boxes * limits_of_boxes if rule.relative else boxes
        # A corner that was on a pixel's edge before a rounding must be there again.
        whole = np.rint(boxes)
        boxes = np.where(np.abs(boxes - whole) < _FLOAT32_STEPS * limits_of_boxes, whole, boxes)
        found["boxes"] = _clamped(boxes, limits_of_boxes, table.counts)
    if "keypoints" in table.columns:
        points = found["keypoints"] = table.columns["keypoints"].astype(np.float64)
        _check_units("keypoints", points[..., :2], limits, rule)
        if rule.relative:
            points[..., :2] = points[..., :2] * limits[:, None] - 0.5
    return found


def as_given(key: str, values: np.ndarray, tables: Any, extent: Any, rule: Objects) -> np.ndarray:
    """The way back, for a result of this extent."""
    height, width = extent
    dtype: Any = np.result_type(*(table.dtypes[key] for table in tables))
    if dtype.kind != "f":  # Integers must hold any place in the result.
        dtype = np.float32 if rule.relative else np.result_type(dtype, np.int32)
    if key == "boxes":
        values = values / (width, height, width, height) if rule.relative else values
        values = _from_corners(values, format_of(tables[0].examples.get(key), rule))
    elif rule.relative:
        values[..., :2] = (values[..., :2] + 0.5) / (width, height)
    return values.astype(dtype)


def _check_units(key: str, values: np.ndarray, limits: np.ndarray, rule: Objects) -> None:
    most = np.abs(np.nan_to_num(values)).max(initial=0)
    if rule.relative and most > 2:
        raise ValueError(
            f"the rule has relative=True, but {key} reach {most:g}; divide x by the image's width "
            "and y by its height, or drop relative=True"
        )
    if not rule.relative and most <= 1 + _ROUNDING and (values % 1 > 0).any() and limits.min() > 2:
        raise ValueError(
            f"all {key} are within the first pixel, and so look relative to the image's size; give "
            "the field the rule fastmix.Objects(relative=True), with format='cxcywh' for DETR's or "
            "YOLO's boxes"
        )


def _to_corners(boxes: np.ndarray, form: str) -> np.ndarray:
    if form == "xyxy":
        return boxes
    sides = boxes[:, 2:]
    low = boxes[:, :2] - sides / 2 if form == "cxcywh" else boxes[:, :2]
    return np.hstack([low, low + sides])


def _from_corners(boxes: np.ndarray, form: str) -> np.ndarray:
    if form == "xyxy":
        return boxes
    low, high = boxes[:, :2], boxes[:, 2:]
    return np.hstack([(low + high) / 2 if form == "cxcywh" else low, high - low])


def _clamped(boxes: np.ndarray, limits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    clamped: np.ndarray = np.minimum(np.maximum(boxes, 0), limits)
    is_swapped: Any = (boxes[:, 2:] < boxes[:, :2]).any(axis=1)
    is_near = (np.abs(boxes - clamped) < np.maximum(_ROUNDING * limits, 1)).all(axis=1)
    if (is_bad := is_swapped | ~is_near).any():
        row = int(is_bad.argmax())
        sample = int(np.searchsorted(np.cumsum(counts), row, side="right"))
        width, height = limits[row, :2].tolist()
        fault = (
            "has its corners swapped" if is_swapped[row] else f"leaves its {width}x{height} image"
        )
        raise ValueError(
            f"sample {sample}'s box, {boxes[row].tolist()} as (left, top, right, bottom), {fault}; "
            "clamp it, or name another format with the rule fastmix.Objects(format=...)"
        )
    return clamped
