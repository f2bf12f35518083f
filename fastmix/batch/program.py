"""Check a batch, draw its plan and mix it. Every interface does so through these."""

import copy
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .. import checks
from ..arrays import NoArray, Spec, describe, kind_of
from ..arrays.picked import check_index_form, checked_index
from ..draw import draw, why_not_cut
from ..draw import views as view_draws
from ..draw.rates import Rates
from ..options import Options
from ..plan.checks import fitted
from ..plan.data import PlanData, blending_rows, scaled
from ..plan.views import Views
from . import picking
from .form import bind_rules
from .rules import LabelRule
from .rules.inputs import check_apart
from .schema import Schema

Arrays = tuple[list[Any], list[Any]]  # The leaves of the batch, and of that which partners are in.


def check_batch(
    options: Options,
    schema: Schema,
    leaves: list[Any],
    rates_or_plan: Rates | PlanData,
    other: list[Any] | None = None,
    index: Any = None,
    inplace: bool = False,
    sizes: np.ndarray | None = None,
) -> tuple["Program", Arrays]:
    """The first half of a call: nothing is written, and no step is taken.

    Args:
        rates_or_plan: the rates that its plan will be drawn with, or a plan that is made already.
        other: the leaves of the second batch, if partners come from one.
        sizes: those that the samples had, if they differed and have been cropped already.
    """
    index_spec = None
    if index is not None:
        index = index if kind_of(index) else np.asarray(index)
        index_spec = describe(index, "index")
        if not inplace and _must_be_picked_first(schema, leaves):
            other = other and _picked(schema, other, index, leaves)
            leaves, index, index_spec = _picked(schema, leaves, index, leaves), None, None
    own, specs = _described(schema, leaves)
    theirs, other_specs = (own, None) if other is None else _described(schema, other)
    cuts = rates_or_plan.cuts or sizes is not None
    program = program_for(options, schema, specs, other_specs, index_spec, cuts, inplace)
    program.check(own, theirs, index, sizes)
    if program.may_refuse_rates and isinstance(rates_or_plan, Rates):
        program.check_rates(rates_or_plan)
    return program, (own, theirs)


def apply_plan(
    options: Options,
    schema: Schema,
    leaves: list[Any],
    plan: PlanData,
    other: list[Any] | None = None,
    inplace: bool = False,
) -> Any:
    """A whole call, with a plan that was made without seeing the batch."""
    program, arrays = check_batch(options, schema, leaves, plan, other, None, inplace)
    return schema.rebuild(program.run(program.fit(plan), arrays))


def _described(schema: Schema, leaves: list[Any]) -> tuple[list[Any], tuple[Spec | None, ...]]:
    """The leaves, as arrays if their rules take those, and their specs."""
    arrays = leaves.copy()
    specs: list[Spec | None] = [None] * len(leaves)
    for leaf in schema.arrays:
        try:
            specs[leaf] = describe(arrays[leaf])
        except NoArray:
            field = schema.fields[leaf]
            arrays[leaf] = checks.naming(field.name, field.rule.as_array, arrays[leaf])
            specs[leaf] = describe(arrays[leaf])
    return arrays, tuple(specs)


def _must_be_picked_first(schema: Schema, leaves: list[Any]) -> bool:
    """Whether a field would have to be converted or read whole to become an array."""
    for leaf in schema.arrays:
        value = leaves[leaf]
        if kind_of(value) is None and (isinstance(value, list | tuple) or picking.is_lazy(value)):
            return True
    return False


def _picked(schema: Schema, leaves: list[Any], index: Any, own: list[Any]) -> list[Any]:
    spec, rows = describe(index), picking.length(own[schema.first]) or 0
    check_index_form(spec)
    index = checked_index(spec.kind.to_host(index), rows)
    pairs = zip(schema.fields, leaves, strict=True)
    return [checks.naming(field.name, picking.pick, leaf, index, rows) for field, leaf in pairs]


