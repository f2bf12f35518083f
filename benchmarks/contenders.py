"""For each interface, fastmix and its peers as calls that take no argument."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import timm.data
import torch
from timm.data.loader import PrefetchLoader
from torch.utils.data import DataLoader, default_collate

import fastmix.timm
import fastmix.torch

from . import field_peers, instance_peers, peers, region_peers, view_peers
from .results import LEAST_COPY_BYTES
from .workloads import HAS_DALI, MEAN, STD, Workload

_EPOCH = 24  # Batches in one call through a loader.
_DATA_SET_BATCHES = 100  # At CIFAR's size, more than the caches hold.


class Contender(NamedTuple):
    call: Callable[[], Any]  # Returns the last batch that it mixed.
    batches: int = 1


def _ours(work: Workload) -> peers.Step:
    mix, masks = work.mixer(), work.masks()

    def with_masks(x: torch.Tensor, y: torch.Tensor) -> Any:
        plan = mix.draw(x.shape)
        plan.paste(masks, "NHW")
        return mix(x, y, plan=plan)

    def recipe(x: torch.Tensor, y: torch.Tensor) -> Any:
        mixed, *targets = fastmix.torch.mixup_data(x, y)
        return mixed, tuple(targets)

    if work.field:
        third = field_peers.third_field(work)
        return lambda x, y: mix(x, y, third)
    if work.extra == "compiled":
        return torch.compile(lambda x, y: mix(x, y), fullgraph=True, dynamic=False)
    if work.extra == "timm":
        return fastmix.timm.Mixup(**peers.timm_options(work))
    special = {"masks": with_masks, "mixup_data": recipe}.get(work.extra)
    return special or (lambda x, y: mix(x, y, inplace=work.inplace))


def _peers(work: Workload) -> dict[str, peers.Step]:
    if work.field == "instances":
        return {"torchvision": instance_peers.step(work, field_peers.third_field(work))}
    if work.cut != "box" or work.sources > 2:
        return region_peers.steps(work)
    if work.field:
        return {"naive": field_peers.naive(work, field_peers.third_field(work))}
    return peers.steps(work)


def _rotation(work: Workload, x: torch.Tensor) -> Iterable[torch.Tensor]:
    """Copies of a large batch in turn, so that none is still in cache."""
    return itertools.cycle([x.clone() for _ in range(1 if work.small else -(-(2**28) // x.nbytes))])


def _copies(work: Workload, x: torch.Tensor) -> dict[str, Contender]:
    """Plain copies that move as many bytes as the work must. The fastest is the yardstick."""
    half = traffic(work) // 32 * 16
    if 2 * half < LEAST_COPY_BYTES or (work.inplace and work.cutmix) or work.field == "instances":
        return {}
    sources = iter(_rotation(work, torch.randint(256, (half,), dtype=torch.uint8, device=x.device)))
    target = next(sources).clone()  # Memory that was used before has no page faults.
    found = {
        "copy": lambda: target.copy_(next(sources)),
        "copy by a loop": lambda: torch.neg(
            next(sources).view(torch.int32), out=target.view(torch.int32)
        ),
    }
    if work.inplace:
        found["copy in place"] = lambda: next(sources).view(torch.int32).neg_()
    if not x.is_cuda:
        found["copy by NumPy"] = lambda: np.copyto(target.numpy(), next(sources).numpy())
    return {name: Contender(copy) for name, copy in found.items()}


def traffic(work: Workload) -> int:
    """Each input and output byte, once."""
    sizes = (getattr(torch, dtype).itemsize for dtype in (work.dtype, work.to or work.dtype))
    shape = (*work.shape[:2], work.side, work.side) if work.side else work.shape
    images = int(np.prod(shape)) * sum(sizes) * (1 + (work.extra == "backward"))
    rows = 4 * work.shape[0] * work.classes * (work.extra != "mixup_data") * (1 + work.dense)
    return images + rows + 2 * work.masks().nbytes


def call(work: Workload) -> dict[str, Contender]:
    x, y = work.batch()

    def contender(step: peers.Step) -> Contender:
        batches = iter(_rotation(work, x))  # Its own, as some write in place.

        def both_ways() -> Any:
            leaf = next(batches).detach().requires_grad_()
            result = step(leaf, y)
            torch.autograd.grad(result[0], leaf, x)
            return result

        return Contender(both_ways if work.extra == "backward" else lambda: step(next(batches), y))

    steps = {"fastmix": _ours(work)} | _peers(work)
    return {name: contender(step) for name, step in steps.items()} | _copies(work, x)


def _collate_functions(work: Workload) -> dict[str, Callable[[Any], Any]]:
    found: dict[str, Any] = {"fastmix": fastmix.torch.Collate(work.mixer())}
    if work.extra == "timm":
        found["fastmix"] = fastmix.timm.FastCollateMixup(**peers.timm_options(work))
    if work.dtype == "uint8":
        return found | {"timm": timm.data.FastCollateMixup(**peers.timm_options(work))}
    for name, step in _peers(work).items():
        found[name] = lambda samples, step=step: step(*default_collate(samples))
    return found


def _samples(work: Workload) -> list[tuple[torch.Tensor, int]]:
    x, y = work.batch()
    return [(image.to("cpu", copy=True), label) for image, label in zip(x, y.tolist(), strict=True)]


def collate(work: Workload) -> dict[str, Contender]:
    samples = _samples(work)
    functions = _collate_functions(work).items()
    return {name: Contender(lambda f=f: f(samples)) for name, f in functions}


def _epoch(batches: Iterable[Any], step: Callable[..., Any] | None = None) -> Contender:
    def run() -> Any:
        return deque((tuple(b) if step is None else step(*b) for b in batches), 1)[0]

    return Contender(run, _EPOCH)


def _prefetched(work: Workload, batches: Any) -> Any:
    return PrefetchLoader(batches, MEAN, STD, img_dtype=getattr(torch, work.to))


def _channels_last(x: torch.Tensor, y: torch.Tensor) -> Any:
    return x.contiguous(memory_format=torch.channels_last), y


def workers(work: Workload) -> dict[str, Contender]:
    """A whole DataLoader over samples in memory: one worker, or four in front of a GPU."""
    samples, gpu = _samples(work) * _EPOCH, work.device != "cpu"

    def loader(function: Any) -> Any:
        return DataLoader(
            samples, work.shape[0], num_workers=4 if gpu else 1, collate_fn=function,
            persistent_workers=True, pin_memory=gpu, multiprocessing_context="fork",
        )  # fmt: skip

    if not gpu:
        return {name: _epoch(loader(f)) for name, f in _collate_functions(work).items()}
    theirs = loader(timm.data.FastCollateMixup(**peers.timm_options(work)))
    found = {"fastmix": _epoch(loader(fastmix.torch.Collate(work.mixer(), work.device)))}
    found["timm"] = _epoch(_prefetched(work, theirs), _channels_last)
    found["naive"] = _epoch(loader(default_collate), _uploading(work, peers.naive(work)))
    return found


def _uploading(work: Workload, step: peers.Step) -> Callable[..., Any]:
    return lambda *batch: step(*(part.to(work.device, non_blocking=True) for part in batch))


def loader(work: Workload) -> dict[str, Contender]:
    """Batches that are ready on the host, pinned if they go to a GPU."""
    batch = tuple(t if t.is_cpu else t.cpu().pin_memory() for t in work.batch())
    batches = [batch] * _EPOCH
    found = {"fastmix": _epoch(fastmix.torch.Loader(batches, work.mixer(), work.device))}
    found |= {name: _epoch(batches, _uploading(work, s)) for name, s in _peers(work).items()}
    if work.device != "cpu":
        mixer = timm.data.Mixup(**peers.timm_options(work))
        found["timm"] = _epoch(_prefetched(work, batches), lambda *b: _channels_last(*mixer(*b)))
    return found


def dali(work: Workload) -> dict[str, Contender]:
    from .dali_pipelines import runners

    return {name: Contender(run, _EPOCH) for name, run in runners(work, _EPOCH).items()}


def views(work: Workload) -> dict[str, Contender]:
    """A workload with a crop, through any interface. Only `Batches` picks from a data set."""
    if work.interface == "dali":
        return dali(work)
    size, mix, picks = work.shape[0], work.mixer(), work.interface == "batches"
    x, y = work.batch(size * _DATA_SET_BATCHES if picks else size)
    peers_of = view_peers.peers(work, x, y)
    if picks:
        ours = fastmix.Batches((x, y), mix, size)
        epochs = {
            "fastmix": _epoch(ours).call,
            "torch by epoch": view_peers.whole_epoch(work, x, y),
        }
        for name, peer in peers_of.items():
            epochs[name] = lambda peer=peer: deque(
                map(peer, torch.randperm(len(x), device=x.device).split(size)), 1
            )[0]
        found = {name: Contender(epoch, _DATA_SET_BATCHES) for name, epoch in epochs.items()}
    else:
        found = {name: Contender(partial(peer, slice(None))) for name, peer in peers_of.items()}
        found["fastmix"] = _our_views(work, mix, x, y)
    if HAS_DALI and not work.to_channels_last:
        from .dali_pipelines import runners

        found["dali plain"] = Contender(runners(work, _EPOCH)["dali plain"], _EPOCH)
    return found | (_copies(work, x) if work.interface == "call" else {})


def _our_views(work: Workload, mix: fastmix.Mixup, x: torch.Tensor, y: torch.Tensor) -> Contender:
    if work.interface == "loader":
        return _epoch(fastmix.torch.Loader([(x, y)] * _EPOCH, mix, work.device))
    if work.interface == "collate":
        return Contender(partial(fastmix.torch.Collate(mix), _samples(work)))
    batches = iter(_rotation(work, x))
    return Contender(lambda: mix(next(batches), y))
