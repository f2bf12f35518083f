"""What a program does for a field that a backend mixes.

A step has `checked(value, index, sizes)`, for the checks that each batch needs anew, with the last
two as in `check_batch`; and `mix(plan, own, other)`. Steps that need no backend are in `fields/`.
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from . import backends
from .arrays import NUMPY, Array, Spec, describe
from .arrays.picked import Picked
from .arrays.strides import dense_allocator
from .arrays.unstacked import stacked, typed_like
from .backends import reference
from .fields import labels
from .fields.inputs import Input
from .options import Options
from .plan import PlanData, distinct_rows, each_row, scaled


class DenseStep:
    """An input or a mask. `scale` is its resolution over the first input's.

    With `labels`, `mix_with_labels` makes their targets in the same launch.
    """

    def __init__(
        self,
        options: Options,
        field: Input,
        scale: Fraction = Fraction(1),
        labels: labels.Labels | None = None,
    ) -> None:
        self.field, self.backend = field, backends.choose(options.backend, field)
        self.mix_with_labels = backends.prepare(self.backend, field, labels)
        self._scale = None if scale == 1 else scale
        self.is_typed = field.spec.is_a("TVTensor") and not field.inplace

    def checks_index(self, index: Spec) -> bool:
        return backends.checks_index(self.backend, self.field, index)

    def checked(self, value: Array, index: Any, sizes: Any) -> Array:
        return value if index is None else Picked(value, index)

    def _to_scale(self, plan: PlanData) -> PlanData:
        return plan if self._scale is None else scaled(plan, self._scale)

    def _apply(self, plan: PlanData, own: Array, other: Array) -> Array:
        out = self.mix_with_labels(plan, own, other, None, None)[0]
        return typed_like(self.field.spec, out, own) if self.is_typed else out

    def mix(self, plan: PlanData, own: Array, other: Array) -> Any:
        return self._apply(self._to_scale(plan), own, other)


class NearestMaskStep(DenseStep):
    """A row that blends has the heavier sample's mask; its own on a tie."""

    def mix(self, plan: PlanData, own: Array, other: Array) -> Any:
        lam = each_row((distinct_rows(plan.lam) >= 0.5).astype(np.float32), len(plan))
        return super().mix(plan.but(lam=lam), own, other)


class MaskPairStep(DenseStep):
    """Both samples' masks, and the own one's weight at each pixel."""

    def mix(self, plan: PlanData, own: Array, other: Array) -> Any:
        plan, field = self._to_scale(plan), self.field
        alone = (each_row(np.full(1, w, np.float32), len(plan)) for w in (1, 0))
        both = [self._apply(plan.but(lam=lam, box=None), own, other) for lam in alone]
        spec = replace(field.spec, shape=field.shape)
        # With no boxes the cut axes are not known, so the weight has the whole shape.
        axes = field.cut or tuple(range(1, len(field.shape)))
        return *both, reference.pixel_weights(spec, axes, plan)


class LabelStep:
    """The first labels, whose targets `lead` makes along with the first input."""

    def __init__(self, field: labels.Labels, first: Spec, lead: DenseStep) -> None:
        self._field, self._first = field, first
        self._labels_go = backends.label_route(lead.backend, first, field)
        on_gpu = lead.backend == "cuda" and self._labels_go == "as they are"
        self._kernel_picks = on_gpu and field.rows and backends.reads(lead.backend, lead.field)

    def checks_index(self, index: Spec) -> bool:
        return self._kernel_picks

    def checked(self, y: Array, index: Any, sizes: Any) -> Array:
        if index is not None and self._kernel_picks:
            return Picked(y, index)
        spec, first = describe(y) if self._field.second else self._field.spec, self._first
        # Labels that require grad are float rows, which need no check, and must stay in the graph.
        stays = self._labels_go == "as they are" or spec.requires_grad
        if index is not None and (stays or spec.device != "cpu" or spec.dtype == "bfloat16"):
            y, index = stacked(spec, Picked(y, index)), None
        if stays:
            return y
        y = spec.kind.to_host(y)
        y = labels.checked(self._field, y if index is None else y[index])
        return y if self._labels_go == "to the host" else first.kind.from_host(y, first.device)

    def finish(self, plan: PlanData, y_a: Array, targets: Any) -> Any:
        """What the backend made, as the user gets it."""
        field = self._field
        if field.mode != "pair":
            return self._adopted(targets)
        y_b, lam = targets
        if field.ids and self._labels_go == "as they are":
            y_a, y_b = (self._first.kind.cast(ids.reshape(-1), "int64") for ids in (y_a, y_b))
        y_a, y_b = self._adopted(y_a), self._adopted(y_b)
        if field.cut:
            lam = reference.pixel_weights(describe(y_b), field.cut, plan)
        return y_a, y_b, self._adopted(lam)

    def _adopted(self, array: Array) -> Array:
        """As the first input's kind of array."""
        if type(array) is np.ndarray and self._first.kind is not NUMPY:
            return self._first.kind.adopt(array, self._first.device)
        return array


class LoneLabelStep(LabelStep):
    """Further labels. A backend needs an input, so it gets a number for each sample to mix too."""

    def __init__(self, options: Options, field: labels.Labels, first: Spec) -> None:
        shape, axes = (first.shape[0], 1), (0, 1)
        spec = Spec(first.kind, object, "float32", shape, (4, 4), first.device, opaque=first.opaque)
        numbers = Input(spec, spec if field.second else None, shape, axes, axes, "float32")
        self._lead = DenseStep(options, numbers, labels=field)
        self._allocate = dense_allocator(first, shape, "float32")
        super().__init__(field, first, self._lead)
        self._kernel_picks = False

    def mix(self, plan: PlanData, own: Array, other: Array) -> Any:
        x, weights = self._allocate(), plan.but(box=None, views=None)
        return self.finish(plan, own, self._lead.mix_with_labels(weights, x, x, own, other)[1])
