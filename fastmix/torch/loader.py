"""A wrapper that uploads and mixes the batches of any iterable."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import default_collate

from ..mixup import Mixup, check_mixer
from .collate import Collate
from .fields import Fields, each_tensor, rebuilt

# A loader with one of these tells where it is, which reading ahead would falsify.
_POSITIONS = ("state_dict", "checkpoints", "end_of_dataloader")


class Loader:
    """Yields the batches of `loader`, mixed.

    For a CUDA device, the next batch is uploaded on a side stream, in its own dtype, while the
    model works. A batch is drawn for and mixed only when it is handed out, so the mixer's state
    never runs ahead. Other attributes, such as `sampler`, are the wrapped loader's.

    Args:
        loader: any iterable of tuples, lists or dicts, or a DALI iterator.
        mix: the mixer.
        device: where the batches go; None leaves them where they are.
        inputs: the position or key of the input in a batch, or a tuple of them.
        labels: that of the labels, or None.
    """

    __slots__ = ("_device", "_fields", "_mix", "_streams", "loader")

    def __init__(
        self,
        loader: Iterable[Any],
        mix: Mixup,
        device: Any = None,
        *,
        inputs: Any = 0,
        labels: Hashable = 1,
    ) -> None:
        if isinstance(getattr(loader, "collate_fn", None), Collate):
            raise ValueError("the loader's Collate already mixes; use either it or Loader")
        if hasattr(loader, "output_map"):  # DALI names its outputs; a position picks from those.
            names = dict(enumerate(loader.output_map))
            several = isinstance(inputs, tuple | list)
            inputs = [names.get(k, k) for k in inputs] if several else names.get(inputs, inputs)
            labels = names.get(labels, labels)  # type: ignore[call-overload]
        self.loader, self._mix, self._fields = loader, check_mixer(mix), Fields(inputs, labels)
        self._device = None if device is None else torch.device(device)
        self._streams: dict[int, Any] = {}  # Kept: torch's allocator pools memory by stream.

    def __len__(self) -> int:
        return len(self.loader)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Any:
        if name in Loader.__slots__ or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.loader, name)

    def __iter__(self) -> Iterator[Any]:
        reads_ahead = not any(hasattr(self.loader, name) for name in _POSITIONS)
        batches = iter(self.loader)
        waiting: _Upload | None = None
        while True:
            if waiting is not None:
                waiting.done.synchronize()  # The loader may now reuse the memory it came from.
            try:
                upload = self._upload(next(batches))
            except Exception as error:
                if waiting is not None:
                    yield self._mixed(waiting)
                if isinstance(error, StopIteration):
                    return
                raise
            if waiting is not None:
                yield self._mixed(waiting)
            waiting = upload if reads_ahead and upload.is_own else None
            if waiting is None:
                yield self._mixed(upload)
                if upload.done is not None:
                    upload.done.synchronize()

    def _upload(self, batch: Any) -> _Upload:
        is_dali = hasattr(self.loader, "output_map")  # Which yields a record for each pipeline.
        upload = _Upload(self._device, self._streams, is_dali)
        for record in batch if is_dali else [batch]:
            moved = {
                key: upload.move(record[key], key == self._fields.labels)
                for key in self._fields.keys(record)
            }
            labels = moved.get(self._fields.labels)
            by_default = getattr(self.loader, "collate_fn", None) is default_collate
            if by_default and isinstance(labels, list) and all(map(torch.is_tensor, labels)):
                moved[self._fields.labels] = torch.stack(labels, 1)  # It turns lists into columns.
            upload.records.append(rebuilt(record, moved))
        upload.finish()
        return upload

    def _mixed(self, upload: _Upload) -> Any:
        upload.join()
        fields = self._fields
        records = [fields.put(record, self._mix(*fields.take(record))) for record in upload.records]
        return records if upload.is_list else records[0]


class _Upload:
    """One batch on its way to the device."""

    def __init__(self, device: torch.device | None, streams: dict[int, Any], is_list: bool) -> None:
        self.records: list[Any] = []
        self.is_list, self._device = is_list, device
        self.done: Any = None  # The event that follows the copies.
        self._copies: list[torch.Tensor] = []
        self._stream: Any = None
        self.is_own = False  # Whether nothing in it is still the loader's memory.
        if device is not None and device.type == "cuda":
            index = torch.cuda.current_device() if device.index is None else device.index
            if index not in streams:
                streams[index] = torch.cuda.Stream(index)
            self._stream, self.is_own = streams[index], True

    def move(self, value: Any, is_labels: bool) -> Any:
        # Host labels stay there, where the mixer can refuse a bad one at once.
        return each_tensor(self._keep if is_labels else self._send, value)

    def _keep(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone() if tensor.is_cpu else self._send(tensor)

    def _send(self, tensor: torch.Tensor) -> torch.Tensor:
        if self._stream is None or not tensor.is_cpu:
            self.is_own = False
            return tensor if self._device is None else tensor.to(self._device)
        with torch.cuda.stream(self._stream):
            self._copies.append(tensor.to(self._device, non_blocking=True))
        return self._copies[-1]

    def finish(self) -> None:
        if self._stream is not None:
            self.done = self._stream.record_event()

    def join(self) -> None:
        """Make the current stream wait for the copies, and keep them while it uses them."""
        if self._stream is not None:
            current = torch.cuda.current_stream(self._stream.device)
            current.wait_event(self.done)
            for copy in self._copies:
                copy.record_stream(current)
