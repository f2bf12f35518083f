"""The normalisation that is fused into the mix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import checks

_FULL_SCALE = {"uint8": 255, "uint16": 65535}


@dataclass(frozen=True)
class Normalize:
    """`(x - mean) / std` for each channel of the first input, after mixing.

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
        """For each channel, the float32 scale and shift of `m * scale + shift`."""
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
