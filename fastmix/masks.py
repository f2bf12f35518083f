"""The plan as users hold it: its data, and the two ways to take masks through it."""

from typing import Any

from . import layout as layouts
from .arrays import Array, describe
from .backends import reference
from .compat import eager
from .options import interned
from .plan import PlanData, blending_rows, checked, fitted, read_only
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

    def __repr__(self) -> str:
        return f"Plan(partner={self.partner!r}, lam={self.lam!r}, box={self.box!r})"

    @eager
    def paste(self, masks: Array, layout: str | None = None) -> Array:
        """Paste the plan's boxes in `masks`, of any dtype. A plan that blends is refused."""
        blends = blending_rows(self)
        if blends.any():
            raise ValueError(
                f"row {blends.argmax()} of the plan blends, and masks cannot be blended; "
                "use plan.pair(masks), or a mixer with alpha=0 and cutmix_alpha above 0"
            )
        layout = self._layout(layout, describe(masks, "masks").shape)
        return apply_plan(interned(layout=layout), self, masks)

    @eager
    def pair(self, masks: Array, layout: str | None = None) -> tuple[Array, Array, Array]:
        """`masks`, the partners' masks and the weight of the first, for a loss of two terms.

        The weight is lam. Under CutMix each pixel has its own, unless `masks` are plain labels.
        """
        spec = describe(masks, "masks")
        if spec.shape[:1] != (len(self),):
            raise ValueError(f"the plan has {len(self)} rows, but masks have shape {spec.shape}")
        partners = spec.kind.like(masks[spec.kind.from_host(self.partner, spec.device)], masks)
        if self._cut_count() and (layout or len(spec.shape) > min(self._cut_count(), 2)):
            cut = layouts.cut_axes(
                layouts.resolve(self._layout(layout, spec.shape), spec.shape, "masks")
            )
            plan = fitted(self, len(self), tuple(spec.shape[axis] for axis in cut))
            return masks, partners, reference.pixel_weights(spec, cut, plan)
        if self.lam is None:
            raise ValueError("the plan has boxes but no lam; give it lam, or use plan.paste(masks)")
        return masks, partners, spec.kind.adopt(self.lam.copy(), spec.device)

    def _cut_count(self) -> int:
        return len(self.extent) if self.box is None else self.box.shape[1]

    def _layout(self, given: str | None, shape: tuple[int, ...]) -> str | None:
        """Masks that have the cut axes and no others need no layout."""
        if given is not None:
            return layouts.check(given)
        count = self._cut_count()
        return "N" + "DHW"[3 - count :] if len(shape) == count + 1 else None
