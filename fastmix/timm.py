"""Drop-ins for `timm.data.Mixup` and `timm.data.FastCollateMixup`.

They subclass timm's, which supply the keywords and the attributes.
Draws have timm's distribution and follow `np.random.seed`, but are not its exact stream.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, wraps
from typing import Any

import numpy as np
import timm.data
import torch

from . import backends, checks, labels, seeding
from .call import mix_batch
from .options import Options
from .state import State
from .torch.samples import gather
from .torch.shared import batch_memory


class _Door:
    @wraps(timm.data.Mixup.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        options = _options(self, 4)  # Refuses bad values now, not at the first batch.
        if isinstance(self, FastCollateMixup):
            backends.warm_up(options)

    def _generator(self: Any) -> np.random.Generator | None:
        return seeding.from_numpy() if self.mixup_enabled else None


class Mixup(_Door, timm.data.Mixup):
    """Mixes `x` in place, unless it requires grad, and returns it with the targets."""

    def __call__(self, x: torch.Tensor, target: Any) -> tuple[torch.Tensor, torch.Tensor]:
        inplace = not getattr(x, "requires_grad", False)
        return mix_batch(_options(self, x.ndim), self._generator, x, target, None, inplace)


class FastCollateMixup(_Door, timm.data.FastCollateMixup):
    """Stacks and mixes `(image, target)` samples in one pass."""

    # Older releases of timm keep the switch where running workers never see it change.
    @property
    def mixup_enabled(self) -> bool:
        return self._switch.enabled

    @mixup_enabled.setter
    def mixup_enabled(self, enabled: bool) -> None:
        if "_switch" not in vars(self):
            self._switch = State(seed=0, rank=None)
        self._switch.enabled = bool(enabled)

    def __call__(self, batch: Sequence[Any], _: Any = None) -> tuple[torch.Tensor, torch.Tensor]:
        images, targets = [sample[0] for sample in batch], [sample[1] for sample in batch]
        options = _options(self, getattr(images[0], "ndim", 3) + 1)
        with batch_memory() as (kind, hand_over):
            x, y, other = gather(images, kind), labels.stacked(targets), None
            if self.mode == "half":  # The first half, with partners from the second.
                half = (len(batch) + 1) // 2
                other = gather(images[-half:], kind), y[-half:]
                x, y = gather(images[:half], kind), y[:half]
            return hand_over(mix_batch(options, self._generator, x, y, other))


def _options(door: Any, rank: int) -> Options:
    """Looked up at each call, because timm lets every attribute be assigned."""
    return _translated(
        door.mixup_alpha,
        door.cutmix_alpha,
        door.cutmix_minmax and tuple(door.cutmix_minmax),
        door.mix_prob,
        door.switch_prob,
        door.mode,
        door.correct_lam,
        door.label_smoothing,
        door.num_classes,
        getattr(door, "multi_label", False),
        rank,
        isinstance(door, FastCollateMixup),
    )


@lru_cache(64)
def _translated(
    alpha: float,
    cutmix_alpha: float,
    minmax: tuple[float, float] | None,
    prob: float,
    switch_prob: float,
    mode: str,
    correct_lam: bool,
    smoothing: float,
    classes: int,
    multi_label: bool,
    rank: int,
    collates: bool,
) -> Options:
    checks.choice("mode", mode, "batch", "pair", "elem", *["half"] * collates)
    if minmax is not None and not 0 <= minmax[0] <= minmax[1] <= 1:
        raise ValueError(f"cutmix_minmax must be (least, most) from 0 to 1, got {minmax}")
    # timm cuts the last two axes. At rank 4, no layout lets a channels-last shape be refused.
    layout = None if rank in (1, 2, 4) else "N" + "ABEFGIJK"[: rank - 3] + "HW"
    return Options(
        classes,
        alpha,
        cutmix_alpha,
        switch_prob,
        prob,
        per="batch" if mode == "batch" else "sample",
        pairing="flip",
        label_smoothing=smoothing,
        multi_label=bool(multi_label),
        layout=layout,
        cutmix_minmax=minmax,
        correct_lam=correct_lam,
        mirrored=mode == "pair",
        contiguous=collates,
    )
