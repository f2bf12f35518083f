"""What shows of objects' boxes under a plan. Boxes are float64 xyxy, and have a row each."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from ...plan import data as plans
from ...plan.data import PlanData


class Seen(NamedTuple):
    boxes: np.ndarray  # Around what shows.
    area: np.ndarray  # Of what shows.
    weight: np.ndarray


def area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[:, 2] - boxes[:, 0], 0) * np.maximum(boxes[:, 3] - boxes[:, 1], 0)


def in_rows(
    boxes: np.ndarray, plan: PlanData, row: np.ndarray, source: np.ndarray, extent: Any
) -> Seen:
    """Each box is on the sample that is source number `source` of `row`, where 0 is its own."""
    sample = np.where(source == 0, row, plans.partners(plan)[row, source - 1])
    limits = np.tile(extent[::-1], 2)
    boxes = np.clip(_viewed(boxes, plan.views, sample, extent), 0, limits)
    if plan.mask is not None:
        return _under_mask(boxes, plan.mask, row, source)
    weight = plans.source_weights(plans.label_weights(plan))[row, source]
    weight[plans.source_weights(plan.lam)[row, source] == 0] = 0
    if plan.box is None:
        return Seen(boxes, area(boxes), weight)

    pastes = plans.has_box(plan.box)[row]
    if plan.shift is not None:
        pasted = np.clip(boxes + np.tile(plan.shift[row, source, ::-1], 2), 0, limits)
        shown = area(pasted)
    else:  # Only the first partner has a box.
        rectangle = plans.boxes(plan.box)[row, 0, ::-1].transpose(0, 2, 1).reshape(-1, 4)
        pasted, shown = _pasted(boxes, rectangle, source > 0)
        shown[source > 1] = 0
    return Seen(
        np.where(pastes[:, None], pasted, boxes),
        np.where(pastes, shown, area(boxes)),
        np.where(pastes, np.float32(1), weight),
    )


def _viewed(boxes: np.ndarray, views: Any, sample: np.ndarray, extent: Any) -> np.ndarray:
    """Moved with each sample's crop, and then mirrored."""
    if views is None:
        return boxes
    if views.crop is not None:
        boxes = boxes - np.tile(views.start[sample][:, ::-1], 2)
    for column, (letter, size) in enumerate(zip("WH", extent[::-1], strict=True)):
        mirrored = views.mirrored(letter)[sample, None]
        boxes[:, column::2] = np.where(
            mirrored, size - boxes[:, column::2][:, ::-1], boxes[:, column::2]
        )
    return boxes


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


def _under_mask(boxes: np.ndarray, mask: np.ndarray, row: np.ndarray, source: np.ndarray) -> Seen:
    """An object shows where its sample has any weight, and weighs the mean of that."""
    seen = Seen(boxes.copy(), np.zeros(len(boxes)), np.ones(len(boxes), np.float32))
    for n, (left, top, right, bottom) in enumerate(boxes.tolist()):
        own = mask[row[n], int(top) : ceil(bottom), int(left) : ceil(right)]
        shows = own != source[n]  # The own sample is hidden by a 0, and the partner by a 1.
        lines, columns = np.flatnonzero(shows.any(axis=1)), np.flatnonzero(shows.any(axis=0))
        if not len(lines):
            continue
        # Where the pixels start and end, within the box.
        ys = np.clip(np.arange(int(top), ceil(bottom) + 1), top, bottom)
        xs = np.clip(np.arange(int(left), ceil(right) + 1), left, right)
        seen.boxes[n] = xs[columns[0]], ys[lines[0]], xs[columns[-1] + 1], ys[lines[-1] + 1]
        seen.area[n] = np.einsum("y,yx,x", np.diff(ys), shows, np.diff(xs))
        if own.dtype != bool:
            seen.weight[n] = abs(source[n] - own[shows].mean(dtype=np.float64))
    return seen
