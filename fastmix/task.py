"""The part of a call that is the same for all batches of one form."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from . import backends, checks, inputs, labels
from .arrays import NUMPY, Array, Samples, Spec
from .jobs import TargetJob
from .options import Options


class Task:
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
            # Only then can the labels be a view of the input; the exact test is slow.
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
        if first.device == "cpu" or self._ids_by_value:
            return y
        return first.kind.from_host(y, first.device)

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


task_for = lru_cache(256)(Task)
