"""Check inputs, and work out the job for each."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from . import layout as layouts
from .arrays import FLOATS, ITEMSIZE, Array, Spec, describe
from .arrays.strides import memory_order, overlaps_itself
from .jobs import InputJob
from .normalize import Normalize

BLENDED = ("uint8", "int8", "uint16", "int16", *FLOATS)
MOST_SAMPLES = 2**29  # A walk takes two 32-bit steps a sample.


def check_blendable(spec: Spec, name: str) -> None:
    if spec.is_a("Mask", "BoundingBoxes", "KeyPoints", "MaskedArray"):
        raise TypeError(
            f"{name} is a {spec.cls.__name__}, which is not blended as numbers; "
            "pass plain values, or for masks use plan.paste or plan.pair"
        )
    if spec.dtype not in BLENDED:
        raise TypeError(
            f"{name} has dtype {spec.dtype}, which is not blended as numbers; convert it to one of "
            f"{', '.join(BLENDED)}. For token ids mix their embeddings, and for masks use "
            "plan.paste or plan.pair"
        )


def check_alike(spec: Spec, other: Spec, name: str) -> None:
    """The second batch must match the first."""
    check_blendable(other, f"other's {name}")
    mine, theirs = (f"{s.kind.name} {s.dtype} {s.shape} on {s.device}" for s in (spec, other))
    if mine != theirs:
        raise ValueError(f"other must be like {name}, {mine}, got {theirs}; convert or trim it")


def make_job(
    spec: Spec,
    name: str,
    layout: str | None,
    *,
    cuts: bool,
    normalize: Normalize | None = None,
    second: bool = False,
    inplace: bool = False,
    contiguous: bool = False,
) -> InputJob:
    if not spec.shape:
        raise ValueError(f"{name} must have a batch axis, got a scalar; stack the samples")
    if spec.shape[0] > MOST_SAMPLES:
        raise ValueError(f"a batch has at most {MOST_SAMPLES} samples, got {spec.shape[0]}")
    if inplace:
        _check_writable(spec, name, normalize)
    letters = layouts.resolve(layout, spec.shape, name) if cuts or normalize else ""
    cut = layouts.cut_axes(letters) if cuts else ()
    axes = tuple(range(len(spec.shape)))
    if normalize is None and contiguous and memory_order(spec) != axes:
        # A change of layout is a normalisation that leaves the values as they are.
        one, zero = (np.full(spec.shape[1], value, np.float32) for value in (1.0, -0.0))
        return InputJob(spec, axes, axes, spec.dtype, cut, second, False, 1, one, zero)
    if normalize is None:
        return InputJob(spec, memory_order(spec), axes, spec.dtype, cut, second, inplace)

    if not spec.kind.has_dtype(normalize.dtype):
        raise TypeError(
            f"normalize asks for {normalize.dtype}, which {spec.kind.name} arrays lack; "
            "pass a torch tensor, or ask for float16"
        )
    channel = layouts.channel_axis(letters)
    scale, shift = normalize.constants(spec.dtype, spec.shape[channel] if channel else 1)
    order = axes
    if channel is not None:
        rest = [axis for axis in axes[1:] if axis != channel]
        axes = (0, channel, *rest)
        order = (0, *rest, channel) if normalize.channels_last else axes
    return InputJob(spec, order, axes, normalize.dtype, cut, second, False, channel, scale, shift)


def _check_writable(spec: Spec, name: str, normalize: Normalize | None) -> None:
    reason = ""
    if normalize is not None:
        reason = "normalize changes its dtype and layout"
    elif spec.requires_grad:
        reason = "it requires grad"
    elif not spec.writable:
        reason = "it is read-only"
    elif overlaps_itself(spec):
        reason = f"its elements share memory (shape {spec.shape}, strides {spec.strides} bytes)"
    if reason:
        raise ValueError(f"{name} cannot be mixed in place: {reason}; drop inplace=True")


def check_apart(written: Sequence[Array], read: Sequence[Array]) -> None:
    """Refuse to write in place over memory that another argument of the call uses."""
    footprints = [_footprint(array) for array in (*written, *read)]
    for index, (device, mine) in enumerate(footprints[: len(written)]):
        for other_device, theirs in footprints[index + 1 :]:
            if device == other_device and np.shares_memory(mine, theirs):
                raise ValueError(
                    f"input {index} cannot be mixed in place: it shares memory with another "
                    "input, the labels or other; drop inplace=True"
                )


def _footprint(array: Array) -> tuple[str, np.ndarray]:
    """A NumPy array with the same addresses, never read, for NumPy's exact overlap test."""
    spec = describe(array, "an input")
    interface = {
        "version": 3,
        "data": (spec.kind.address(array) or 1, True),
        "typestr": f"|V{ITEMSIZE[spec.dtype]}",
        "shape": spec.shape,
        "strides": spec.strides,
    }
    return spec.device, np.asarray(SimpleNamespace(__array_interface__=interface))


def unlike_samples(index: int, found: object, first: object) -> ValueError:
    return ValueError(
        f"sample {index} is {found}, but sample 0 is {first}; "
        "resize, pad or convert all samples to one shape and dtype before mixing"
    )
