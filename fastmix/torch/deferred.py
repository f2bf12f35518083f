"""A batch that a worker has stacked and drawn a plan for, and that the training process mixes."""

from collections.abc import Iterator
from typing import Any

import torch

from ..compat import eager
from ..fields.selection import Selection
from ..options import Options, for_programs
from ..plan import PlanData
from ..program import apply_plan
from .tensors import each_tensor


class DeferredBatch:
    """Uploads and mixes once, when it is first unpacked or indexed, or `to` is called.

    It is no Sequence or Mapping on purpose: frameworks rebuild those item by item.
    """

    def __init__(
        self, record: Any, selection: Selection, options: Options, plan: PlanData, device: Any
    ) -> None:
        self._record, self._selection, self._device = record, selection, device
        self._options = options
        self._plan: PlanData | None = plan

    def _mixed(self) -> Any:
        return self._record if self._plan is None else self.to(self._device)

    @eager
    def to(self, device: Any, non_blocking: bool = True) -> Any:
        """The mixed batch on `device`, as the list or dict that a collate function returns."""
        # Only for CUDA does torch keep a copy's source alive, and its result unread, until it ends.
        non_blocking = non_blocking and torch.device(device).type == "cuda"
        record = each_tensor(lambda t: t.to(device, non_blocking=non_blocking), self._record)
        if self._plan is not None:
            fields = {key: record[key] for key in self._selection.keys(record)}
            x, y = self._selection.take(fields)
            mixed = apply_plan(for_programs(self._options), self._plan, x, y)
            record = self._record = self._selection.put(type(record), fields, mixed)
            self._plan = None
        return record

    def pin_memory(self) -> "DeferredBatch":
        if self._plan is not None:
            self._record = each_tensor(torch.Tensor.pin_memory, self._record)
        return self

    def __len__(self) -> int:
        return len(self._record)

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
