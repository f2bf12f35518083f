"""DALI's layouts, which are of one sample, and call time F in a video and t in a spectrogram."""

from collections.abc import Sequence
from typing import Any

from ..arrays import Array
from ..options import Options, for_programs
from .layouts import layouts_of
from .schema import Schema

_FROM_DALI = str.maketrans("Fft", "TFT")
_TO_IMAGE, _TO_SIGNAL = str.maketrans("T", "F"), str.maketrans("FT", "ft")


def options_for(
    options: Options, schema: Schema, leaves: Sequence[Any], own: dict[int, str], cuts: bool
) -> tuple[Options, str | None]:
    """Options with DALI's `own` layout for each field that has one; and the first input's."""
    layouts = layouts_of(options, schema, leaves, cuts)
    if cuts or options.has_views or options.normalize:
        layouts |= {leaf: "N" + own[leaf].translate(_FROM_DALI) for leaf in own if own[leaf]}
    return for_programs(options, layout=tuple(layouts.values())), layouts[schema.first]


def normalized(options: Options, layout: str | None) -> str | None:
    """What `normalize` makes of a batch's layout. With no strides, `channels_last` shows in it."""
    if options.normalize is None:
        return None
    letters = (layout or "NCHW")[1:]
    rest, channel = letters.replace("C", ""), "C" * ("C" in letters)
    letters = rest + channel if options.normalize.channels_last else channel + rest
    return letters.translate(_TO_IMAGE if "H" in letters else _TO_SIGNAL)


def as_it_lies(options: Options, first: Array, letters: str | None) -> Array:
    """The first input's result, with its axes in the order of its memory."""
    if options.normalize and options.normalize.channels_last and "C" in (letters or ""):
        return first.transpose(0, *range(2, first.ndim), 1)
    return first