class Program:
    """All that follows from the options and the form of a batch, worked out once.

    It holds nothing that grows with the batch, so that a cache of them stays small. For the
    arguments see `bind_rules`.
    """

    def __init__(
        self,
        options: Options,
        schema: Schema,
        specs: tuple[Any, ...],
        other_specs: tuple[Any, ...] | None,
        index: Spec | None,
        cuts: bool,
        inplace: bool,
    ) -> None:
        checks.flag("inplace", inplace)
        self._rules = rules = bind_rules(options, schema, specs, other_specs, index, cuts, inplace)
        self._options, self._schema, self._index = options, schema, index
        first = rules[schema.first]
        self._first, self._gpu = first.field.spec, first.field.spec.gpu
        self.frame = first.field.frame._replace(
            cell=first.cell(rules[n].scale for n in schema.dense)
        )

        # What some field cannot follow, and why.
        self._not_blended = next((rule.not_blended for rule in rules if rule.not_blended), None)
        self._not_extrapolated = next(filter(None, (rule.not_extrapolated for rule in rules)), "")
        self._not_shifted = next(filter(None, (rule.not_shifted for rule in rules)), "")
        self._region_leaf = next((n for n, rule in enumerate(rules) if rule.gives_regions), None)
        self._not_cut = why_not_cut(options, self.frame, self._region_leaf is not None)
        if options.cut == "mosaic":
            self._not_cut = self._not_cut or self._not_shifted
        self.may_refuse_rates = bool(self._not_blended or self._not_cut)

        # The first input and the first labels take one launch.
        self._mixes = {leaf: rule.on_its_device(rule.mix) for leaf, rule in enumerate(rules)}
        self._fused: Any = None
        for leaf, rule in enumerate(rules):
            if isinstance(rule, LabelRule) and rule.is_fused:
                self._fused = schema.first, leaf, rule.on_its_device(rule.mix_with_input)
                del self._mixes[schema.first], self._mixes[leaf]

        self._to_check = [
            n for n in range(len(rules)) if index is not None or n not in schema.dense
        ]
        self._kernel_checks_index = index is not None and all(r.checks_index(index) for r in rules)
        # Labels can be a view of the input only if they have its dtype; the exact test is slow.
        alike = [spec for spec in specs if spec is not None and spec.dtype == self._first.dtype]
        self._may_overlap = inplace and (len(schema.dense) > 1 or len(alike) > 1 or other_specs)

    def check(self, own: list[Any], theirs: list[Any], index: Any, sizes: Any) -> None:
        """The checks that each batch needs anew. The leaves become what `run` takes."""
        if self._gpu is not None and self._first.kind.is_capturing(self._gpu):
            raise RuntimeError(
                "a CUDA graph is being captured, and would replay this one plan for good; "
                "mix outside the graph and copy the result into its input"
            )
        if self._may_overlap:
            self._check_apart(own, theirs)
        if self._index is not None and not self._kernel_checks_index:
            index = checked_index(self._index.kind.to_host(index), self._first.picked_from or 0)
        for leaf in self._to_check:
            rule = self._rules[leaf]
            try:
                own[leaf] = rule.prepare(own[leaf], index, sizes)
                if theirs is not own:
                    theirs[leaf] = rule.prepare(theirs[leaf], index, sizes)
                    rule.check_alike(own[leaf], theirs[leaf])
            except (ValueError, TypeError) as error:
                raise checks.in_field(self._schema.fields[leaf].name, error) from None

    def check_rates(self, rates: Rates) -> None:
        """Refuse to draw what this batch cannot follow, such as blends for a mask."""
        if self._not_blended and rates.blends:
            raise copy.copy(self._not_blended)
        if self._not_cut and rates.prob > 0 and rates.cuts:
            raise ValueError(self._not_cut)

    def _check_apart(self, own: list[Any], theirs: list[Any]) -> None:
        written = self._schema.dense
        read = [value for leaf, value in enumerate(own) if leaf not in written]
        read += [] if theirs is own else theirs
        check_apart([own[leaf] for leaf in written], list(filter(kind_of, read)))

    def check_labels_now(self, arrays: Arrays) -> None:
        """Refuse bad labels on the GPU too, at the cost of waiting for it."""
        for field, rule, y in zip(self._schema.fields, self._rules, arrays[0], strict=True):
            if isinstance(rule, LabelRule):
                checks.naming(field.name, rule.check_now, y)

    def draw(
        self,
        options: Options,
        rates: Rates,
        rng: np.random.Generator,
        arrays: Arrays,
        views: Views | None = None,
    ) -> PlanData:
        """The plan for this batch. `options` are the mixer's own, with those of the draw."""
        if views is None and options.has_views:  # First, so that they do not depend on the rates.
            views = self.draw_views(options, rng, arrays)
        regions = None
        if (leaf := self._region_leaf) is not None:
            rule, (own, theirs) = self._rules[leaf], arrays
            cell = self.frame.cell
            regions = partial(
                rule.on_its_device(rule.regions), own[leaf], theirs[leaf], cell, views
            )
        return draw(options, rates, rng, self.frame, views, regions)

    def draw_views(self, options: Options, rng: np.random.Generator, arrays: Arrays) -> Views:
        lengths = None
        if self._schema.lengths:  # Both batches' sample j are seen alike.
            lengths = np.min(
                [each[leaf] for each in arrays for leaf in self._schema.lengths], axis=0
            )
        return view_draws.draw(options, rng, self.frame, lengths=lengths)

    def fit(self, plan: PlanData) -> PlanData:
        """A plan that was made without seeing the batch, checked against it."""
        views, options = plan.views, self._options
        if self._not_blended and blending_rows(plan).any():
            raise copy.copy(self._not_blended)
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
            same_crop = bool(options.crop) == bool(views.crop)
            lacks_erasing = bool(options.erase) and not views.erases
            if not same_crop or options.mirror != views.mirror or lacks_erasing:
                raise ValueError(
                    "the plan was drawn with other crop, mirror or erase options than this mixer "
                    "has; use the mixer that drew it, or plan.paste for masks"
                )
        plan = fitted(plan, self.frame)
        if self.frame.cell > 1:  # Refused now if it misses the grid, before any field is written.
            scaled(plan, Fraction(1, self.frame.cell))
        return plan

    def run(self, plan: PlanData, arrays: Arrays) -> list[Any]:
        """Each field's result."""
        own, theirs = arrays
        results = own.copy()
        if self._fused is not None:
            x, y, mix = self._fused
            results[x], results[y] = mix(plan, own[x], theirs[x], own[y], theirs[y])
        for leaf, mix in self._mixes.items():
            results[leaf] = mix(plan, own[leaf], theirs[leaf])
        return results


program_for = lru_cache(256, typed=True)(Program)
