"""Gradients through the fast backends."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch

from .. import backends, walk
from ..arrays import Array, Spec, describe
from ..jobs import InputJob, Runner
from ..plan import Plan
from . import reference


def with_gradient(run: Runner, backend: str, job: InputJob) -> Runner:
    def tracked(plan: Plan, a: Array, b: Array, y_a: Array, y_b: Array) -> tuple[Array, Any]:
        detached = a.detach()
        out, targets = run(plan, detached, b.detach() if job.second else detached, y_a, y_b)
        # In a tuple, `out` is no input of the node, and so comes back as itself and not as a view.
        return _Mixed.apply(a, b if job.second else None, (out, backend, job, plan)), targets

    return tracked


class _Mixed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Array, b: Array, made: tuple[Array, str, InputJob, Plan]) -> Array:
        out, ctx.backend, ctx.job, ctx.plan = made
        return out

    @staticmethod
    def backward(ctx: Any, grad: Array) -> tuple[Array, Array, None]:
        job, plan, spec = ctx.job, ctx.plan, describe(grad, "the gradient")
        inverse = None if job.second or spec.opaque else _inverse(plan)
        if inverse is not None:
            return _runner(ctx.backend, job, spec)(inverse, grad, grad, None, None)[0], None, None
        w = reference.weights(job, plan)
        partner = job.spec.kind.from_host(plan.partner, job.spec.device)
        own, lent = grad * w, grad * (1 - w)
        if not job.second:
            return own.index_add(0, partner, lent).to(grad.dtype), None, None
        lent = torch.zeros_like(lent).index_add(0, partner, lent)
        return own.to(grad.dtype), lent.to(grad.dtype), None


def _inverse(plan: Plan) -> Plan | None:
    """With one lam and one box over a permutation, the gradient is a mix along its inverse."""
    if len(plan._lam) > 1 or (plan._box is not None and len(plan._box) > 1):
        return None
    route = walk.inverse(plan._route(False, False), len(plan))
    return None if route is None else Plan._of(len(plan), route, plan._lam, plan._box, plan._extent)


@lru_cache(64)
def _runner(backend: str, job: InputJob, grad: Spec) -> Runner:
    return backends.prepare(backend, replace(job, spec=grad), grad)
