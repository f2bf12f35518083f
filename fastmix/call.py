"""The one path that every door takes: check, draw, apply."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from . import backends, checks, drawing, inputs, labels
from .arrays import NUMPY, Array, Samples, Spec, describe
from .eager import eager
from .jobs import TargetJob
from .options import Options
from .plan import Plan

# A plan, or a function that gives the generator to draw one with (None: do not mix).
Source = Plan | Callable[[], np.random.Generator | None]


@eager
def mix_batch(
    options: Options,
    source: Source,
    x: Any,
    y: Any = None,
    other: Any = None,
    inplace: bool = False,
) -> Any:
    """See `Mixup.__call__`."""
    call = Call(options, source, x, y, other, inplace)
    return call.run(call.plan())


class Call:
    """One batch, checked. Nothing is drawn or written until `plan` and `run`."""

    __slots__ = ("_form", "_source", "_task", "_x", "_x2", "_y", "_y2")

    def __init__(
        self,
        options: Options,
        source: Source,
        x: Any,
        y: Any = None,
        other: Any = None,
        inplace: bool = False,
    ) -> None:
        if isinstance(source, Plan):
            cuts = source._box is not None
        elif callable(source):
            cuts = options.cutmix_alpha > 0
        else:
            raise TypeError(f"plan must be a fastmix.Plan, got {type(source).__name__}")
        if type(y) is tuple and type(x) is tuple and len(x) == len(y):
            raise TypeError(
                f"inputs and labels are both tuples of {len(x)}, like samples that are not stacked "
                "yet; stack them, or give the labels of several inputs as an array"
            )
        self._source, self._form = source, x
        xs = x2s = _members(x)
        specs = specs2 = tuple([describe(array, "each input") for array in xs])
        y = y2 = None if y is None else labels.as_array(y)
        label_spec = label_spec2 = None if y is None else describe(y, "labels")
        if other is not None:
            x2s, y2 = _second_batch(other, x, y is not None)
            specs2 = tuple([describe(array, "other") for array in x2s])
            label_spec2 = None if y2 is None else describe(y2, "other's labels")
        task = self._task = _task(
            options, specs, specs2, label_spec, label_spec2, cuts, other is not None, inplace
        )
        if inplace and (task.may_overlap or len(xs) > 1 or other is not None):
            read = [*(x2s if other is not None else ()), *(() if y is None else (y, y2))]
            inputs.check_apart(xs, read)
        if task.via_host:
            y = task.host_labels(label_spec, y)
            y2 = y if other is None else task.host_labels(label_spec2, y2)
        self._x, self._x2, self._y, self._y2 = xs, x2s, y, y2

    def plan(self) -> Plan:
        task, source = self._task, self._source
        if isinstance(source, Plan):
            return source._fitted(task.size, task.extent)
        return drawing.draw(task.options, source(), task.size, task.extent, task.second)

    def run(self, plan: Plan) -> Any:
        task, xs, x2s, form = self._task, self._x, self._x2, self._form
        mixed, targets = task.runners[0](plan, xs[0], x2s[0], self._y, self._y2)
        if form is not xs[0]:
            rest = zip(task.runners[1:], xs[1:], x2s[1:], strict=True)
            mixed = _like(form, [mixed, *(run(plan, a, b, None, None)[0] for run, a, b in rest)])
        return mixed if task.targets is None else (mixed, task.finish(self._y, targets))


class _Task:
    """All that follows from the options and the arrays' specs, worked out once."""

    def __init__(
        self,
        options: Options,
        specs: Sequence[Spec],
        specs2: Sequence[Spec],
        label_spec: Spec | None,
        label_spec2: Spec | None,
        cuts: bool,
        second: bool,
        inplace: bool,
    ) -> None:
        checks.flag("inplace", inplace)
        jobs = []
        for index, layout in enumerate(options.layouts(len(specs))):
            spec, name = specs[index], "inputs" if len(specs) == 1 else f"input {index}"
            inputs.check_blendable(spec, name)
            inputs.check_alike(spec, specs2[index], name)
            if inplace and specs2[index].requires_grad:
                raise ValueError(
                    f"{name} cannot be mixed in place: it requires grad; drop inplace="
                )
            normalize = options.normalize if index == 0 else None
            jobs.append(
                inputs.make_job(
                    spec,
                    name,
                    layout,
                    cuts=cuts,
                    normalize=normalize,
                    second=second,
                    inplace=inplace,
                    contiguous=options.contiguous and spec.cls is Samples,
                )
            )
        sizes = [(job.spec.shape[0], *(job.spec.shape[i] for i in job.cut)) for job in jobs]
        if len(set(sizes)) > 1:
            raise ValueError(
                f"inputs share one plan, so they must agree in batch size{cuts * ' and cut axes'}, "
                f"got shapes {[spec.shape for spec in specs]}"
            )
        first = self._first = specs[0]
        self.options, self.second = options, second
        self.size, self.extent = sizes[0][0], sizes[0][1:]

        self.targets: TargetJob | None = None
        self.via_host = self.may_overlap = False
        label_specs = []
        if label_spec is not None and label_spec2 is not None:
            label_specs = [label_spec, label_spec2]
            self.targets, other = (
                labels.make_job(options, s, self.size, self.extent) for s in label_specs
            )
            labels.check_alike(self.targets, other, label_spec, label_spec2)
            # Class ids have a dtype that no input has, and so are no view of one.
            self.may_overlap = label_spec.dtype == first.dtype

        chosen = [
            backends.choose(options.backend, *both) for both in zip(jobs, specs2, strict=True)
        ]
        if self.targets is not None:
            self.via_host = not backends.checks_labels(chosen[0], first, label_specs)
        self._ids_by_value = chosen[0] == "cuda" and bool(
            self.targets and self.targets.rows and self.targets.ids
        )
        self.runners = [
            backends.prepare(chosen[0], jobs[0], specs2[0], self.targets, label_specs),
            *map(backends.prepare, chosen[1:], jobs[1:], specs2[1:]),
        ]

    def host_labels(self, spec: Spec | None, y: Array) -> Array:
        """Labels checked on the host, and then put where the first input is."""
        assert spec is not None and self.targets is not None
        if spec.requires_grad:
            return y  # Float rows, which need no check, and must stay in the graph.
        first, targets = self._first, self.targets
        if (
            not (targets.rows or targets.ids)
            and spec.dtype == "bfloat16"
            and spec.device == first.device
        ):
            return y  # Only picked from, and NumPy would widen them.
        y = labels.checked(targets, spec.kind.to_host(y))
        return (
            y
            if first.device == "cpu" or self._ids_by_value
            else first.kind.from_host(y, first.device)
        )

    def finish(self, y: Array, targets: Any) -> Any:
        """The targets as the first input's kind of array."""
        assert self.targets is not None
        if self.targets.mode != "pair":
            return self._adopt(targets)
        y_a, y_b, lam = map(self._adopt, (y, *targets))
        if self.targets.ids and not self.via_host:
            y_a, y_b = (self._first.kind.cast(ids.reshape(-1), "int64") for ids in (y_a, y_b))
        return y_a, y_b, lam

    def _adopt(self, array: Array) -> Array:
        first = self._first
        if type(array) is np.ndarray and first.kind is not NUMPY:
            return first.kind.from_host(array, first.device)
        return array


