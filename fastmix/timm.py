"""Drop-ins for `timm.data.Mixup` and `timm.data.FastCollateMixup`.

They subclass timm's, whose own methods draw, in timm's order. fastmix makes a plan of the result.
"""

from collections.abc import Sequence
from functools import wraps
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np
import timm.data
import torch
from timm.data import mixup as timm_mixup

from . import backends, checks, migrations
from .arrays.gather import gather
from .arrays.torch import TORCH
from .batch import shorthand
from .batch.program import apply_plan
from .batch.rules import stacking
from .compat import eager
from .draw import pairing
from .draw.rates import Rates, SharedRates
from .draw.seeding import refuse_in_backward
from .options import Options, interned
from .plan.data import PlanData, as_lam, each_row
from .torch.shared import hand_over, result_kind

# The options that the core's advice may name and the drop-ins lack, and what to do instead.
_ADVICE = {
    "layout": "give images with the channels first, as in NCHW",
    "ignore_index": "mend the label, or raise num_classes",
    "inplace": "pass a clone",
    "fields": "pass pixels of a float or 8-bit dtype, and class ids or multi-hot rows",
}


class _DropIn:
    @wraps(timm.data.Mixup.__init__)  # type: ignore[misc]
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._options(4)  # Refuses bad values now, not at the first batch.
        if isinstance(self, FastCollateMixup):
            backends.warm_up("auto")

    def _options(self: Any, ndim: int) -> Options:
        """Looked up at each call, because timm lets every attribute be assigned."""
        checks.choice("mode", self.mode, "batch", "pair", "elem", "half")
        return interned(
            self.num_classes,
            label_smoothing=self.label_smoothing,
            multi_label=bool(getattr(self, "multi_label", False)),
            # timm cuts the last two axes. With four, no layout lets channels-last be refused.
            layout=None if ndim in (0, 1, 2, 4) else "N" + "ABEFGIJK"[: ndim - 3] + "HW",
        )

    def _draw(self: Any, mode: str, shape: Sequence[int], box_shape: Sequence[int]) -> PlanData:
        """A plan for the result's `shape`. timm's box function gets `box_shape`."""
        refuse_in_backward()
        size, extent = shape[0], tuple(shape[-2:])
        if mode == "batch":
            lam, cuts = self._params_per_batch()
            lams, cutting = as_lam(float(lam)), [0] if cuts and lam != 1 else []
        else:
            lam, cuts = self._params_per_elem(size // 2 if mode == "pair" else size)
            lams, cutting = as_lam(lam), np.flatnonzero(np.logical_and(cuts, lam != 1)).tolist()
        if not (0 <= lam <= 1 if mode == "batch" else ((lam >= 0) & (lam <= 1)).all()):
            raise ValueError(f"lam must be from 0 to 1, got {lam}")
        if cutting and len(shape) < 3:
            raise ValueError(f"CutMix needs images, got a batch of shape {tuple(shape)}")
        boxes: Any = np.zeros((len(lams), 2, 2), np.int32) if cutting else None
        for row in cutting:
            box, corrected = timm_mixup.cutmix_bbox_and_lam(
                box_shape,
                lam if mode == "batch" else lam[row],
                ratio_minmax=self.cutmix_minmax,
                correct_lam=self.correct_lam,
            )
            top, bottom, left, right = map(int, box)
            is_empty = top >= bottom or left >= right  # Which must not blend instead.
            boxes[row], lams[row] = ((top, bottom), (left, right)), 1 if is_empty else corrected
        if boxes is not None:
            boxes = np.minimum(np.maximum(boxes, 0), np.array(extent, np.int32)[:, None])
        if mode == "pair":  # Samples i and B-1-i share one draw.
            lams, boxes = _mirrored(lams, size, 1), _mirrored(boxes, size, 0)
        elif size % 2 and mode != "half":  # The middle sample has no partner.
            lams = np.where(np.arange(size) == size // 2, np.float32(1), lams)
        partner, cycles = pairing.flip(size)
        if boxes is None and not (self.cutmix_alpha > 0 and len(shape) > 2):
            extent = ()  # With one, a shape that cannot be cut is refused before the first box.
        return PlanData(partner, each_row(lams, size), each_row(boxes, size), extent, cycles)

    def _apply(
        self, plan: PlanData, x: Any, y: Any = None, other: Any = None, inplace: bool = False
    ) -> Any:
        schema, leaves = shorthand.of_call(None, x, y)
        try:
            return apply_plan(self._options(len(x.shape)), schema, leaves, plan, other, inplace)
        except checks.Refusal as error:
            error.advice = _ADVICE[error.option]
            raise

    def _is_overridden(self, name: str, cls: type) -> bool:
        return getattr(getattr(self, name), "__func__", None) is not getattr(cls, name)


def _mirrored(rows: Any, size: int, middle: int) -> Any:
    if rows is None:
        return None
    between = np.full((size % 2, *rows.shape[1:]), middle, rows.dtype)
    return np.concatenate([rows, between, rows[::-1]])


def _lam(plan: PlanData, mode: str, device: Any) -> Any:
    """As timm's `_mix_` methods return it."""
    if mode == "batch":
        return plan.lam.item(0)
    return torch.tensor(plan.lam, device=device).unsqueeze(1)


class Mixup(_DropIn, timm.data.Mixup):
    """Mixes `x` in place, unless it requires grad, and returns it with the targets."""

    @eager
    def __call__(self, x: torch.Tensor, target: Any) -> tuple[torch.Tensor, torch.Tensor]:
        if not isinstance(x, torch.Tensor | np.ndarray) or not x.ndim or target is None:
            raise TypeError(f"expected a batch and its labels, got {x!r:.60} and {target!r:.60}")
        mode = self.mode if self.mode in ("elem", "pair") else "batch"
        if self._is_overridden(f"_mix_{mode}", Mixup):
            return super().__call__(x, target)
        inplace = not getattr(x, "requires_grad", False)
        return self._apply(self._plan(mode, x), x, target, None, inplace)

    def _plan(self, mode: str, x: torch.Tensor) -> PlanData:
        return self._draw(mode, x.shape, x.shape if mode == "batch" else x.shape[1:])

    @eager
    def _mix(self, mode: str, x: torch.Tensor) -> Any:
        plan = self._plan(mode, x)
        if x.requires_grad:
            x.copy_(self._apply(plan, x))
        else:
            self._apply(plan, x, None, None, True)
        return _lam(plan, mode, x.device)

    def _mix_batch(self, x: torch.Tensor) -> Any:
        return self._mix("batch", x)

    def _mix_elem(self, x: torch.Tensor) -> Any:
        return self._mix("elem", x)

    def _mix_pair(self, x: torch.Tensor) -> Any:
        return self._mix("pair", x)


class FastCollateMixup(Mixup, timm.data.FastCollateMixup):
    """Stacks and mixes `(image, target)` samples in one pass."""

    # timm's own switch needs /dev/shm, and in older releases never reaches running workers.
    @property
    def mixup_enabled(self) -> bool:
        return self._switch.read().enabled

    @mixup_enabled.setter
    def mixup_enabled(self, enabled: bool) -> None:
        if "_switch" not in vars(self):
            self._switch = SharedRates(Rates())
        self._switch.write(enabled=bool(enabled))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if get_spawning_popen() is None:  # Only a child that is starting shares the switch.
            state["mixup_enabled"] = state.pop("_switch").read().enabled
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in migrations.drop_in_pickle(state).items():
            setattr(self, name, value)

    def __call__(self, batch: Sequence[Any], _: Any = None) -> Any:  # type: ignore[override]
        if not len(batch):
            raise ValueError("expected a list of one or more samples, got none")
        method = "_mix_elem_collate" if self.mode == "half" else f"_mix_{self.mode}_collate"
        if hasattr(self, method) and self._is_overridden(method, FastCollateMixup):
            return timm.data.FastCollateMixup.__call__(self, batch)
        targets = stacking.stack([sample[1] for sample in batch])
        return hand_over(self._collate(self.mode, batch, targets, result_kind())[1])

    def _collate(self, mode: str, batch: Sequence[Any], y: Any, kind: Any) -> tuple[PlanData, Any]:
        images, other = [sample[0] for sample in batch], None
        half = (len(batch) + 1) // 2
        if mode == "half":  # The first half, with partners from the second.
            other = [gather(images[-half:], kind, contiguous=True)]
            if y is not None:
                y, other = y[:half], [*other, y[-half:]]
        x = gather(images[:half] if mode == "half" else images, kind, contiguous=True)
        plan = self._draw(mode, x.shape, x.shape)
        return plan, self._apply(plan, x, y, other)

    def _collate_into(self, mode: str, output: torch.Tensor, batch: Sequence[Any]) -> Any:
        plan, mixed = self._collate(mode, batch, None, TORCH)
        output.copy_(mixed)
        lam = _lam(plan, mode, "cpu")
        return torch.cat([lam, torch.ones_like(lam)]) if mode == "half" else lam

    def _mix_batch_collate(self, output: torch.Tensor, batch: Sequence[Any]) -> Any:
        return self._collate_into("batch", output, batch)

    def _mix_elem_collate(
        self, output: torch.Tensor, batch: Sequence[Any], half: bool = False
    ) -> Any:
        return self._collate_into("half" if half else "elem", output, batch)

    def _mix_pair_collate(self, output: torch.Tensor, batch: Sequence[Any]) -> Any:
        return self._collate_into("pair", output, batch)
