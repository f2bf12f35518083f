"""Crop, mirror, erase and index, with torchvision as the oracle."""

import ctypes
import mmap
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torch.autograd import gradcheck, gradgradcheck
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from fastmix import Crop, Erase, Mixup, Normalize, Plan
from fastmix.torch import Collate

from . import interfaces
from .cases import assert_same, values

X, Y = values((6, 3, 14, 18), "uint8", np.random.default_rng(0)), torch.arange(6)
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
NORMALIZE = Normalize(MEAN, STD)
ALL = {"crop": Crop(12, 3), "mirror": "W", "normalize": NORMALIZE, "erase": Erase(value="random")}


def erased(x, box, value):
    (top, bottom), (left, right) = box.tolist()
    return F.erase(x, top, left, bottom - top, right - left, torch.tensor(value).view(-1, 1, 1))


@pytest.mark.parametrize("after_mix", [False, True])
@pytest.mark.parametrize(
    "crop", [Crop(12), Crop((14, 20), 4, fill=(1, 2, 3)), Crop(16, (2, 3), 0, "reflect")], ids=repr
)
def test_given_the_same_parameters_results_are_torchvisions(backend, crop, after_mix):
    value = [0.0, -1.0, 2.0]
    options = {"crop": crop, "mirror": "WH", "erase": Erase(0.7, value=value, after_mix=after_mix)}
    mix = Mixup(6, cutmix_alpha=1, per="sample", normalize=NORMALIZE, seed=0, **options)
    plan = mix.draw(X.shape)
    views, seen = plan.views, []
    for i, x in enumerate(X):
        x = F.pad(x, 8, list(crop.fill), crop.padding_mode)
        x = F.crop(x, *(views.start[i] + 8).tolist(), *plan.extent)
        x = F.horizontal_flip(x) if views.mirrored("W")[i] else x
        x = F.vertical_flip(x) if views.mirrored("H")[i] else x
        x = F.normalize(F.to_dtype(x, scale=True), MEAN, STD)
        seen.append(x if after_mix else erased(x, views.erased[i], value))
    wanted, targets = Mixup(6)(torch.stack(seen), Y, plan=Plan(plan.partner, plan.lam, plan.box))
    if after_mix:
        wanted = torch.stack(
            [erased(*pair, value) for pair in zip(wanted, views.erased, strict=True)]
        )
    got = mix.replace(backend=backend.name)(X.to(backend.device), Y, plan=plan)
    torch.testing.assert_close(got, (wanted, targets), check_device=False)


def assert_alike(ours, theirs):
    for mine, other in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert stats.ks_2samp(mine, other, method="asymp").statistic < 0.04
        assert (mine.min(), mine.max()) == pytest.approx((other.min(), other.max()), abs=1, rel=0.1)


@pytest.mark.parametrize(
    ("size", "padding"), [(12, 0), ((14, 18), 4), (20, (1, 2)), (19, (0, 1, 5, 2))]
)
def test_crops_have_torchvisions_distribution(size, padding):
    torch.manual_seed(0)
    crop = v2.RandomCrop(size, padding, pad_if_needed=True)
    drawn = [crop.make_params([X[0]]) for _ in range(5000)]
    theirs = [(p["top"] - p["padding"][1], p["left"] - p["padding"][0]) for p in drawn]
    ours = Mixup(crop=Crop(size, padding), seed=0).draw((5000, *X.shape[1:])).views.start
    assert_alike(ours, theirs)
    assert set(map(tuple, ours.tolist())) == set(theirs)


@pytest.mark.parametrize(
    "ranges", [{}, {"scale": (0.5, 1), "ratio": (2, 8)}], ids=["usual", "tight"]
)
def test_erasing_has_torchvisions_distribution(ranges):
    torch.manual_seed(0)
    erase, x = v2.RandomErasing(**ranges), torch.ones(1, 30, 24)
    drawn = [erase.make_params([x]) for _ in range(5000)]
    theirs = [[0] * 4 if p["v"] is None else [p[key] for key in "ijhw"] for p in drawn]
    box = Mixup(erase=Erase(1, **ranges), seed=0).draw((5000, *x.shape)).views.erased
    assert_alike(np.hstack([box[..., 0], box[..., 1] - box[..., 0]]), theirs)


