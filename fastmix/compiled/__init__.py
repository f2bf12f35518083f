"""A mixer's call as torch.compile traces it: two custom operators, and no graph break."""

from typing import Any

import torch

from ..fields.containers import flatten, flatten_like, unflatten
from ..fields.leaves import walk_fields
from ..rules import gives_pair
from . import operators


def call(mix: Any, inputs: Any, labels: Any, other: Any, index: Any, inplace: bool) -> Any:
    """The result; or None if an argument is no plain tensor, and so cannot enter the graph."""
    batch = inputs if labels is None else (inputs, labels)
    if mix.fields is not None:
        leaves, structure, rules = walk_fields(mix.fields, batch)
    elif isinstance(inputs, list) or not (labels is None or _is_plain(labels)):
        return None  # Only the eager call tells a list of batches from one of samples.
    else:
        leaves, structure = flatten(batch)
        rules = ("inputs",) * (len(leaves) - 1) + ("inputs" if labels is None else "labels",)
    mixed = [leaf for leaf, rule in enumerate(rules) if rule != "keep"]
    tensors = [leaves[leaf] for leaf in mixed]
    if other is not None:
        theirs = flatten_like(structure, other, "other")
        tensors += [theirs[leaf] for leaf in mixed]
    picks_kept = index is not None and "keep" in rules
    if picks_kept or not all([_is_plain(x) for x in tensors + [index] * (index is not None)]):
        return None

    # Only the weights of a pair have a shape that depends on the rates.
    cuts = mix.targets == "pair" and mix.cutmix_alpha > 0
    key = operators.step(operators.STEPS, torch.as_tensor(mix.number, device="cpu"))
    form = mix.handle, labels is not None, other is not None, cuts, inplace
    results = operators.mix(tensors, index, key, *form)
    for number, leaf in enumerate(mixed):
        count = 3 if mix.targets == "pair" and gives_pair(rules[leaf]) else 1
        parts, results = results[:count], results[count:]
        # Autograd takes every result of an operator to depend on all its inputs.
        tracked = any([x.requires_grad for x in tensors[number :: len(mixed)]])
        parts = [x if tracked and n < 2 else x.detach() for n, x in enumerate(parts)]
        if inplace and rules[leaf] in ("inputs", "input", "mask"):
            parts = [leaves[leaf].copy_(parts[0])]
        leaves[leaf] = parts[0] if count == 1 else tuple(parts)
    return unflatten(structure, iter(leaves))


def _is_plain(value: Any) -> bool:
    return type(value) is torch.Tensor or type(value) is torch.nn.Parameter
