"""What shows of boxes and key points under a plan. They are as `Table` has them."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from ...plan import data as plans
from ...plan.data import PlanData
from ...plan.views import Views


class Placed(NamedTuple):
    """Where each candidate's sample lies in its row. Pairs of numbers are for H and W."""

    row: np.ndarray
    source: np.ndarray  # 0 for the row's own sample.
    start: np.ndarray  # Of its crop.
    is_mirrored: np.ndarray
    shift: np.ndarray
    weight: np.ndarray
    is_boxed: np.ndarray  # Whether the first partner is pasted in `box`.
    box: np.ndarray
    mask: np.ndarray | None  # The plan's.
    extent: tuple[int, ...]


def place(plan: PlanData, row: np.ndarray, source: np.ndarray, extent: Any) -> Placed:
    sample = np.where(source == 0, row, plans.partners(plan)[row, source - 1])
    start, is_mirrored = seen_by(plan.views, sample)
    shift = np.zeros_like(start) if plan.shift is None else plan.shift[row, source]
    is_boxed, box = np.zeros(len(row), bool), np.zeros((len(row), 2, 2), np.int32)
    weight = plans.source_weights(plans.label_weights(plan))[row, source]
    weight[plans.source_weights(plan.lam)[row, source] == 0] = 0
    if plan.mask is not None:
        weight[:] = 1
    elif plan.box is not None:
        pastes = plans.has_box(plan.box)[row]
        weight[pastes] = 1
        if plan.shift is None:
            is_boxed, box = pastes, plans.boxes(plan.box)[row, 0]
            weight[pastes & (source > 1)] = 0
    return Placed(row, source, start, is_mirrored, shift, weight, is_boxed, box, plan.mask, extent)


