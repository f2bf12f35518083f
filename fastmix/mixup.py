"""The mixer."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from . import checks, drawing, layout
from .call import mix_batch
from .eager import eager
from .normalize import Normalize
from .options import Options
from .plan import Plan
from .state import State


class Mixup:
    """Mixes a batch and its labels: `x, y = mix(x, y)`.

    Args:
        num_classes: the width of the target rows; None for regression targets.
        alpha: lam is drawn from Beta(alpha, alpha); 0 switches blending off.
        cutmix_alpha: the same for CutMix.
        switch_prob: CutMix's share of the draws when both alphas are above 0.
        prob: the chance that a batch, or a sample, is mixed at all.
        per: one draw a "batch" or a "sample".
        pairing: "shuffle" (random, no self-pairs), "flip" or "roll".
        label_smoothing: rows become `(1 - s) * y + s / num_classes`.
        multi_label: smooth towards 1/2 instead.
        ignore_index: a sample with this id adds zeros to the targets.
        targets: "blend"; "union", the maximum over partners with weight; "nearest", the heavier
            sample's; or "pair", which returns `(y_a, y_b, lam)`.
        layout: axis letters such as "NHWC", or a tuple with those of each input.
        normalize: a `Normalize` for the first input.
        seed: by default taken from torch's global generator, or NumPy's without torch.
        rank: by default torch.distributed's, or `RANK`.
        backend: "auto", "cuda", "numba" or "reference".

    Each option can be read as an attribute. Only `enabled` can be assigned; see `replace`.
    """

    _options: Options
    _state: State

    def __init__(
        self,
        num_classes: int | None = None,
        alpha: float = 1.0,
        *,
        cutmix_alpha: float = 0.0,
        switch_prob: float = 0.5,
        prob: float = 1.0,
        per: str = "batch",
        pairing: str = "shuffle",
        label_smoothing: float = 0.0,
        multi_label: bool = False,
        ignore_index: int | None = None,
        targets: str = "blend",
        layout: str | tuple[str, ...] | None = None,
        normalize: Normalize | None = None,
        seed: int | None = None,
        rank: int | None = None,
        backend: str = "auto",
    ) -> None:
        given = locals()
        options = Options(**{name: given[name] for name in _OPTIONS})
        vars(self).update(_options=options, _state=State(seed, rank))

    def __call__(
        self,
        inputs: Any,
        labels: Any = None,
        *,
        plan: Plan | None = None,
        other: Any = None,
        inplace: bool = False,
    ) -> Any:
        """Return `(inputs, targets)` mixed, or the inputs alone if there are no labels.

        Args:
            inputs: a batch, or a tuple or dict of batches that share one plan.
            labels: class ids, or dense rows.
            plan: used instead of a draw, whatever `enabled` and `prob` are.
            other: `(inputs, labels)` of a second batch that the partners come from; its inputs
                alone if there are no labels.
            inplace: write the result over `inputs`.
        """
        source = self._state.advance if plan is None else plan
        return mix_batch(self._options, source, inputs, labels, other, inplace)

    @eager
    def draw(self, shape: Sequence[int]) -> Plan:
        """The next step's plan, for a batch (the first input, if several) of this shape."""
        if not isinstance(shape, Sequence) or not shape:
            raise TypeError(f"shape must be a batch's shape, such as x.shape, got {shape!r:.80}")
        sizes = tuple(checks.integer("each size in shape", size) for size in shape)
        options, extent = self._options, []
        if options.cutmix_alpha:
            first = options.layout[0] if isinstance(options.layout, tuple) else options.layout
            extent = [sizes[i] for i in layout.cut_axes(layout.resolve(first, sizes, "the batch"))]
        return drawing.draw(options, self._state.advance(), sizes[0], tuple(extent))

    @property
    def enabled(self) -> bool:
        """While False, nothing is mixed; targets and normalisation stay as they are."""
        return self._state.enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._state.enabled = value

    def replace(self, **changes: Any) -> Mixup:
        """An independent mixer with some options changed.

        It goes on from this one's step and switch; given a `seed`, it starts afresh.
        """
        mixer = Mixup(**{name: getattr(self, name) for name in _DEFAULTS} | changes)
        if "seed" not in changes:
            state = copy.copy(self._state)
            state.rank = mixer.rank
            vars(mixer)["_state"] = state
        return mixer

    def state_dict(self) -> dict[str, Any]:
        """The seed, step and switch as plain values. Options and rank are not part of it."""
        return self._state.save()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._state.load(state)

    def __getattr__(self, name: str) -> Any:
        if name not in _DEFAULTS:
            raise AttributeError(f"Mixup has no attribute {name!r}")
        return getattr(self._options if name in _OPTIONS else self._state, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "enabled":
            raise AttributeError(
                f"cannot set {name}={value!r}: only `enabled` can be assigned; "
                "use mix.replace(...) for a mixer with other options"
            )
        super().__setattr__(name, value)

    def __copy__(self) -> Mixup:
        return self.replace()

    def __repr__(self) -> str:
        changed = (name for name, default in _DEFAULTS.items() if getattr(self, name) != default)
        return f"Mixup({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"


_DEFAULTS = {name: given.default for name, given in inspect.signature(Mixup).parameters.items()}
_OPTIONS = tuple(name for name in _DEFAULTS if name not in ("seed", "rank"))


def check_mixer(mix: object) -> Mixup:
    if not isinstance(mix, Mixup):
        raise TypeError(f"mix must be a fastmix.Mixup, got {type(mix).__name__}")
    return mix
