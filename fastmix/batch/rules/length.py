"""The rule "length": how much of a row is signal, after the crop and the mix; on the host."""

from typing import Any

import numpy as np

from ...arrays import Array, describe
from ...plan.data import PlanData, boxes, has_box, partners, source_weights
from ...transforms import Crop
from ..picking import pick
from .base import Batch, Leaf, Rule


class LengthRule(Rule):
    """A length counts along the first input's one cut axis, from its start."""

    limits_crop = True

    def __init__(self, batch: Batch, leaf: Leaf) -> None:
        super().__init__(batch, leaf)
        self._spec, self._frame = leaf.spec, batch.first.field.frame
        size, options = self._frame.size, batch.options
        for spec in (leaf.spec, leaf.other or leaf.spec):
            if (size and "int" not in spec.dtype) or spec.shape not in ((size,), (size, 1)):
                raise ValueError(
                    f"expected {size} integers, got {spec.dtype} of shape {spec.shape}; count each "
                    "sample's length in places along the first input's time axis"
                )
        if len(self._frame.extent) > 1:
            raise ValueError(
                f"a length needs an input with one cut axis, T, but that has {self._frame.extent}; "
                "check layout=. For a video's number of frames, use the rule 'max'"
            )
        if set(options.mirror or "") & set("DHWT"):
            raise ValueError(
                f"mirror={options.mirror!r} may put a clip's padding first; drop it. For a video's "
                "number of frames, use the rule 'max'"
            )
        if batch.has_length and batch.has_other_resolution:
            raise ValueError(
                "lengths count along the first input, but this may be another input's; leave it "
                "out, and work it out from the first"
            )
        batch.has_length = True
        check_crop(options.crop)

    def prepare(self, value: Array, index: Any, sizes: Any) -> np.ndarray:
        if index is not None:
            value = pick(value, index, self.home.picked_from or 0)
        lengths = describe(value).kind.to_host(value).astype(np.int64).reshape(-1)
        most = self._frame.source if sizes is None else sizes[:, 0]
        is_bad = (lengths < 0) | (lengths > most if len(most) else False)
        if is_bad.any():
            row = int(is_bad.argmax())
            raise ValueError(
                f"length {row} is {lengths[row]}, which is not within its sample; count it in "
                "places along the first input's time axis"
            )
        return lengths

    def mix(self, plan: PlanData, own: np.ndarray, other: np.ndarray) -> Array:
        if plan.views is not None and plan.views.crop is not None:
            start, (size,) = plan.views.start[:, 0], self._frame.extent
            own, other = (np.where(n > 0, np.clip(n - start, 0, size), 0) for n in (own, other))
        lengths = np.column_stack([own, other[partners(plan)]])  # Of each source.
        if plan.mask is not None:
            ends = _under_mask(lengths, plan.mask)
        else:
            ends = (lengths * (source_weights(plan.lam) != 0)).max(axis=1)
        if plan.box is not None:
            ends = np.where(has_box(plan.box), _pasted(lengths, boxes(plan.box)[:, 0, 0]), ends)
        ends = ends.astype(self._spec.dtype).reshape(self._spec.shape)
        return self.home.kind.adopt(ends, self.home.device)


def check_crop(crop: Crop | None) -> None:
    if crop is not None and (any(crop.padding) or crop.padding_mode != "constant"):
        raise ValueError(
            "with a length, a short clip starts at 0 and is padded at its end; drop Crop's padding "
            "and padding_mode"
        )


def _pasted(lengths: np.ndarray, box: np.ndarray) -> np.ndarray:
    own, theirs, (start, stop) = lengths[:, 0], lengths[:, 1], box.T
    own_end = np.where(own > stop, own, np.minimum(own, start))
    their_end = np.where(theirs > start, np.minimum(theirs, stop), 0)
    return np.maximum(own_end, their_end)


def _under_mask(lengths: np.ndarray, mask: np.ndarray) -> np.ndarray:
    places = np.arange(mask.shape[1])
    is_signal = (mask != 0) & (places < lengths[:, :1]) | (mask != 1) & (places < lengths[:, 1:])
    return np.where(is_signal.any(axis=1), len(places) - is_signal[:, ::-1].argmax(axis=1), 0)
