"""The promises that every interface keeps on every backend."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import fastmix

from . import interfaces
from .cases import LAYOUTS, arranged, assert_same, values


@pytest.fixture(params=interfaces.INTERFACES, scope="module")
def interface(request):
    return request.param


@pytest.fixture(scope="module")
def mixed(interface, backend):
    return partial(interfaces.through, interface, backend)


def marked(shape, dtype=torch.float32):
    """Sample i is filled with `levels[i]`, so a mixed sample's mean tells its weights."""
    levels = torch.arange(1, shape[0] + 1) * (240 // shape[0])
    return levels.reshape(-1, *[1] * (len(shape) - 1)).expand(shape).to(dtype).contiguous(), levels


def means(x):
    return x.double().reshape(len(x), -1).mean(1)


def test_weights_in_the_pixels_are_those_in_the_labels(interface, mixed):
    dtypes = [torch.uint8, torch.int16, torch.uint16, torch.float16, torch.float32, torch.float64]

    @settings(max_examples=40)
    @given(st.data())
    def check(data):
        def pick(*choices):
            return data.draw(st.sampled_from(choices))

        layout, seed = pick(*LAYOUTS), data.draw(st.integers(0, 1000))
        shape = (pick(2, 7, 1, 8), *(pick(3, 1, 8, 11) for _ in layout[1:]))
        dtype = pick(*dtypes, *[torch.bfloat16] * (interface is not interfaces.dali))
        x, levels = marked(shape, dtype)
        x = arranged(x, pick("dense", "permuted", "misaligned", "sliced"), seed, "cpu")
        alpha, cutmix_alpha = pick((1, 0), *[(0, 1), (1, 1)] * (layout != "N"))
        out, targets = mixed(
            x, torch.arange(len(x)), 9, alpha=alpha, cutmix_alpha=cutmix_alpha, layout=layout,
            per=pick("batch", "sample"), pairing=pick("shuffle", "flip", "roll"),
            prob=pick(1, 0.6), seed=seed,
        )  # fmt: skip
        assert (out.shape, out.dtype, targets.dtype) == (x.shape, dtype, torch.float32)
        assert_same(x, marked(shape, dtype)[0])
        rounding = {torch.float32: 0, torch.float64: 0, torch.float16: 1 / 16}.get(dtype, 0.5)
        told = targets[:, : len(x)].double() @ levels.double()
        assert (means(out) - told).abs().max() <= rounding * (alpha > 0) + 1e-4
        torch.testing.assert_close(targets.sum(1), torch.ones(len(x)))

    check()


def test_every_sample_is_mixed_with_another(mixed):
    x, levels = marked((7, 3, 8, 8))
    out, targets = mixed(x, torch.arange(7), 7, alpha=100)
    assert ((targets > 0).sum(1) == 2).all()
    assert (means(out) != levels).all()


def test_one_sample_comes_back_as_it_was(mixed):
    x = torch.randn(1, 3, 8, 8)
    assert_same(mixed(x, [2], 3, cutmix_alpha=1), (x, torch.tensor([[0.0, 0, 1]])))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16"])
def test_integers_never_wrap(mixed, dtype):
    ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max] * 16, dtype)
    x = torch.from_numpy(np.tile(ends, (64, 1)))
    assert_same(mixed(x, [0] * 64, 2, per="sample")[0], x)


def test_channels_last_stays_so(interface, mixed):
    x = torch.randn(4, 3, 8, 8)
    out = mixed(x.contiguous(memory_format=torch.channels_last), [0, 1, 2, 3], 4)[0]
    assert_same(out, mixed(x, [0, 1, 2, 3], 4)[0])
    assert out.is_contiguous(memory_format=torch.channels_last) or interface is interfaces.dali


def test_expanded_input(mixed):
    x = torch.randn(4, 1, 8, 8).expand(4, 3, 8, 8)
    assert_same(mixed(x, [0, 1, 2, 3], 4), mixed(x.contiguous(), [0, 1, 2, 3], 4))


