"""A wrapper that uploads and mixes the batches of any iterable."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import default_collate

from .. import checks, migrations
from ..batch import mistakes, shorthand
from ..batch.schema import Schema
from ..batches import Batches
from ..compat import eager
from ..mixup import Mixup, mix_leaves
from . import samplers
from .collate import Collate
from .tensors import each_tensor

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
        labels: that of the labels, or None. A mixer with `fields` needs neither.
    """

    loader: Any
    _mix: Mixup
    _keys: Any
    _device: torch.device | None
    _streams: dict[int, Any]  # Kept: torch's allocator pools memory by stream.

    def __init__(
        self,
        loader: Iterable[Any],
        mix: Mixup,
        device: Any = None,
        *,
        inputs: Any = 0,
        labels: Hashable = 1,
    ) -> None:
        if not hasattr(loader, "__iter__") and not hasattr(loader, "__getitem__"):
            raise TypeError(f"loader must be an iterable of batches, got {type(loader).__name__}")
        for mixer in (loader, getattr(loader, "collate_fn", None)):
            if isinstance(mixer, Batches | Collate):
                raise ValueError(f"{type(mixer).__name__} already mixes; use either it or Loader")
        checks.instance("mix", mix, Mixup)
        names = getattr(loader, "output_map", ())  # DALI's.
        vars(self).update(
            loader=loader,
            _mix=mix,
            _keys=shorthand.checked_keys(mix.fields, inputs, labels, names),
            _device=None if device is None else torch.device(device),
            _streams={},
        )
        samplers.listen_for_epochs(loader)
        if hasattr(loader, "state_dict"):  # Frameworks save the loaders that have these.
            vars(self).update(state_dict=self._state_dict, load_state_dict=self._load_state_dict)

    def _state_dict(self) -> dict[str, Any]:
        return {"fastmix": self._mix.state_dict(), "loader": self.loader.state_dict()}

    def _load_state_dict(self, state: Any) -> None:
        """Also takes the wrapped loader's own state, which leaves the mixer as it is."""
        if not isinstance(state, Mapping) or set(state) != {"fastmix", "loader"}:
            return self.loader.load_state_dict(state)
        Mixup(seed=0).load_state_dict(state["fastmix"])  # A bad state must change neither.
        self.loader.load_state_dict(state["loader"])
        return self._mix.load_state_dict(state["fastmix"])

    def __setstate__(self, pickled: Any) -> None:
        vars(self).update(migrations.loader_pickle(pickled))
        samplers.listen_for_epochs(self.loader)

    def __len__(self) -> int:
        return len(self.loader)

    def __getattr__(self, name: str) -> Any:
        if name == "loader" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.loader, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if (name == "mixup_enabled" or hasattr(self._mix, name)) and not hasattr(self, name):
            raise AttributeError(f"a Loader has no {name}; assign to the mixer, as in mix.enabled")
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self.loader, name, value)

    def __iter__(self) -> Iterator[Any]:
        samplers.check_shares(self.loader, self._mix)
        if (epoch := samplers.epoch_of(self.loader)) is not None:
            self._mix.stream.begin_epoch(epoch)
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

    def _upload(self, batch: Any) -> "_Upload":
        is_dali = hasattr(self.loader, "output_map")  # Which yields a record for each pipeline.
        upload = _Upload(self._device, self._streams, is_dali)
        by_default = getattr(self.loader, "collate_fn", None) is default_collate
        for record in batch if is_dali else [batch]:
            schema, leaves = shorthand.of_record(self._mix.fields, self._keys, record)
            mistakes.check_unnamed(self._mix, schema, leaves)
            mistakes.check_no_length(self._mix, schema, leaves)
            for leaf, (field, value) in enumerate(zip(schema.fields, leaves, strict=True)):
                are_labels = field.rule.is_array and not field.rule.is_dense
                if are_labels and by_default and isinstance(value, list):
                    value = _as_rows(value)
                leaves[leaf] = upload.move(value, field.rule.stays_on_host)
            upload.records.append((schema, leaves))
        upload.finish()
        return upload

    @eager
    def _mixed(self, upload: "_Upload") -> Any:
        upload.join()
        records = [mix_leaves(self._mix, schema, leaves) for schema, leaves in upload.records]
        return records if upload.is_list else records[0]


def _as_rows(columns: list[Any]) -> Any:
    """default_collate turns the samples' lists into a list of columns."""
    return torch.stack(columns, 1) if torch.is_tensor(columns[0]) else columns


class _Upload:
    """One batch on its way to the device."""

    def __init__(self, device: torch.device | None, streams: dict[int, Any], is_list: bool) -> None:
        self.records: list[tuple[Schema, list[Any]]] = []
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

    def move(self, value: Any, on_host: bool) -> Any:
        # Host labels stay there, where the mixer can refuse a bad one at once.
        return each_tensor(self._keep if on_host else self._send, value)

    def _keep(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_cpu:
            return self._send(tensor)
        return tensor if self._stream is None else tensor.clone()  # For when it is read ahead.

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
