"""The fields of one form of batch, checked against each other."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

from .. import layout as layouts
from ..arrays import FLOATS, Spec
from ..arrays.picked import picked_spec
from ..options import Options, for_programs
from ..rules import DENSE, each, name_of
from . import inputs, labels
from .containers import Structure
from .leaves import named
from .maximum import lies_along


class Batch:
    """The arguments are those of a `Program`. Leaves go by their number.

    Attributes:
        rules: each leaf's, with the shorthand's resolved.
        first: the leaf that the plan is drawn for: the first input, or else the first mask.
        dense, labels: the descriptions of the leaves that a backend mixes.
        scales: each dense leaf's resolution over the first's.
        moving: the sizes of the axes along which pixels move.
    """

    def __init__(
        self,
        options: Options,
        structure: Structure,
        rules: tuple[Any, ...],
        specs: tuple[Any, ...],
        other_specs: tuple[Any, ...] | None,
        index: Spec | None,
        cuts: bool,
        inplace: bool,
    ) -> None:
        self._options = options
        self.paths = paths_of(options, len(rules))
        self.rules = list(map(resolved, rules, specs))
        dense = [leaf for leaf, rule in enumerate(self.rules) if rule in DENSE]
        self.first = next((leaf for leaf in dense if self.rules[leaf] == "input"), dense[0])
        self.specs: list[Any] = list(specs)
        self.others: list[Any] = list(other_specs or [None] * len(specs))
        if index is not None:
            self._pick(index)

        needs_axes = cuts or "objects" in rules
        letters = layouts_of(options, self.paths, dense, self.first, self.specs, needs_axes)
        if rules[0] == "inputs" and structure is not None:
            self._check_inputs(structure, rules, letters[dense[0]])
        self.dense: dict[int, inputs.Input] = {}
        self.scales: dict[int, Fraction] = {}
        for leaf in sorted(dense, key=lambda leaf: leaf != self.first):
            name = "it" if self.paths[leaf] else "inputs" if len(dense) == 1 else f"input {leaf}"
            has_boxes = cuts or (needs_axes and leaf == self.first)
            named(self.paths[leaf], self._add_dense, leaf, name, letters[leaf], has_boxes, inplace)

        first, cell = self.dense[self.first], 1 / min(self.scales.values())
        if any((scale * cell).denominator > 1 for scale in self.scales.values()):
            raise ValueError(self._disagreement())
        self.frame = first.frame._replace(cell=int(cell))
        self.moving = _moving(options, first, cuts)
        self.labels = {
            leaf: named(self.paths[leaf], self._labels, leaf)
            for leaf, rule in enumerate(self.rules)
            if rule in ("labels", "blend") or isinstance(rule, int)
        }

    def _pick(self, index: Spec) -> None:
        """Make the specs those of the batch that the index picks."""
        rows = (*self.specs[self.first].shape, 0)[0]
        for leaf, path in enumerate(self.paths):
            name = name_of(path) if path else "an input" if self.rules[leaf] in DENSE else "labels"
            for specs in (self.specs, self.others):
                specs[leaf] = specs[leaf] and picked_spec(specs[leaf], index, rows, name)

    def _add_dense(self, leaf: int, name: str, layout: Any, cuts: bool, inplace: bool) -> None:
        options, spec, is_first = self._options, self.specs[leaf], leaf == self.first
        is_mask, scale = self.rules[leaf] == "mask", Fraction(1)
        if not is_first:
            first = self.dense[self.first]
            letters, cut = inputs.axes_of(options, spec.shape, name, layout, False, cuts)
            mine, theirs = [spec.shape[axis] for axis in cut], first.frame.source
            if cut and tuple(mine) != theirs:
                scale = Fraction(mine[0], theirs[0] or 1)
            is_scaled = not cut or (scale > 0 and [size * scale for size in theirs] == mine)
            is_scaled = is_scaled and (bool(cut) or self._has_first_aspect(spec, letters))
            if spec.shape[:1] != first.spec.shape[:1] or not is_scaled:
                raise ValueError(self._disagreement())
        else:
            self._first_letters, _ = inputs.axes_of(options, spec.shape, name, layout, True, cuts)
        own = options_of(options, is_mask, is_first, scale)
        field = inputs.field(own, spec, self.others[leaf], name, layout, is_first, cuts, inplace)
        if is_first and (options.normalize or options.erase) and (is_mask or inputs.is_ids(spec)):
            raise TypeError(_why_not_pixels(name, spec, is_mask))
        if inplace and is_mask and options.targets == "pair":
            raise ValueError(
                f"{name} becomes a pair of masks, and so not in place; drop inplace=True"
            )
        self.dense[leaf], self.scales[leaf] = field, scale

    def _has_first_aspect(self, spec: Spec, letters: str) -> bool:
        """A mirror alone suits any resolution, but a wrong layout would reverse another axis."""
        first = dict(zip(self._first_letters, self.specs[self.first].shape, strict=False))
        pairs = zip(letters, spec.shape, strict=False)
        ratios = [size / max(first[c], 1) for c, size in pairs if c in "DHW" and c in first]
        return not ratios or max(ratios) <= 1.2 * min(ratios)

    def _disagreement(self) -> str:
        shapes = [s.shape for s, rule in zip(self.specs, self.rules, strict=True) if rule in DENSE]
        return (
            "inputs and masks share one plan, so they must agree in batch size and cut axes, "
            f"which may only be whole multiples of the coarsest; got shapes {shapes}. Resize "
            "them, or check layout="
        )

    def _labels(self, leaf: int) -> labels.Labels:
        options, rule, spec = self._options, self.rules[leaf], self.specs[leaf]
        if isinstance(rule, int):
            options = for_programs(options, num_classes=rule, fields=None, layout=None)
        both = spec, self.others[leaf]
        if rule == "blend":
            return labels.blended(*both, self.frame.size, self.moving)
        return labels.field(options, *both, self.frame.size, self.moving)

    def why_not_blended(self) -> str:
        """Empty unless a field may be pasted only."""
        for leaf, spec in ((leaf, field.spec) for leaf, field in self.dense.items()):
            name = self._name(leaf)
            if self.rules[leaf] == "mask" and self._options.targets not in ("nearest", "pair"):
                return (
                    f"{name} is a Mask, which is not blended as numbers; pass targets='nearest', "
                    "or for two samples a row 'pair'; or use a mixer that only pastes, with "
                    "alpha=0 and cutmix_alpha above 0"
                )
            if self.rules[leaf] == "input" and inputs.is_ids(spec):
                what = "is a Mask" if spec.is_a("Mask") else f"has dtype {spec.dtype}"
                return (
                    f"{name} {what}, which is not blended as numbers; convert pixels to one of "
                    f"{', '.join(inputs.BLENDED)}, and for token ids mix their embeddings. Masks "
                    "follow a mixer that only pastes; else give them the rule 'mask' in fields=, "
                    "or use plan.pair"
                )
        return ""

    def why_not_extrapolated(self) -> str:
        """Empty unless a weight beyond 0..1 could carry an input out of its dtype's range."""
        for leaf, field in self.dense.items():
            if self.rules[leaf] == "input" and field.dtype not in FLOATS:
                return (
                    f"the plan's lam leaves 0..1, and {self._name(leaf)} has dtype {field.dtype}, "
                    "which could not hold the result; convert it to floats, or pass normalize="
                )
        return ""

    def why_not_shifted(self) -> str:
        """Empty unless a field lies along axes that a mosaic moves, and would not follow."""
        for leaf, spec in enumerate(self.specs):
            if self.rules[leaf] == "max" and lies_along(spec, self.frame.extent):
                return (
                    f"{self._name(leaf)} has shape {spec.shape}, along axes that a mosaic moves, "
                    "which 'max' does not follow; if it has both H and W, give it the rule 'mask'"
                )
        return ""

    def class_leaf(self) -> int | None:
        """The mask that ClassMix draws from: the first."""
        leaf = next((leaf for leaf in sorted(self.dense) if self.rules[leaf] == "mask"), None)
        if leaf is not None and self.dense[leaf].sample_size > math.prod(
            self.dense[leaf].frame.extent
        ):
            raise ValueError(
                f"cut='classes' needs one id for each place on the cut axes, but "
                f"{self._name(leaf)} has shape {self.specs[leaf].shape}; check layout=. For a "
                "video, name its time axis D"
            )
        return leaf

    def _name(self, leaf: int) -> str:
        return name_of(self.paths[leaf]) if self.paths[leaf] else "an input"

    def _check_inputs(self, structure: Any, rules: tuple[Any, ...], layout: Any) -> None:
        """Refuse several arrays of the shorthand that are evidently not each a batch of inputs."""
        specs, classes = self.specs[: rules.count("inputs")], self._options.num_classes
        y = self.specs[-1] if rules[-1] == "labels" else None
        first, container = specs[0], structure if y is None else structure[2][0]
        is_list = container is not None and issubclass(container[0], list)
        if is_list and len({len(spec.shape) for spec in specs}) == 1:
            are_batches = len(first.shape) == len(layout) if layout else len(first.shape) >= 4
            if y is not None:  # There is a label for each row, or for each array, or both.
                by_row, by_array = (y.shape[:1] == n for n in (first.shape[:1], (len(specs),)))
                are_batches = not by_array or (by_row and are_batches)
            if not are_batches:
                raise TypeError(
                    f"expected a batch, got list; stack its {len(specs)} arrays of shape "
                    f"{first.shape} if they are samples that are not stacked yet. If each is a "
                    "batch, pass a tuple, or give layout="
                )
        for index, spec in enumerate(specs[1:], 1):
            one_value = math.prod(spec.shape[1:]) == 1 and spec.shape != first.shape
            is_row = spec.shape[1:] == (classes,) != first.shape[1:]
            lacks_labels = classes is not None and y is None
            if (one_value and spec.dtype not in FLOATS) or (lacks_labels and (one_value or is_row)):
                raise TypeError(
                    f"input {index} is {spec.dtype} of shape {spec.shape}, like labels; "
                    "call mix(inputs, labels), or give each field its rule with fields="
                )


