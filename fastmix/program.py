"""Check a batch, choose its backends, and keep that work for the next batch of the same form."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from . import backends, checks
from .arrays import NUMPY, Array, Spec, describe
from .arrays.samples import typed_like
from .backends import reference
from .draw.rates import Rates
from .fields import inputs, labels
from .fields.containers import Structure, flatten, flatten_like, unflatten
from .options import Options
from .plan import PlanData, blending_rows, fitted

# The inputs, their partners' batches, the labels, and their partners' batch.
Arrays = tuple[list[Array], list[Array], Array, Array]


def check_batch(
    options: Options, rates: Rates, x: Any, y: Any = None, other: Any = None, inplace: bool = False
) -> tuple["Program", Arrays]:
    """The first half of a call, before the draw: nothing is written, and no step is taken."""
    program, arrays = _look_up(options, rates.cutmix_alpha > 0, x, y, other, inplace)
    if program.not_blended and rates.blends:
        raise TypeError(program.not_blended)
    return program, arrays


def apply_plan(
    options: Options,
    plan: PlanData,
    x: Any,
    y: Any = None,
    other: Any = None,
    inplace: bool = False,
) -> Any:
    """A whole call, with a plan that was made without seeing the batch."""
    cuts = plan.box is not None or bool(plan.extent)
    program, arrays = _look_up(options, cuts, x, y, other, inplace)
    if program.not_blended and blending_rows(plan).any():
        raise TypeError(program.not_blended)
    return program.run(fitted(plan, program.size, program.extent), arrays)


def _look_up(
    options: Options, cuts: bool, x: Any, y: Any, other: Any, inplace: bool
) -> tuple["Program", Arrays]:
    xs, structure = flatten(x)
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
    program = program_for(options, structure, specs, other_specs, cuts, inplace)
    return program, program.checked(xs, other_xs, y, other_y)


def _describe(xs: Sequence[Array], y: Array) -> tuple[Any, ...]:
    return None if y is None else describe(y, "labels"), *map(describe, xs)


class Program:
    """All that follows from the options and the form of a batch, worked out once.

    It holds nothing that grows with the batch, so that a cache of them stays small.

    Args:
        structure: of the inputs' container.
        specs: of the labels, or None, and then of each input.
        other_specs: the same for the second batch, if there is one.
        cuts: whether plans may have boxes.
    """

    def __init__(
        self,
        options: Options,
        structure: Structure,
        specs: Sequence[Any],
        other_specs: Sequence[Any] | None,
        cuts: bool,
        inplace: bool,
    ) -> None:
        self._structure, self._inplace = structure, checks.flag("inplace", inplace)
        self._inputs = inputs.fields(options, structure, specs, other_specs, cuts, inplace)
        first, *rest = self._inputs
        self.size, self.extent = first.spec.shape[0], first.extent
        self.not_blended = inputs.why_not_blended(self._inputs)
        self._first, self._gpu = first.spec, first.spec.gpu
        self._labels = None
        if specs[0] is not None:
            both = specs[0], (other_specs or specs)[0]
            self._labels = labels.field(options, *both, self.size, self.extent)
        # Labels can be a view of the input only if they have its dtype; the exact test is slow.
        may_be_view = specs[0] is not None and specs[0].dtype == first.spec.dtype
        self._may_overlap = inplace and bool(rest or other_specs or may_be_view)

        names = [backends.choose(options.backend, field) for field in self._inputs]
        self._labels_go = backends.labels_go(names[0], first.spec, self._labels)
        self._mix_first = backends.prepare(names[0], first, self._labels)
        self._mix_rest = list(map(backends.prepare, names[1:], rest))
        self._is_typed = not inplace and any(f.spec.is_a("TVTensor") for f in self._inputs)

    def checked(self, xs: list[Array], other_xs: list[Array], y: Array, other_y: Array) -> Arrays:
        """The checks that each batch needs anew."""
        if self._gpu is not None and self._first.kind.is_capturing(self._gpu):
            raise RuntimeError(
                "a CUDA graph is being captured, and would replay this one plan for good; "
                "mix outside the graph and copy the result into its input"
            )
        if self._may_overlap:
            read = [] if other_xs is xs else other_xs
            inputs.check_apart(xs, read if y is None else [*read, y, other_y])
        field = self._labels
        if field is None or self._labels_go == "as they are":
            return xs, other_xs, y, other_y
        mine = self._via_host(field, field.spec, y)
        theirs = mine if other_y is y else self._via_host(field, field.other, other_y)
        return xs, other_xs, mine, theirs

    def _via_host(self, field: labels.Labels, spec: Spec, y: Array) -> Array:
        if spec.requires_grad:
            return y  # Float rows, which need no check, and must stay in the graph.
        y = labels.checked(field, spec.kind.to_host(y))
        first = self._first
        return y if self._labels_go == "to the host" else first.kind.from_host(y, first.device)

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
