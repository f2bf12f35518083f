"""Check a batch, choose its backends, and keep that work for the next batch of the same form."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from . import backends, checks
from .arrays import NUMPY, Array, Spec, describe, kind_of
from .arrays.picked import Picked, checked_index, picked_spec
from .arrays.unstacked import stacked, typed_like
from .backends import reference
from .draw.rates import Rates
from .fields import inputs, labels
from .fields.containers import Structure, flatten, flatten_like, unflatten
from .options import Options
from .plan import PlanData, blending_rows, fitted

# The inputs, their partners' batches, the labels, and their partners' batch.
Arrays = tuple[list[Array], list[Array], Array, Array]


def check_batch(
    options: Options,
    cuts: bool,
    x: Any,
    y: Any = None,
    other: Any = None,
    index: Any = None,
    inplace: bool = False,
) -> tuple["Program", Arrays]:
    """The first half of a call: nothing is written, and no step is taken."""
    xs, structure = flatten(x) if kind_of(x) is None else ([x], None)
    if type(y) is tuple and type(x) is tuple and len(x) == len(y):
        raise TypeError(
            f"inputs and labels are both tuples of {len(x)}, like samples that are not stacked "
            "yet; stack them, or give the labels of several inputs as an array"
        )
    y = None if y is None else labels.as_array(y)
    specs = _describe(xs, y)
    other_xs, other_y, other_specs = xs, y, None
    if other is not None:
        if y is not None:
            if not isinstance(other, tuple | list) or len(other) != 2 or other[1] is None:
                raise TypeError(f"with labels, other must be (inputs, labels), got {other!r:.80}")
            other, other_y = other[0], labels.as_array(other[1])
        other_xs = flatten_like(structure, other, "other's inputs")
        other_specs = _describe(other_xs, other_y)
    index_spec = None
    if index is not None:
        index = index if kind_of(index) else np.asarray(index)
        index_spec = describe(index, "index")
    program = program_for(options, structure, specs, other_specs, index_spec, cuts, inplace)
    return program, program.checked(xs, other_xs, y, other_y, index)


def apply_plan(
    options: Options,
    plan: PlanData,
    x: Any,
    y: Any = None,
    other: Any = None,
    inplace: bool = False,
) -> Any:
    """A whole call, with a plan that was made without seeing the batch."""
    program, arrays = check_batch(options, plan_cuts(plan), x, y, other, None, inplace)
    return program.run(program.fit(plan), arrays)


def plan_cuts(plan: PlanData) -> bool:
    """A plan from a mixer that can cut counts even with no box, so that refusals come at once."""
    has_own_use = plan.views is not None and (plan.views.crop is not None or plan.views.erases)
    return plan.box is not None or (bool(plan.extent) and not has_own_use)


def _moving(options: Options, first: inputs.Input, cuts: bool) -> tuple[int, ...]:
    """The sizes of the axes along which pixels move, and labels would have to as well."""
    axes = first.cut if cuts or options.crop else ()
    if options.mirror and not axes and first.view is not None:
        axes = tuple(axis for axis in range(1, len(first.shape)) if axis != first.view.channel)
    return tuple(first.spec.shape[axis] for axis in axes)


def _picked(specs: Sequence[Any], index: Spec, rows: int) -> list[Any]:
    labels, *rest = specs
    picked = [picked_spec(spec, index, rows, "an input") for spec in rest]
    return [labels and picked_spec(labels, index, rows, "labels"), *picked]


def _describe(xs: Sequence[Array], y: Array) -> tuple[Any, ...]:
    return None if y is None else describe(y, "labels"), *map(describe, xs)


class Program:
    """All that follows from the options and the form of a batch, worked out once.

    It holds nothing that grows with the batch, so that a cache of them stays small.

    Args:
        structure: of the inputs' container.
        specs: of the labels, or None, and then of each input.
        other_specs: the same for the second batch, if there is one.
        index: of the index that picks the batch from whole arrays, if there is one.
        cuts: whether plans may have boxes.
    """

    def __init__(
        self,
        options: Options,
        structure: Structure,
        specs: Sequence[Any],
        other_specs: Sequence[Any] | None,
        index: Spec | None,
        cuts: bool,
        inplace: bool,
    ) -> None:
        checks.flag("inplace", inplace)
        if index is not None and len(specs) > 1:
            rows = (*specs[1].shape, 0)[0]
            specs = _picked(specs, index, rows)
            other_specs = other_specs and _picked(other_specs, index, rows)
        self._options, self._structure, self._index = options, structure, index
        self._inputs = inputs.fields(options, structure, specs, other_specs, cuts, inplace)
        first, *rest = self._inputs
        self.frame, self._first, self._gpu = first.frame, first.spec, first.spec.gpu
        self._not_blended = inputs.why_not_blended(self._inputs)
        self._labels = None
        if specs[0] is not None:
            both = specs[0], (other_specs or specs)[0]
            self._labels = labels.field(
                options, *both, first.frame.size, _moving(options, first, cuts)
            )
        # Labels can be a view of the input only if they have its dtype; the exact test is slow.
        may_be_view = specs[0] is not None and specs[0].dtype == first.spec.dtype
        self._may_overlap = inplace and bool(rest or other_specs or may_be_view)

        names = [backends.choose(options.backend, field) for field in self._inputs]
        self._labels_go = backends.labels_go(names[0], first.spec, self._labels)
        self._mix_first = backends.prepare(names[0], first, self._labels)
        self._mix_rest = list(map(backends.prepare, names[1:], rest))
        self._is_typed = not inplace and any(f.spec.is_a("TVTensor") for f in self._inputs)
        self._kernel_picks_labels = self._labels is None or (
            names[0] == "cuda"
            and self._labels_go == "as they are"
            and self._labels.rows
            and backends.reads(names[0], first)
        )
        self._kernel_checks_index = self._kernel_picks_labels and all(
            index is not None and backends.checks_index(name, field, index)
            for name, field in zip(names, self._inputs, strict=True)
        )

    def checked(
        self, xs: list[Array], other_xs: list[Array], y: Array, other_y: Array, index: Array
    ) -> Arrays:
        """The checks that each batch needs anew."""
        if self._gpu is not None and self._first.kind.is_capturing(self._gpu):
            raise RuntimeError(
                "a CUDA graph is being captured, and would replay this one plan for good; "
                "mix outside the graph and copy the result into its input"
            )
        if self._may_overlap:
            read = [] if other_xs is xs else other_xs
            inputs.check_apart(xs, read if y is None else [*read, y, other_y])
        if self._index is not None:
            if not self._kernel_checks_index:
                index = checked_index(self._index.kind.to_host(index), self._first.picked_from or 0)
            xs = [Picked(x, index) for x in xs]
            other_xs = [Picked(x, index) for x in other_xs] if self.frame.second else xs
        field = self._labels
        if field is not None:
            same = other_y is y
            y = self._for_backend(field, field.spec, y, index)
            other_y = y if same else self._for_backend(field, field.other, other_y, index)
        return xs, other_xs, y, other_y

    def _for_backend(self, field: labels.Labels, spec: Spec, y: Array, index: Array) -> Array:
        # Labels that require grad are float rows, which need no check, and must stay in the graph.
        stays = self._labels_go == "as they are" or spec.requires_grad
        if index is not None and self._kernel_picks_labels:
            return Picked(y, index)
        if index is not None and (stays or spec.device != "cpu" or spec.dtype == "bfloat16"):
            y, index = stacked(spec, Picked(y, index)), None
        if stays:
            return y
        y = spec.kind.to_host(y)
        y, first = labels.checked(field, y if index is None else y[index]), self._first
        return y if self._labels_go == "to the host" else first.kind.from_host(y, first.device)

    def check_rates(self, rates: Rates) -> None:
        """Refuse to draw blends for a mask."""
        if self._not_blended and rates.blends:
            raise TypeError(self._not_blended)

    def fit(self, plan: PlanData) -> PlanData:
        """A plan that was made without seeing the batch, checked against it."""
        if self._not_blended and blending_rows(plan).any():
            raise TypeError(self._not_blended)
        views, options = plan.views, self._options
        if views is not None:
            mine = bool(options.crop), options.mirror, bool(options.erase) or views.erases
            if mine != (bool(views.crop), views.mirror, views.erases):
                raise ValueError(
                    "the plan was drawn with other crop, mirror or erase options than this mixer "
                    "has; use the mixer that drew it, or plan.paste for masks"
                )
        return fitted(plan, self.frame)

    def run(self, plan: PlanData, arrays: Arrays) -> Any:
        xs, other_xs, y, other_y = arrays
        mixed, targets = self._mix_first(plan, xs[0], other_xs[0], y, other_y)
        if self._structure is not None or self._is_typed:
            rest = zip(self._mix_rest, xs[1:], other_xs[1:], strict=True)
            results = [mixed, *(mix(plan, a, b, None, None)[0] for mix, a, b in rest)]
            if self._is_typed:
                results = list(map(typed_like, (f.spec for f in self._inputs), results, xs))
            mixed = unflatten(self._structure, iter(results))
        if self._labels is None:
            return mixed
        if self._labels.mode != "pair":
            return mixed, self._adopted(targets)
        return mixed, self._pair(self._labels, plan, y, *targets)

    def _pair(
        self, field: labels.Labels, plan: PlanData, y_a: Array, y_b: Array, lam: Array
    ) -> Any:
        if field.ids and self._labels_go == "as they are":
            y_a, y_b = (self._first.kind.cast(ids.reshape(-1), "int64") for ids in (y_a, y_b))
        y_a, y_b = self._adopted(y_a), self._adopted(y_b)
        if field.cut:
            lam = reference.pixel_weights(describe(y_b, "labels"), field.cut, plan)
        if field.spec.is_a("TVTensor") and self._first.kind is field.spec.kind:
            y_a, y_b = (y.as_subclass(field.spec.cls) for y in (y_a, y_b))
        return y_a, y_b, self._adopted(lam)

    def _adopted(self, array: Array) -> Array:
        """As the first input's kind of array."""
        if type(array) is np.ndarray and self._first.kind is not NUMPY:
            return self._first.kind.adopt(array, self._first.device)
        return array


program_for = lru_cache(256, typed=True)(Program)
