"""Take segmentation masks, or anything else that must not be blended, through a plan."""

from __future__ import annotations

from functools import lru_cache

from . import backends, inputs
from . import layout as layouts
from .arrays import ITEMSIZE, Array, Spec, describe
from .jobs import Runner
from .plan import Plan, has_box

# Backends paste bit for bit, so any dtype can go as a blendable one of its size.
_CARRIER = {1: "uint8", 2: "int16", 4: "float32", 8: "float64"}


def paste(plan: Plan, masks: Array, layout: str | None) -> Array:
    spec = describe(masks, "masks")
    if spec.dtype not in ITEMSIZE:
        raise TypeError(f"masks must be numbers or bools, got dtype {spec.dtype}")
    blends = (plan._lam > 0) & (plan._lam < 1)
    if plan._box is not None:
        blends = blends & ~has_box(plan._box)
    if blends.any():
        raise ValueError(
            f"row {blends.argmax()} of the plan blends, and masks cannot be blended; "
            "use plan.pair(masks), or a mixer with alpha=0 and cutmix_alpha above 0"
        )
    carried = masks
    if spec.dtype not in inputs.BLENDED:
        native = masks if not spec.opaque else spec.kind.cast(masks, spec.dtype)
        carried = native.view(getattr(spec.kind.xp, _CARRIER[ITEMSIZE[spec.dtype]]))
    run, extent = _runner(describe(carried, "masks"), layout, plan._box is not None)
    pasted = run(plan._fitted(spec.shape[0], extent), carried, carried, None, None)[0]
    return pasted if carried is masks else pasted.view(getattr(spec.kind.xp, spec.dtype))


@lru_cache(64)
def _runner(spec: Spec, layout: str | None, cuts: bool) -> tuple[Runner, tuple[int, ...]]:
    job = inputs.make_job(spec, "masks", layout and layouts.check(layout), cuts=cuts)
    run = backends.prepare(backends.choose("auto", job, spec), job, spec)
    return run, tuple(spec.shape[axis] for axis in job.cut)


def pair(plan: Plan, masks: Array) -> tuple[Array, Array, Array]:
    spec = describe(masks, "masks")
    if spec.shape[:1] != (len(plan),):
        raise ValueError(f"the plan has {len(plan)} rows, but masks have shape {spec.shape}")
    if plan.lam is None:
        raise ValueError("the plan has boxes but no lam; give it lam, or use plan.paste(masks)")
    partner, lam = (spec.kind.from_host(a.copy(), spec.device) for a in (plan.partner, plan.lam))
    return masks, masks[partner], lam
