"""The custom operators.

`step` takes the mixer's next step, and returns a key that holds all that the draw depends on.
`mix` and `gradients` are pure functions of that key, so a compiler may move or repeat them.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from ..arrays import describe
from ..batch import shorthand
from ..batch.containers import flatten
from ..batch.program import check_batch
from ..batch.rules import InputRule
from ..batch.schema import Schema
from ..draw import seeding
from ..draw.rates import Rates
from . import forms
from .handles import MIXERS, OPTIONS

_KEY = struct.Struct("q16s?ddd")  # The mixer's number, the generator's state, and the rates.
# `step` is declared to write this, so that no two steps are merged, swapped or dropped.
with torch.inference_mode(False):
    STEPS = torch.zeros(1, device="cpu")

_MOST_PROMISED = 256
_PROMISED: dict[Any, Any] = {}  # By the form of a call: its results on "meta", and their device.

_LIBRARY = torch.library.Library("fastmix", "DEF")
_ARGUMENTS = (
    "Tensor[] tensors, Tensor? index, Tensor key, str options, bool has_labels, bool has_other, "
    "bool cuts, bool inplace"
)
_SCHEMAS = {
    "step": "(Tensor(a!) steps, Tensor mixer) -> Tensor",
    "mix": f"({_ARGUMENTS}) -> Tensor[]",
    "gradients": f"(Tensor?[] of_results, int[] wanted, {_ARGUMENTS}) -> Tensor[]",
}
_TAGS = [
    getattr(torch.Tag, name, None) for name in ("needs_fixed_stride_order", "cudagraph_unsafe")
]


def _mixer(number: int) -> Any:
    if number not in MIXERS:
        raise RuntimeError("a compiled graph's mixer is gone; keep it until the backward pass ends")
    return MIXERS[number]


def _step(steps: torch.Tensor, mixer: torch.Tensor) -> torch.Tensor:
    number = int(mixer.item())
    stream = _mixer(number).stream
    state = seeding.state_of(stream.advance())
    key = _KEY.pack(number, state.to_bytes(16), *stream.rates.read()[:4])
    return torch.frombuffer(bytearray(key), dtype=torch.uint8).clone()  # Inductor wants it aligned.


@lru_cache(256)
def _schema(name: str, count: int, has_labels: bool) -> Schema:
    if OPTIONS[name].fields is not None:
        return shorthand.of_fields(OPTIONS[name].fields)
    inputs = tuple(range(count - has_labels))  # Any value will do for a leaf.
    return shorthand.of_call(None, inputs, 0 if has_labels else None)[0]


def _taken_apart(
    tensors: list[Any], name: str, has_labels: bool, has_other: bool
) -> tuple[Schema, list[Any], list[Any] | None]:
    """The schema, and both batches' leaves, with None for those that are kept."""
    schema, given = _schema(name, len(tensors) // (1 + has_other), has_labels), iter(tensors)

    def next_batch() -> list[Any]:
        return [next(given) if field.rule.is_mixed else None for field in schema.fields]

    return schema, next_batch(), next_batch() if has_other else None


def _results(tensors: list[Any], index: Any, key: Any, *form: Any) -> list[torch.Tensor]:
    """The eager call, from and to flat lists."""
    number, state, *values = _KEY.unpack(key.numpy())
    mix, rates = _mixer(number), Rates(*values)
    schema, leaves, other = _taken_apart(tensors, *form[:3])
    program, arrays = check_batch(mix.program_options, schema, leaves, rates, other, index)
    plan = program.draw(mix, rates, seeding.restored(int.from_bytes(state)), arrays)
    return [part for part in flatten(program.run(plan, arrays)) if part is not None]


def _promised(tensors: list[Any], index: Any, key: Any, name: str, *flags: bool) -> Any:
    has_labels, has_other, cuts, inplace = flags
    schema, leaves, _ = _taken_apart(tensors, name, has_labels, has_other)
    return forms.of_results(OPTIONS[name], schema, leaves, index, cuts, inplace)


def _mix(tensors: list[Any], index: Any, key: Any, *rest: Any) -> list[torch.Tensor]:
    tensors = [x.detach() if x.requires_grad else x for x in tensors]
    results = _results(tensors, index, key, *rest)
    form = *rest, index is not None and describe(index), *map(describe, tensors)
    if (promises := _PROMISED.get(form)) is None:
        if len(_PROMISED) >= _MOST_PROMISED:
            _PROMISED.clear()
        promised, device = _promised(tensors, index, key, *rest)
        promises = _PROMISED[form] = [
            (each.empty(torch.device("meta")), device) for each in promised
        ]
    taken = {x.untyped_storage().data_ptr() for x in tensors}  # A result must be new memory.
    return [
        _as_promised(x, like, device, taken)
        for x, (like, device) in zip(results, promises, strict=True)
    ]


def _as_promised(x: Any, wanted: Any, device: torch.device, taken: set[int]) -> torch.Tensor:
    is_alike = (x.stride(), x.dtype, x.device) == (wanted.stride(), wanted.dtype, device)
    if is_alike and not x.storage_offset() and x.untyped_storage().data_ptr() not in taken:
        return x
    return torch.empty_like(wanted, device=device).copy_(x)


def _fake_mix(*arguments: Any) -> list[torch.Tensor]:
    promised, device = _promised(*arguments)
    return [form.empty(device) for form in promised]


def _gradients(of_results: Any, wanted: Sequence[int], tensors: Any, *arguments: Any) -> Any:
    """Of the `wanted` tensors. It mixes again, and lets the eager call's autograd do the rest."""
    tensors = [x.detach().requires_grad_(number in wanted) for number, x in enumerate(tensors)]
    with torch.enable_grad():
        pairs = zip(_results(tensors, *arguments), of_results, strict=True)
        used = [(x, grad.to(x.device)) for x, grad in pairs if x.requires_grad and grad is not None]
    leaves = [tensors[number] for number in wanted]
    found: Any = [None] * len(leaves)
    if used:
        outputs, grads = zip(*used, strict=True)
        found = torch.autograd.grad(outputs, leaves, grads, allow_unused=True)
    return [
        x.new_zeros(x.shape) if grad is None else x.new_empty(x.shape).copy_(grad)
        for x, grad in zip(leaves, found, strict=True)
    ]


def _fake_gradients(of_results: Any, wanted: Sequence[int], tensors: Any, *_: Any) -> Any:
    return [tensors[number].new_empty(tensors[number].shape) for number in wanted]


def _keep_for_backward(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    """No gradient depends on an input's values, so only its form is kept."""
    tensors, index, key, *ctx.rest = inputs
    schema, _, other = _taken_apart(tensors, *ctx.rest[:3])
    are_inputs = [field.rule is InputRule for field in schema.fields if field.rule.is_mixed]
    are_inputs *= 1 if other is None else 2
    ctx.wanted = [number for number, x in enumerate(tensors) if x.requires_grad]
    ctx.forms = [(x.shape, x.dtype, x.device) for x in tensors]
    kept = [None if is_input else x for x, is_input in zip(tensors, are_inputs, strict=True)]
    ctx.save_for_backward(index, key, *kept)


def _backward(ctx: Any, of_results: list[Any]) -> tuple[Any, ...]:
    index, key, *kept = ctx.saved_tensors
    tensors = [
        torch.empty(shape, dtype=dtype, device=device) if x is None else x
        for x, (shape, dtype, device) in zip(kept, ctx.forms, strict=True)
    ]
    found = gradients(of_results, ctx.wanted, tensors, index, key, *ctx.rest)
    by_number = dict(zip(ctx.wanted, found, strict=True))
    return [by_number.get(number) for number in range(len(tensors))], *[None] * (2 + len(ctx.rest))


def _define(name: str, real: Any, fake: Any) -> Any:
    _LIBRARY.define(name + _SCHEMAS[name], tags=[tag for tag in _TAGS if tag is not None])
    _LIBRARY.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"fastmix::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.fastmix, name).default


step = _define("step", _step, lambda *_: torch.empty(_KEY.size, dtype=torch.uint8, device="cpu"))
mix = _define("mix", _mix, _fake_mix)
gradients = _define("gradients", _gradients, _fake_gradients)
torch.library.register_autograd(mix, _backward, setup_context=_keep_for_backward, lib=_LIBRARY)
# Otherwise autograd would be switched off inside it.
_LIBRARY.impl("gradients", torch.library.fallthrough_kernel, "Autograd")
