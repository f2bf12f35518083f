"""timm and torchvision are the oracles: given their draws, fastmix gives their results."""

import inspect

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from scipy import stats
from torchvision.transforms import v2

import fastmix.timm
from fastmix import Mixup, Normalize, Plan

from .cases import assert_same

Y = torch.tensor([3, 1, 4, 1, 5, 0])


def plan_behind(before, after, weights, partner):
    """A peer's plan, read back from its results. `weights` are its targets for ids 0 to B-1."""
    boxes = []
    for own, mixed, theirs in zip(before, after, before[partner], strict=True):
        pasted = ((mixed == theirs) & (own != theirs)).all(0).nonzero()
        ends = torch.stack([pasted.min(0)[0], pasted.max(0)[0] + 1], 1) if len(pasted) else None
        boxes.append([[0, 0], [0, 0]] if ends is None else ends.tolist())
    return Plan(partner, weights.diagonal(), boxes)


def assert_matches(backend, run_peer, partner, smoothing):
    x = torch.randn(6, 3, 20, 24)
    for seed in range(8):
        plan = plan_behind(x, *run_peer(x.clone(), torch.arange(6), seed, 0), partner)
        mix = Mixup(6, label_smoothing=smoothing, backend=backend.name)
        got = mix(x.to(backend.device), Y, plan=plan)
        torch.testing.assert_close(got, run_peer(x.clone(), Y, seed, smoothing), check_device=False)


@pytest.mark.parametrize("mode", ["batch", "pair", "elem"])
def test_results_are_timms(backend, mode):
    def run(x, y, seed, smoothing):
        np.random.seed(seed)
        return timm.data.Mixup(1, 1, mode=mode, label_smoothing=smoothing, num_classes=6)(x, y)

    assert_matches(backend, run, [5, 4, 3, 2, 1, 0], 0.1)


@pytest.mark.parametrize("transform", [v2.MixUp, v2.CutMix])
def test_results_are_torchvisions(backend, transform):
    def run(x, y, seed, smoothing):
        torch.manual_seed(seed)
        return transform(num_classes=6)(x, y)

    assert_matches(backend, run, [5, 0, 1, 2, 3, 4], 0)


def test_normalize_is_torchvisions(backend):
    x = torch.randint(256, (2, 3, 8, 8), dtype=torch.uint8)
    mean, std = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    wanted = v2.Normalize(mean, std)(v2.ToDtype(torch.float32, scale=True)(x))
    got = Mixup(prob=0, normalize=Normalize(mean, std), backend=backend.name)(x.to(backend.device))
    torch.testing.assert_close(got.cpu(), wanted)


def test_uint8_collate_is_timms_bit_for_bit():
    x = torch.randint(256, (6, 3, 8, 8), dtype=torch.uint8)
    np.random.seed(0)
    wanted, weights = timm.data.FastCollateMixup(label_smoothing=0)(
        list(zip(x, range(6), strict=True))
    )
    assert_same(Mixup()(x, plan=Plan(range(5, -1, -1), weights[0, 0])), wanted)


@pytest.mark.parametrize("name", ["Mixup", "FastCollateMixup"])
def test_drop_ins_have_timms_keywords_and_attributes(name):
    ours, theirs = getattr(fastmix.timm, name), getattr(timm.data, name)
    assert isinstance(ours(), theirs)
    for key, value in vars(theirs()).items():
        assert key.startswith("_") or getattr(ours(), key) == value
    assert inspect.signature(ours) == inspect.signature(theirs)


def marked(size=6):
    return (torch.arange(size) * 40.0).reshape(-1, 1, 1, 1).repeat(1, 1, 24, 20)


