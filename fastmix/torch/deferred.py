"""A batch that a worker has stacked and drawn a plan for, and that the training process mixes."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch

from ..batch.program import check_batch
from ..batch.schema import Schema
from ..compat import eager
from ..draw.rates import Rates
from ..options import Options, for_programs
from ..plan.data import PlanData
from ..plan.public import with_plan
from .tensors import each_tensor


class Drawn(NamedTuple):
    """A plan that was drawn for one batch, with the arguments that `check_batch` takes for that."""

    options: Options
    schema: Schema
    rates: Rates
    sizes: Any
    plan: PlanData

    @eager
    def mix(self, leaves: list[Any]) -> Any:
        options = for_programs(self.options)  # Which may have come from another process.
        program, arrays = check_batch(options, self.schema, leaves, self.rates, sizes=self.sizes)
        mixed = self.schema.rebuild(program.run(self.plan, arrays))
        return with_plan(self.schema, mixed, self.plan) if options.return_plan else mixed


class DeferredBatch:
    """Uploads and mixes once, when it is first unpacked or indexed, or `to` is called.

    It is no Sequence or Mapping on purpose: frameworks rebuild those item by item.
    """

    def __init__(self, record: Any, drawn: Drawn, device: Any) -> None:
        self._record, self._device = record, device
        self._drawn: Drawn | None = drawn

    def _mixed(self) -> Any:
        return self._record if self._drawn is None else self.to(self._device)

    def to(self, device: Any, non_blocking: bool = True) -> Any:
        """The mixed batch on `device`, as the list or dict that a collate function returns."""
        # Only for CUDA does torch keep a copy's source alive, and its result unread, until it ends.
        non_blocking = non_blocking and torch.device(device).type == "cuda"
        move = partial(each_tensor, lambda tensor: tensor.to(device, non_blocking=non_blocking))
        if self._drawn is None:
            return move(self._record)
        schema, leaves = self._drawn.schema, []
        for field, leaf in zip(schema.fields, schema.leaves(self._record), strict=True):
            # The worker has checked the arrays, so none of them need stay.
            leaves.append(
                leaf if field.rule.stays_on_host and not field.rule.is_array else move(leaf)
            )
        self._record, self._drawn = self._drawn.mix(leaves), None
        return self._record

    def pin_memory(self) -> "DeferredBatch":
        if self._drawn is not None:
            self._record = each_tensor(torch.Tensor.pin_memory, self._record)
        return self

    def __len__(self) -> int:
        return len(self._record) + (self._drawn is not None and self._drawn.options.return_plan)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._mixed())

    def __getitem__(self, key: Any) -> Any:
        return self._mixed()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._mixed()[key] = value

    def __getattr__(self, name: str) -> Any:
        """A dict's `keys`, `items` and the like, or a named tuple's fields."""
        if name.startswith("_") or not hasattr(self._record, name):
            raise AttributeError(f"the batch has no attribute {name!r}")
        return getattr(self._mixed(), name)
