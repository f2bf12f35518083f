"""The rule "max": the maximum over the samples that have weight, in the field's own dtype."""

import math
from typing import Any

from ...arrays import ITEMSIZE, NUMPY, Array, Spec
from ...arrays.picked import Picked
from ...arrays.unstacked import stacked
from ...backends.reference import union
from ...plan.data import PlanData, partners, source_weights
from .base import Batch, Leaf, Rule


class MaxRule(Rule):
    def __init__(self, batch: Batch, leaf: Leaf) -> None:
        spec, first = leaf.spec, batch.first.field
        if spec.dtype not in ITEMSIZE or spec.shape[:1] != first.shape[:1]:
            raise ValueError(
                f"expected numbers for each of {first.shape[0]} samples, got {spec.dtype} of shape "
                f"{spec.shape}"
            )
        if leaf.other is not None and str(leaf.other) != str(spec):
            raise ValueError(f"other's must be {spec} too, got {leaf.other}; convert it")
        if batch.options.moves_pixels and _lies_along(spec, batch.first.moving):
            raise ValueError(
                f"its shape {spec.shape} lies along axes that are cropped or mirrored, which 'max' "
                "does not follow; give it the rule 'mask' and targets='pair', or drop those views"
            )
        if _lies_along(spec, first.frame.extent):
            self.not_shifted = (
                f"{leaf.name} has shape {spec.shape}, along axes that a mosaic moves, which 'max' "
                "does not follow; if it has both H and W, give it the rule 'mask'"
            )
        self.home, self._first = spec, first.spec
        # A length has a value for each cut axis.
        self._may_be_length = spec.dtype != "bool" and math.prod(spec.shape[1:]) == len(first.cut)
        if batch.options.crop is not None:
            self._check_no_length()

    def _check_no_length(self) -> None:
        if self._may_be_length:
            raise ValueError(
                "it may be a length, which the crop would outdate; if so, give it the rule "
                "'length'. If not, make it bools, or give it the rule 'blend' or 'keep'"
            )

    def prepare(self, value: Array, index: Any, sizes: Any) -> Array:
        if sizes is not None:  # `Collate` has cropped the samples already.
            self._check_no_length()
        return value if index is None else stacked(self.home, Picked(value, index))

    def mix(self, plan: PlanData, own: Array, other: Array) -> Array:
        """The result is the first input's kind of array, and goes from the host to its device."""
        kind, device, first = self.home.kind, self.home.device, self._first
        theirs = [kind.take(other, kind.from_host(rows, device)) for rows in partners(plan).T]
        weights = source_weights(plan.lam).T.reshape(1 + len(theirs), -1, *[1] * (own.ndim - 1))
        out = union(kind.xp, kind.from_host(weights, device), [own, *theirs])
        goes_to_gpu = kind is first.kind and device == "cpu" and first.device != "cpu"
        if kind is NUMPY or goes_to_gpu:
            return first.kind.adopt(kind.to_host(out), first.device)
        return out


def _lies_along(spec: Spec, sizes: tuple[int, ...]) -> bool:
    return any(size > 1 and size in sizes for size in spec.shape[1:])