@pytest.mark.parametrize("mode", ["batch", "pair", "elem"])
@pytest.mark.parametrize(
    "options",
    [
        {"mixup_alpha": 0.4, "prob": 0.7},
        {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "switch_prob": 0.3},
        {"mixup_alpha": 0, "cutmix_alpha": 0.7, "correct_lam": False},
        {"mixup_alpha": 0, "cutmix_minmax": (0.2, 0.8)},
    ],
    ids=["mixup", "both", "uncorrected", "minmax"],
)
def test_draws_have_timms_distribution(mode, options):
    def sample(cls):
        mixer, rows = cls(**options, mode=mode, label_smoothing=0, num_classes=6), []
        for _ in range(1500):
            x, targets = mixer(marked(), torch.arange(6))
            lam = targets.diagonal()
            rows.append(
                [
                    lam[0],
                    x[0].mean(),
                    x[0, 0, 0, 0],
                    x[0, 0, 12, 10],
                    lam[0] == lam[5],
                    lam[0] == lam[1],
                ]
            )
        return np.array(rows, float).round(3).T

    np.random.seed(0)
    for ours, theirs in zip(sample(fastmix.timm.Mixup), sample(timm.data.Mixup), strict=True):
        assert stats.ks_2samp(ours, theirs, method="asymp").statistic < 0.065


def test_drop_in_works_in_place_follows_the_seed_and_its_attributes(device):
    mixer, x, y = fastmix.timm.Mixup(num_classes=6), marked().to(device), Y.to(device)
    np.random.seed(1)
    first = mixer(x.clone(), y)
    np.random.seed(1)
    assert mixer(x, y)[0] is x and torch.equal(x, first[0])
    mixer.mixup_enabled, mixer.label_smoothing = False, 0
    assert_same(mixer(x.clone(), y), (x, torch.eye(6)[Y]))
    assert mixer(x.requires_grad_() * 2, y)[0].requires_grad


def test_drop_in_multi_label():
    y = (torch.rand(6, 4) < 0.5).float()
    x, targets = fastmix.timm.Mixup(num_classes=4, multi_label=True)(marked(), y)
    lam = 1 - x[0].mean().item() / 200
    torch.testing.assert_close(targets, timm.data.mixup.mixup_target(y, 4, lam, 0.1, True))


@pytest.mark.parametrize("mode", ["batch", "pair", "elem", "half"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float64])
@pytest.mark.parametrize("size", [5, 6])
def test_timms_faults_are_not_kept(mode, dtype, size):
    """Odd batches, uint8 labels in elem mode, overwritten samples, floats cut down to uint8."""
    x = marked(size).repeat(1, 3, 1, 1).to(dtype, memory_format=torch.channels_last)
    options = {"cutmix_alpha": 1, "mode": mode, "label_smoothing": 0, "num_classes": size}
    np.random.seed(0)
    for _ in range(6):
        results = [fastmix.timm.FastCollateMixup(**options)(list(zip(x, range(size), strict=True)))]
        assert results[0][0].is_contiguous() and torch.equal(x[:, :1].float(), marked(size))
        if mode != "half":
            results.append(fastmix.timm.Mixup(**options)(x.clone(), torch.arange(size)))
        for out, targets in results:
            assert out.dtype == dtype and len(out) == (3 if mode == "half" else size)
            told = targets @ (torch.arange(size) * 40.0)
            torch.testing.assert_close(out.float().mean((1, 2, 3)), told, atol=0.501, rtol=0)


def test_drop_in_cuts_video_in_height_and_width():
    x = marked()[:, :, None].repeat(1, 3, 4, 1, 1)
    changed = fastmix.timm.Mixup(0, 50, num_classes=6)(x.clone(), Y)[0] != x
    assert changed.any() and (changed == changed[:, :1, :1]).all()


def test_create_loader_trains_with_the_drop_in_and_switches_it_off(tmp_path, device):
    for index in range(8):
        (tmp_path / str(index)).mkdir()
        Image.fromarray(np.full((40, 40, 3), 30 * index, np.uint8)).save(
            tmp_path / f"{index}/a.jpg"
        )
    loader = timm.data.create_loader(
        timm.data.create_dataset("", str(tmp_path)), (3, 32, 32), 4, is_training=True,
        collate_fn=fastmix.timm.FastCollateMixup(50, label_smoothing=0, num_classes=8),
        num_workers=2, persistent_workers=True, device=torch.device(device),
    )  # fmt: skip
    model = torch.nn.Conv2d(3, 8, 32).to(device)
    for classes_in_a_row in (2, 1):
        for x, targets in loader:
            assert ((targets > 0).sum(1) == classes_in_a_row).all()
            torch.nn.functional.cross_entropy(model(x).flatten(1), targets).backward()
        assert loader.mixup_enabled == (classes_in_a_row == 2)
        loader.mixup_enabled = False
    assert model.weight.grad.isfinite().all()
