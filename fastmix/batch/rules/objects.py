"""The rule "objects": each row gets the objects that show, of all its samples; on the host."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...arrays import describe, kind_of
from ...plan.data import PlanData, partners
from ...plan.views import Views
from ...transforms import Crop, Objects
from . import coordinates, object_table, visibility
from .base import Batch, Leaf, Rule
from .instances import Instances
from .object_table import GEOMETRY, OF_THE_IMAGE, Table, has_rows


class ObjectRule(Rule):
    """The results have the first input's kind of array and device."""

    is_array, needs_axes = False, True

    def __init__(self, batch: Batch, leaf: Leaf) -> None:
        super().__init__(batch, leaf)
        self._frame, self._options = batch.first.field.frame, batch.options
        self._rule = leaf.given if isinstance(leaf.given, Objects) else Objects()
        if len(self._frame.extent) != 2:
            raise ValueError(
                f"objects need an input with the axes H and W, got shape {self.home.shape}"
            )
        _check_padding(batch.options.crop)
        self.gives_regions = batch.cuts and batch.options.cut == "instances"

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
        moves = self._options.moves_coordinates or sizes is not None
        sizes = np.broadcast_to(self._frame.source if sizes is None else sizes, (len(samples), 2))
        table = object_table.read(samples, sizes, self._rule, moves)
        if table.counts.any() and "keypoints" in table.columns:
            self._check_pairs(table.columns["keypoints"].shape[1])
        if table.counts.any() and self.gives_regions and "masks" not in table.columns:
            raise ValueError("cut='instances' pastes the objects' 'masks'; give each sample those")
        return table

    def _check_pairs(self, points: int) -> None:
        pairs = self._rule.pairs
        if pairs is None and set(self._options.mirror or "") & set("HW"):
            raise ValueError(
                "a mirror swaps left and right key points; give the field the rule "
                "fastmix.Objects(pairs=[(1, 2), ...]) with their numbers, or pairs=() if none swap"
            )
        if any(max(pair) >= points for pair in pairs or ()):
            raise ValueError(f"pairs is {pairs}, but the key points are 0 to {points - 1}")

    def check_alike(self, own: Table, other: Table) -> None:
        forms = [{key: rows.shape[1:] for key, rows in t.columns.items()} for t in (own, other)]
        if own.counts.any() and other.counts.any() and forms[0] != forms[1]:
            raise ValueError(f"other's objects have the rows {forms[1]}, not {forms[0]}")

    def regions(self, own: Table, other: Table, cell: int, views: Views | None) -> Any:
        """The sample of each instance that may be pasted; and a function that draws some."""
        size, extent = len(other.counts), self._frame.extent
        sample = np.repeat(np.arange(size), other.counts)
        masks = Instances([other], self._options.backend)
        alone = PlanData(np.arange(size), np.ones(size, np.float32), views=views)
        placed = visibility.place(alone, sample, np.zeros_like(sample), extent)
        pieces = masks.placed(np.arange(len(sample)), placed)
        seen = masks.show(pieces) if views is not None and views.crop else masks.whole
        shows = self._is_enough(seen["area"], masks.whole["area"])

        def covered(chosen: np.ndarray, rows: np.ndarray) -> Any:
            dtype = other.columns["masks"].dtype if other.masks else bool
            return masks.drawn(pieces[shows][chosen], rows, None, (size, *extent), dtype)

        return sample[shows], covered

    def _is_enough(self, shown: np.ndarray, whole: np.ndarray) -> Any:
        least = self._rule.min_visible * np.minimum(whole, math.prod(self._frame.extent))
        return (shown > 0) & (shown >= least * (1 - 1e-9))  # Areas are rounded.

    def mix(self, plan: PlanData, own: Table, other: Table) -> list[dict[Any, Any]]:
        if plan.views is not None:  # `Collate` may have cropped the images already.
            _check_padding(plan.views.crop)
        extent, tables = self._frame.extent, [own] if other is own else [own, other]
        tables = [table for table in tables if table.counts.any()] or [own]
        picked, row, source = _candidates(plan, own, other)
        placed = visibility.place(plan, row, source, extent)
        columns = {
            key: np.concatenate([table.columns[key] for table in tables])[picked]
            for key in tables[0].columns
        }

        # Masks tell best what shows, and then boxes.
        whole = shown = np.ones(len(row))
        weight = placed.weight
        if "keypoints" in columns:
            sizes = np.concatenate([np.repeat(t.sizes, t.counts, axis=0) for t in tables])[picked]
            whole = visibility.is_labelled(columns["keypoints"]).sum(axis=1)
            columns["keypoints"], shows, weight = visibility.points_in_rows(
                columns["keypoints"], sizes, placed, self._rule.pairs
            )
            shown = shows.sum(axis=1)
        if "masks" in columns:
            masks = Instances(tables, self._options.backend)
            pieces, whole = masks.placed(picked, placed), masks.whole["area"][picked]
            found = masks.show(pieces, plan.mask)
            shown = found["area"]
            weight = placed.weight * (found["weight"] / np.maximum(shown, 1)).astype(np.float32)
            if "boxes" in columns:
                columns["boxes"] = found["box"][:, [2, 0, 3, 1]]
        elif "boxes" in columns:
            whole = visibility.area(columns["boxes"])
            columns["boxes"], shown, weight = visibility.boxes_in_rows(columns["boxes"], placed)
        stays = (weight > 0) & self._is_enough(shown, whole)

        columns["weight"] = weight * columns["weight"]
        if "area" in columns:  # As COCO has it.
            area = columns["area"]
            columns["area"] = (area * shown / np.where(stays, whole, 1)).astype(area.dtype)
        columns = {key: column[stays] for key, column in columns.items()}
        if "masks" in columns:
            count, dtype = len(columns["masks"]), columns["masks"].dtype
            slots, shape = np.arange(count), (count, *extent)
            columns["masks"] = masks.drawn(pieces[stays], slots, plan.mask, shape, dtype)
        counts = np.bincount(row[stays], minlength=len(plan)).tolist()
        return self._results(own, counts, columns, tables)

    def _results(self, own: Table, counts: list[int], columns: Any, tables: Any) -> list[Any]:
        extent, examples = self._frame.extent, tables[0].examples
        for key in {"boxes", "keypoints"} & set(columns):
            columns[key] = coordinates.as_given(key, columns[key], tables, extent, self._rule)
        results = object_table.written(own.samples, counts, columns, examples, self.home, extent)
        for result, size in zip(results, own.sizes.tolist(), strict=True):
            given: Any = result.get("size")  # As DETR has it.
            if tuple(size) != extent and has_rows(given) and list(given) == size:
                result["size"] = _as_like(extent, given)
        return results


