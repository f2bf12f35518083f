"""The plan as users hold it: its data, and the two ways to take masks through it."""

from dataclasses import replace
from typing import Any

from ..arrays import Array, Spec, describe
from ..batch.program import apply_plan
from ..batch.rules import MaskRule
from ..batch.schema import Field, Schema
from ..compat import eager
from ..options import interned
from ..options import layout as layouts
from .checks import checked_plan
from .data import PlanData, blending_rows, label_weights, read_only

_MASKS = Schema((Field((), MaskRule, None, "masks"),), 0)


class Plan(PlanData):
    """Who is mixed with whom, and how: one row a sample; read-only.

    Args:
        partner: the index that each sample is mixed with; `(B, K - 1)` for K sources.
        lam: each sample's own weight, or one weight for all; for K sources `(B, K)` or `(K,)`, the
            own first. With a box or a mask it is the own sample's share, and may be left out.
        box: `(B, cut axes, 2)` half-open ranges in the order D, H, W, or one box for all. The
            partner is pasted inside it. A row whose box is empty blends instead.
        mask: `(B or 1, *cut sizes)`, the own sample's weight at each pixel.
        label_lam: like lam, for the labels. With it, a blend's lam may leave 0..1 for floats.
    """

    __slots__ = ()

    def __init__(
        self,
        partner: Any,
        lam: Any = None,
        box: Any = None,
        *,
        mask: Any = None,
        label_lam: Any = None,
    ) -> None:
        read_only(self, checked_plan(partner, lam, box, mask, label_lam))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a plan is read-only; make a new Plan with another {name}")

    def __repr__(self) -> str:
        names = [name for name in ("mask", "shift", "label_lam") if getattr(self, name) is not None]
        parts = (f"{name}={getattr(self, name)!r}" for name in ("partner", "lam", "box", *names))
        return f"Plan({', '.join(parts)})"

    @eager
    def paste(
        self,
        masks: Array,
        layout: str | None = None,
        *,
        other: Array = None,
        fill: float | None = None,
    ) -> Array:
        """Take `masks`, of any dtype, through the plan's crop, mirror and regions.

        `other` are the second batch's masks, and `fill` is the crop's padding: by default the
        mixer's `ignore_index` for class ids, and else 0. A plan that blends is refused.
        """
        blends = blending_rows(self)
        if blends.any():
            raise ValueError(
                f"row {blends.argmax()} of the plan blends, and masks cannot be blended; "
                "use plan.pair(masks), or a mixer with alpha=0 and cutmix_alpha above 0"
            )
        return self._apply("blend", masks, layout, other, fill)

    @eager
    def pair(
        self,
        masks: Array,
        layout: str | None = None,
        *,
        other: Array = None,
        fill: float | None = None,
    ) -> tuple[Array, Array, Array]:
        """`masks`, the partners' masks and the weight of the first, for a loss of two terms.

        The weight is lam. Under CutMix each pixel has its own, unless `masks` are plain labels.
        Masks follow the plan's crop and mirror. For the keywords see `paste`.
        """
        spec = describe(masks, "masks")
        if self.partner.ndim > 1:
            raise ValueError(
                f"a pair is of two samples, but the plan has {self.lam.shape[1]} a row; use "
                "plan.paste(masks), or a mixer with targets='nearest'"
            )
        if spec.shape[:1] != (len(self),):
            raise ValueError(f"the plan has {len(self)} rows, but masks have shape {spec.shape}")
        count = self._cut_count()
        has_axes = len(spec.shape) > (1 if count == 1 else 2) and max(spec.shape[1:]) > 1
        are_masks = layout is not None or has_axes
        if are_masks and (count or self.views is not None):
            a, b, weight = self._apply("pair", masks, layout, other, fill)
            return masks if self.views is None else a, b, weight
        if self.lam is None and self.label_lam is None:
            raise ValueError("the plan has boxes but no lam; give it lam, or use plan.paste(masks)")
        source = masks if other is None else other
        if describe(source, "other").shape != spec.shape:
            raise ValueError(f"other must have the shape {spec.shape}, got {tuple(source.shape)}")
        partners = spec.kind.take(source, spec.kind.from_host(self.partner, spec.device))
        weight = spec.kind.adopt(label_weights(self).copy(), spec.device)
        return masks, spec.kind.like(partners, masks), weight

    def _apply(self, targets: str, masks: Array, layout: Any, other: Array, fill: Any) -> Any:
        layout, views = self._layout(layout, describe(masks, "masks")), self.views
        plan: PlanData = self
        crop: Any = None
        letters = ignored = None
        if views is not None:
            # A mask need not have every mirrored axis, such as a video's T or the channels.
            letters = "".join(c for c in views.mirror or "" if c in (layout or "NCHW")) or None
            if lost := set(views.mirror or "").intersection("DHW").difference(letters or ""):
                raise ValueError(f"the plan mirrors {lost}, which the masks lack; check layout=")
            crop = views.crop and replace(views.crop, fill=0 if fill is None else fill)
            ignored = views.ignore_index if fill is None else None
            plan = self.but(views=replace(views, mirror=letters))
        options = interned(
            fields=("mask",),
            targets=targets,
            layout=layout,
            crop=crop,
            mirror=letters,
            ignore_index=ignored,
        )
        return apply_plan(options, _MASKS, [masks], plan, None if other is None else [other])

    def _cut_count(self) -> int:
        return len(self.extent) if self.box is None else self.box.shape[-2]

    def _layout(self, given: str | None, spec: Spec) -> str | None:
        """Masks that have the cut axes and no others need no layout."""
        if given is not None:
            return layouts.check(given)
        count = self._cut_count() or len(spec.shape) - 1
        mirror = (self.views and self.views.mirror) or ""
        letters = {1: "NW" if "W" in mirror else "NT", 2: "NHW", 3: "NDHW"}.get(count)
        is_clear = self._cut_count() or (count == 2 and set(mirror) <= set("HWC"))
        return letters if len(spec.shape) == count + 1 and is_clear else None


def with_plan(schema: Schema, mixed: Any, plan: PlanData) -> Any:
    """What a mixer with `return_plan` returns: the plan comes last, or under "plan"."""
    public = read_only(Plan, plan)
    if schema.is_bare:
        return mixed, public
    if not isinstance(mixed, dict):
        return [*mixed, public] if isinstance(mixed, list) else (*mixed, public)
    if "plan" in mixed:
        raise ValueError("the batch already has a field 'plan'; rename it")
    return mixed | {"plan": public}
