"""Crop samples of unequal sizes, such as audio clips, while they are stacked."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import torch

from .. import checks
from ..arrays import Array, Kind, describe
from ..arrays.gather import as_tensor
from ..arrays.strides import dense_allocator
from ..batch.layouts import frame_of, layouts_of
from ..batch.rules import MaskRule, inputs, length, view
from ..batch.schema import Schema
from ..draw.views import draw as draw_views
from ..mixup import Mixup
from ..options import Options, for_programs
from ..plan.views import Views, reflected


class Cropped(NamedTuple):
    """What the rest of a step needs, once its samples have been cropped."""

    options: Options  # With no crop among them, backends ignore the views' starts. Objects do not.
    views: Views
    sizes: np.ndarray  # That the samples had.
    rng: np.random.Generator  # The step's, which has drawn the views.


def crop(mix: Mixup, schema: Schema, leaves: list[Any], result: Kind) -> Cropped:
    """Replace each input's and mask's list of samples by their batch of windows."""
    first = schema.first
    specs: list[Any] = [None] * len(leaves)
    for leaf in schema.dense:
        spec = describe(leaves[leaf][0], "each sample")
        specs[leaf] = replace(spec, shape=(len(leaves[leaf]), *spec.shape))
    layouts = layouts_of(mix, schema, specs, True)
    sizes = _source_sizes(mix, leaves[first], layouts[first])
    for leaf in schema.dense:
        own = sizes if leaf == first else _source_sizes(mix, leaves[leaf], layouts[leaf])
        if not np.array_equal(own, sizes):
            raise ValueError(
                f"fields share one crop, but one has the sizes {own.tolist()!r:.80} and "
                f"the input {sizes.tolist()!r:.80}; "
                "fields of other resolutions need samples of one size, so crop in the dataset"
            )
    lengths = None
    if schema.lengths:
        length.check_crop(mix.crop)
        lengths = np.min([np.ravel(leaves[leaf]) for leaf in schema.lengths], axis=0)
    frame = frame_of(mix, (len(leaves[first]), *leaves[first][0].shape), True)
    rng = mix.stream.advance()
    views = draw_views(mix, rng, frame, sizes, lengths)
    for leaf, layout in layouts.items():
        is_mask, is_first = schema.fields[leaf].rule is MaskRule, leaf == first
        options = inputs.options_of(mix, specs[leaf], is_mask, is_first, Fraction(1))
        leaves[leaf] = _windows(options, leaves[leaf], layout, is_first, views.start, result)
    padded = {"ignore_index": None} if mix.num_classes is None and mix.fields is None else {}
    return Cropped(for_programs(mix, crop=None, **padded), views, sizes, rng)


def _source_sizes(options: Options, samples: Sequence[Array], layout: str | None) -> np.ndarray:
    """Each sample's sizes on the cut axes. On the others the samples must agree."""
    specs = [describe(sample, "each sample") for sample in samples]
    _, cut = inputs.axes_of(options, (1, *specs[0].shape), "each sample", layout, True, True)
    shapes = [(1, *spec.shape) for spec in specs]
    shown = [tuple("any" if i in cut else n for i, n in enumerate(s))[1:] for s in shapes]
    checks.samples_alike([f"{s.dtype} {shape}" for s, shape in zip(specs, shown, strict=True)])
    sizes = np.array(shapes)[:, cut]
    if not sizes.all():
        raise ValueError(f"sample {sizes.min(axis=1).argmin()} is empty, and cannot be cropped")
    return sizes


def _windows(
    options: Options,
    samples: Sequence[Array],
    layout: str | None,
    is_first: bool,
    starts: np.ndarray,
    result: Kind,
) -> Array:
    """The batch of each sample's window."""
    tensors = [as_tensor(sample) for sample in samples]
    spec = describe(tensors[0][None])
    letters, cut = inputs.axes_of(options, spec.shape, "each sample", layout, is_first, True)
    shape = len(tensors), *view.shape_of(options, spec.shape, cut)[1:]
    seen: Any = view.view_of(options, spec, letters, is_first)
    fill = torch.from_numpy(seen.fill).to(tensors[0].device, tensors[0].dtype)
    fill = fill.reshape([-1 if axis == seen.channel else 1 for axis in range(1, len(shape))])
    batch = dense_allocator(spec, shape, spec.dtype, None if spec.requires_grad else result)()
    for row, (tensor, start) in enumerate(zip(tensors, starts.tolist(), strict=True)):
        place = [slice(None)] * tensor.ndim
        for axis, first in zip(cut, start, strict=True):
            size, length = tensor.shape[axis - 1], shape[axis]
            low, high = min(max(first, 0), size), max(min(first + length, size), 0)
            if seen.reflects and high - low < length:
                positions = reflected(np.arange(first, first + length), size)
                tensor = tensor.index_select(axis - 1, torch.from_numpy(positions).to(spec.device))
            else:
                tensor = tensor.narrow(axis - 1, low, high - low)
                place[axis - 1] = slice(low - first, high - first) if low < high else slice(0)
        if tensor.shape != shape[1:]:
            batch[row] = fill
        batch[row][tuple(place)] = tensor
    return result.like(batch, samples[0])