def _candidates(plan: PlanData, own: Table, other: Table) -> tuple[Any, Any, Any]:
    """Each row's own objects, and then each of its partners'.

    Returns each one's number in the tables end to end, its row, and its source there.
    """
    partner = partners(plan)
    counts = np.column_stack([own.counts, other.counts[partner]]).ravel()
    own_firsts = np.cumsum(own.counts) - own.counts
    other_firsts = np.cumsum(other.counts) - other.counts
    if other is not own:
        other_firsts += own.counts.sum()
    firsts = np.column_stack([own_firsts, other_firsts[partner]]).ravel()
    part = np.repeat(np.arange(len(counts)), counts)  # A part is one source of one row.
    place_in_part = np.arange(len(part)) - (np.cumsum(counts) - counts)[part]
    row, source = np.divmod(part, partner.shape[1] + 1)
    return firsts[part] + place_in_part, row, source


def _as_like(numbers: tuple[int, ...], like: Any) -> Any:
    if kind_of(like) is None:
        return list(numbers)
    spec = describe(like)
    return spec.kind.adopt(np.array(numbers, spec.dtype), spec.device)


def has_objects(value: Any) -> bool:
    """Whether it is a sample's dict of objects, or a list of those that has any."""
    if isinstance(value, tuple | list):
        return bool(value) and isinstance(value[0], Mapping) and any(map(has_objects, value))
    return isinstance(value, Mapping) and any(has_rows(value.get(key)) for key in GEOMETRY)


def are_objects(labels: Any) -> bool:
    """Like `has_objects`. A sample of COCO with no annotations has nothing but its id."""
    first = labels[0] if isinstance(labels, tuple | list) and labels else labels
    is_unannotated = isinstance(first, Mapping) and all(key in OF_THE_IMAGE for key in first)
    return is_unannotated or has_objects(labels)


def _check_padding(crop: Crop | None) -> None:
    if crop is not None and crop.padding_mode == "reflect":
        raise ValueError("reflected padding would show objects with no box; pad with a constant")
