"""Axis letters: which axis holds the channels, and which axes CutMix cuts."""

import re
from typing import Any

from ..checks import BadValue

_MOST_COLOURS = 4
_EXAMPLES = {2: "'NT' for audio", 3: "'NCT', 'NTC' or 'NHW'", 5: "'NCTHW', 'NTHWC' or 'NCDHW'"}


def check(layout: object) -> str:
    if not (
        isinstance(layout, str)
        and re.fullmatch("N[A-Z]*", layout)
        and len(set(layout)) == len(layout)
    ):
        raise ValueError(
            "layout must be distinct capital letters, one an axis, with the batch axis N first "
            f"(such as 'NCHW' or 'NTHWC'), got {layout!r}"
        )
    return layout


def check_mirror(letters: object) -> str | None:
    if not (
        isinstance(letters, str)
        and re.fullmatch("[A-MO-Z]*", letters)
        and len(set(letters)) == len(letters)
    ):
        raise ValueError(
            f"mirror must be distinct axis letters but N, such as 'W', got {letters!r}"
        )
    return letters or None


def for_each(layout: Any, paths: list[tuple[Any, ...]]) -> list[str | None]:
    """The given layout of each input or mask. `paths` are theirs in `fields`, or else empty."""
    if isinstance(layout, dict):
        names = [path[0] for path in paths if path]
        if stray := [key for key in layout if key not in names]:
            raise ValueError(
                f"layout names {stray}, but the inputs and masks in fields= are {names}; "
                "without fields=, give a tuple of layouts"
            )
        return [layout.get(name) for name in names] or [None] * len(paths)
    if not isinstance(layout, tuple):
        return [layout] * len(paths)
    if len(layout) != len(paths):
        raise ValueError(
            f"layout={layout} is for {len(layout)} input(s), but {len(paths)} came; "
            "give one layout for all, or one for each input and mask"
        )
    return list(layout)


def resolve(layout: str | None, shape: tuple[int, ...], name: str) -> str:
    """The given layout if it fits; else NCHW, but only for a shape that plainly is."""
    if layout is not None:
        if len(layout) != len(shape):
            raise ValueError(
                f"layout={layout!r} names {len(layout)} axes, but {name} has shape {shape}; "
                "give a letter for each axis, and a tuple of layouts for inputs that differ"
            )
        return layout
    if len(shape) != 4:
        example = _EXAMPLES.get(len(shape), "'NCHW'")
        raise BadValue(
            f"CutMix, views and normalize need the axes of {name}, which has shape {shape}",
            f"pass layout=, such as {example}",
            option="layout",
        )
    if shape[3] <= _MOST_COLOURS < shape[1]:
        raise BadValue(
            f"{name} has shape {shape}, which looks channels-last",
            "pass layout='NHWC', or layout='NCHW' if it is not",
            option="layout",
        )
    return "NCHW"


def cut_axes(layout: str) -> tuple[int, ...]:
    """The axes that a box spans, in the order D, H, W; T if there is none of them."""
    letters = [letter for letter in "DHW" if letter in layout] or ["T"]
    if letters[0] not in layout:
        raise ValueError(
            f"CutMix, crop and erase need D, H, W or T, but layout={layout!r} has none; name one"
        )
    return tuple(layout.index(letter) for letter in letters)


def channel_axis(layout: str) -> int | None:
    return layout.index("C") if "C" in layout else None
