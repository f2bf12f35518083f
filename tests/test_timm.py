"""The drop-ins draw with timm's own methods, and so give timm's batches."""

import numpy as np
import pytest
import timm.data
import torch

import fastmix.timm

X = torch.randint(256, (6, 3, 20, 24), generator=torch.Generator().manual_seed(0)).byte()
Y = torch.tensor([3, 1, 4, 1, 5, 0])
NAMES, MODES = ["Mixup", "FastCollateMixup"], ["batch", "pair", "elem", "half"]


def run(mixer, device="cpu", x=X, y=Y):
    if isinstance(mixer, timm.data.FastCollateMixup):
        return mixer(list(zip(x.clone(), y, strict=True)))
    return mixer(x.to(device, torch.float32), y.to(device))


def assert_same_batches(ours, theirs, device="cpu"):
    np.random.seed(0)
    got = [run(ours, device) for _ in range(12)]
    np.random.seed(0)
    for (out, targets), (x, y) in zip(got, [run(theirs) for _ in got], strict=True):
        # timm takes 1 - lam in float64, which can tip the rounding of an 8-bit pixel.
        rounding = 1 if x.dtype == torch.uint8 else 1e-4
        torch.testing.assert_close(out.cpu().float(), x.float(), atol=rounding, rtol=0)
        torch.testing.assert_close(targets.cpu(), y)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "options",
    [
        {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "prob": 0.7},
        {"mixup_alpha": 0, "cutmix_alpha": 5, "correct_lam": False},
        {"mixup_alpha": 0, "cutmix_minmax": (0.2, 0.8), "prob": 2},
    ],
    ids=["both", "uncorrected", "minmax"],
)
def test_one_seed_gives_timms_batches(device, name, mode, options):
    mixers = (getattr(module, name)(**options, mode=mode) for module in (fastmix.timm, timm.data))
    assert_same_batches(*mixers, device)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", MODES)
def test_a_subclass_draws_and_a_patched_box_is_used(name, mode, monkeypatch):
    class Fixed:
        def _params_per_batch(self):
            return 0.3, np.random.rand() < 0.5

        def _params_per_elem(self, size):
            return np.full(size, 0.3, np.float32), np.random.rand(size) < 0.5

    monkeypatch.setattr(
        timm.data.mixup, "cutmix_bbox_and_lam", lambda *_, **__: ((1, 9, 2, 7), 0.6)
    )
    classes = (type("Sub", (Fixed, getattr(m, name)), {}) for m in (fastmix.timm, timm.data))
    assert_same_batches(*(cls(mode=mode) for cls in classes))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", MODES)
def test_a_subclass_that_wraps_the_mixing_methods_is_heeded_and_served(name, mode):
    def subclass(base):
        def wrapper(method):
            def mix(self, x, *arguments, **options):
                lam = getattr(base, method)(self, x, *arguments, **options)
                x[:, 0] = 7
                return lam

            return mix

        return type("Sub", (base,), {m: wrapper(m) for m in dir(base) if m.startswith("_mix_")})

    ours, theirs = (subclass(getattr(module, name)) for module in (fastmix.timm, timm.data))
    assert_same_batches(ours(1, 1, mode=mode), theirs(1, 1, mode=mode))
    for method in (m for m in dir(theirs) if m.startswith("_mix_")):
        assert getattr(ours.__base__, method).__module__ == "fastmix.timm"


def test_one_label_and_integer_pixels_that_timm_gets_right():
    options = {"mixup_alpha": 0, "cutmix_alpha": 1, "num_classes": 1, "multi_label": True}
    results = []
    for module in (fastmix.timm, timm.data):
        np.random.seed(0)
        results.append(module.Mixup(**options)(X.long(), (Y % 2)[:, None]))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("x", "y", "advice"),
    [(X.permute(0, 2, 3, 1), Y, "channels first"), (X, Y - 1, "raise num_classes$")],
)
def test_advice_names_no_keyword_that_the_drop_ins_lack(name, x, y, advice):
    with pytest.raises(ValueError, match=advice) as refusal:
        run(getattr(fastmix.timm, name)(cutmix_alpha=1, switch_prob=0), x=x, y=y)
    assert "=" not in str(refusal.value)
