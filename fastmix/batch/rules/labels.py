"""The rules "labels" and "blend": class ids and rows become targets, weighted by lam."""

import math
from typing import Any

import numpy as np

from ... import backends
from ...arrays import NUMPY, Array, Spec, describe
from ...arrays.picked import Picked
from ...arrays.strides import dense_allocator, is_dense
from ...arrays.unstacked import stacked, typed_like
from ...backends import LabelRoute, reference
from ...backends.descriptions import Input, Labels
from ...options import for_programs
from ...plan.data import PlanData, by_sample, label_weights
from . import targets
from .base import Batch, Leaf, Rule
from .dense import InputRule


class LabelRule(Rule):
    """A backend makes targets along with an input.

    The first labels are fused with the first input. Others go with a number for each sample.
    """

    gives_pair = True

    def __init__(self, batch: Batch, leaf: Leaf) -> None:
        super().__init__(batch, leaf)
        self.field = field = self._describe(batch, leaf)
        has_classes = isinstance(leaf.given, int) or batch.options.num_classes is not None
        is_free = leaf.given == "labels" and not has_classes
        self._may_be_coordinates = is_free and math.prod(field.shape[1:]) > 1
        self._moves = batch.options.moves_coordinates
        self.is_fused = isinstance(batch.first, InputRule) and not batch.has_labels
        batch.has_labels = True
        if self.is_fused:
            carrier, backend = batch.first.field, batch.first.backend
        else:
            carrier = _numbers_beside(self.home, field.second)
            backend = backends.choose(batch.options.backend, carrier)
            self._new_numbers = dense_allocator(self.home, carrier.shape, "float32")
        self._mix = backends.prepare(backend, carrier, field)
        self._is_typed = self.is_fused and batch.first.is_typed
        self._route = backends.label_route(backend, self.home, field)
        self._is_untouched = self._route is LabelRoute.UNTOUCHED

        # Labels with gaps are copied for the kernel, so only a batch of them may go there.
        are_dense_rows = field.rows and is_dense(field.spec) and is_dense(field.other)
        on_gpu = self.is_fused and backend == "cuda" and self._is_untouched
        on_gpu = on_gpu and not (self._may_be_coordinates and self._moves)
        self._kernel_picks = on_gpu and are_dense_rows and backends.reads(backend, carrier)

    @staticmethod
    def _describe(batch: Batch, leaf: Leaf) -> Labels:
        options, first = batch.options, batch.first
        if isinstance(leaf.given, int):
            options = for_programs(options, num_classes=leaf.given, fields=None, layout=None)
        size = first.field.shape[0]
        return targets.describe_labels(options, leaf.spec, leaf.other, size, first.moving)

    def checks_index(self, index: Spec) -> bool:
        return self._kernel_picks

    def prepare(self, y: Array, index: Any, sizes: Any) -> Array:
        if index is not None and self._kernel_picks:
            return Picked(y, index)
        spec = describe(y) if self.field.second else self.field.spec
        # Labels that require grad are float rows, which need no check, and must stay in the graph.
        stays = self._is_untouched or spec.requires_grad
        if index is not None and (stays or spec.device != "cpu" or spec.dtype == "bfloat16"):
            y, index = stacked(spec, Picked(y, index)), None
        if self._may_be_coordinates and (self._moves or sizes is not None):
            on_host = spec.kind.to_host(y)
            targets.check_no_coordinates(on_host if index is None else on_host[index])
        if stays:
            return y
        y = spec.kind.to_host(y)
        y = targets.checked_labels(self.field, y if index is None else y[index])
        if self._route is LabelRoute.TO_DEVICE:
            return self.home.kind.from_host(y, self.home.device)
        return y

    def check_now(self, y: Array) -> None:
        """What the kernel would check and a later call report. It waits for the GPU."""
        if self._is_untouched and self.field.needs_check:
            targets.checked_labels(self.field, self.field.spec.kind.to_host(y))

    def mix(self, plan: PlanData, own: Array, other: Array) -> Any:
        x = self._new_numbers()
        weights = PlanData(plan.partner, label_weights(plan), cycles=plan.cycles)
        return self._finished(plan, own, self._launch(weights, x, x, own, other)[1])

    def mix_with_input(self, plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> Any:
        """The first input's result, and the targets."""
        launch = self._launch if self.field.mode == "nearest" else self._mix
        out, made = launch(plan, a, b, y_a, y_b)
        if self.field.mode == "pair" or type(made) is np.ndarray:
            made = self._finished(plan, y_a, made)
        return typed_like(self.home, out, a) if self._is_typed else out, made

    def _launch(self, plan: PlanData, *arrays: Array) -> tuple[Array, Any]:
        if self.field.mode == "nearest":
            plan = by_sample(plan, self.field.second)
        return self._mix(plan, *arrays)

    def _finished(self, plan: PlanData, y_a: Array, made: Any) -> Any:
        """What the backend made, as the user gets it."""
        field = self.field
        if field.mode != "pair":
            return self._adopted(made)
        y_b, lam = made
        if field.ids and self._is_untouched:
            y_a, y_b = (self.home.kind.cast(ids.reshape(-1), "int64") for ids in (y_a, y_b))
        y_a, y_b = self._adopted(y_a), self._adopted(y_b)
        if field.cut:
            lam = reference.pixel_weights(describe(y_b), field.cut, plan)
        return y_a, y_b, self._adopted(lam)

    def _adopted(self, array: Array) -> Array:
        """As the first input's kind of array."""
        if type(array) is np.ndarray and self.home.kind is not NUMPY:
            return self.home.kind.adopt(array, self.home.device)
        return array


class BlendRule(LabelRule):
    """Numbers that are weighted by lam, whatever `targets` is."""

    gives_pair = False

    @staticmethod
    def _describe(batch: Batch, leaf: Leaf) -> Labels:
        first = batch.first
        return targets.describe_blend(leaf.spec, leaf.other, first.field.shape[0], first.moving)


def _numbers_beside(first: Spec, has_second: bool) -> Input:
    """An input of one number for each sample."""
    shape, axes = (first.shape[0], 1), (0, 1)
    spec = Spec(first.kind, object, "float32", shape, (4, 4), first.device, opaque=first.opaque)
    return Input(spec, spec if has_second else None, shape, axes, axes, "float32")
