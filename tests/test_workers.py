"""Draws across real worker processes, ranks and restarts."""

import itertools
import json
import multiprocessing
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset, default_collate

from fastmix import Mixup, Plan
from fastmix.torch import Collate, Loader

from .cases import assert_same

DATA = TensorDataset(torch.arange(24.0)[:, None], torch.arange(24) % 4)


class OwnCollate:
    def __init__(self, mix):
        self.mix = mix

    def __call__(self, samples):
        return self.mix(*default_collate(samples))


def make_loader(mix, collate=Collate, **options):
    generator = torch.Generator().manual_seed(0)
    return DataLoader(
        DATA, 4, num_workers=2, collate_fn=collate(mix), generator=generator, **options
    )


def epoch(loader):
    """Each batch's lam: the samples of a batch are of classes 0 to 3, in order."""
    return [targets[0, 0].item() for _, targets in loader]


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_no_draw_repeats_a_rerun_does_and_the_switch_arrives(context, persistent):
    mix = Mixup(4, seed=0)
    loader = make_loader(mix, multiprocessing_context=context, persistent_workers=persistent)
    drawn = epoch(loader) + epoch(loader)
    assert len(set(drawn)) == 12
    mix.enabled = False
    assert epoch(loader) == [1] * 6

    rerun = make_loader(Mixup(4, seed=0), OwnCollate, persistent_workers=persistent)
    assert epoch(rerun) + epoch(rerun) == drawn


def test_a_restarted_run_never_gets_earlier_draws_again():
    mix, drawn = Mixup(4, seed=0), []
    for _ in range(3):
        drawn += epoch(make_loader(mix))
        state, mix = mix.state_dict(), Mixup(4)
        mix.load_state_dict(state)
    assert len(set(drawn)) == 18


@pytest.mark.parametrize("workers", [0, 2])
def test_loader_resumes_mid_epoch_with_the_unbroken_batches(device, workers):
    unbroken = list(Loader(DataLoader(DATA, 4), Mixup(4, seed=0), device))
    mix = Mixup(4, seed=0)
    stopped = list(
        itertools.islice(Loader(DataLoader(DATA, 4, num_workers=workers), mix, device), 2)
    )
    resumed = Mixup(4)
    resumed.load_state_dict(mix.state_dict())
    rest = DataLoader(DATA, 4, sampler=range(8, 24), num_workers=workers)
    assert_same(stopped + list(Loader(rest, resumed, device)), unbroken)


def torchrun(*arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone",
               "--local-addr=127.0.0.1"]  # fmt: skip
    done = subprocess.run(
        [*command, *arguments], capture_output=True, text=True, cwd=Path(__file__).parents[1]
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_two_ranks_with_one_seed_draw_apart_and_repeat(tmp_path):
    runs = []
    for _ in range(2):
        torchrun("-m", "tests.ranks", tmp_path)
        runs.append([json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)])
    assert runs[0] == runs[1]
    drawn = runs[0][0] + runs[0][1]
    assert len(set(drawn)) == len(drawn) == 36

    # `Batches`, with a seed for each rank.
    first, second = (json.loads((tmp_path / f"shares{rank}.json").read_text()) for rank in (0, 1))
    for samples in first:
        assert first[samples][0] != first[samples][1]
        for mine, theirs in zip(first[samples], second[samples], strict=True):
            assert len(mine) == len(theirs) and all(mine + theirs)
            assert sorted(itertools.chain(*mine, *theirs)) == list(range(int(samples)))


def test_a_new_mixer_never_gets_the_switch_that_a_worker_still_reads():
    loader = make_loader(Mixup(4, alpha=50), OwnCollate, persistent_workers=True)
    epoch(loader)
    loader.collate_fn.mix = None
    for mix in [Mixup() for _ in range(200)]:
        mix.enabled = False
    assert max(epoch(loader)) < 1


def test_threads_work_in_a_child_forked_after_they_were_used():
    x, plan, before = np.ones((8, 2**19), np.float32), Plan(range(8), 0.5), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        Mixup()(x, plan=plan)
        child = multiprocessing.get_context("fork").Process(target=Mixup(), args=[x], daemon=True)
        child.start()
        child.join(60)
    finally:
        torch.set_num_threads(before)
    assert child.exitcode == 0
