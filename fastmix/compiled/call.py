"""A mixer's call as torch.compile traces it: two custom operators, and no graph break."""

from typing import Any

import torch

from ..batch import shorthand
from ..batch.schema import Schema
from . import operators


def call(mix: Any, inputs: Any, labels: Any, other: Any, index: Any, inplace: bool) -> Any:
    """The result; or None if an argument is no plain tensor, and so cannot enter the graph."""
    has_labels = mix.fields is None and labels is not None
    if mix.fields is None and (isinstance(inputs, list) or (has_labels and not _is_plain(labels))):
        return None  # Only the eager call tells a list of batches from one of samples.
    fields, root, is_bare, leaves = shorthand.parts_of_call(mix.fields, inputs, labels)
    schema = Schema(fields, root, is_bare)
    mixed = [leaf for leaf, field in enumerate(fields) if field.rule.is_mixed]
    tensors = [leaves[leaf] for leaf in mixed]
    if other is not None:
        theirs = schema.leaves(other, "other")
        tensors += [theirs[leaf] for leaf in mixed]
    if not all([_is_plain(x) for x in tensors]):
        return None
    if index is not None and (len(mixed) < len(fields) or not _is_plain(index)):
        return None

    # Only the weights of a pair have a shape that depends on the rates.
    cuts = mix.targets == "pair" and mix.cutmix_alpha > 0
    key = operators.step(operators.STEPS, torch.as_tensor(mix.number, device="cpu"))
    results = operators.mix(
        tensors, index, key, mix.handle, has_labels, other is not None, cuts, inplace
    )
    for number, leaf in enumerate(mixed):
        rule = fields[leaf].rule
        count = 3 if mix.targets == "pair" and rule.gives_pair else 1
        parts, results = results[:count], results[count:]
        # Autograd takes every result of an operator to depend on all its inputs.
        tracked = any([x.requires_grad for x in tensors[number :: len(mixed)]])
        parts = [x if tracked and n < 2 else x.detach() for n, x in enumerate(parts)]
        if inplace and rule.is_dense:
            parts = [leaves[leaf].copy_(parts[0])]
        leaves[leaf] = parts[0] if count == 1 else tuple(parts)
    return schema.rebuild(leaves)


def _is_plain(value: Any) -> bool:
    return type(value) is torch.Tensor or type(value) is torch.nn.Parameter
