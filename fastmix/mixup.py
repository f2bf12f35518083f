"""The mixer."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from . import checks, migrations
from .arrays import ForeignArray
from .batch import rules, shorthand
from .batch.foreign import Exchange
from .batch.layouts import frame_of
from .batch.program import check_batch
from .batch.schema import Schema
from .compat import eager, enters_graph, is_watched, unwatched
from .compiled import handles
from .draw import draw, why_not_cut
from .draw.rates import Rates
from .draw.streams import Stream
from .draw.views import draw as draw_views
from .options import DEFAULTS, Options, as_plain, checked_option, for_programs, from_plain
from .plan.data import read_only
from .plan.public import Plan, with_plan
from .plan.views import Views

PICKLE_FORMAT = 1
_ASSIGNABLE = ("enabled", "prob", "alpha", "cutmix_alpha")


def _rate(name: str) -> Any:
    return property(lambda mix: getattr(mix.stream.rates.read(), name))


def _check_effect(cut: str, sources: int, alpha: float, cutmix_alpha: float, **_: Any) -> None:
    if cut != "box" and not cutmix_alpha:
        raise ValueError(
            f"cut={cut!r} has no effect with cutmix_alpha=0; pass cutmix_alpha=1, and alpha=0 "
            "unless half of the draws are to blend"
        )
    if sources > 2 and not alpha and (cut, sources) != ("mosaic", 4):
        raise ValueError(
            f"sources={sources} is for blends, and has no effect with alpha=0; drop it. "
            "cut='mosaic' pastes four samples, and every other cut two"
        )


class Mixup(Options):
    """Mixes a batch and its labels: `x, y = mix(x, y)`.

    Args:
        num_classes: the width of the target rows; None for regression targets.
        alpha: lam is drawn from Beta(alpha, alpha); 0 switches blending off.
        cutmix_alpha: the same for CutMix.
        cut: what that pastes: a "box"; FMix's "fourier" mask; half of the "classes" in the
            partner's mask, as ClassMix does; half of its "instances", as Copy-Paste does; or a
            "mosaic" of four samples.
        switch_prob: CutMix's share of the draws when both alphas are above 0.
        prob: the chance that a batch, or a sample, is mixed at all.
        per: one draw a "batch" or a "sample".
        pairing: "shuffle" (random, no self-pairs), "flip" or "roll".
        sources: how many samples a row blends; above 2, with Dirichlet(alpha) weights.
        dominant: give the own sample the greatest weight, as MixMatch does.
        label_smoothing: rows become `(1 - s) * y + s / num_classes`.
        multi_label: smooth towards 1/2 instead.
        ignore_index: a sample with this id adds zeros to the targets.
        targets: "blend"; "union", the maximum over partners with weight; "nearest", the heaviest
            sample's; or "pair", which returns `(y_a, y_b, lam)`.
        fields: a dict or tuple with the rule of each field of a batch; see docs/fields.md.
        layout: axis letters such as "NHWC"; a tuple with those of each input and mask; or with
            `fields`, a dict by field.
        crop: a `Crop` for all inputs.
        mirror: axis letters, such as "W"; each is reversed in half of the samples.
        normalize: a `Normalize` for the first input.
        erase: an `Erase` for the first input.
        return_plan: add the plan to each result, last or under "plan".
        seed: by default taken from torch's global generator, or NumPy's without torch.
        rank: by default torch.distributed's, or `RANK`.
        backend: "auto", "cuda", "numba" or "reference".

    Each option can be read as an attribute. `prob`, `alpha` and `cutmix_alpha` can be assigned, and
    so can `enabled`: while it is False, nothing is mixed. For other changes see `replace`.
    """

    stream: Stream
    program_options: Options
    handle: str
    number: Any
    enabled = _rate("enabled")
    prob = _rate("prob")
    alpha = _rate("alpha")
    cutmix_alpha = _rate("cutmix_alpha")
    seed: Any = property(lambda mix: mix.stream.seed)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_effect(**vars(self))
        if self.fields is not None:
            rules.check_names(self.fields)
        self._start()

    def _start(self) -> None:
        """Hand the options that change, and the seed, over to a new stream."""
        given = vars(self)
        rates = Rates(**{name: given.pop(name) for name in _ASSIGNABLE if name in given})
        self.program_options = for_programs(self)
        self.handle, self.number = handles.register(self)
        self.stream = Stream(given.pop("seed"), self.rank, rates)

    def __call__(
        self,
        inputs: Any,
        labels: Any = None,
        *more: Any,
        plan: Plan | None = None,
        other: Any = None,
        index: Any = None,
        inplace: bool = False,
    ) -> Any:
        """Return `(inputs, targets)` mixed, or the inputs alone if there are no labels.

        With `fields`, it takes a whole batch, or a tuple's fields one by one, and returns it.

        Args:
            inputs: a batch, or a tuple or dict of batches that share one plan.
            labels: class ids, dense rows, a `Mask`, or for each sample a dict of objects.
            plan: used instead of a draw, whatever `enabled` and `prob` are. Views are drawn if it
                has none.
            other: `(inputs, labels)` of a second batch that the partners come from; its inputs
                alone if there are no labels.
            index: the rows of `inputs`, `labels` and `other` that make the batch; never copied.
            inplace: write the result over `inputs`.
        """
        if more:
            if self.fields is None:
                raise TypeError(
                    f"got {2 + len(more)} fields; pass (inputs, labels), or name rules with fields="
                )
            inputs, labels = (inputs, labels, *more), None
        if not is_watched():
            return self._call(inputs, labels, plan, other, index, inplace)
        if enters_graph() and plan is None and not self.return_plan:
            from .compiled.call import call

            if (result := call(self, inputs, labels, other, index, inplace)) is not None:
                return result
        return unwatched(self._call, inputs, labels, plan, other, index, inplace)

    def _call(self, x: Any, y: Any, plan: Any, other: Any, index: Any, inplace: bool) -> Any:
        if plan is not None:
            checks.instance("plan", plan, Plan)
        schema, leaves = shorthand.of_call(self.fields, x, y)
        theirs = None if other is None else shorthand.leaves_of_other(schema, other)
        return mix_leaves(self, schema, leaves, plan, theirs, index, inplace)

    @eager
    def draw(self, shape: Sequence[int]) -> Plan:
        """The next step's plan, for a batch (the first input, if several) of this shape."""
        if not isinstance(shape, Sequence) or not shape:
            raise TypeError(f"shape must be a batch's shape, such as x.shape, got {shape!r:.80}")
        sizes = tuple(checks.integer("each size in shape", size) for size in shape)
        rates = self.stream.rates.read()
        frame = frame_of(self, sizes, rates.cuts)
        if rates.cuts and (reason := why_not_cut(self, frame, has_choices=False)):
            raise ValueError(reason)
        rng = self.stream.advance()
        views = draw_views(self, rng, frame) if self.has_views else None
        return read_only(Plan, draw(self, rates, rng, frame, views))

    def for_eval(self) -> "Mixup":
        """A mixer that takes the centre crop and normalises alike, and does nothing else."""
        crop = self.crop and dataclasses.replace(self.crop, padding=0, center=True)
        return self.replace(prob=0, label_smoothing=0, crop=crop, mirror=None, erase=None)

    def changes_pixels(self) -> bool:
        """Whether a field that is laid out like the input must follow it."""
        return self.moves_pixels or self.stream.rates.read().mixes

    def replace(self, **changes: Any) -> "Mixup":
        """An independent mixer with some options changed, and this one's switch.

        Its draws are new ones, for which this mixer takes a step. With no change but `backend` it
        is a copy, which draws alike. Given a `seed`, it starts afresh.
        """
        options = {name: getattr(self, name) for name in DEFAULTS} | changes
        # An alpha may have been turned to 0 since, which leaves `cut` or `sources` with no effect.
        assigned = () if {"cut", "sources"} & set(changes) else ("alpha", "cutmix_alpha")
        stand_ins: dict[str, Any] = dict.fromkeys(assigned, 1.0)
        mixer = Mixup(**options | stand_ins)
        for name in assigned:
            setattr(mixer, name, options[name])
        if "seed" not in changes:
            rates, is_copy = mixer.stream.rates.read(), set(changes) <= {"backend"}
            is_random = mixer.mirror or mixer.erase or (mixer.crop and not mixer.crop.center)
            draws = rates.mixes or bool(is_random)
            stream = self.stream.copy() if is_copy else self.stream.branch(draws)
            stream.rank = mixer.rank
            stream.rates.write(prob=rates.prob, alpha=rates.alpha, cutmix_alpha=rates.cutmix_alpha)
            vars(mixer)["stream"] = stream
        return mixer

    def state_dict(self) -> dict[str, Any]:
        """The seed, step and switch as plain values. Options and rank are not part of it."""
        return self.stream.save()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.stream.load(migrations.mixer_state(state))

    def __setattr__(self, name: str, value: Any) -> None:
        if "stream" not in vars(self):  # The mixer is being made.
            vars(self)[name] = value
        elif name in _ASSIGNABLE:
            self._assign(name, value)
        else:
            raise AttributeError(
                f"cannot set {name}={value!r}: only {', '.join(_ASSIGNABLE)} can be assigned; "
                "use mix.replace(...) for a mixer with other options"
            )

    @eager  # A compiled graph would make the change only after its draws.
    def _assign(self, name: str, value: Any) -> None:
        self.stream.rates.write(**{name: checked_option(name, value)})

    def __getstate__(self) -> dict[str, Any]:
        """A pickle names no class but this one, which stays in this module for good."""
        names = [field.name for field in dataclasses.fields(self)]
        options = {name: as_plain(getattr(self, name)) for name in names}
        known = {*names, "stream", "program_options", "handle", "number"}
        of_subclass = {name: value for name, value in vars(self).items() if name not in known}
        pickled = {"format": PICKLE_FORMAT, "options": options, "attributes": of_subclass}
        return pickled | self.stream.pack()

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        pickled = migrations.mixer_pickle(pickled)
        checks.known_format("the pickled mixer", pickled["format"], PICKLE_FORMAT)
        options = DEFAULTS | pickled["options"] | {"seed": pickled["state"]["seed"]}
        vars(self).update({name: from_plain(name, value) for name, value in options.items()})
        vars(self).update(pickled["attributes"])
        self._start()
        self.stream.unpack(pickled | {"state": migrations.mixer_state(pickled["state"])})

    def __copy__(self) -> "Mixup":
        return self.replace()

    def __repr__(self) -> str:
        changed = (name for name, default in DEFAULTS.items() if getattr(self, name) != default)
        return f"Mixup({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"


