"""The one path that every door takes: check, draw, apply."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import drawing, inputs, labels
from .arrays import Array, describe
from .eager import eager
from .options import Options
from .plan import Plan
from .task import task_for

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
        task = self._task = task_for(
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