def test_shares_of_mirrored_and_erased_samples():
    views = Mixup(mirror="HW", erase=Erase(0.25), seed=0).draw((8000, 3, 32, 32)).views
    both = views.mirrored("H") & views.mirrored("W")
    shares = [rows.mean() for rows in (views.mirrored("W"), both, views.erased.any((1, 2)))]
    assert shares == pytest.approx([0.5, 0.25, 0.25], abs=0.02)


def test_noise_is_normal_independent_and_the_same_in_any_layout():
    x, erase = torch.full((40, 3, 64, 64), 99.0), Erase(1, (0.8, 0.8), (1, 1), "random")
    out = Mixup(prob=0, erase=erase, seed=0)(x)
    noise = out[out != 99].reshape(40, 3, 57, 57).numpy()
    assert stats.kstest(noise.ravel(), "norm").statistic < 0.005
    for axis in range(4):
        assert abs((noise * np.roll(noise, 1, axis)).mean()) < 0.01
    last = Mixup(prob=0, erase=erase, layout="NHWC", seed=0)(x.permute(0, 2, 3, 1).contiguous())
    assert torch.equal(last.permute(0, 3, 1, 2), out)


@pytest.mark.parametrize("size", [12, (13, 15), (17, 21), (11, 20)])
def test_for_eval_takes_the_centre_and_normalises(size):
    mix = Mixup(6, cutmix_alpha=1, label_smoothing=0.1, **ALL | {"crop": Crop(size, 4)})
    wanted = F.normalize(F.to_dtype(F.center_crop(X, size), scale=True), MEAN, STD)
    torch.testing.assert_close(mix.for_eval()(X, Y), (wanted, torch.eye(6)))
    assert mix.state_dict()["step"] == 0


def test_the_switch_and_prob_govern_mixing_only():
    on, off, never = (Mixup(6, prob=prob, seed=0, **ALL) for prob in (1, 1, 0))
    off.enabled = False
    tables = [mix.draw(X.shape).views.table for mix in (on, off, never)]
    assert tables[0].any() and all(np.array_equal(table, tables[0]) for table in tables)
    assert torch.equal(off(X, Y)[1], torch.eye(6))


@pytest.mark.parametrize("interface", interfaces.INTERFACES)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_every_interface_gives_each_sample_one_view(interface, backend, layout):
    """Channel 0 tells the sample, and channels 1 and 2 the place that a pixel came from."""
    places = torch.meshgrid(
        torch.arange(1.0, 7), torch.arange(14.0), torch.arange(18.0), indexing="ij"
    )
    x = torch.stack(places, layout.index("C"))
    options = {"crop": Crop(12), "mirror": "W", "alpha": 0, "cutmix_alpha": 20, "pairing": "roll"}
    out, targets = interfaces.through(interface, backend, x, Y, 6, layout=layout, **options)
    sample, row, column = out.unbind(layout.index("C"))
    shares = torch.stack([(sample == i + 1).float().mean((1, 2)) for i in range(6)], 1)
    torch.testing.assert_close(shares, targets)
    across = torch.arange(12.0)
    for i in range(6):
        assert len((row - across[:, None])[sample == i + 1].unique()) == 1
        assert min(len((column + way * across)[sample == i + 1].unique()) for way in (1, -1)) == 1
    assert len(column[:, 0, 0].unique()) > 1

    given = X if layout == "NCHW" else X.permute(0, 2, 3, 1)
    erase = Erase(1, value=9, after_mix=True)
    out, _ = interfaces.through(
        interface, backend, given, Y, 6, layout=layout, **ALL | {"erase": erase}
    )
    assert out.shape == (6, 3, 12, 12) and (out == 9).flatten(1).any(1).all()


