"""Crop samples of unequal sizes, such as audio clips, while they are stacked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .. import checks
from ..arrays import Array, Kind, describe
from ..arrays.gather import as_tensor
from ..arrays.strides import dense_allocator
from ..draw import draw
from ..draw.views import draw as draw_views
from ..fields import inputs, view
from ..layout import for_each
from ..mixup import Mixup
from ..options import Options, for_programs
from ..plan import PlanData
from ..transforms import Crop
from ..views import reflected


def crop(
    mix: Mixup, columns: Sequence[Sequence[Array]], result: Kind
) -> tuple[list[Array], Options, PlanData]:
    """Each input's batch of windows, and the options and plan that do the rest to those."""
    assert mix.crop is not None
    shapes = [(len(column), *column[0].shape) for column in columns]
    layouts = for_each(mix.layout, shapes, True)
    sizes = [_source_sizes(mix, *pair) for pair in zip(columns, layouts, strict=True)]
    for index, theirs in enumerate(sizes):
        if not np.array_equal(theirs, sizes[0]):
            raise ValueError(
                f"inputs share one crop, but input {index} has the sizes {theirs.tolist()!r:.80} "
                f"and input 0 has {sizes[0].tolist()!r:.80}; resize them to match"
            )
    frame, rng = inputs.frame_of(mix, shapes[0], True), mix.stream.advance()
    views = draw_views(mix, rng, frame, sizes[0])
    batches = [
        _windows(mix, column, layout, index == 0, views.start, result)
        for index, (column, layout) in enumerate(zip(columns, layouts, strict=True))
    ]
    views.start[:] = 0
    whole = Crop(frame.extent)
    views = replace(views, source=frame.extent, crop=whole)
    plan = draw(mix, mix.stream.rates.read(), rng, frame, views)
    return batches, for_programs(mix, crop=whole), plan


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
