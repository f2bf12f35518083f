"""Collate and Loader on the samples and batches that users bring."""

import collections
import gc
import os
import pickle
import threading
import weakref

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset
from torchvision import tv_tensors
from torchvision.transforms.functional import pil_to_tensor

from fastmix import Mixup, Normalize
from fastmix.torch import Collate, Loader

from .cases import assert_same

PIXELS = np.random.default_rng(0).integers(256, size=(4, 8, 6, 3), dtype=np.uint8)
X, Y = torch.from_numpy(PIXELS).permute(0, 3, 1, 2), [0, 1, 2, 1]
Sample = collections.namedtuple("Sample", "image label")


def mixer(**options):
    return Mixup(3, cutmix_alpha=1, per="sample", seed=0, **options)


@pytest.mark.parametrize("where", [None, "cpu"])
@pytest.mark.parametrize("container", [tuple, list, Sample._make])
@pytest.mark.parametrize(
    "images",
    [
        X,
        X.numpy(),
        list(map(Image.fromarray, PIXELS)),
        list(map(tv_tensors.Image, X)),
        [X[0].contiguous(), X[1], X[2].numpy(), Image.fromarray(PIXELS[3])],
    ],
    ids=["tensors", "arrays", "PIL", "tv_tensors", "assorted"],
)
def test_kinds_of_sample(images, container, where):
    batch = Collate(mixer(), where)([container(pair) for pair in zip(images, Y, strict=True)])
    assert_same(list(batch), mixer()(X, Y))
    typed = type(images[0]) is tv_tensors.Image
    assert list(map(type, batch)) == [tv_tensors.Image if typed else torch.Tensor, torch.Tensor]
    if container == Sample._make:
        assert batch.image is batch[0]


def test_grey_images_get_a_channel_and_nhwc_stays():
    grey = [Image.fromarray(pixels[..., 0]) for pixels in PIXELS]
    got = Collate(mixer())(list(zip(grey, Y, strict=True)))
    assert_same(got, mixer()(torch.stack(list(map(pil_to_tensor, grey))), Y))
    got = Collate(mixer(layout="NHWC"))(list(zip(map(Image.fromarray, PIXELS), Y, strict=True)))
    assert_same(got, mixer(layout="NHWC")(PIXELS, Y))


@pytest.mark.parametrize("where", [None, "cpu"])
def test_dict_samples(where):
    samples = [
        {"id": f"n{i}", "y": Y[i], "depth": X[i, :1] / 2, "rgb": X[i], "w": i} for i in range(4)
    ]
    samples[2] = dict(reversed(samples[2].items()))
    normalize = Normalize(0.5, 0.5)
    batch = {
        **Collate(mixer(normalize=normalize), where, inputs=("rgb", "depth"), labels="y")(samples)
    }
    (rgb, depth), targets = mixer(normalize=normalize)((X, X[:, :1] / 2), Y)
    assert_same([batch[key] for key in ("rgb", "depth", "y")], [rgb, depth, targets])
    assert batch["id"] == ["n0", "n1", "n2", "n3"] and batch["w"].tolist() == [0, 1, 2, 3]


def test_no_labels_and_lists_of_numbers():
    (out,) = Collate(Mixup(seed=0), labels=None)([([1.0, 2.0],), ([3.0, 5.0],)])
    assert_same(out, Mixup(seed=0)(np.array([[1.0, 2], [3, 5]])))


@pytest.mark.parametrize("where", [None, "cpu"])
@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ((X[2, :1], 0), r"sample 2 is uint8 \(1, 8, 6\), but sample 0 is uint8 \(3, 8, 6\)"),
        ((X[2].float(), 0), "sample 2 is float32"),
        ((X[2], 0, 0), r"sample 2 has the fields \[0, 1, 2\]"),
        (None, "sample 2 has the fields.*NoneType"),
        ((X[2], 7), r"labels\[2\] is 7"),
        ((Image.fromarray(PIXELS[2]).convert("P"), 0), "palette"),
    ],
)
def test_an_odd_sample_is_named(odd, message, where):
    with pytest.raises(ValueError, match=message):
        Collate(mixer(), where)([(X[0], 0), (X[1], 0), odd])


def test_each_pil_input_has_its_own_layout():
    samples = [(image, image.convert("L"), image) for image in map(Image.fromarray, PIXELS)]
    mix = mixer(layout=("NHWC", "NHW", "NCHW"))
    batch = Collate(mix, inputs=(0, 1, 2), labels=None)(samples)
    assert [tuple(x.shape) for x in batch] == [(4, 8, 6, 3), (4, 8, 6), (4, 3, 8, 6)]


@pytest.mark.parametrize("size", [2, 3])
def test_loader_takes_labels_that_were_lists(size):
    rows = [[index + 1.0, 10.0 * index] for index in range(size)]
    loader = DataLoader([(torch.zeros(3), row) for row in rows], size)
    assert next(iter(Loader(loader, Mixup(prob=0))))[1].tolist() == rows


def test_loader_refuses_unstacked_samples():
    with pytest.raises(TypeError, match="not stacked"):
        next(iter(Loader([[list(X[:3]), Y[:3]]], Mixup(3))))