@pytest.mark.parametrize("layout", ["NCTHW", "NTHWC"])
def test_video_gets_one_box_on_every_frame(mixed, layout):
    x, _ = marked([{"N": 4, "C": 3, "T": 5, "H": 16, "W": 12}[letter] for letter in layout])
    out = mixed(x, [0, 1, 2, 3], 4, alpha=0, cutmix_alpha=50, layout=layout)[0]
    changed = (out != x).permute([layout.index(letter) for letter in "NCTHW"])
    assert changed.any() and not changed.all()
    assert (changed == changed[:1, :1, :1]).all()


def test_nan_outside_the_box_stays_out(mixed):
    x = torch.stack([torch.zeros(1, 16, 16), torch.full((1, 16, 16), torch.nan)])
    out, targets = mixed(x, [0, 1], 2, alpha=0, cutmix_alpha=50)
    assert out[0].isnan().float().mean() == targets[0, 1] > 0


def test_nan_with_weight_zero_stays_out(mixed):
    x = torch.tensor([[1.0] * 20, [torch.nan] * 20] * 8)
    out, targets = mixed(x, [0, 1] * 8, 2, alpha=1e-8, per="sample", pairing="roll")
    assert_same(out, x[targets.argmax(1)])


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_normalize(interface, mixed, layout, channels_last):
    mean, std = torch.tensor([0.4, 0.5, 0.6]), torch.tensor([0.2, 0.3, 0.25])
    x = values((2, 3, 8, 6), "uint8", np.random.default_rng(0))
    given = x if layout == "NCHW" else x.permute(0, 2, 3, 1).contiguous()
    normalize = fastmix.Normalize(mean, std, channels_last=channels_last)
    out, targets = mixed(given, [0, 1], 2, normalize=normalize, layout=layout)
    if interface is interfaces.dali and channels_last:
        out = out.permute(0, 3, 1, 2)
    wanted = torch.einsum("ij,jchw->ichw", targets, x / 255)
    torch.testing.assert_close(out, (wanted - mean[:, None, None]) / std[:, None, None])
    assert out.stride(1) == (1 if channels_last else 48)


def test_several_inputs_share_one_plan(mixed):
    (rgb, _), (depth, _) = marked((6, 3, 8, 8)), marked((6, 8, 8), torch.float64)
    options = {"cutmix_alpha": 1, "per": "sample", "layout": ("NCHW", "NHW")}
    (rgb_out, depth_out), _ = mixed((rgb, depth), torch.arange(6), 6, **options)
    torch.testing.assert_close(rgb_out[:, 0], depth_out.float())
    assert not torch.equal(rgb_out, rgb)


X = torch.arange(4.0).reshape(4, 1, 1, 1).expand(4, 3, 6, 6).contiguous()
IDS = torch.tensor([1, 0, 2, 2])
ROWS = torch.tensor([[1, 0, 1], [0, 0, 0], [0, 1, 1], [1, 1, 1]])


def blended(out, rows):
    """`rows` under pairing="roll", with lam read back from the pixels of X."""
    lam = out[1].flatten()[0].item()
    return lam * rows + (1 - lam) * rows.roll(1, 0)


@pytest.mark.parametrize(
    "y",
    [IDS.tolist(), IDS.numpy(), IDS.to(torch.uint8), IDS.int()[:, None], IDS.float(), IDS.double()],
    ids=["list", "numpy", "uint8", "column", "float32", "float64"],
)
def test_class_ids(mixed, y):
    out, targets = mixed(X, y, 3, pairing="roll", label_smoothing=0.3)
    torch.testing.assert_close(targets, blended(out, torch.eye(3)[IDS] * 0.7 + 0.1))


@pytest.mark.parametrize("y", [ROWS, ROWS.bool(), ROWS * 0.25], ids=["int", "bool", "soft"])
def test_dense_rows_are_not_renormalised(mixed, y):
    out, targets = mixed(X, y, 3, pairing="roll", label_smoothing=0.2, multi_label=True)
    torch.testing.assert_close(targets, blended(out, y * 0.8 + 0.1))


@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 2, 3)])
def test_regression_keeps_its_shape(mixed, shape):
    y = torch.randn(shape, dtype=torch.float64)
    out, targets = mixed(X, y, None, pairing="roll")
    torch.testing.assert_close(targets, blended(out, y).float())