@pytest.mark.parametrize("labels", [Y, torch.rand(6, 6), Y.tolist()], ids=["ids", "rows", "list"])
@pytest.mark.parametrize("targets", ["blend", "pair"])
@pytest.mark.parametrize(
    "index", [[5, 0, 0, 2], np.uint8([1, 4]), torch.tensor([3]), range(6), []], ids=str
)
def test_index_gives_the_batch_of_those_rows(backend, labels, targets, index):
    def mixer():
        return Mixup(6, cutmix_alpha=1, targets=targets, seed=1, backend=backend.name)

    x, rows = X.to(backend.device), list(map(int, index))
    picked = torch.as_tensor(labels)[rows]
    assert_same(mixer()(x, labels, index=index), mixer()(x[rows], picked))


@pytest.mark.parametrize(
    "erase", [Erase(value="random"), Erase(after_mix=True)], ids=["before", "after"]
)
def test_gradients(backend, erase):
    options = {"crop": Crop(4, 2, 1, "reflect" if erase.after_mix else "constant"), "mirror": "W"}
    mix = Mixup(cutmix_alpha=1, per="sample", erase=erase, seed=0, backend=backend.name, **options)
    a, b = (
        torch.randn(5, 1, 5, 4).to(backend.device, torch.float64).requires_grad_() for _ in "ab"
    )
    plan, loose = mix.draw((4, 1, 5, 4)), {"nondet_tol": 1e-12, "fast_mode": True}

    def mixed(a, b=None):
        return mix(a, other=b, plan=plan, index=[4, 0, 4, 2])

    assert gradcheck(mixed, a, **loose) and gradcheck(mixed, (a, b), **loose)
    assert gradgradcheck(lambda a: mixed(a) ** 2, a, **loose)
    plain = Mixup(backend=backend.name)
    assert gradcheck(lambda a: plain(a, plan=Plan([1, 0], 0.3), index=[2, 2]), a, **loose)


def test_masks_and_later_inputs_follow_the_view_and_are_not_erased(backend):
    x = torch.arange(1.0, 1 + 6 * 14 * 18, device=backend.device).reshape(6, 1, 14, 18)
    masks = x[:, 0].long()
    options = {"crop": Crop(16, 2, fill=-7), "mirror": "HWC", "erase": Erase(value=0.5)}
    mix = Mixup(alpha=0, cutmix_alpha=9, per="sample", seed=0, backend=backend.name, **options)
    plan = mix.draw(x.shape)
    out, pasted = mix((x, tv_tensors.Mask(masks)), plan=plan)
    shown = out[:, 0] != 0.5
    assert torch.equal(pasted[shown], out[:, 0].clamp(min=0).long()[shown]) and not shown.all()
    assert torch.equal(plan.paste(masks, fill=-7)[shown], out[:, 0].long()[shown])
    a, b, weight = plan.pair(masks)
    assert torch.equal(torch.where(weight == 1, a, b), pasted)


def test_a_plan_of_ones_own_gets_fresh_views():
    mix, plan = Mixup(crop=Crop(8), seed=0), Plan(range(6), 1)
    assert mix(X, plan=plan).shape == (6, 3, 8, 8) and not mix(X, plan=plan).equal(
        mix(X, plan=plan)
    )


@pytest.mark.parametrize("where", [None, "cpu"])
@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_collate_crops_clips_of_unequal_length(where, mode):
    clips = [np.arange(1, n + 1, dtype=np.float32) + 1000 * i for i, n in enumerate([90, 40, 7, 1])]
    mix = Mixup(4, prob=0, layout="NT", crop=Crop(40, 0, -1, mode), seed=0)
    collate, starts = Collate(mix, where, inputs=(0, 2)), set()
    for _ in range(8):
        out, targets, twin = collate([(clip, i, clip) for i, clip in enumerate(clips)])
        assert torch.equal(targets, torch.eye(4)) and torch.equal(out.clamp(min=0), twin)
        for row, clip in zip(out.numpy(), clips, strict=True):
            lack = max(40 - len(clip), 0)
            padded = np.pad(
                clip, lack, mode, **{"constant_values": -1} if mode == "constant" else {}
            )
            assert (np.lib.stride_tricks.sliding_window_view(padded, 40) == row).all(1).any()
        starts.add(out[0, 0].item())
    assert len(starts) > 3


