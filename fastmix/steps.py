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
from .arrays.strides import dense_allocator, is_dense
from .arrays.unstacked import stacked, typed_like
from .backends import reference
from .fields import labels
from .fields.inputs import Input
from .options import Options
from .plan import PlanData, by_sample, distinct_rows, each_row, label_weights, scaled
from .views import Views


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
        self.mix_with_labels = mix = backends.prepare(self.backend, field, labels)
        if labels is not None and labels.mode == "nearest":
            self.mix_with_labels = lambda plan, *arrays: mix(
                by_sample(plan, labels.second), *arrays
            )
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

    def _alone(self, plan: PlanData, lam: int, own: Array, other: Array) -> Array:
        """The views of each row's own sample, for a lam of 1, or of its partner, for 0."""
        weights = each_row(np.full(1, lam, np.float32), len(plan))
        alone = PlanData(plan.partner, weights, None, plan.extent, plan.cycles, plan.views)
        return self._apply(self._to_scale(alone), own, other)

    def partners_on_host(self, own: Array, other: Array, cell: int, views: Views | None) -> Array:
        """The views of the batch that partners come from, `(B, *cut sizes)` on the frame's grid.

        The field has one element for each place on the cut axes. A cell has its middle one's.
        """
        field = self.field
        if field.view is None and field.spec.picked_from is None:
            seen = stacked(field.other or field.spec, other)
        else:
            seen = self._alone(
                PlanData(np.arange(field.shape[0]), None, views=views), 0, own, other
            )
        rest = [axis for axis in range(1, len(field.shape)) if axis not in field.cut]
        ids: Array = field.spec.kind.to_host(seen).transpose(0, *field.cut, *rest)
        step = int(cell * (self._scale or 1))
        middles = [slice(step // 2, None, step)] * len(field.cut)
        return ids[:, *middles, *[0] * len(rest)]


class NearestMaskStep(DenseStep):
    """Where samples are blended, the heaviest one's mask shows; the own one's on a tie."""

    def mix(self, plan: PlanData, own: Array, other: Array) -> Any:
        lam = distinct_rows(label_weights(by_sample(plan, self.field.other is not None)))
        mask, size = plan.mask, len(plan)
        heaviest = lam >= 0.5 if lam.ndim == 1 else lam.argmax(1)[:, None] == range(lam.shape[1])
        if mask is not None and mask.dtype != bool:
            mask = each_row(distinct_rows(mask) >= 0.5, size)
        lam = each_row(heaviest.astype(np.float32), size)
        return super().mix(plan.but(lam=lam, mask=mask, label_lam=None), own, other)


class MaskPairStep(DenseStep):
    """Both samples' masks, and the own one's weight at each pixel."""

    def mix(self, plan: PlanData, own: Array, other: Array) -> Any:
        field, both = self.field, [self._alone(plan, lam, own, other) for lam in (1, 0)]
        spec = replace(field.spec, shape=field.shape)
        # With no boxes the cut axes are not known, so the weight has the whole shape.
        axes = field.cut or tuple(range(1, len(field.shape)))
        return *both, reference.pixel_weights(spec, axes, self._to_scale(plan))


class LabelStep:
    """The first labels, whose targets `lead` makes along with the first input."""

    def __init__(self, field: labels.Labels, first: Spec, lead: DenseStep) -> None:
        self._field, self._first = field, first
        self._labels_go = backends.label_route(lead.backend, first, field)
        on_gpu = lead.backend == "cuda" and self._labels_go == "as they are"
        # Labels with gaps are copied for the kernel, so only a batch of them may go there.
        are_dense_rows = field.rows and is_dense(field.spec) and is_dense(field.other)
        self._kernel_picks = on_gpu and are_dense_rows and backends.reads(lead.backend, lead.field)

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

    def check_now(self, y: Array) -> None:
        """What the kernel would check and a later call report. It waits for the GPU."""
        if self._labels_go == "as they are" and self._field.needs_check:
            labels.checked(self._field, self._field.spec.kind.to_host(y))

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
        x = self._allocate()
        weights = PlanData(plan.partner, label_weights(plan), cycles=plan.cycles)
        return self.finish(plan, own, self._lead.mix_with_labels(weights, x, x, own, other)[1])
