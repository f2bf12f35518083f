"""Run under torchrun: writes this rank's draws, made directly and in two sorts of worker."""

import json
import os
import sys
from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader

from fastmix import Batches, Mixup
from fastmix.torch import Loader

from .test_workers import DATA, epoch, make_loader


def shares():
    """For some numbers of samples, the ids in each batch of two epochs, and of a resumed run."""

    def make(samples):
        ids = torch.arange(samples)
        return Batches((ids.float(), ids % 2, ids), Mixup(2, seed=distributed.get_rank()), 4)

    found = {}
    for samples in (16, 17, 23):
        batches, resumed = make(samples), make(samples)
        epochs = [[batch[2].tolist() for batch in batches] for _ in range(2)]
        next(third := iter(batches))
        distributed.broadcast_object_list(state := [batches.state_dict()])
        resumed.load_state_dict(state[0])
        assert [b[2].tolist() for b in resumed] == [b[2].tolist() for b in third]
        assert len(batches) == len(epochs[0])
        found[samples] = epochs
    return found


if __name__ == "__main__":
    mix = Mixup(4, seed=0)  # Before the group exists, as scripts often have it.
    distributed.init_process_group("gloo")
    del os.environ["RANK"]  # Other launchers set none.
    drawn = epoch(make_loader(mix, multiprocessing_context="spawn"))
    drawn += epoch(Loader(DataLoader(DATA, 4), mix))
    drawn += epoch(make_loader(mix, multiprocessing_context="fork"))
    Path(sys.argv[1], f"{distributed.get_rank()}.json").write_text(json.dumps(drawn))
    Path(sys.argv[1], f"shares{distributed.get_rank()}.json").write_text(json.dumps(shares()))
    distributed.destroy_process_group()
