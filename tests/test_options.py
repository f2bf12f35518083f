"""Options, draws and saved state."""

import copy
import json
import pickle

import numpy as np
import pytest
import torch
from scipy import stats

from fastmix import Mixup, Normalize

SHAPE = (8, 3, 32, 32)


def draws(mix, count=3):
    return [(p.partner.tolist(), p.lam.tolist()) for p in (mix.draw(SHAPE) for _ in range(count))]


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": -1}, {"alpha": float("nan")}, {"alpha": float("inf")}, {"alpha": "1"},
        {"cutmix_alpha": -0.5}, {"prob": 5}, {"switch_prob": -1}, {"label_smoothing": 1.5},
        {"num_classes": 1}, {"num_classes": 2.5}, {"num_classes": 2**24 + 1}, {"per": "elem"},
        {"pairing": "random"}, {"targets": "soft"}, {"backend": "gpu"}, {"layout": "CHW"},
        {"layout": "NHH"}, {"seed": -1}, {"rank": 0.5}, {"multi_label": "no"}, {"alpah": 1},
        {"normalize": (0.5, 0.5)}, {"label_smoothing": 0.1, "num_classes": None},
        {"label_smoothing": 0.1, "targets": "pair"}, {"ignore_index": -1, "num_classes": None},
    ],
    ids=str,
)  # fmt: skip
def test_bad_options_are_refused_by_name(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        Mixup(**{"num_classes": 10} | options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.5, 0), "std"),
        ((np.nan, 1), "mean"),
        (((1, 2), (1, 2, 3)), "equally"),
        ((0, 1, "uint8"), "dtype"),
    ],
)
def test_bad_normalize_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Normalize(*arguments)


def test_normalize_takes_any_spelling_of_a_dtype():
    spellings = "float16", np.float16, np.dtype("float16"), torch.half
    assert {Normalize(0, 1, dtype).dtype for dtype in spellings} == {"float16"}


@pytest.mark.parametrize("name", ["mixup_enabled", "per", "seed"])
def test_other_options_cannot_be_assigned(name):
    with pytest.raises(AttributeError, match="only enabled, prob"):
        setattr(Mixup(), name, False)


@pytest.mark.parametrize("alpha", [0.2, 1, 8, 1e6])
@pytest.mark.parametrize("per", ["batch", "sample"])
def test_lam_follows_beta(alpha, per):
    mix = Mixup(alpha=alpha, per=per, seed=0)
    lam = mix.draw((3000,)).lam if per == "sample" else [mix.draw((2,)).lam[0] for _ in range(3000)]
    assert stats.kstest(lam, stats.beta(alpha, alpha).cdf).statistic < 0.035


def test_a_tiny_alpha_gives_zeros_and_ones():
    lam = Mixup(alpha=1e-8, per="sample", seed=0).draw((3000,)).lam
    assert set(lam) == {0, 1} and abs(lam.mean() - 0.5) < 0.03


def test_shuffle_is_an_even_permutation_with_no_self_pairs():
    mix = Mixup(seed=0)
    partners = np.array([mix.draw((5,)).partner for _ in range(2000)])
    assert (np.sort(partners) == np.arange(5)).all()
    shares = np.eye(5)[partners].mean(0)
    np.testing.assert_allclose(shares, (1 - np.eye(5)) / 4, rtol=0.15)


def test_flip_and_roll():
    flipped = Mixup(pairing="flip", alpha=50).draw((5,))
    assert flipped.partner.tolist() == [4, 3, 2, 1, 0]
    assert (flipped.lam == 1).tolist() == [False, False, True, False, False]
    assert Mixup(pairing="roll").draw((4,)).partner.tolist() == [3, 0, 1, 2]


@pytest.mark.parametrize("per", ["batch", "sample"])
def test_prob_and_switch_prob(per):
    mix = Mixup(alpha=50, cutmix_alpha=50, prob=0.6, switch_prob=0.25, per=per, seed=0)
    plans = [mix.draw(SHAPE) for _ in range(3000)]
    unmixed = np.array([p.lam[0] == 1 for p in plans])
    assert unmixed.tolist() == [p.partner[0] == 0 for p in plans]
    assert unmixed.mean() == pytest.approx(0.4, abs=0.03)
    assert np.mean([p.box is not None and p.box[0].any() for p in plans]) == pytest.approx(
        0.15, abs=0.02
    )


def test_draws_are_a_function_of_seed_rank_and_step(monkeypatch):
    first = draws(Mixup(alpha=1, seed=1))
    assert first == draws(Mixup(alpha=1.0, seed=1, rank=0))
    others = draws(Mixup(seed=2)) + draws(Mixup(seed=1, rank=1)) + draws(Mixup(seed=0, rank=1))
    assert len({str(plan) for plan in first + others}) == 12
    monkeypatch.setenv("RANK", "1")
    assert draws(Mixup(seed=1)) == others[3:6]


def test_no_seed_follows_torch():
    torch.manual_seed(5)
    first, second = draws(Mixup()), draws(Mixup())
    torch.manual_seed(5)
    assert draws(Mixup()) == first != second


def test_state_goes_through_json_and_torch(tmp_path):
    mix = Mixup(seed=2**64 - 1)
    draws(mix)
    torch.save(mix.state_dict(), tmp_path / "state.pt")
    saved = (
        json.loads(json.dumps(mix.state_dict())),
        torch.load(tmp_path / "state.pt", weights_only=True),
    )
    wanted = draws(mix)
    for state in saved:
        resumed = Mixup()
        resumed.load_state_dict(state)
        assert draws(resumed) == wanted


@pytest.mark.parametrize(
    "change", [{"format": 3}, {"step": -1}, {"enabled": "no"}, {"x": 1}], ids=str
)
def test_a_bad_state_changes_nothing(change):
    mix = Mixup(seed=1)
    with pytest.raises((ValueError, TypeError), match=next(iter(change))):
        mix.load_state_dict(Mixup(seed=2).state_dict() | change)
    assert mix.state_dict() == Mixup(seed=1).state_dict()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, Mixup.replace, lambda mix: pickle.loads(pickle.dumps(mix))]
)
def test_copies_go_on_alike_and_have_their_own_switch(clone):
    mix = Mixup(10, normalize=Normalize(0, 1))
    draws(mix)
    twin = clone(mix)
    assert repr(twin) == repr(mix) and draws(twin) == draws(mix)
    twin.enabled = False
    assert mix.enabled and draws(twin, 1) == [(list(range(8)), [1] * 8)]


def test_replace_changes_only_what_is_named():
    mix = Mixup(10, 0.2, label_smoothing=0.1, seed=3)
    assert repr(mix.replace(prob=0)) == (
        "Mixup(num_classes=10, alpha=0.2, prob=0.0, label_smoothing=0.1, seed=3)"
    )
    assert mix.prob == 1


def test_a_backend_named_outright_raises_with_the_reason():
    with pytest.raises(ValueError, match=r"backend='cuda'.*it is on cpu"):
        Mixup(backend="cuda")(np.ones((2, 2)))
