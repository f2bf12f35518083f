"""The plan as users hold it: its data, and the two ways to take masks through it."""

from dataclasses import replace
from typing import Any

from . import layout as layouts
from .arrays import Array, Spec, describe
from .backends import reference
from .compat import eager
from .draw import unmixed
from .options import interned
from .plan import Frame, PlanData, blending_rows, checked, fitted, read_only, with_views
from .program import apply_plan


class Plan(PlanData):
    """Who is mixed with whom, and how: one row a sample; read-only.

    Args:
        partner: the index that each sample is mixed with.
        lam: the weight of each sample's own label, or one weight for all. With a box it is the
            share outside the box, and may be left out.
        box: `(B, cut axes, 2)` half-open ranges in the order D, H, W, or one box for all. The
            partner is pasted inside it. A row whose box is empty blends instead.
    """

    __slots__ = ()

    def __init__(self, partner: Any, lam: Any = None, box: Any = None) -> None:
        read_only(self, checked(partner, lam, box))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a plan is read-only; make a new Plan with another {name}")

    def __repr__(self) -> str:
        return f"Plan(partner={self.partner!r}, lam={self.lam!r}, box={self.box!r})"

    @eager
    def paste(self, masks: Array, layout: str | None = None, fill: float = 0) -> Array:
        """Take `masks`, of any dtype, through the plan's crop, mirror and boxes.

        `fill` is the crop's padding. A plan that blends is refused.
        """
        blends = blending_rows(self)
        if blends.any():
            raise ValueError(
                f"row {blends.argmax()} of the plan blends, and masks cannot be blended; "
                "use plan.pair(masks), or a mixer with alpha=0 and cutmix_alpha above 0"
            )
        return self._apply(self, masks, layout, fill)

    @eager
    def pair(self, masks: Array, layout: str | None = None, fill: float = 0) -> tuple[Any, ...]:
        """`masks`, the partners' masks and the weight of the first, for a loss of two terms.

        The weight is lam. Under CutMix each pixel has its own, unless `masks` are plain labels.
        Masks follow the plan's crop and mirror, with `fill` as padding.
        """
        spec = describe(masks, "masks")
        if spec.shape[:1] != (len(self),):
            raise ValueError(f"the plan has {len(self)} rows, but masks have shape {spec.shape}")
        count = self._cut_count()
        are_masks = layout is not None or len(spec.shape) > (1 if count == 1 else 2)
        if are_masks and self.views is not None:
            masks = self._apply(unmixed(len(self), self.extent, self.views), masks, layout, fill)
            spec = describe(masks, "masks")
        partners = spec.kind.like(masks[spec.kind.from_host(self.partner, spec.device)], masks)
        if are_masks and count:
            cut = layouts.cut_axes(layouts.resolve(self._layout(layout, spec), spec.shape, "masks"))
            extent = tuple(spec.shape[axis] for axis in cut)
            plan = fitted(self, Frame(len(self), extent, self.views.source if self.views else ()))
            return masks, partners, reference.pixel_weights(spec, cut, plan)
        if self.lam is None:
            raise ValueError("the plan has boxes but no lam; give it lam, or use plan.paste(masks)")
        return masks, partners, spec.kind.adopt(self.lam.copy(), spec.device)

    def _apply(self, plan: PlanData, masks: Array, layout: str | None, fill: float) -> Array:
        layout, views = self._layout(layout, describe(masks, "masks")), plan.views
        if views is None:
            return apply_plan(interned(layout=layout), plan, masks)
        # A mask need not have every mirrored axis, such as a video's T or the channels.
        letters = "".join(c for c in views.mirror or "" if c in (layout or "NCHW")) or None
        if lost := set(views.mirror or "").intersection("DHW").difference(letters or ""):
            raise ValueError(f"the plan mirrors {lost}, which the masks lack; check layout=")
        crop = views.crop and replace(views.crop, fill=fill)
        views = replace(views, mirror=letters)
        plan = with_views(plan, views)
        return apply_plan(interned(layout=layout, crop=crop, mirror=letters), plan, masks)

    def _cut_count(self) -> int:
        return len(self.extent) if self.box is None else self.box.shape[1]

    def _layout(self, given: str | None, spec: Spec) -> str | None:
        """Masks that have the cut axes and no others need no layout."""
        if given is not None:
            return layouts.check(given)
        count = self._cut_count() or len(spec.shape) - 1
        mirror = (self.views and self.views.mirror) or ""
        letters = {1: "NW" if "W" in mirror else "NT", 2: "NHW", 3: "NDHW"}.get(count)
        is_clear = self._cut_count() or (count == 2 and set(mirror) <= set("HWC"))
        return letters if len(spec.shape) == count + 1 and is_clear else None