def test_union_nearest_and_pair(mixed):
    run = partial(mixed, X, pairing="roll")
    assert_same(run(ROWS, 3, targets="union")[1], (ROWS | ROWS.roll(1, 0)).float())
    for classes in (3, None):
        out, (y_a, y_b, lam) = run(IDS, classes, targets="pair")
        assert_same((y_a, y_b, lam), (IDS, IDS.roll(1), out[1, 0, 0, 0].expand(4)))
        out, nearest = mixed(X, IDS, classes, targets="nearest", per="sample", pairing="flip")
        heavier = torch.where((out[:, 0, 0, 0] < 1.5) == (torch.arange(4) < 2), IDS, IDS.flip(0))
        assert_same(nearest, torch.eye(3)[heavier] if classes else heavier)


@pytest.mark.parametrize("ignored", [-100, 255, 0])
def test_an_ignored_sample_adds_no_weight(mixed, ignored):
    y = torch.tensor([1, ignored, 2, 2])
    out, targets = mixed(X, y, 3, pairing="roll", ignore_index=ignored, label_smoothing=0.3)
    rows = (torch.eye(3)[IDS] * 0.7 + 0.1) * (y != ignored)[:, None]
    torch.testing.assert_close(targets, blended(out, rows))


def test_many_classes_with_half_images(mixed):
    targets = mixed(X.half(), [21842, 0, 7, 7], 21843, label_smoothing=0.1)[1]
    assert (targets.shape, targets.dtype) == ((4, 21843), torch.float32)
    assert (targets.double().sum(1) - 1).abs().max() < 1e-6


@pytest.mark.parametrize("off", [{"alpha": 0}, {"prob": 0}])
def test_off_still_gives_rows(mixed, off):
    assert_same(mixed(X, IDS, 3, **off), (X, torch.eye(3)[IDS]))


def normalizing(mean, std=0.5):
    return {"normalize": fastmix.Normalize(mean, std)}


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X.long(), IDS, {}, "dtype int64.*not blended"),
        (X.int(), IDS, {}, "dtype int32.*not blended"),
        (X, [0, 1, 3, 2], {}, r"labels\[2\] is 3.*0 to 2"),
        (X, [0, -1, 1, 2], {}, r"labels\[1\] is -1.*ignore_index"),
        (X, [0, 1, 1, -100], {"ignore_index": -1}, r"labels\[3\] is -100"),
        (X, [0.0, 1.0, 2.7, 2.0], {}, r"labels\[2\] is 2.7"),
        (X, (ROWS * 2).tolist(), {}, r"labels\[0\] holds 2"),
        (X, torch.rand(4, 5), {}, r"\(4, 3\), got shape \(4, 5\)"),
        (X, torch.zeros(4, 6, 6, dtype=torch.int64), {}, "plan.paste"),
        (X, [[0], [1, 2], [1], [2]], {}, r"ragged|samples with different shapes"),
        (X, IDS, {"classes": None}, "not blended as numbers; pass num_classes"),
        (X.permute(0, 2, 3, 1), IDS, {"cutmix_alpha": 1}, "layout='NHWC'"),
        (X[:, 0], IDS, {"cutmix_alpha": 1}, r"\(4, 6, 6\); pass layout="),
        (X, IDS, {"cutmix_alpha": 1, "layout": "NCTHW"}, "names 5 axes"),
        (X[:, 0, 0], IDS, {"cutmix_alpha": 1, "layout": "NF"}, "D, H, W or T"),
        (X.byte(), IDS, {"layout": "NCHW", **normalizing(127.5)}, "divide both by 255"),
        (X, IDS, {"layout": "NCHW", **normalizing((0.5, 0.5))}, "3 channel"),
        ((X, X[:, :, :3]), IDS, {"cutmix_alpha": 1}, "must agree in batch size and cut axes"),
    ],
)
def test_refusals_name_the_cause(interface, mixed, x, y, options, message):
    options = dict(options)
    # DALI passes on an operator's error inside one of its own.
    with pytest.raises(
        RuntimeError if interface is interfaces.dali else (ValueError, TypeError), match=message
    ):
        mixed(x, y, options.pop("classes", 3), **options)
