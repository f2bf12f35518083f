"""Batches that are picked from a whole data set, by `index=` or by `Batches`."""

import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
import zarr

from fastmix import Batches, Crop, Mixup

from .cases import assert_same

X = np.random.default_rng(0).random((22, 3, 8, 8), np.float32)
IDS = np.arange(22)


def mixer(**options):
    return Mixup(22, crop=Crop(8, 2), mirror="W", seed=0, **options)


def test_pandas_rows_are_picked_by_position():
    mix = Mixup(fields=("input", 4, "keep", "keep"), prob=0)
    frame = pd.DataFrame({"label": range(4), "name": list("abcd")}, index=[3, 2, 1, 0])
    _, targets, names, rows = mix(X[:4], frame.label, frame.name, frame, index=[0, 1])
    assert targets.argmax(1).tolist() == [0, 1]
    assert names == rows.name.tolist() == ["a", "b"]


class Counting(list):
    """Counts the items that are read, and fails if it is gone through."""

    reads = 0

    def __getitem__(self, row):
        self.reads += 1
        return super().__getitem__(row)

    def __iter__(self):
        raise AssertionError("the whole list is read")


def test_only_a_batch_of_a_list_is_read():
    samples, labels, paths = Counting(X), Counting(IDS.tolist()), Counting(map(str, IDS))
    mix = Mixup(fields=("input", 22, "keep"), seed=0)
    wanted = mix.replace()(X[[5, 2]], [5, 2], ["5", "2"])
    got = mix(samples, labels, paths, index=[5, 2])
    assert_same(got[:2], wanted[:2])
    assert got[2] == ["5", "2"]
    assert samples.reads == labels.reads == paths.reads == 2


def test_a_batch_takes_no_memory_for_the_rest_of_a_list():
    size = 200_000
    batches = iter(Batches((np.zeros((size, 1)), np.zeros(size), ["a.png"] * size), Mixup(), 4))
    next(batches)
    tracemalloc.start()
    next(batches)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < size


@pytest.fixture(params=["h5py", "zarr"])
def on_disk(request, tmp_path):
    if request.param == "zarr":
        yield lambda name, data: zarr.create_array(tmp_path / name, data=data)
    else:
        with h5py.File(tmp_path / "data.h5", "w") as file:
            yield lambda name, data: file.create_dataset(name, data=data)


@pytest.mark.parametrize("where", [None, "cpu"])
def test_lazy_arrays_are_read_a_batch_at_a_time(on_disk, where):
    images = on_disk("x", X)
    batches = Batches((images, on_disk("y", IDS), on_disk("id", IDS)), mixer(), 8, device=where)
    images[:] = 2 * X  # Which a copy would not see.
    got = list(batches)
    assert_same(got, list(Batches((2 * X, IDS, IDS), mixer(), 8, device=where)))
    assert all(torch.is_tensor(part) == (where is not None) for part in got[0])


def test_an_index_into_lazy_arrays_may_repeat_rows(on_disk):
    images, index = on_disk("x", X), [9, 0, 9, 4]
    got = mixer()(images, IDS, other=(images, IDS.tolist()), index=index)
    assert_same(got, mixer()(X, IDS, other=(X, IDS), index=index))
    with pytest.raises(ValueError, match=r"index\[1\] is 22"):
        mixer()(images, IDS, index=[0, 22])
    with pytest.raises(ValueError, match="picks from 22 rows"):
        mixer()(images, IDS[:5], index=index)
