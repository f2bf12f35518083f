"""The transforms that are fused into the mix, and the rule for objects, which follow them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import checks

MOST_SIDE = 2**29  # Of a crop, its padding and its source: their sum stays a 32-bit position.
_FULL_SCALE = {"uint8": 255, "uint16": 65535}


@dataclass(frozen=True)
class Normalize:
    """`(x - mean) / std` for each channel of the first input.

    Unsigned pixels are scaled to 0..1 first. The result has channels first in its shape, whatever
    the input's layout, and with `channels_last` has them last in memory. `dtype` is float32 (the
    default), float16 or bfloat16: a name, or a NumPy or torch dtype.
    """

    mean: Any
    std: Any
    dtype: Any = None
    channels_last: bool = False

    def __post_init__(self) -> None:
        mean, std = _per_channel("mean", self.mean), _per_channel("std", self.std)
        if min(std) <= 0:
            raise ValueError(f"std must be above 0 in every channel, got {std}")
        if len(mean) != len(std) and 1 not in (len(mean), len(std)):
            raise ValueError(f"mean and std must be equally long, got {mean} and {std}")
        dtype = "float32" if self.dtype is None else self.dtype
        name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
        vars(self).update(
            mean=mean,
            std=std,
            dtype=checks.choice("Normalize's dtype", name, "float32", "float16", "bfloat16"),
            channels_last=checks.flag("channels_last", self.channels_last),
        )

    def constants(self, dtype: str, channels: int) -> np.ndarray:
        """For each channel, the float32 scale and bias of `m * scale + bias`."""
        if max(len(self.mean), len(self.std)) not in (1, channels):
            raise ValueError(
                f"the input has {channels} channel(s), but normalize has mean {self.mean} and std "
                f"{self.std}; give one value or one a channel, or check layout="
            )
        if dtype in _FULL_SCALE and max(self.mean + self.std) > 1:
            raise ValueError(
                f"{dtype} pixels are scaled to 0..1 before they are normalised, but normalize has "
                f"mean {self.mean} and std {self.std}; divide both by {_FULL_SCALE[dtype]}"
            )
        mean, std = np.broadcast_to(self.mean, channels), np.broadcast_to(self.std, channels)
        scale = 1 / (std * _FULL_SCALE.get(dtype, 1))
        return np.stack([scale, -mean / std], axis=1).astype(np.float32)


def _per_channel(name: str, values: Any) -> tuple[float, ...]:
    array = np.ravel(values.tolist() if hasattr(values, "tolist") else values)
    if array.dtype.kind not in "iuf" or not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a finite number, or one a channel, got {values!r}")
    return tuple(map(float, array))


@dataclass(frozen=True)
class Crop:
    """torchvision's `RandomCrop` with `pad_if_needed`, on the cut axes.

    Args:
        size: of the result: one for all cut axes, or one for each, in the order D, H, W.
        padding: added before cropping: one for all sides; one for each axis, W first; or one for
            each side, as in (left, top, right, bottom).
        fill: the first input's padding, in its own units: a number, or one a channel.
        padding_mode: "constant" or "reflect".
        center: take the centre, as torchvision's `CenterCrop` does, and draw nothing.
    """

    size: Any
    padding: Any = 0
    fill: Any = 0
    padding_mode: str = "constant"
    center: bool = False

    def __post_init__(self) -> None:
        vars(self).update(
            size=_integers("Crop's size", self.size, least=1),
            padding=_integers("Crop's padding", self.padding, least=0),
            fill=_per_channel("Crop's fill", self.fill),
            padding_mode=checks.choice("padding_mode", self.padding_mode, "constant", "reflect"),
            center=checks.flag("center", self.center),
        )

    def extent(self, axes: int) -> tuple[int, ...]:
        """The result's size on each of this many cut axes."""
        if len(self.size) not in (1, axes) or len(self.padding) not in (1, axes, 2 * axes):
            raise ValueError(
                f"the input has {axes} cut axes, but crop has size {self.size} and padding "
                f"{self.padding}; give one value, or one for each axis, or check layout="
            )
        return self.size * (axes // len(self.size))

    def sides(self, axes: int) -> np.ndarray:
        """The padding before and after each cut axis, with shape `(2, axes)`."""
        return np.resize(self.padding, (2, axes))[:, ::-1]


@dataclass(frozen=True)
class Erase:
    """torchvision's `RandomErasing`, on the cut axes of the first input. Labels do not change.

    Args:
        prob: the chance that a sample has a box erased.
        scale: the range of the box's share of the sample.
        ratio: the range of its height over its width; unused with one cut axis.
        value: a number or one a channel, in normalised units where there is a `Normalize`; or
            "random", for N(0, 1) in each element.
        after_mix: erase each mixed row, as timm's `PrefetchLoader` does, and not each sample.
    """

    prob: float = 0.5
    scale: Any = (0.02, 0.33)
    ratio: Any = (0.3, 3.3)
    value: Any = 0
    after_mix: bool = False

    def __post_init__(self) -> None:
        value = self.value
        if isinstance(value, str):
            checks.choice("Erase's value, if not a number,", value, "random")
        vars(self).update(
            prob=checks.number("Erase's prob", self.prob, most=1),
            scale=_range("Erase's scale", self.scale, most=1),
            ratio=_range("Erase's ratio", self.ratio, most=math.inf),
            value=value if isinstance(value, str) else _per_channel("Erase's value", value),
            after_mix=checks.flag("after_mix", self.after_mix),
        )
        if self.ratio[0] == 0:
            raise ValueError(f"Erase's ratio must be above 0, got {self.ratio}")


@dataclass(frozen=True)
class Objects:
    """A rule for `fields`: each sample has a dict of "boxes", "masks" or "keypoints", and more.

    They follow their pixels, and come back in the form that they came in. "objects" is this rule
    with its defaults.

    Args:
        format: of the boxes: "xyxy", "xywh" or "cxcywh". torchvision's `BoundingBoxes` need none.
        relative: boxes and key points are shares of the image's width and height.
        min_visible: an object is dropped unless this share of it shows, or of the result if that
            is smaller.
        pairs: the numbers of the left and right key points that a mirror swaps; () if none do.
        keep: the keys of arrays that have a row for each object, and no coordinates.
    """

    format: str = "xyxy"
    relative: bool = False
    min_visible: float = 0.25
    pairs: Any = None
    keep: Any = ()

    def __post_init__(self) -> None:
        name = str(getattr(self.format, "name", self.format)).lower()
        vars(self).update(
            format=checks.choice("Objects' format", name, "xyxy", "xywh", "cxcywh"),
            relative=checks.flag("relative", self.relative),
            min_visible=checks.number("min_visible", self.min_visible, most=1),
            pairs=None if self.pairs is None else _pairs(self.pairs),
            keep=(self.keep,) if isinstance(self.keep, str) else tuple(self.keep),
        )


def _pairs(given: Any) -> tuple[tuple[int, ...], ...]:
    pairs = tuple(_integers("each key point", list(np.ravel(pair)), least=0) for pair in given)
    points = [point for pair in pairs for point in pair]
    if any(len(pair) != 2 for pair in pairs) or len(set(points)) < len(points):
        raise ValueError(
            f"pairs must be pairs of distinct key points, as in [(1, 2), (3, 4)], got {given!r:.80}"
        )
    return pairs


def _integers(name: str, values: Any, least: int) -> tuple[int, ...]:
    values = values if isinstance(values, tuple | list) and values else [values]
    return tuple(checks.integer(name, value, least, MOST_SIDE) for value in values)


def _range(name: str, values: Any, most: float) -> tuple[float, ...]:
    is_pair = isinstance(values, tuple | list) and len(values) == 2
    bounds = tuple(checks.number(name, value, most) for value in values) if is_pair else ()
    if not bounds or bounds[0] > bounds[1]:
        raise ValueError(f"{name} must be (least, most), got {values!r}")
    return bounds
