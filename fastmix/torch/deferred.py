"""A batch that a worker has stacked and drawn a plan for, and that the training process mixes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from ..call import mix_batch
from ..options import Options
from ..plan import Plan
from .fields import Fields, each_tensor


class DeferredBatch:
    """Uploads and mixes once, when it is first unpacked or indexed, or `to` is called.

    It is no Sequence or Mapping on purpose: frameworks rebuild those item by item.
    """

    def __init__(
        self, record: Any, fields: Fields, options: Options, plan: Plan, device: torch.device
    ) -> None:
        self._record, self._fields, self._options, self._device = record, fields, options, device
        self._plan: Plan | None = plan

    def _mixed(self) -> Any:
        return self._record if self._plan is None else self.to(self._device)

    def to(self, device: Any, non_blocking: bool = True) -> Any:
        """The mixed batch on `device`, as the list or dict that a collate function returns."""
        device = torch.device(device)
        wait = device.type == "cpu"  # A download that is not waited for would be read too early.
        record = each_tensor(lambda t: t.to(device, non_blocking=not wait), self._record)
        if self._plan is not None:
            mixed = mix_batch(self._options, self._plan, *self._fields.take(record))
            record = self._record = self._fields.put(record, mixed)
            self._plan = None
        return record

    def pin_memory(self) -> DeferredBatch:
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
