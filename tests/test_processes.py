"""Draws never repeat between mixers or processes, and settings only travel down."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from fastmix import Mixup
from fastmix.torch import Loader

from .cases import assert_same
from .scripts import printed
from .test_workers import DATA, epoch, make_loader

X = np.arange(2.0)
FORK = multiprocessing.get_context("fork")


def test_replace_at_each_step_draws_afresh_and_resumes():
    def steps(mix, count):
        return [mix.replace(prob=1.0)(X)[0] for _ in range(count)]

    mix, resumed = Mixup(seed=0), Mixup()
    drawn = steps(mix, 50)
    resumed.load_state_dict(mix.state_dict())
    drawn += steps(mix, 50)
    assert steps(resumed, 50) == drawn[50:]
    twin = mix.replace(per="sample").replace(per="batch")
    assert len({*drawn, *(each(X)[0] for each in (mix, twin) for _ in range(10))}) == 120


def test_a_mixer_for_validation_leaves_the_training_draws_alone():
    mix = Mixup(seed=0)
    mix.replace(prob=0)(X)
    assert mix(X)[0] == Mixup(seed=0)(X)[0]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_assigned_rates_reach_running_workers(context):
    mix = Mixup(4, layout="NT", seed=0)
    loader = make_loader(mix, multiprocessing_context=context, persistent_workers=True)
    epoch(loader)
    mix.alpha = 1e6
    assert epoch(loader) == pytest.approx([0.5] * 6, abs=0.01)
    mix.prob = 0
    assert epoch(loader) == [1] * 6
    mix.prob, mix.alpha, mix.cutmix_alpha = 1, 0, 1
    assert set(epoch(loader)) <= {0, 1}
    with pytest.raises(ValueError, match="prob"):
        mix.prob = 2
    assert repr(mix) == "Mixup(num_classes=4, alpha=0.0, cutmix_alpha=1.0, layout='NT', seed=0)"


def test_a_pool_never_repeats_a_draw():
    mix = Mixup(seed=0)
    with ProcessPoolExecutor(2, FORK) as pool:
        assert len({out[0] for out in pool.map(mix, [X] * 100)} | {mix(X)[0]}) == 101


@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_children_draw_apart_and_a_rerun_repeats(context, tmp_path):
    (tmp_path / "run.py").write_text("""
import multiprocessing, sys, numpy as np, fastmix
np.random.seed(0)
of_module = fastmix.Mixup(seed=0, backend="reference")

def show(given):
    # Only a forked child inherits the global generator, which a mixer with no seed starts from.
    third = fastmix.Mixup(backend="reference") if sys.argv[1] == "fork" else given
    for mix in (given, of_module, third):
        print(mix(np.arange(2.0))[0], flush=True)

if __name__ == "__main__":
    given = fastmix.Mixup(seed=1, backend="reference")
    for _ in range(3):
        child = multiprocessing.get_context(sys.argv[1]).Process(target=show, args=[given])
        child.start()
        child.join()
    show(given)
""")
    first, second = (printed(tmp_path / "run.py", context).split() for _ in range(2))
    assert first == second and len(set(first)) == 12


def in_child(function):
    receiver, sender = FORK.Pipe(False)
    child = FORK.Process(target=lambda: sender.send(function()))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    return receiver.recv()


def test_trials_have_their_own_workers_draws_and_resume():
    mix = Mixup(4, seed=0)
    assert len({lam for _ in range(2) for lam in in_child(lambda: epoch(make_loader(mix)))}) == 12
    state, drawn = in_child(lambda: (mix.state_dict(), mix.draw((4,)).lam[0]))
    mix.load_state_dict(state)
    assert mix.draw((4,)).lam[0] == drawn


def test_a_child_that_seeds_itself_repeats():
    def trial():
        torch.manual_seed(12345)
        return Mixup()(X)[0], Mixup(seed=3)(X)[0]

    assert in_child(trial) == in_child(trial)


def test_a_pickle_from_a_run_that_has_ended_goes_on_where_it_was(tmp_path):
    script = "import fastmix, pickle; print(pickle.dumps(fastmix.Mixup(seed=0)).hex())"
    assert pickle.loads(bytes.fromhex(printed(script)))(X)[0] == Mixup(seed=0)(X)[0]


def test_the_switch_only_travels_down():
    mix = Mixup(4, alpha=50)

    def trial():
        loader = make_loader(mix, persistent_workers=True)
        before = epoch(loader)
        mix.enabled = False
        return max(before) < 1, epoch(loader)

    for _ in range(2):
        assert in_child(trial) == (True, [1] * 6)
        assert mix.enabled


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stateful_loaders_state_holds_the_mixer(workers):
    def make(seed):
        return Loader(StatefulDataLoader(DATA, 4, num_workers=workers), Mixup(4, seed=seed))

    loader, resumed, from_bare_state = make(0), make(1), make(0)
    batches = iter(loader)
    next(batches), next(batches)
    resumed.load_state_dict(loader.state_dict())
    from_bare_state.load_state_dict(loader.loader.state_dict())
    assert_same(list(resumed), list(batches))
    assert len(list(from_bare_state)) == 4
    assert not hasattr(Loader(DataLoader(DATA), Mixup()), "state_dict")
