"""How the view options apply to one input."""

import numpy as np

from ...arrays import FLOATS, ITEMSIZE, Spec
from ...backends.descriptions import View
from ...options import Options
from ...options import layout as layouts
from ...plan.views import letter_bits
from ...transforms import MOST_SIDE


def shape_of(options: Options, shape: tuple[int, ...], cut: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of a batch's views."""
    if options.crop is None:
        return shape
    if not all(0 < shape[axis] <= MOST_SIDE for axis in cut):
        raise ValueError(f"crop needs 1 to {MOST_SIDE} elements on each cut axis, got {shape}")
    sizes = dict(zip(cut, options.crop.extent(len(cut)), strict=True))
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def view_of(options: Options, spec: Spec, letters: str, is_first: bool) -> View | None:
    """Only the first input is erased. A later one may lack a mirrored axis."""
    crop, mirror, erase = options.crop, options.mirror or "", options.erase if is_first else None
    if not (crop or mirror or erase):
        return None
    if is_first and not set(mirror) <= set(letters):
        raise ValueError(
            f"mirror={mirror!r} names an axis that the layout {letters!r} lacks; check layout="
        )
    channel = layouts.channel_axis(letters)
    channels = 1 if channel is None else spec.shape[channel]
    bits = tuple(letter_bits(letter) if letter in mirror else 0 for letter in letters)
    reflects = crop is not None and crop.padding_mode == "reflect"
    is_ignored = crop is not None and crop.fill == (options.ignore_index,)
    name = "ignore_index, which pads masks," if is_ignored else "Crop's fill"
    fill = _values(name, crop.fill if crop else (0,), spec.dtype, channels)
    if "C" in mirror and len(fill) > 1:
        raise ValueError(f"mirror={mirror!r} swaps channels; give Crop one fill for all of them")
    if erase is None:
        return View(bits, channel, bool(crop), reflects, fill)

    dtype = "float32" if options.normalize or spec.dtype in FLOATS else spec.dtype
    erased = None
    if erase.value != "random":
        erased = _values("Erase's value", erase.value, dtype, channels).astype(np.float32)
    elif dtype not in FLOATS:
        raise ValueError(
            f"Erase's value 'random' is N(0, 1), which {dtype} cannot hold; pass normalize=, or "
            "float pixels"
        )
    return View(
        bits, channel, bool(crop), reflects, fill, "after" if erase.after_mix else "before", erased
    )


def _values(name: str, values: tuple[float, ...], dtype: str, channels: int) -> np.ndarray:
    if len(values) not in (1, channels):
        raise ValueError(
            f"the input has {channels} channel(s), but {name} is {values}; give one value or one "
            "a channel, or check layout="
        )
    given = np.array(values if len(set(values)) > 1 else values[:1])
    with np.errstate(all="ignore"):
        narrow = given.astype(np.float32) if dtype in FLOATS and ITEMSIZE[dtype] < 8 else given
        stored = narrow if dtype == "bfloat16" else narrow.astype(dtype)
    if not (np.isfinite(stored) if dtype in FLOATS else stored == given).all():
        raise ValueError(
            f"{name} is {values}, which {dtype} cannot hold; give it in those units, or convert "
            "the array"
        )
    return stored
