"""The rules "input" and "mask": arrays with axes, which a backend takes through the plan."""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ... import backends, checks
from ...arrays import FLOATS, Array, Spec, describe
from ...arrays.picked import Picked
from ...arrays.unstacked import stacked, typed_like
from ...backends import reference
from ...backends.descriptions import BLENDED
from ...plan.data import PlanData, by_sample, distinct_rows, each_row, label_weights, scaled
from ...plan.views import Views
from . import inputs
from .base import Batch, Leaf, Rule
from .stacking import AS_OBJECTS


class DenseRule(Rule):
    """What the two have in common.

    Attributes:
        scale: the field's resolution over the first input's.
        moving: the sizes of the axes along which its pixels move.
    """

    is_dense, stays_on_host = True, False

    def __init__(self, batch: Batch, leaf: Leaf) -> None:
        options, spec, is_first = batch.options, leaf.spec, batch.first is None
        if spec.is_a("BoundingBoxes", "KeyPoints"):
            raise TypeError(
                f"{leaf.noun} is a {spec.cls.__name__}, and has no pixels. {AS_OBJECTS}"
            )
        cuts = batch.needs_axes if is_first else batch.cuts
        self.home, self.name, self._shapes = spec, leaf.name or "an input", batch.shapes
        letters, cut = inputs.axes_of(options, spec.shape, leaf.noun, leaf.layout, is_first, cuts)
        self.sizes = dict(zip(letters, spec.shape, strict=False))
        self.scale = Fraction(1) if is_first else self._scale_to(batch.first, cut)
        batch.has_other_resolution |= self.scale != 1

        own = inputs.options_of(options, spec, isinstance(self, MaskRule), is_first, self.scale)
        self.field = field = inputs.describe_input(own, leaf, letters, cut, is_first, batch.inplace)
        if is_first and (options.normalize or options.erase):
            self._check_pixels(leaf.noun)
        self.backend = backends.choose(options.backend, field)
        self.is_typed = spec.is_a("TVTensor") and not field.inplace

        axes = field.cut if batch.cuts or options.crop else ()
        if options.mirror and not axes and field.view is not None:
            axes = tuple(axis for axis in range(1, len(spec.shape)) if axis != field.view.channel)
        self.moving = tuple(spec.shape[axis] for axis in axes)

    def _scale_to(self, first: "DenseRule", cut: tuple[int, ...]) -> Fraction:
        mine, theirs = [self.home.shape[axis] for axis in cut], first.field.frame.source
        scale = Fraction(1)
        if cut:
            if tuple(mine) != theirs:
                scale = Fraction(mine[0], theirs[0] or 1)
            agrees = scale > 0 and [size * scale for size in theirs] == mine
        else:  # A mirror alone suits any resolution, but a wrong layout would reverse another axis.
            shared = [letter for letter in "DHW" if letter in self.sizes and letter in first.sizes]
            ratios = [self.sizes[letter] / max(first.sizes[letter], 1) for letter in shared]
            agrees = not ratios or max(ratios) <= 1.2 * min(ratios)
        if not agrees or self.home.shape[:1] != first.home.shape[:1]:
            raise self._disagreement()
        return scale

    def cell(self, scales: Iterable[Fraction]) -> int:
        """The first input's pixels along one of the coarsest field's, given all fields' scales."""
        scales = list(scales)
        cell = 1 / min(scales)
        if any((scale * cell).denominator > 1 for scale in scales):
            raise self._disagreement()
        return int(cell)

    def _disagreement(self) -> ValueError:
        return ValueError(
            "inputs and masks share one plan, so they must agree in batch size and cut axes, "
            f"which may only be whole multiples of the coarsest; got shapes {self._shapes}. Resize "
            "them, or check layout="
        )

    def _check_pixels(self, noun: str) -> None:
        if isinstance(self, MaskRule) or self.home.is_a("Mask"):
            raise TypeError(
                f"{noun} is a mask, which is not normalised or erased; put the pixels first"
            )
        if self.home.dtype not in BLENDED:
            raise TypeError(
                f"{noun} has dtype {self.home.dtype}, which is not blended as numbers, normalised "
                "or erased; convert pixels to uint8 or float32. If it is a mask, put the pixels "
                "first"
            )

    @staticmethod
    def as_array(value: Any) -> Array:
        """From a detection loader's tuple of images, for one."""
        if not (isinstance(value, tuple | list) and value):
            describe(value)  # Which refuses it.
        kind = describe(value[0], "each sample").kind
        if kind.name != "torch":
            checks.samples_alike([f"{sample.dtype} {sample.shape}" for sample in value])
            return kind.stack(value)
        from ...arrays.gather import gather

        return gather(value, kind)

    def checks_index(self, index: Spec) -> bool:
        return backends.checks_index(self.backend, self.field, index)

    def prepare(self, value: Array, index: Any, sizes: Any) -> Array:
        return value if index is None else Picked(value, index)

    @cached_property
    def _mix(self) -> backends.Mix:
        return backends.prepare(self.backend, self.field)

    def _to_scale(self, plan: PlanData) -> PlanData:
        return plan if self.scale == 1 else scaled(plan, self.scale)

    def mix(self, plan: PlanData, own: Array, other: Array) -> Any:
        out, _ = self._mix(self._to_scale(plan), own, other, None, None)
        return typed_like(self.home, out, own) if self.is_typed else out


