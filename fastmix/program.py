"""Check a batch, choose its backends, and keep that work for the next batch of the same form."""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import numpy as np

from . import checks
from .arrays import Spec, describe, kind_of
from .arrays.picked import check_index_form, checked_index
from .arrays.unstacked import typed_like
from .draw import draw, why_not_cut
from .draw.rates import Rates
from .fields import inputs, leaves
from .fields.batch import Batch, paths_of
from .fields.containers import Structure, unflatten
from .fields.keep import Keep
from .fields.maximum import Maximum
from .fields.objects import Objects
from .fields.picking import length, pick
from .options import Options
from .plan import PlanData, blending_rows, scaled
from .plan_checks import fitted
from .rules import DENSE
from .steps import DenseStep, LabelStep, LoneLabelStep, MaskPairStep, NearestMaskStep
from .views import Views

Arrays = tuple[list[Any], list[Any]]  # The leaves of the batch, and of that which partners are in.


def check_batch(
    options: Options,
    cuts: bool,
    x: Any,
    y: Any = None,
    other: Any = None,
    index: Any = None,
    inplace: bool = False,
    sizes: np.ndarray | None = None,
) -> tuple["Program", Arrays]:
    """The first half of a call: nothing is written, and no step is taken.

    `sizes` are those that the samples had, if they differed and have been cropped already.
    """
    fields = options.fields
    if fields is None:
        own, structure, rules = leaves.of_shorthand(x, y)
    else:
        own, structure, rules = leaves.walk_fields(fields, x if y is None else (x, y))
    theirs = own if other is None else leaves.of_other(other, structure, rules)
    index_spec = None
    if index is not None:
        index = index if kind_of(index) else np.asarray(index)
        index_spec = describe(index, "index")
        if not inplace and leaves.must_be_picked_first(own, rules):
            own, theirs = _picked(own, theirs, rules, index, paths_of(options, len(own)))
            index = index_spec = None
    specs = leaves.described(own, rules, fields)
    other_specs = None if other is None else leaves.described(theirs, rules, fields)
    program = program_for(options, structure, rules, specs, other_specs, index_spec, cuts, inplace)
    return program, program.checked(own, theirs, index, sizes)


def _picked(
    own: list[Any], theirs: list[Any], rules: tuple[Any, ...], index: Any, paths: list[Any]
) -> Arrays:
    """The batch's own rows, for a program that has no index."""
    first = next(x for x, rule in zip(own, rules, strict=True) if rule in (*DENSE, "inputs"))
    rows, spec = length(first) or 0, describe(index)
    check_index_form(spec)
    index = checked_index(spec.kind.to_host(index), rows)

    def picked(values: list[Any]) -> list[Any]:
        return [leaves.named(p, pick, x, index, rows) for p, x in zip(paths, values, strict=True)]

    mine = picked(own)
    return mine, mine if theirs is own else picked(theirs)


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
    return plan.box is not None or plan.mask is not None or (bool(plan.extent) and not has_own_use)