def mix_leaves(
    mix: Mixup,
    schema: Schema,
    leaves: list[Any],
    plan: Any = None,
    other: list[Any] | None = None,
    index: Any = None,
    inplace: bool = False,
    views: Views | None = None,
) -> Any:
    """A mixer's call, on a batch that has been taken apart. `views` have been drawn already."""
    options, stream, exchange = mix.program_options, mix.stream, None
    rates = stream.rates.read()
    given = rates if plan is None else plan
    try:
        program, arrays = check_batch(options, schema, leaves, given, other, index, inplace)
    except ForeignArray:
        if inplace:
            raise ValueError(
                "only NumPy, torch and CuPy arrays are mixed in place; drop inplace=True"
            ) from None
        exchange = Exchange(options, schema, leaves, other, index, given.cuts)
        program, arrays = check_batch(
            exchange.options, schema, exchange.leaves, given, exchange.other, exchange.index
        )
    if plan is None:
        plan = program.draw(mix, rates, stream.advance(), arrays, views)
    else:
        plan = program.fit(plan)
        if plan.views is None and mix.has_views:
            views = program.draw_views(mix, stream.advance(), arrays)
            plan = plan.but(views=views, extent=program.frame.extent)
    results = program.run(plan, arrays)
    mixed = schema.rebuild(results if exchange is None else exchange.exported(results))
    return with_plan(schema, mixed, plan) if mix.return_plan else mixed
