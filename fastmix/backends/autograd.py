"""Gradients through the fast backends."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..arrays import Array, Spec, describe
from ..arrays.unstacked import stacked
from ..plan.data import PlanData, distinct_rows, each_row, partners
from . import reference
from .descriptions import Input


def with_gradient(mix: Callable[..., Any], field: Input, prepare: Callable[[Input], Any]) -> Any:
    """`prepare` makes the same backend's function for another input."""

    @lru_cache(8)
    def mix_for(grad: Spec) -> Any:
        return prepare(replace(field, spec=grad))

    def gradients(plan: PlanData, grad: Array) -> tuple[Array, Array]:
        if field.constants is not None or field.view is not None:
            return _by_reference(field, plan, grad)
        spec = describe(grad, "the gradient")
        inverse = None if field.other or spec.opaque else _inverse(plan)
        if inverse is not None:
            return mix_for(spec)(inverse, grad, grad, None, None)[0], None
        parts = [grad * w for w in reference.weights(field.spec, field.cut, plan, plan.lam)]
        if plan.shift is not None:
            parts = [_moved_back(part, plan.shift[:, k], field.cut) for k, part in enumerate(parts)]
        own, *others = parts
        total = own if field.other is None else torch.zeros_like(own)
        for partner, part in zip(partners(plan).T, others, strict=True):
            total = total.index_add(0, field.spec.kind.from_host(partner, field.spec.device), part)
        if field.other is None:
            return total.to(grad.dtype), None
        return own.to(grad.dtype), total.to(grad.dtype)

    def tracked(plan: PlanData, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        out, targets = mix(plan, a, b, y_a, y_b)
        a, b = stacked(field.spec, a), field.other and stacked(field.other, b)
        # In a tuple, `out` is no input of the node, and so comes back as itself and not as a view.
        return _Mixed.apply(a, b, (out, gradients, plan)), targets

    return tracked


class _Mixed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Array, b: Array, made: tuple[Any, ...]) -> Array:
        out, ctx.gradients, ctx.plan = made
        return out

    @staticmethod
    def backward(ctx: Any, grad: Array) -> tuple[Array, Array, None]:
        of_a, of_b = ctx.gradients(ctx.plan, grad)
        return of_a, of_b, None


def _by_reference(field: Input, plan: PlanData, grad: Array) -> tuple[Array, Array]:
    """The result is affine in the inputs, so the reference has the same gradients at zero."""
    spec, higher_order = field.spec, torch.is_grad_enabled()
    zero = torch.zeros((), dtype=getattr(torch, spec.dtype), device=spec.device)
    leaves = [zero.expand(spec.shape).requires_grad_() for _ in range(2 if field.other else 1)]
    with torch.enable_grad():
        out = reference.mix_inputs(field, plan, leaves[0], leaves[-1])
    found = torch.autograd.grad(out, leaves, grad, create_graph=higher_order)
    return found[0], found[1] if field.other else None


def _moved_back(x: Array, shift: np.ndarray, cut: tuple[int, ...]) -> Array:
    """What wraps around has no weight."""
    shifts = (-distinct_rows(shift)).tolist()
    pairs = zip(x.chunk(len(shifts)), shifts, strict=True)
    return torch.cat([rows.roll(each, cut) for rows, each in pairs])


def _inverse(plan: PlanData) -> PlanData | None:
    """With the same weights in all rows, the gradient is a mix along the inverse permutations."""
    if any(rows is not None and rows.strides[0] for rows in (plan.lam, plan.box, plan.mask)):
        return None
    box, shift = plan.box, plan.shift
    if box is not None and shift is not None:  # A mosaic of the corners, put back.
        box, shift = (
            each_row(rows, len(plan)) for rows in (box[:1] - shift[:1, 1:, :, None], -shift[:1])
        )
    inverse = plan.but(
        box=box,
        shift=shift,
        partner=np.full_like(plan.partner, -1),
        cycles=None if plan.cycles is None else plan.cycles[:, ::-1],
        label_lam=None,
    )
    for theirs, mine in zip(partners(plan).T, partners(inverse).T, strict=True):
        mine[theirs] = np.arange(len(plan))
    return inverse if plan.cycles is not None or inverse.partner.min() >= 0 else None
