"""Which layout each input and mask has."""

from collections.abc import Sequence
from typing import Any

from ..arrays import Spec
from ..options import Options, layout
from ..plan.data import Frame
from . import shorthand
from .rules.inputs import axes_of
from .rules.view import shape_of
from .schema import Schema


def given_layouts(options: Options, schema: Schema) -> dict[int, str | None]:
    """By the number of the field, as far as the options alone tell."""
    paths = [schema.fields[leaf].path if options.fields else () for leaf in schema.dense]
    return dict(zip(schema.dense, layout.for_each(options.layout, paths), strict=True))


def first_layout(options: Options) -> str | None:
    """The first input's, before any batch has come."""
    if options.fields is not None:
        schema = shorthand.of_fields(options.fields)
        return given_layouts(options, schema)[schema.first]
    given = options.layout if isinstance(options.layout, tuple) else (options.layout,)
    return layout.for_each(given[0] if given else None, [()])[0]


def layouts_of(
    options: Options, schema: Schema, specs: Sequence[Any], needs_axes: bool
) -> dict[int, str | None]:
    """A later field with one axis fewer lacks C. `specs` need only have a `shape`."""
    layouts = given_layouts(options, schema)
    without_channels = (layouts[schema.first] or "NCHW").replace("C", "")
    first_has_channels = len(specs[schema.first].shape) > len(without_channels)
    is_shared = not isinstance(options.layout, tuple | dict)
    for leaf, given in layouts.items():
        lacks_channels = first_has_channels and len(specs[leaf].shape) == len(without_channels)
        if lacks_channels and (is_shared or given is None) and (needs_axes or options.has_views):
            layouts[leaf] = without_channels
        elif given is None and _is_channels_last(specs[leaf]):
            layouts[leaf] = "NCHW"
    return layouts


def _is_channels_last(spec: Any) -> bool:
    """Whether it is a tensor in torch's memory format of that name, whose shape is NCHW."""
    if not isinstance(spec, Spec) or spec.kind.name != "torch" or len(spec.strides) != 4:
        return False
    _, channel, height, width = spec.strides
    return 0 < channel < width <= height


def frame_of(options: Options, shape: tuple[int, ...], cuts: bool) -> Frame:
    """For a batch of which only the first input's shape is known."""
    cut: tuple[int, ...] = ()
    given = first_layout(options)
    if cuts or options.has_views:
        _, cut = axes_of(options, shape, "the batch", given, True, cuts)
    cropped = shape_of(options, shape, cut)
    return Frame(shape[0], tuple(cropped[axis] for axis in cut), tuple(shape[axis] for axis in cut))
