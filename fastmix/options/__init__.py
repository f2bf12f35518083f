"""A mixer's options, each declared once."""

import dataclasses
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

from .. import checks
from ..plan.data import MOST_SOURCES
from ..transforms import Crop, Erase, Normalize, Objects
from . import fields as rules
from . import layout

# Only the draw reads these, so mixers that differ in nothing else share their programs.
_OF_THE_DRAW = (
    "alpha", "cutmix_alpha", "switch_prob", "prob", "per", "pairing", "sources", "dominant", "seed",
    "rank",
)  # fmt: skip
_TRANSFORMS: dict[str, type] = {"crop": Crop, "erase": Erase, "normalize": Normalize}


@dataclass(eq=False, repr=False)
class Options:
    """See `Mixup` for the meanings. Compared by identity, which makes it a cheap cache key."""

    num_classes: int | None = None
    alpha: float = 1.0
    _: KW_ONLY
    cutmix_alpha: float = 0.0
    cut: str = "box"
    switch_prob: float = 0.5
    prob: float = 1.0
    per: str = "batch"
    pairing: str = "shuffle"
    sources: int = 2
    dominant: bool = False
    label_smoothing: float = 0.0
    multi_label: bool = False
    ignore_index: int | None = None
    targets: str = "blend"
    fields: Any = None
    layout: Any = None
    crop: Crop | None = None
    mirror: str | None = None
    normalize: Normalize | None = None
    erase: Erase | None = None
    return_plan: bool = False
    seed: int | None = None
    rank: int | None = None
    backend: str = "auto"

    def __post_init__(self) -> None:
        given = vars(self)
        given.update({name: checked_option(name, value) for name, value in given.items()})
        classes, smoothing = self.num_classes, self.label_smoothing
        named = [] if self.fields is None else [rule for _, rule in rules.each(self.fields)]
        if named and classes is not None and "labels" not in named:
            raise ValueError(
                f"num_classes={classes} has no effect with fields=; make it the rule of the labels"
            )
        if self.return_plan and isinstance(self.fields, dict) and "plan" in self.fields:
            raise ValueError("return_plan=True needs the key 'plan', which a field has; rename it")
        if 1 in (classes, *named) and not self.multi_label:
            raise ValueError(
                "num_classes=1 makes every target the same; use 2, or multi_label=True for one "
                "label that is on or off"
            )
        if smoothing and self.targets == "pair":
            raise ValueError(
                f"label_smoothing={smoothing} has no effect with targets='pair', "
                "which returns the labels as they are; give it to the loss instead"
            )
        if smoothing and classes is None and not any(isinstance(rule, int) for rule in named):
            raise ValueError(
                f"label_smoothing={smoothing} needs num_classes; "
                "regression targets are not smoothed"
            )
        has_masks = named or self.crop or self.cut == "classes"
        if self.ignore_index is not None and classes is None and not has_masks:
            raise ValueError(
                f"ignore_index={self.ignore_index} needs num_classes, or a mask to pad"
            )
        self._check_sources()

    def _check_sources(self) -> None:
        many = "cut='mosaic'" if self.cut == "mosaic" else f"sources={self.sources}"
        for name, value, instead in (
            ("targets", "pair", "'blend' or 'nearest'"),
            ("pairing", "flip", "'roll'"),
        ):
            if many != "sources=2" and getattr(self, name) == value:
                raise ValueError(
                    f"{name}={value!r} is for two samples a row, but {many} has more; "
                    f"use {name}={instead}"
                )
        if self.cut == "mosaic" and self.sources > 4:
            raise ValueError(
                f"cut='mosaic' has four sources, so sources={self.sources} is too many"
            )
        if (
            self.cut in ("fourier", "classes", "instances")
            and self.sources > 2
            and self.per == "sample"
        ):
            raise ValueError(
                f"one batch cannot hold both masks, which join two samples, and blends of "
                f"sources={self.sources}; use per='batch'"
            )
        if self.cut in ("classes", "instances") and self.dominant:
            raise ValueError(
                f"cut={self.cut!r} pastes half of the partner's {self.cut}, however large, so the "
                "own sample cannot be dominant; drop dominant=True"
            )

    @property
    def moves_pixels(self) -> bool:
        return self.crop is not None or self.mirror is not None

    @property
    def moves_coordinates(self) -> bool:
        return self.moves_pixels or self.cut == "mosaic"

    @property
    def has_views(self) -> bool:
        return self.crop is not None or self.mirror is not None or self.erase is not None


DEFAULTS = {field.name: field.default for field in dataclasses.fields(Options)}


def checked_option(name: str, value: Any) -> Any:
    """One option's value, as a plain and hashable one."""
    if value is None and DEFAULTS.get(name, "") is None:
        return None
    match name:
        case "alpha" | "cutmix_alpha":
            return checks.number(name, value)
        case "switch_prob" | "prob" | "label_smoothing":
            return checks.number(name, value, most=1)
        case "multi_label" | "return_plan" | "dominant" | "enabled":
            return checks.flag(name, value)
        case "num_classes":
            return checks.integer(name, value, 1, rules.MOST_CLASSES)
        case "ignore_index":
            return checks.integer(name, value, -(2**53), 2**53)
        case "seed" | "rank":
            return checks.integer(name, value)
        case "sources":
            return checks.integer(name, value, 2, MOST_SOURCES)
        case "cut":
            return checks.choice(name, value, "box", "fourier", "classes", "instances", "mosaic")
        case "per":
            return checks.choice(name, value, "batch", "sample")
        case "pairing":
            return checks.choice(name, value, "shuffle", "flip", "roll")
        case "targets":
            return checks.choice(name, value, "blend", "union", "nearest", "pair")
        case "backend":
            return checks.choice(name, value, "auto", "cuda", "numba", "reference")
        case "fields":
            return rules.frozen(value)
        case "layout" if isinstance(value, Mapping):
            return rules.FrozenDict({key: layout.check(each) for key, each in value.items()})
        case "layout" if isinstance(value, tuple | list):
            return tuple(None if each is None else layout.check(each) for each in value)
        case "layout":
            return layout.check(value)
        case "crop" | "erase" | "normalize":
            return checks.instance(name, value, _TRANSFORMS[name])
        case "mirror":
            return layout.check_mirror(value)
    return value


def as_plain(value: Any) -> Any:
    """An option's value in Python's own types, as a pickle holds it."""
    if isinstance(value, tuple(_TRANSFORMS.values())):
        return dataclasses.asdict(value)  # type: ignore[call-overload]
    if isinstance(value, Objects):
        return [dataclasses.asdict(value)]  # Dicts and tuples hold further rules.
    if isinstance(value, dict):
        return {key: as_plain(each) for key, each in value.items()}
    return tuple(map(as_plain, value)) if isinstance(value, tuple) else value


def from_plain(name: str, value: Any) -> Any:
    if name in _TRANSFORMS and isinstance(value, dict):
        value = _TRANSFORMS[name](**value)
    return checked_option(name, _with_objects(value) if name == "fields" else value)


def _with_objects(fields: Any) -> Any:
    if isinstance(fields, list):
        return Objects(**fields[0])
    if isinstance(fields, dict):
        return {key: _with_objects(rule) for key, rule in fields.items()}
    return tuple(map(_with_objects, fields)) if isinstance(fields, tuple) else fields


def for_programs(options: Options, **changes: Any) -> Options:
    """The options that a program depends on. Equal ones are one object, and so one cache key."""
    kept = {name: getattr(options, name) for name in DEFAULTS if name not in _OF_THE_DRAW}
    return interned(**kept | changes)


interned = lru_cache(256, typed=True)(Options)
