"""The rule "max": the maximum over the samples that have weight, in the field's own dtype."""

from typing import Any

from ..arrays import ITEMSIZE, NUMPY, Array, Spec
from ..arrays.picked import Picked
from ..arrays.unstacked import stacked
from ..plan import PlanData


class Maximum:
    """`first` is the first input, whose kind of array the result is."""

    def __init__(self, spec: Spec, other: Spec, first: Spec, moving: tuple[int, ...]) -> None:
        if spec.dtype not in ITEMSIZE or spec.shape[:1] != first.shape[:1]:
            raise ValueError(
                f"expected numbers for each of {first.shape[0]} samples, got {spec.dtype} of shape "
                f"{spec.shape}"
            )
        forms = [f"{s.kind.name} {s.dtype} {s.shape} on {s.device}" for s in (spec, other)]
        if forms[0] != forms[1]:
            raise ValueError(f"other's must be {forms[0]} too, got {forms[1]}; convert it")
        if any(size > 1 and size in moving for size in spec.shape[1:]):
            raise ValueError(
                f"its shape {spec.shape} lies along axes that are cropped or mirrored, which 'max' "
                "does not follow; give it the rule 'mask' and targets='pair', or drop those views"
            )
        self._spec, self._first = spec, first

    def checked(self, value: Array, index: Any, sizes: Any) -> Array:
        return value if index is None else stacked(self._spec, Picked(value, index))

    def mix(self, plan: PlanData, own: Array, other: Array) -> Array:
        spec, kind = self._spec, self._spec.kind
        theirs = kind.take(other, kind.from_host(plan.partner, spec.device))
        w = kind.from_host(plan.lam.reshape(-1, *[1] * (own.ndim - 1)), spec.device)
        where = kind.xp.where
        out = where(w == 1, own, where(w == 0, theirs, kind.xp.maximum(own, theirs)))
        if kind is NUMPY or (
            kind is self._first.kind and spec.device == "cpu" != self._first.device
        ):
            return self._first.kind.adopt(kind.to_host(out), self._first.device)
        return out