class Program:
    """All that follows from the options and the form of a batch, worked out once.

    It holds nothing that grows with the batch, so that a cache of them stays small.

    Args:
        structure, rules, specs: of the batch's leaves; see `fields.leaves`.
        other_specs: those of the second batch, if there is one.
        index: of the index that picks the batch from whole arrays, if there is one.
        cuts: whether plans may have boxes or masks.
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
        checks.flag("inplace", inplace)
        batch = Batch(options, structure, rules, specs, other_specs, index, cuts, inplace)
        first = batch.dense[batch.first]
        self.frame, self._first, self._gpu = batch.frame, first.spec, first.spec.gpu
        self._options, self._index, self._paths = options, index, batch.paths
        self._not_blended, self._rebuild = batch.why_not_blended(), _builder(structure)
        self._not_extrapolated = batch.why_not_extrapolated()
        self._not_shifted = batch.why_not_shifted()
        self._class_leaf = batch.class_leaf() if cuts and options.cut == "classes" else None
        self._not_cut = why_not_cut(options, self.frame, self._class_leaf is not None)
        if options.cut == "mosaic":
            self._not_cut = self._not_cut or self._not_shifted

        # The first input and the first labels take one launch.
        takes_labels = batch.rules[batch.first] == "input"
        self._first_leaf = batch.first
        self._labels_leaf = next(iter(batch.labels), None) if takes_labels else None
        self._steps = self._make_steps(batch)
        numbers = range(len(rules))
        fused = () if self._labels_leaf is None else (self._first_leaf, self._labels_leaf)
        self._unfused = {
            leaf: _on_its_device(batch, leaf, self._steps[leaf].mix)
            for leaf in numbers
            if leaf not in fused
        }
        if fused:
            lead, of_labels = (self._steps[leaf] for leaf in fused)
            self._mix_with_labels = _on_its_device(batch, batch.first, lead.mix_with_labels)
            self._finish_labels = _on_its_device(batch, batch.first, of_labels.finish)
        if (leaf := self._class_leaf) is not None:
            self._class_ids = _on_its_device(batch, leaf, self._steps[leaf].partners_on_host)
        self._to_check = [leaf for leaf in numbers if index is not None or leaf not in batch.dense]

        # Labels can be a view of the input only if they have its dtype; the exact test is slow.
        alike = [spec for spec in specs if spec is not None and spec.dtype == first.spec.dtype]
        may_overlap = inplace and (len(batch.dense) > 1 or len(alike) > 1 or other_specs)
        self._written = list(batch.dense) if may_overlap else []
        self._kernel_checks_index = index is not None and all(
            isinstance(step, DenseStep | LabelStep) and step.checks_index(index)
            for step in self._steps
        )

    def _make_steps(self, batch: Batch) -> list[Any]:
        steps: list[Any] = [None] * len(batch.rules)
        if self._labels_leaf is not None:
            labels = batch.labels[self._labels_leaf]
            steps[batch.first] = DenseStep(self._options, batch.dense[batch.first], labels=labels)
            steps[self._labels_leaf] = LabelStep(labels, self._first, steps[batch.first])
        return [
            step or leaves.named(batch.paths[leaf], self._step, batch, leaf)
            for leaf, step in enumerate(steps)
        ]

    def _step(self, batch: Batch, leaf: int) -> Any:
        options, rule, first = self._options, batch.rules[leaf], self._first
        if leaf in batch.labels:
            return LoneLabelStep(options, batch.labels[leaf], first)
        if leaf in batch.dense:
            of_masks = {"nearest": NearestMaskStep, "pair": MaskPairStep} if rule == "mask" else {}
            step = of_masks.get(options.targets, DenseStep)
            return step(options, batch.dense[leaf], batch.scales[leaf])
        if rule == "max":
            spec = batch.specs[leaf]
            moving = batch.moving if options.moves_pixels else ()
            return Maximum(spec, batch.others[leaf] or spec, first, moving)
        return Objects(options, first, self.frame) if rule == "objects" else Keep(first.picked_from)

    def checked(self, own: list[Any], theirs: list[Any], index: Any, sizes: Any) -> Arrays:
        """The checks that each batch needs anew."""
        if self._gpu is not None and self._first.kind.is_capturing(self._gpu):
            raise RuntimeError(
                "a CUDA graph is being captured, and would replay this one plan for good; "
                "mix outside the graph and copy the result into its input"
            )
        if self._written:
            rest = [leaf for number, leaf in enumerate(own) if number not in self._written]
            read = [leaf for leaf in (*rest, *(() if theirs is own else theirs)) if kind_of(leaf)]
            inputs.check_apart([own[leaf] for leaf in self._written], read)
        if self._index is not None and not self._kernel_checks_index:
            index = checked_index(self._index.kind.to_host(index), self._first.picked_from or 0)
        for values in (own,) if theirs is own else (own, theirs):
            for leaf in self._to_check:
                try:
                    values[leaf] = self._steps[leaf].checked(values[leaf], index, sizes)
                except (ValueError, TypeError) as error:
                    raise leaves.renamed(self._paths[leaf], error) from None
        if theirs is not own:
            for leaf, step in enumerate(self._steps):
                if isinstance(step, Objects):
                    leaves.named(self._paths[leaf], step.check_alike, own[leaf], theirs[leaf])
        return own, theirs

    def check_labels_now(self, arrays: Arrays) -> None:
        """Refuse bad labels on the GPU too, at the cost of waiting for it."""
        for path, step, y in zip(self._paths, self._steps, arrays[0], strict=True):
            if isinstance(step, LabelStep):
                leaves.named(path, step.check_now, y)

    def check_rates(self, rates: Rates) -> None:
        """Refuse to draw what this batch cannot follow, such as blends for a mask."""
        if self._not_blended and rates.blends:
            raise TypeError(self._not_blended)
        if self._not_cut and rates.prob > 0 and rates.cutmix_alpha > 0:
            raise ValueError(self._not_cut)

    def draw(
        self,
        options: Options,
        rates: Rates,
        rng: np.random.Generator,
        arrays: Arrays,
        views: Views | None = None,
    ) -> PlanData:
        """The plan for this batch. `options` are the mixer's own, with those of the draw."""
        leaf, class_ids = self._class_leaf, None
        if leaf is not None:
            both = arrays[0][leaf], arrays[1][leaf]
            class_ids = partial(self._class_ids, *both, self.frame.cell)
        return draw(options, rates, rng, self.frame, views, class_ids)

    def fit(self, plan: PlanData) -> PlanData:
        """A plan that was made without seeing the batch, checked against it."""
        if self._not_blended and blending_rows(plan).any():
            raise TypeError(self._not_blended)
        views, options = plan.views, self._options
        if self._not_shifted and plan.shift is not None:
            raise ValueError(self._not_shifted)
        if options.targets == "pair" and plan.partner.ndim > 1:
            raise ValueError(
                f"targets='pair' is for two samples a row, but the plan has {plan.lam.shape[1]}; "
                "use targets='blend'"
            )
        may_extrapolate = plan.label_lam is not None and plan.lam is not None
        if self._not_extrapolated and may_extrapolate and ((plan.lam < 0) | (plan.lam > 1)).any():
            raise TypeError(self._not_extrapolated)
        if views is not None:
            mine = bool(options.crop), options.mirror, bool(options.erase) or views.erases
            if mine != (bool(views.crop), views.mirror, views.erases):
                raise ValueError(
                    "the plan was drawn with other crop, mirror or erase options than this mixer "
                    "has; use the mixer that drew it, or plan.paste for masks"
                )
        plan = fitted(plan, self.frame)
        if self.frame.cell > 1:  # Refused now if it misses the grid, before any field is written.
            scaled(plan, Fraction(1, self.frame.cell))
        return plan

    def run(self, plan: PlanData, arrays: Arrays) -> Any:
        own, theirs = arrays
        results, steps, x, y = own.copy(), self._steps, self._first_leaf, self._labels_leaf
        if y is not None:
            out, targets = self._mix_with_labels(plan, own[x], theirs[x], own[y], theirs[y])
            results[x] = typed_like(self._first, out, own[x]) if steps[x].is_typed else out
            results[y] = self._finish_labels(plan, own[y], targets)
        for leaf, mix in self._unfused.items():
            results[leaf] = mix(plan, own[leaf], theirs[leaf])
        return self._rebuild(results)


def _on_its_device(batch: Batch, leaf: int, function: Callable[..., Any]) -> Callable[..., Any]:
    """A field is mixed where it is; but labels and objects are where the first input is."""
    is_own = leaf in batch.dense or batch.rules[leaf] == "max"
    spec: Spec = batch.specs[leaf if is_own else batch.first]
    return spec.kind.running_on(spec.device, function)


def _builder(structure: Structure) -> Callable[[list[Any]], Any]:
    if structure is not None and structure[0] is tuple and not any(structure[2]):
        return tuple
    return lambda results: unflatten(structure, iter(results))


program_for = lru_cache(256, typed=True)(Program)
