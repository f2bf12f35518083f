"""The shapes, dtypes and strides of a call's results, which a compiler must know beforehand."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ..arrays import Spec
from ..arrays.torch import TORCH
from ..backends.descriptions import Input, Labels
from ..batch.form import bind_rules
from ..batch.rules import LabelRule
from ..batch.schema import Schema
from ..compat.torch import example_size
from ..options import Options, for_programs


class Form(NamedTuple):
    sizes: Sequence[Any]  # Which may be symbols.
    dtype: torch.dtype
    order: Sequence[int] | None = None  # Of the axes in memory, if it is not contiguous.

    def empty(self, device: torch.device) -> torch.Tensor:
        order = self.order or range(len(self.sizes))
        return torch.empty_permuted(self.sizes, list(order), dtype=self.dtype, device=device)


def of_results(
    options: Options, schema: Schema, leaves: list[Any], index: Any, cuts: bool, inplace: bool
) -> tuple[list[Form], torch.device]:
    """A leaf that is kept is None, and has no result."""
    options = for_programs(options, backend="reference")  # Which compiles nothing.
    specs = tuple(map(_example, leaves))
    rules = bind_rules(options, schema, specs, None, _example(index), cuts, inplace)

    forms, first, lead = [], rules[schema.first].field, leaves[schema.first]
    for rule, x in zip(rules, leaves, strict=True):
        if x is None:
            continue
        sizes = [(x if index is None else index).shape[0], *x.shape[1:]]
        if rule.is_dense:
            cropped = zip(rule.field.cut, first.cut, strict=False) if options.crop else ()
            for axis, first_axis in cropped:  # The crop, at this field's resolution.
                sizes[axis] = first.shape[first_axis] * sizes[axis] // lead.shape[first_axis]
            forms += _of_dense(rule.field, sizes, rule.gives_pair and options.targets == "pair")
        elif isinstance(rule, LabelRule):
            forms += _of_labels(rule.field, sizes, x.dtype)
        else:
            forms.append(Form(sizes, x.dtype))
    return forms, lead.device


def _example(x: Any) -> Spec | None:
    if x is None:
        return None
    shape = tuple(map(example_size, x.shape))
    strides = tuple(example_size(stride) * x.dtype.itemsize for stride in x.stride())
    dtype, tracked = str(x.dtype).removeprefix("torch."), x.requires_grad
    return Spec(TORCH, torch.Tensor, dtype, shape, strides, str(x.device), True, tracked)


def _of_dense(field: Input, sizes: list[Any], is_pair: bool) -> list[Form]:
    order = [field.axes.index(axis) for axis in field.order]
    form = Form([sizes[axis] for axis in field.axes], getattr(torch, field.dtype), order)
    return [form, form, _weights(sizes, field.cut or range(len(sizes)))] if is_pair else [form]


def _of_labels(field: Labels, sizes: list[Any], dtype: torch.dtype) -> list[Form]:
    if field.ids or len(sizes) != len(field.shape):
        sizes, dtype = [sizes[0], *field.shape[1:]], torch.int64
    form = Form(sizes, torch.float32 if field.rows else dtype)
    if field.mode != "pair":
        return [form]
    return [form, form, _weights(sizes, field.cut) if field.cut else Form(sizes[:1], torch.float32)]


def _weights(sizes: list[Any], cut: Sequence[int]) -> Form:
    return Form([n if axis in (0, *cut) else 1 for axis, n in enumerate(sizes)], torch.float32)
