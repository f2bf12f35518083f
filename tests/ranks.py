"""Run under torchrun: writes this rank's draws, made directly and in two sorts of worker."""

import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from torch import distributed
from torch.utils.data import DataLoader

from fastmix import Batches, Mixup
from fastmix.torch import Loader

from .test_batches import InTurns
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


def ids_in(batches):
    return [each for batch in batches for each in batch[2].tolist()]


def check_batches(rank):
    ids = torch.arange(101)
    data = ids.float(), ids % 2, ids
    for seed in (0, 1):  # The order is that of rank 0's mixer on one process.
        shared = Batches(data, Mixup(2, seed=seed + 10 * rank), 8)
        whole = Batches(data, Mixup(2, seed=seed), 8, shard=False)
        assert ids_in(shared) == ids_in(whole)[rank::2]

    if rank == 0:
        assert ids_in(Batches(data, Mixup(2).for_eval(), 8, shuffle=False)) == ids.tolist()
        next(iter(shared))  # A look at a batch needs no other rank.
    shared.set_epoch(1)
    distributed.all_gather_object(both := [None, None], ids_in(shared))
    assert sorted(both[0] + both[1]) == ids.tolist()
    uneven = Batches(tuple(x[rank:] for x in data), Mixup(2), 7)
    with pytest.raises(ValueError, match="rank 0 has 101") if rank else nullcontext():
        list(uneven)
    in_order = Batches(data, Mixup(2), 8, shuffle=False, shard=True)
    assert ids_in(in_order) == ids[rank::2].tolist()

    # What release 0.2 saved after two batches, and the samples that its ranks had yet to see.
    mix = {"format": 1, "seed": 0, "step": 3, "resumes": 0, "enabled": True}
    state = {"format": 1, "mix": mix, "split": [12, 2, 2, 3], "epochs": 1, "key": 0, "position": 2}
    for shuffle, rest in [(True, [[11, 1], [6, 9]]), (False, [[8, 10], [9, 11]])]:
        resumed = Batches(tuple(x[:12] for x in data), Mixup(2), 2, shuffle=shuffle)
        resumed.load_state_dict(state)
        assert ids_in(resumed) == rest[rank]

    for context in ("fork", "spawn"):
        loader = DataLoader(InTurns(shared), None, num_workers=1, multiprocessing_context=context)
        with pytest.raises(ValueError, match="shard=False"):
            list(loader)


def check_loader():
    """Without a framework, a sampler is the user's own business."""
    loader = Loader(DataLoader(DATA, 4), Mixup(4))
    loader.sampler.set_epoch(0)
    assert len(list(loader)) == 6


if __name__ == "__main__":
    mix = Mixup(4, seed=0)  # Before the group exists, as scripts often have it.
    distributed.init_process_group("gloo")
    del os.environ["RANK"]  # Other launchers set none.
    drawn = epoch(make_loader(mix, multiprocessing_context="spawn"))
    drawn += epoch(Loader(DataLoader(DATA, 4), mix))
    drawn += epoch(make_loader(mix, multiprocessing_context="fork"))
    Path(sys.argv[1], f"{distributed.get_rank()}.json").write_text(json.dumps(drawn))
    Path(sys.argv[1], f"shares{distributed.get_rank()}.json").write_text(json.dumps(shares()))
    check_batches(distributed.get_rank())
    check_loader()
    distributed.destroy_process_group()