_task = lru_cache(256)(_Task)


def _members(x: Any) -> Sequence[Array]:
    if not isinstance(x, tuple | dict) and (hasattr(x, "shape") or not isinstance(x, Mapping)):
        return (x,)
    if not x:
        raise ValueError(f"inputs must hold at least one batch, got {x!r}")
    return x if isinstance(x, tuple) else tuple(x.values())


def _like(form: Any, arrays: list[Array]) -> Any:
    if isinstance(form, Mapping):
        return dict(zip(form, arrays, strict=True))
    return getattr(form, "_make", tuple)(arrays)


def _second_batch(other: Any, x: Any, labelled: bool) -> tuple[Sequence[Array], Array]:
    y = None
    if labelled:
        if not isinstance(other, tuple | list) or len(other) != 2 or other[1] is None:
            raise TypeError(f"with labels, other must be (inputs, labels), got {other!r:.80}")
        other, y = other[0], labels.as_array(other[1])
    if isinstance(x, Mapping):
        if not isinstance(other, Mapping) or set(other) != set(x):
            raise ValueError(f"other's inputs must have the keys {list(x)}, got {other!r:.80}")
        other = {key: other[key] for key in x}
    members = _members(other)
    if len(members) != len(_members(x)):
        raise ValueError(f"other must hold {len(_members(x))} input(s), got {len(members)}")
    return members, y