def test_collate_crops_photographs_of_unequal_size_and_mixes():
    photos = [Image.new("RGB", (20 + 5 * i, 30 - 4 * i), (50 * i,) * 3) for i in range(4)]
    mix = Mixup(4, cutmix_alpha=1, crop=Crop(16), mirror="W", normalize=Normalize(0, 1 / 255))
    out, targets = Collate(mix)(list(zip(photos, range(4), strict=True)))
    torch.testing.assert_close(out.mean((1, 2, 3)), targets @ torch.arange(0.0, 200, 50))
    with pytest.raises(ValueError, match=r"sample 1 is uint8 \(1, 'any', 'any'\)"):
        Collate(mix)([(photos[0], 0), (photos[1].convert("L"), 0)])


def test_no_memory_but_the_result():
    x = values((40, 3, 400, 400), "uint8", np.random.default_rng(0)).numpy()
    mix = Mixup(cutmix_alpha=1, **ALL | {"crop": Crop(384)})
    mix(x, index=range(8))
    tracemalloc.start()
    out = mix(x, index=range(8))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - out.nbytes < 1e6


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_nothing_beside_the_samples_is_read(mode):
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for start in (0, 2 * page):  # Any access before or after the middle page would crash.
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    x = memory[page : 2 * page].reshape(2, 1, -1, 32)
    mix = Mixup(crop=Crop(x.shape[2:], 5, 0, mode), mirror="HW", backend="numba", seed=0)
    assert not any(mix(x).any() for _ in range(200))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Crop(0), "size must be from 1"),
        (lambda: Crop(3.5), "size must be an integer"),
        (lambda: Crop(8, -1), "padding"),
        (lambda: Crop(8, padding_mode="wrap"), "padding_mode"),
        (lambda: Erase(2), "prob"),
        (lambda: Erase(scale=(0.5, 0.1)), "scale"),
        (lambda: Erase(ratio=(0, 1)), "ratio"),
        (lambda: Erase(value="pixel"), "'random'"),
        (lambda: Mixup(crop=32), "fastmix.Crop"),
        (lambda: Mixup(mirror=True), "axis letters"),
        (lambda: Mixup(mirror="N"), "axis letters"),
        (lambda: Mixup(mirror="T")(X), "'NCHW' lacks"),
        (lambda: Mixup(crop=Crop((8, 8, 8)))(X), "2 cut axes"),
        (lambda: Mixup(crop=Crop(8, (1, 2, 3)))(X), "2 cut axes"),
        (lambda: Mixup(crop=Crop(8))(X[:, 0]), "layout="),
        (lambda: Mixup(crop=Crop(8))(X[..., :0]), "crop needs"),
        (lambda: Mixup(crop=Crop(8, fill=0.5))(X), "uint8 cannot hold"),
        (lambda: Mixup(crop=Crop(8, fill=(1, 2)))(X), "3 channel"),
        (lambda: Mixup(erase=Erase(value="random"))(X), "pass normalize="),
        (lambda: Mixup(mirror="W")(X.clone(), inplace=True), "new batch"),
        (lambda: Mixup(mirror="W")(X, X[:, 0].float()), "must be pasted"),
        (lambda: Mixup(crop=Crop(8), targets="pair")(X, X[:, 0]), "plan.paste"),
        (lambda: Mixup(crop=Crop(8))((X, X[..., :9])), "cut axes"),
        (lambda: Collate(Mixup(6, prob=0, mirror="W"))([(X[0], 0, X[0, 0])]), "field 2"),
        (lambda: Mixup()(X, plan=Mixup(mirror="W").draw(X.shape)), "other crop, mirror"),
        (lambda: Mixup(**ALL)(X, plan=Mixup(**ALL).draw((6, 3, 20, 20))), r"sizes \(20, 20\)"),
        (lambda: Mixup(6)(X, Y, index=[0, 6]), r"index\[1\] is 6"),
        (lambda: Mixup(6)(X, Y, index=[-1]), r"index\[0\] is -1"),
        (lambda: Mixup(6)(X, Y, index=Y > 2), "integers"),
        (lambda: Mixup(6)(X, Y, index=3), "integers"),
        (lambda: Mixup(6)(X, Y[:2], index=[0, 1]), "labels has shape"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
