"""Run under torchrun: a `Loader` under the frameworks that would have sharded its DataLoader."""

import tempfile

import pytest
from accelerate import Accelerator
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from fastmix import Mixup
from fastmix.torch import Loader

from .test_examples import Plain, X, Y, trainer

DATA = TensorDataset(X / 255, Y)


def fit(loader):
    with tempfile.TemporaryDirectory() as folder:
        options = {"devices": 2, "strategy": "ddp", "enable_checkpointing": False}
        run = trainer(folder, max_epochs=1, **options)
        run.fit(Plain(), Loader(loader, Mixup(4)))
    return run.global_step


def check_refused(attempt):
    with pytest.raises(ValueError, match="DistributedSampler"):
        attempt(DataLoader(DATA, 4, shuffle=True))
    print("refused", flush=True)


if __name__ == "__main__":
    check_refused(fit)
    assert fit(DataLoader(DATA, 4, sampler=DistributedSampler(DATA))) == 2
    evaluation = DataLoader(DATA, 4)
    evaluation_loader = Loader(evaluation, Mixup(4).for_eval())
    evaluation.sampler.set_epoch(0)
    assert len(list(evaluation_loader)) == 4

    accelerator = Accelerator(cpu=True)
    check_refused(lambda loader: list(accelerator.prepare(Loader(loader, Mixup(4)))))
    assert len(list(Loader(accelerator.prepare(DataLoader(DATA, 4)), Mixup(4)))) == 2