def test_wrong_fields_and_double_mixing_are_refused():
    with pytest.raises(ValueError, match=r"no field 0 among \['image', 'label'\]"):
        Collate(mixer())([{"image": X[0], "label": 0}])
    with pytest.raises(ValueError, match="already mixes"):
        Loader(DataLoader([], collate_fn=Collate(mixer())), mixer())
    with pytest.raises(AttributeError):
        Loader([], mixer()).mixup_enabled = False


def test_a_deferred_batch_mixes_once(device):
    batch = pickle.loads(pickle.dumps(Collate(mixer(), device)(list(zip(X, Y, strict=True)))))
    assert len(batch) == 2 and not isinstance(batch, collections.abc.Sequence)
    first = batch[0]
    assert first.device.type == device and next(iter(batch)) is first is batch.to(device)[0]
    assert_same(batch.to("cpu"), mixer()(X, Y))


def numbered(count=96, side=160):
    """Large enough for a worker to reuse its shared memory."""
    ids = torch.arange(count)
    return TensorDataset(ids.float().reshape(-1, 1, 1, 1).expand(-1, 3, side, side).clone(), ids)


def assert_consistent(x, targets):
    told = targets.cpu() @ torch.arange(targets.shape[1]).float()
    torch.testing.assert_close(x.cpu().mean((1, 2, 3)), told, atol=1e-3, rtol=0)


@pytest.mark.parametrize("where", [None, "cpu"])
@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_batches_that_are_kept_are_never_overwritten(where, strategy):
    before = torch.multiprocessing.get_sharing_strategy()
    torch.multiprocessing.set_sharing_strategy(strategy)
    try:
        loader = DataLoader(numbered(), 2, num_workers=1, collate_fn=Collate(Mixup(96), where))
        kept = [(batch, batch[0][1:].numpy()) if i % 2 else None for i, batch in enumerate(loader)]
    finally:
        torch.multiprocessing.set_sharing_strategy(before)
    views = [(view, batch[1]) for batch, view in filter(None, kept)]
    assert len(views) == 24
    for view, targets in views:
        assert_consistent(torch.from_numpy(view), targets[1:])


def test_a_worker_reuses_the_memory_of_batches_that_are_gone():

    loader = DataLoader(numbered(), 2, num_workers=1, collate_fn=Collate(Mixup(96)))
    files = set()
    for x, targets in loader:
        assert_consistent(x, targets)
        files.add(os.fstat(x.untyped_storage()._get_shared_fd()).st_ino)
    assert len(files) < 10


@pytest.mark.gpu
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_the_kernel_mixes_behind_workers_and_pinning(context):
    torch.zeros(1, device="cuda")
    collate = Collate(Mixup(96, cutmix_alpha=1, backend="cuda"), "cuda")
    loader = DataLoader(
        numbered(),
        8,
        True,
        num_workers=2,
        pin_memory=True,
        collate_fn=collate,
        multiprocessing_context=context,
    )
    batches = [tuple(batch) for batch in loader]
    assert len(batches) == 12
    for x, targets in batches:
        assert x.is_cuda and targets.is_cuda
        assert_consistent(x, targets)


def test_loader_forwards_and_never_runs_ahead(device):
    source, mix = DataLoader(numbered(12, 4), 4), Mixup(12)
    loader = Loader(source, mix, device)
    assert (len(loader), loader.sampler, loader.dataset) == (3, source.sampler, source.dataset)
    steps = [mix.state_dict()["step"] for _ in loader]
    assert steps == [1, 2, 3]


def test_loader_keeps_a_stateful_loader_in_step(device):
    class Stateful:
        def __iter__(self):
            for self.position in range(1, 4):
                yield X, Y

        def state_dict(self):
            return self.position

    loader = Loader(Stateful(), mixer(), device)
    assert [loader.state_dict()["loader"] for _ in loader] == [1, 2, 3]


def test_loader_with_a_source_that_reuses_its_buffer_and_a_slow_model(device):
    def batches():
        x, y = torch.empty(8, 3, 256, 256, pin_memory=device == "cuda"), torch.empty(8).long()
        for start in range(0, 96, 8):
            y[:] = torch.arange(start, start + 8)
            yield x.copy_(y.reshape(-1, 1, 1, 1)), y

    results = []
    for batch in Loader(batches(), Mixup(96), device):
        if device == "cuda":
            torch.cuda._sleep(40_000_000)
        results.append(batch)
    for index, (x, targets) in enumerate(results):
        assert_consistent(x, targets)
        assert targets[:, 8 * index : 8 * index + 8].sum().item() == pytest.approx(8)


@pytest.mark.parametrize("ending", ["break", "source fails"])
def test_loader_leaves_nothing_behind(device, ending):
    made = []

    def batches():
        for _ in range(3):
            made.append(weakref.ref(x := torch.rand(4, 3, 8, 8)))
            yield x, Y
        raise OSError("disk")

    def train():
        seen = 0
        try:
            for _ in Loader(batches(), mixer(), device):
                seen += 1
                if ending == "break":
                    break
        except OSError:
            assert seen == 3

    def held():
        gc.collect()
        return threading.active_count(), device == "cuda" and torch.cuda.memory_allocated()

    before = held()
    train()
    assert held() == before and made and not any(ref() is not None for ref in made)