def seen_by(views: Views | None, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For these samples, where the crop starts, and whether each axis is mirrored."""
    start, is_mirrored = np.zeros((len(sample), 2), np.int32), np.zeros((len(sample), 2), bool)
    if views is not None and views.crop is not None:
        start = views.start[sample]
    if views is not None and views.mirror:
        is_mirrored = np.column_stack([views.mirrored("H"), views.mirrored("W")])[sample]
    return start, is_mirrored


def area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[:, 2] - boxes[:, 0], 0) * np.maximum(boxes[:, 3] - boxes[:, 1], 0)


def boxes_in_rows(boxes: np.ndarray, placed: Placed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes around what shows, its area and its weight. An object is taken to fill its box."""
    size = np.array(placed.extent[::-1])
    corners = boxes.reshape(-1, 2, 2) - placed.start[:, None, ::-1]
    corners = np.where(placed.is_mirrored[:, None, ::-1], size - corners[:, ::-1], corners)
    corners = np.minimum(np.maximum(corners, 0), size) + placed.shift[:, None, ::-1]
    boxes = np.minimum(np.maximum(corners, 0), size).reshape(-1, 4)
    if placed.mask is not None:
        return _under_mask(boxes, placed.mask, placed.row, placed.source)
    if not placed.is_boxed.any():
        return boxes, area(boxes), placed.weight
    rectangle = placed.box[:, ::-1].transpose(0, 2, 1).reshape(-1, 4)
    pasted, shown = _pasted(boxes, rectangle, placed.source > 0)
    shown = np.where(placed.is_boxed, shown, area(boxes))
    return np.where(placed.is_boxed[:, None], pasted, boxes), shown, placed.weight


def points_in_rows(
    points: np.ndarray, sizes: np.ndarray, placed: Placed, pairs: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points, which of them show, and their mean weight. `sizes` are those of their images."""
    size, points = np.array(placed.extent[::-1]), points.copy()
    is_reflected = placed.is_mirrored[:, 0] != placed.is_mirrored[:, 1]  # Both together turn it.
    swapped = np.arange(points.shape[1])
    for pair in pairs if pairs and points.size else ():
        swapped[list(pair)] = pair[::-1]
    points[is_reflected] = points[is_reflected][:, swapped]
    xy, last = points[..., :2], sizes[:, None, ::-1] - 1
    # A point on its image's edge, where label files clip it, lies on the nearest pixel.
    shows = is_labelled(points) & ((xy >= -1) & (xy <= last + 1)).all(axis=-1)
    pixel = np.where(shows[..., None], np.clip(np.floor(xy + 0.5), 0, last), 0).astype(np.int64)

    def viewed(xy: np.ndarray) -> np.ndarray:
        xy = xy - placed.start[:, None, ::-1]
        return np.where(placed.is_mirrored[:, None, ::-1], size - 1 - xy, xy)

    shift, pixel = placed.shift[:, None, ::-1], viewed(pixel)
    points[..., :2] = viewed(xy) + shift
    shows &= _is_inside(pixel, size) & _is_inside(pixel + shift, size)
    pixel = (pixel + shift) * shows[..., None]
    x, y, source, weight = pixel[..., 0], pixel[..., 1], placed.source[:, None], placed.weight
    if placed.mask is not None:
        at_points = np.abs(source - placed.mask[placed.row[:, None], y, x]) * shows
        shows = at_points > 0
        weight = (at_points.sum(axis=1) / np.maximum(shows.sum(axis=1), 1)).astype(np.float32)
    (top, bottom), (left, right) = placed.box.transpose(1, 2, 0)[..., None]
    is_in_box = (top <= y) & (y < bottom) & (left <= x) & (x < right)
    shows &= ~placed.is_boxed[:, None] | (is_in_box == (source > 0))
    points[..., 2:] *= shows[..., None]
    return points, shows, weight


def is_labelled(points: np.ndarray) -> Any:
    return (points[..., 2:] > 0).all(axis=-1)


def _is_inside(xy: np.ndarray, size: np.ndarray) -> Any:
    return ((xy >= 0) & (xy < size)).all(axis=-1)


def _pasted(boxes: np.ndarray, rectangle: np.ndarray, is_partner: np.ndarray) -> tuple[Any, Any]:
    """Boxes around what shows, and its area: the partner's inside the rectangle, own outside."""
    low, high = (
        np.maximum(boxes[:, :2], rectangle[:, :2]),
        np.minimum(boxes[:, 2:], rectangle[:, 2:]),
    )
    overlap = np.hstack([low, high])
    covered, rest = area(overlap), boxes.copy()
    reaches = overlap == boxes
    for along, across in ((0, 1), (1, 0)):  # An own box shrinks if a whole side of it is covered.
        spans = (covered > 0) & reaches[:, across] & reaches[:, across + 2]
        rest[:, along] = np.where(spans & reaches[:, along], high[:, along], boxes[:, along])
        rest[:, along + 2] = np.where(
            spans & reaches[:, along + 2], low[:, along], boxes[:, along + 2]
        )
    shown = np.where(is_partner, covered, area(boxes) - covered)
    return np.where(is_partner[:, None], overlap, rest), shown


def _under_mask(boxes: np.ndarray, mask: np.ndarray, row: np.ndarray, source: np.ndarray) -> Any:
    """An object shows where its sample has any weight, and weighs the mean of that."""
    around, shown, weight = boxes.copy(), np.zeros(len(boxes)), np.ones(len(boxes), np.float32)
    for n, (left, top, right, bottom) in enumerate(boxes.tolist()):
        own = mask[row[n], int(top) : ceil(bottom), int(left) : ceil(right)]
        shows = own != source[n]  # The own sample is hidden by a 0, and the partner by a 1.
        lines, columns = np.flatnonzero(shows.any(axis=1)), np.flatnonzero(shows.any(axis=0))
        if not len(lines):
            continue
        # Where the pixels start and end, within the box.
        ys = np.clip(np.arange(int(top), ceil(bottom) + 1), top, bottom)
        xs = np.clip(np.arange(int(left), ceil(right) + 1), left, right)
        around[n] = xs[columns[0]], ys[lines[0]], xs[columns[-1] + 1], ys[lines[-1] + 1]
        shown[n] = np.einsum("y,yx,x", np.diff(ys), shows, np.diff(xs))
        if own.dtype != bool:
            weight[n] = abs(source[n] - own[shows].mean(dtype=np.float64))
    return around, shown, weight
