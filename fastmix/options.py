"""A mixer's settings, checked once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from . import checks, layout
from .normalize import Normalize

MOST_CLASSES = 2**24  # Up to here every id is exact in float32, which ids may come as.


@dataclass(frozen=True, eq=False)
class Options:
    """See `Mixup` for the meanings. Compared by identity, which makes it a cheap cache key."""

    num_classes: int | None = None
    alpha: float = 1.0
    cutmix_alpha: float = 0.0
    switch_prob: float = 0.5
    prob: float = 1.0
    per: str = "batch"
    pairing: str = "shuffle"
    label_smoothing: float = 0.0
    multi_label: bool = False
    ignore_index: int | None = None
    targets: str = "blend"
    layout: str | tuple[str | None, ...] | None = None
    normalize: Normalize | None = None
    backend: str = "auto"

    # What only the drop-ins ask for.
    cutmix_minmax: tuple[float, float] | None = None  # A box's side, as a share of the image's.
    correct_lam: bool = True  # False: the labels get the drawn lam, not the pasted share.
    mirrored: bool = False  # Samples i and B-1-i share one draw.
    self_pairs: bool = False  # "shuffle" is a plain permutation.
    contiguous: bool = False  # Samples are stacked in the order of their axes, not of their memory.

    def __post_init__(self) -> None:
        checked = vars(self)
        for name in ("alpha", "cutmix_alpha"):
            checked[name] = checks.number(name, checked[name])
        for name in ("switch_prob", "prob", "label_smoothing"):
            checked[name] = checks.number(name, checked[name], most=1)
        checked["multi_label"] = checks.flag("multi_label", self.multi_label)
        checks.choice("per", self.per, "batch", "sample")
        checks.choice("pairing", self.pairing, "shuffle", "flip", "roll")
        checks.choice("targets", self.targets, "blend", "union", "nearest", "pair")
        checks.choice("backend", self.backend, "auto", "cuda", "numba", "reference")
        if isinstance(self.layout, tuple | list):
            checked["layout"] = tuple(each and layout.check(each) for each in self.layout)
        elif self.layout is not None:
            layout.check(self.layout)
        if not isinstance(self.normalize, Normalize | None):
            raise TypeError(f"normalize must be a fastmix.Normalize, got {self.normalize!r}")
        if self.ignore_index is not None:
            checked["ignore_index"] = checks.integer(
                "ignore_index", self.ignore_index, -(2**53), 2**53
            )
        self._check_classes()

    def _check_classes(self) -> None:
        if self.num_classes == 1:
            raise ValueError(
                "num_classes=1 makes every target the same; use 2, or None with float targets"
            )
        if self.num_classes is not None:
            vars(self)["num_classes"] = checks.integer(
                "num_classes", self.num_classes, 2, MOST_CLASSES
            )
        if self.label_smoothing and self.targets == "pair":
            raise ValueError(
                f"label_smoothing={self.label_smoothing} has no effect with targets='pair', "
                "which returns the labels as they are; give it to the loss instead"
            )
        if self.label_smoothing and self.num_classes is None:
            raise ValueError(
                f"label_smoothing={self.label_smoothing} needs num_classes; "
                "regression targets are not smoothed"
            )
        if self.ignore_index is not None and self.num_classes is None:
            raise ValueError(f"ignore_index={self.ignore_index} needs num_classes")

    def __reduce__(self) -> tuple[Any, ...]:
        # Options travel with each batch from a worker, and must stay one cache key.
        return _interned, (tuple(vars(self).items()),)

    def changed(self, **changes: Any) -> Options:
        """These options with changes. Equal results are one object, and so one cache key."""
        return _interned(tuple((vars(self) | changes).items()))

    def layouts(self, count: int) -> tuple[str | None, ...]:
        """A layout for each of `count` inputs."""
        if not isinstance(self.layout, tuple):
            return (self.layout,) * count
        if len(self.layout) != count:
            raise ValueError(
                f"layout={self.layout} is for {len(self.layout)} input(s), but {count} came; "
                "give one layout for all, or one for each"
            )
        return self.layout


@lru_cache(256)
def _interned(fields: tuple[tuple[str, Any], ...]) -> Options:
    return Options(**dict(fields))
