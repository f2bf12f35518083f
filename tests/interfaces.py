"""Every interface as one function of `(mix, x, y, device)`, from host tensors to host results."""

import pytest
import torch

import fastmix.torch
from fastmix.torch.tensors import each_tensor


def call(mix, x, y, device):
    return mix(x.to(device) if torch.is_tensor(x) else tuple(t.to(device) for t in x), y)


def samples(x, y):
    return list(zip(zip(*x, strict=True) if isinstance(x, tuple) else x, y, strict=True))


def collate(mix, x, y, device):
    if device != "cpu":
        return deferred(mix, x, y, device)
    return fastmix.torch.Collate(mix)(samples(x, y))


def deferred(mix, x, y, device):
    return list(fastmix.torch.Collate(mix, device)(samples(x, y)))


def loader(mix, x, y, device):
    return next(iter(fastmix.torch.Loader([(x, y)], mix, device)))


def dali(mix, x, y, device):
    from nvidia.dali import fn, pipeline_def

    import fastmix.dali

    def source(batch):
        arrays = [torch.as_tensor(sample).numpy().copy() for sample in batch]
        return fn.external_source(lambda: arrays)

    @pipeline_def(batch_size=len(y), num_threads=1, device_id=None if device == "cpu" else 0)
    def pipeline():
        nodes = tuple(map(source, x if isinstance(x, tuple) else [x]))
        nodes = nodes if device == "cpu" else tuple(node.gpu() for node in nodes)
        mixed, targets = fastmix.dali.mixup(nodes, source(y), mix)
        return *mixed, *(targets if mix.targets == "pair" else [targets])

    outs = [torch.tensor(out.as_cpu().as_array()) for out in pipeline().run()]
    count = len(x) if isinstance(x, tuple) else 1
    return outs[:count] if count > 1 else outs[0], outs[count:] if mix.targets == "pair" else outs[
        -1
    ]


INTERFACES = [call, collate, deferred, loader, pytest.param(dali, marks=pytest.mark.dali)]


def through(interface, backend, x, y, classes, **options):
    mix = fastmix.Mixup(classes, **{"seed": 0, "backend": backend.name} | options)
    return each_tensor(torch.Tensor.cpu, interface(mix, x, y, backend.device))
