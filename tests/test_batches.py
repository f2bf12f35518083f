"""`Batches`. Its ranks are tried with the others, in test_workers.py."""

import copy
import itertools
import json

import h5py
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from fastmix import Batches, Crop, Erase, Mixup

from .cases import assert_same

IDS = np.arange(22)
X = np.random.default_rng(0).random((22, 3, 8, 8), np.float32)


def mixer(seed=0, **options):
    views = {"crop": Crop(8, 2), "mirror": "W", "erase": Erase(value="random")}
    return Mixup(22, cutmix_alpha=1, seed=seed, **views | options)


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [8, 8, 6]), (True, [8, 8])])
def test_each_epoch_has_each_sample_once_with_its_own_fields(backend, drop_last, sizes):
    x = torch.arange(22.0)[:, None].repeat(1, 5)
    data = {"x": x, "y": IDS.tolist(), "id": IDS, "path": [f"{i}.png" for i in IDS]}
    mix = Mixup(22, seed=0, backend=backend.name)
    batches = Batches(data, mix, 8, drop_last=drop_last, device=backend.device)
    epochs = [list(batches) for _ in range(2)]
    orders = [torch.cat([batch["id"] for batch in epoch]).tolist() for epoch in epochs]
    assert len(batches) == len(sizes) and orders[0] != orders[1]
    for epoch, order in zip(epochs, orders, strict=True):
        assert [len(batch["x"]) for batch in epoch] == sizes and len(set(order)) == sum(sizes)
        for batch in epoch:
            torch.testing.assert_close(batch["x"].cpu(), batch["y"].cpu() @ x)
            assert batch["y"].gather(1, batch["id"][:, None]).all()
            assert list(batch["path"]) == [f"{i}.png" for i in batch["id"]]


def test_backends_agree(backend):
    got = list(Batches((X, IDS), mixer(backend=backend.name), 8, device=backend.device))
    assert_same(got, list(Batches((X, IDS), mixer(backend="reference"), 8)))


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_mapped_file_in_order_for_evaluation(tmp_path, device):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r+")
    mapped.flags.writeable = False
    batches = Batches(
        (mapped, IDS), mixer(crop=Crop(6)).for_eval(), 8, shuffle=False, device=device
    )
    np.load(tmp_path / "x.npy", mmap_mode="r+")[:] = 2 * X  # Which a copy would not see.
    out, targets = (np.concatenate(part) for part in zip(*batches, strict=True))
    assert_same((out, targets), (2 * X[..., 1:7, 1:7], np.eye(22, dtype=np.float32)))


def test_a_file_is_read_to_the_device(tmp_path, device):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"], file["y"] = X, IDS
        got = list(Batches((file["x"], file["y"]), mixer(), 8, device=device))
    assert got[0][0].device.type == device
    assert_same(got, list(Batches((X, IDS), mixer(), 8)))


def test_views_never_repeat_between_groups_epochs_or_loaders(monkeypatch):
    monkeypatch.setattr("fastmix.batches._VIEWS_AHEAD", 8)
    x, mix = np.tile(np.arange(2.0**16), (20, 1)), Mixup(prob=0, crop=Crop(1), layout="NT", seed=0)
    first, second = (Batches((x,), mix, 4, shuffle=False) for _ in range(2))
    starts = [
        start for batches in (first, first, second) for (out,) in batches for start in out[:, 0]
    ]
    assert len(set(starts)) == 60


@pytest.mark.parametrize("taken", [0, 1, 3, 6, 7, 9])
def test_a_resume_gives_the_unbroken_batches(device, taken, monkeypatch):
    monkeypatch.setattr("fastmix.batches._VIEWS_AHEAD", 8)

    def steps(batches, count):
        return list(itertools.islice((b for _ in itertools.count() for b in batches), count))

    unbroken, stopped, resumed, again = (
        Batches((X, IDS), mixer(seed), 4, device=device) for seed in (0, 0, 1, 2)
    )
    before = steps(stopped, taken)
    again.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    resumed.load_state_dict(again.state_dict())
    assert_same(before + steps(resumed, 14 - taken), steps(unbroken, 14))


@pytest.mark.parametrize("stop", [2, 4, 6], ids=["in mid-epoch", "at its last step", "later"])
def test_epochs_that_are_cut_short_resume(stop):
    """Each has 4 steps of its 6."""

    def run(batches, first, last):
        for epoch in range(first // 4, -(-last // 4)):
            batches.set_epoch(epoch)
            yield from itertools.islice(batches, min(last, 4 * epoch + 4) - max(first, 4 * epoch))

    unbroken, stopped, resumed = (Batches((X, IDS), mixer(seed), 4) for seed in (0, 0, 1))
    before = list(run(stopped, 0, stop))
    resumed.load_state_dict(stopped.state_dict())
    assert_same(before + list(run(resumed, stop, 12)), list(run(unbroken, 0, 12)))


@pytest.mark.parametrize("epochs", [[0, 1, 2, 3], [1, 2, 3, 4], [0, 6, 12, 18], [0, 1, 0, 2]])
@pytest.mark.parametrize("stop", [0, 2])
def test_a_resume_is_exact_however_epochs_are_numbered(epochs, stop):
    def run(batches, numbers):
        return [batches.set_epoch(number) or list(batches) for number in numbers]

    unbroken, resumed = (Batches((X, IDS), mixer(seed), 8) for seed in (0, 1))
    run(unbroken, epochs[:stop])
    resumed.load_state_dict(unbroken.state_dict())
    twin, wanted = copy.deepcopy(unbroken), run(unbroken, epochs[stop:])
    assert_same([run(resumed, epochs[stop:]), run(twin, epochs[stop:])], [wanted] * 2)


class InTurns(IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        worker = get_worker_info()
        return itertools.islice(self.batches, worker.id, None, worker.num_workers)


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_agree_on_a_new_order_in_each_epoch(persistent):
    data = InTurns(Batches((X, IDS, IDS), mixer(), 4))
    workers = {"num_workers": 2, "multiprocessing_context": "fork"}
    loader = DataLoader(data, None, persistent_workers=persistent, **workers)
    orders = [tuple(torch.cat([batch[2] for batch in loader]).tolist()) for _ in range(3)]
    assert len(set(orders)) == 3 and all(sorted(order) == list(IDS) for order in orders)


def test_an_assignment_holds_from_the_next_batch():
    mix = Mixup(22, alpha=50, mirror="W")
    batches = iter(Batches((X, IDS), mix, 4))
    assert next(batches)[1].max() < 1
    mix.alpha, mix.cutmix_alpha = 0, 50
    assert np.isin(next(batches)[0], X).all()
    mix.enabled = False
    assert (next(batches)[1].max(1) == 1).all()


def test_refusals():
    for arguments, message in [
        ((X, mixer(), 4), "tuple or dict"),
        (((X, IDS[:5]), mixer(), 4), "equally long"),
        (((X, 3), mixer(), 4), "field 1"),
        (((X, IDS), mixer(), 0), "batch_size"),
        (((X, IDS), 4, mixer()), "fastmix.Mixup"),
        (((X, IDS + 1), mixer(), 4), "is 22"),
        (((X, IDS, X[:, 0]), mixer(), 4), "field 2"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            list(Batches(*arguments))
    first, other = Batches((X, IDS), mixer(), 4), Batches((X, IDS), mixer(), 5)
    next(iter(first))
    other.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="middle of an epoch"):
        next(iter(other))