class InputRule(DenseRule):
    """Blended and pasted. Ids are only pasted."""

    def __init__(self, batch: Batch, leaf: Leaf) -> None:
        super().__init__(batch, leaf)
        spec = leaf.spec
        if inputs.is_ids(spec):
            what = "is a Mask" if spec.is_a("Mask") else f"has dtype {spec.dtype}"
            self.not_blended = checks.BadType(
                f"{self.name} {what}, which is not blended as numbers",
                f"convert pixels to one of {', '.join(BLENDED)}, and for token ids mix their "
                "embeddings. Masks follow a mixer that only pastes; else give them the rule 'mask' "
                "in fields=, or use plan.pair",
                option="fields",
            )
        if self.field.dtype not in FLOATS:
            self.not_extrapolated = (
                f"the plan's lam leaves 0..1, and {self.name} has dtype {self.field.dtype}, "
                "which could not hold the result; convert it to floats, or pass normalize="
            )


class MaskRule(DenseRule):
    """Pasted. Where samples are blended, `targets` says what becomes of it."""

    gives_pair = True

    def __init__(self, batch: Batch, leaf: Leaf) -> None:
        super().__init__(batch, leaf)
        self._targets = batch.options.targets
        if batch.inplace and self._targets == "pair":
            raise ValueError(
                f"{leaf.noun} becomes a pair of masks, and so not in place; drop inplace=True"
            )
        self.gives_regions = batch.cuts and batch.options.cut == "classes" and not batch.has_mask
        batch.has_mask = True
        if self.gives_regions and self.field.sample_size > math.prod(self.field.frame.extent):
            raise ValueError(
                f"cut='classes' needs one id for each place on the cut axes, but {leaf.noun} has "
                f"shape {leaf.spec.shape}; check layout=. For a video, name its time axis D"
            )
        if self._targets not in ("nearest", "pair"):
            self.not_blended = TypeError(
                f"{self.name} is a Mask, which is not blended as numbers; pass targets='nearest', "
                "or for two samples a row 'pair'; or use a mixer that only pastes, with "
                "alpha=0 and cutmix_alpha above 0"
            )

    def mix(self, plan: PlanData, own: Array, other: Array) -> Any:
        if self._targets == "pair":
            return self._pair(plan, own, other)
        return super().mix(self._nearest(plan) if self._targets == "nearest" else plan, own, other)

    def _nearest(self, plan: PlanData) -> PlanData:
        """A plan in which the heaviest sample has all the weight; the own one on a tie."""
        lam = distinct_rows(label_weights(by_sample(plan, self.field.other is not None)))
        mask, size = plan.mask, len(plan)
        heaviest = lam >= 0.5 if lam.ndim == 1 else lam.argmax(1)[:, None] == range(lam.shape[1])
        if mask is not None and mask.dtype != bool:
            mask = each_row(distinct_rows(mask) >= 0.5, size)
        return plan.but(lam=each_row(heaviest.astype(np.float32), size), mask=mask, label_lam=None)

    def _pair(self, plan: PlanData, own: Array, other: Array) -> tuple[Array, Array, Array]:
        """Both samples' masks, and the own one's weight at each pixel."""
        field = self.field
        # With no boxes the cut axes are not known, so the weight has the whole shape.
        axes = field.cut or tuple(range(1, len(field.shape)))
        spec = replace(field.spec, shape=field.shape)
        weight = reference.pixel_weights(spec, axes, self._to_scale(plan))
        return self._alone(plan, 1, own, other), self._alone(plan, 0, own, other), weight

    def _alone(self, plan: PlanData, lam: int, own: Array, other: Array) -> Array:
        """The views of each row's own sample, for a lam of 1, or of its partner, for 0."""
        weights = each_row(np.full(1, lam, np.float32), len(plan))
        alone = PlanData(plan.partner, weights, None, plan.extent, plan.cycles, plan.views)
        return super().mix(alone, own, other)

    def regions(self, own: Array, other: Array, cell: int, views: Views | None) -> Array:
        """The views of the batch that partners come from, `(B, *cut sizes)` on the frame's grid.

        The field has one element for each place on the cut axes. A cell has its middle one's.
        """
        field = self.field
        if field.view is None and field.spec.picked_from is None:
            seen = stacked(field.other or field.spec, other)
        else:
            each_itself = PlanData(np.arange(field.shape[0]), None, views=views)
            seen = self._alone(each_itself, 0, own, other)
        rest = [axis for axis in range(1, len(field.shape)) if axis not in field.cut]
        ids: Array = field.spec.kind.to_host(seen).transpose(0, *field.cut, *rest)
        side = int(cell * self.scale)
        middles = [slice(side // 2, None, side)] * len(field.cut)
        return ids[:, *middles, *[0] * len(rest)]