def _why_not_pixels(name: str, spec: Spec, is_mask: bool) -> str:
    if is_mask or spec.is_a("Mask"):
        return f"{name} is a mask, which is not normalised or erased; put the pixels first"
    return (
        f"{name} has dtype {spec.dtype}, which is not blended as numbers, normalised or erased; "
        "convert pixels to uint8 or float32. If it is a mask, put the pixels first"
    )


def paths_of(options: Options, leaves: int) -> list[tuple[Any, ...]]:
    """Each leaf's path in `fields`; empty for those of the shorthand."""
    return [()] * leaves if options.fields is None else [path for path, _ in each(options.fields)]


def resolved(rule: Any, spec: Any) -> Any:
    if rule in ("inputs", "labels") and spec.is_a("Mask"):
        return "mask"
    return "input" if rule == "inputs" else rule


def _moving(options: Options, first: inputs.Input, cuts: bool) -> tuple[int, ...]:
    axes = first.cut if cuts or options.crop else ()
    if options.mirror and not axes and first.view is not None:
        axes = tuple(axis for axis in range(1, len(first.shape)) if axis != first.view.channel)
    return tuple(first.spec.shape[axis] for axis in axes)


def layouts_of(
    options: Options, paths: list[Any], dense: list[int], first: int, specs: Any, needs_axes: bool
) -> dict[int, str | None]:
    """Each dense leaf's layout. `specs` need only have a `shape`."""
    given = layouts.for_each(options.layout, [paths[leaf] for leaf in dense])
    lead, ndim = given[dense.index(first)], len(specs[first].shape)
    shared = not isinstance(options.layout, tuple | dict)
    found = {}
    for leaf, layout in zip(dense, given, strict=True):
        without_channels = (lead or "NCHW").replace("C", "")
        lacks_channels = len(specs[leaf].shape) == len(without_channels) < ndim
        is_free = (shared or layout is None) and (needs_axes or options.has_views)
        found[leaf] = without_channels if lacks_channels and is_free else layout
        if found[leaf] is None and _is_channels_last(specs[leaf]):
            found[leaf] = "NCHW"
    return found


def _is_channels_last(spec: Any) -> bool:
    """Whether it is a tensor in torch's memory format of that name, whose shape is NCHW."""
    if not isinstance(spec, Spec) or spec.kind.name != "torch" or len(spec.strides) != 4:
        return False
    _, channel, height, width = spec.strides
    return 0 < channel < width <= height


def options_of(options: Options, is_mask: bool, is_first: bool, scale: Fraction) -> Options:
    """The options as one dense field has them: the crop at its resolution, with its own padding."""
    crop = options.crop
    if crop is None:
        return options
    fill = crop.fill if is_first else 0
    if is_mask and options.ignore_index is not None:
        fill = options.ignore_index
    size, padding = ([side * scale for side in sides] for sides in (crop.size, crop.padding))
    if any(side.denominator > 1 for side in size + padding):
        raise ValueError(
            f"its resolution is {scale} of the first input's, so the crop's size {crop.size} and "
            f"padding {crop.padding} must be multiples of {scale.denominator}"
        )
    if scale != 1 and crop.padding_mode == "reflect":
        raise ValueError("reflected padding differs between resolutions; pad with a constant")
    crop = replace(crop, size=list(map(int, size)), padding=list(map(int, padding)), fill=fill)
    return for_programs(options, crop=crop)
