"""What `Loader` learns from a DataLoader's sampler, which it hides from the frameworks."""

import sys
from functools import partial
from typing import Any

from torch.utils.data import BatchSampler, IterableDataset, Sampler, SequentialSampler

from ..draw import seeding
from ..mixup import Mixup


def _sampler_of(loader: Any) -> Any:
    """A DataLoader that is given a batch sampler has a dummy for its own `sampler`."""
    batch_sampler = getattr(loader, "batch_sampler", None)
    return getattr(loader if batch_sampler is None else batch_sampler, "sampler", None)


def listen_for_epochs(loader: Any) -> None:
    """Lightning tells the epoch only to a sampler with `set_epoch`, which most of torch's lack."""
    sampler = _sampler_of(loader)
    is_torchs = isinstance(sampler, Sampler) and type(sampler).__module__.startswith("torch")
    if is_torchs and not hasattr(sampler, "set_epoch"):
        sampler.set_epoch = partial(setattr, sampler, "epoch")


def epoch_of(loader: Any) -> int | None:
    """What `set_epoch` was last given."""
    epoch = getattr(_sampler_of(loader), "epoch", None)
    return epoch if isinstance(epoch, int) else None


def check_shares(loader: Any, mix: Mixup) -> None:
    """Refuse a DataLoader that a framework would have sharded, had it seen it."""
    group, sampler = seeding.group(), _sampler_of(loader)
    is_plain = isinstance(getattr(sampler, "set_epoch", None), partial)
    if group is None or group.size == 1 or not is_plain:
        return
    is_sharded = (
        isinstance(loader.dataset, IterableDataset)  # Which must shard itself.
        or hasattr(loader, "end_of_dataloader")  # Accelerate has prepared it.
        or not isinstance(loader.batch_sampler, BatchSampler | None)
    )
    only_evaluates = isinstance(sampler, SequentialSampler) and not mix.stream.rates.read().mixes
    accelerate = sys.modules.get("accelerate.state")
    has_lightning = "lightning" in sys.modules or "pytorch_lightning" in sys.modules
    is_lightnings = has_lightning and hasattr(sampler, "epoch")
    has_framework = is_lightnings or (accelerate and accelerate.is_initialized())
    if has_framework and not is_sharded and not only_evaluates:
        raise ValueError(
            f"each of {group.size} ranks would get the whole dataset, as Lightning and Accelerate "
            "cannot shard a DataLoader inside a Loader; give the DataLoader "
            "sampler=DistributedSampler(dataset), or wrap it after accelerator.prepare. If each "
            "rank has a dataset of its own, pass DistributedSampler(dataset, 1, 0). Lightning's "
            "DistributedSamplerWrapper shards any other sampler"
        )
