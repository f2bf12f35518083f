"""What only a direct call offers: plans, second batches, work in place, masks, NumPy's arrays."""

import ctypes
import mmap
import tracemalloc

import numpy as np
import pytest
import torch
from torchvision import tv_tensors

import fastmix
from fastmix import Mixup, Normalize, Plan

from .cases import assert_same, values

X = np.random.default_rng(0).random((4, 3, 8, 8), np.float32)
Y = np.array([0, 1, 2, 1])


def test_the_formula(backend):
    x = torch.tensor([[0.0, 8], [4, 0], [8, 4]], device=backend.device)
    out, targets = Mixup(3, backend=backend.name)(
        x, [2, 0, 0], plan=Plan([1, 2, 0], [0.75, 0.5, 1])
    )
    assert out.tolist() == [[1, 6], [6, 2], [8, 4]]
    assert targets.tolist() == [[0.25, 0, 0.75], [1, 0, 0], [1, 0, 0]]
    assert targets.device == x.device


def test_integers_round_to_nearest_even(backend):
    x = torch.tensor([[0, 1, 2, 254], [1, 2, 5, 255]], dtype=torch.uint8, device=backend.device)
    assert Mixup(backend=backend.name)(x, plan=Plan([1, 0], 0.5))[0].tolist() == [0, 2, 4, 254]


@pytest.mark.parametrize("shape", [(0, 3, 8, 8), (4, 3, 0, 8)])
def test_empty_batch(backend, shape):
    x = torch.empty(shape, device=backend.device)
    out, targets = Mixup(3, cutmix_alpha=1, backend=backend.name)(x, [1] * len(x))
    assert (out.shape, targets.shape) == (shape, (len(x), 3))


def misaligned(x):
    view = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    view[:] = x
    return view


@pytest.mark.parametrize("name", ["numba", "reference"])
def test_awkward_numpy_memory(name, tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    mix = Mixup(3, cutmix_alpha=1, per="sample", backend=name, seed=0)
    for x in (X[::-1, :, ::-1], mapped, np.asfortranarray(X), misaligned(X)):
        plan = mix.draw(x.shape)
        got, wanted = mix(x, Y[::-1], plan=plan), mix(x.copy(), Y[::-1].copy(), plan=plan)
        assert type(got[0]) is type(got[1]) is np.ndarray
        assert_same(got, wanted)


def test_values_that_are_not_their_bytes():
    mix, plan = Mixup(3), Plan([1, 2, 3, 0], 0.3)
    assert_same(mix(X.astype(">f4"), Y.astype(">i8"), plan=plan), mix(X, Y, plan=plan))
    negated = torch.complex(torch.zeros(X.shape), torch.from_numpy(X)).conj().imag
    assert_same(mix(negated, plan=plan), mix(-X, plan=plan))


def test_results_have_the_form_of_the_inputs():
    mix, plan = Mixup(3), Plan([1, 2, 3, 0], 0.3)
    out, targets = mix({"b": torch.from_numpy(X), "a": X[:, 0, 0]}, Y, plan=plan)
    assert list(out) == ["b", "a"] and torch.is_tensor(targets)
    assert_same(out["b"][:, 0, 0], out["a"])
    assert type(mix((X,), plan=plan)) is tuple


def test_a_plan_overrides_the_switch_and_takes_no_step():
    mix = Mixup(3, prob=0)
    mix.enabled = False
    assert not np.array_equal(mix(X, plan=Plan([1, 2, 3, 0], 0.5)), X)
    assert mix.state_dict()["step"] == 0


def test_a_refused_call_takes_no_step_and_writes_nothing():
    mix, x = Mixup(3), X.copy()
    with pytest.raises(ValueError, match=r"labels\[3\]"):
        mix(x, [0, 1, 2, 3], inplace=True)
    with pytest.raises(TypeError, match="int64"):
        mix((x, Y), Y, inplace=True)
    assert mix.state_dict()["step"] == 0 and np.array_equal(x, X)


def test_second_batch(backend):
    a, b = (torch.full((1, 20), value, device=backend.device) for value in (0.0, 1.0))
    out, targets = Mixup(2, alpha=50, backend=backend.name)(a, [0], other=(b, [1]))
    assert 0 < out[0, 0] == targets[0, 1] < 1


def test_boxes_are_clipped_and_give_lam(backend):
    x = torch.arange(2.0, device=backend.device).reshape(2, 1, 1, 1).repeat(1, 1, 4, 4)
    plan = Plan([1, 0], box=[[[-2, 2], [2, 9]], [[0, 0], [0, 0]]])
    out, targets = Mixup(2, backend=backend.name)(x, [0, 1], plan=plan)
    assert out[0, 0].tolist() == [[0, 0, 1, 1]] * 2 + [[0] * 4] * 2 and (out[1] == 1).all()
    assert targets.tolist() == [[0.75, 0.25], [0, 1]]


def test_in_place_cutmix_touches_only_the_boxes():

    page = mmap.PAGESIZE
    x = np.frombuffer(mmap.mmap(-1, 6 * page), np.uint8).reshape(2, 1, 3, page)
    x[1] = 7
    for row in (0, 2, 3, 5):  # Any access to a row outside the box would crash.
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(x.ctypes.data + row * page), page, 0) == 0
    Mixup(backend="numba")(x, plan=Plan([1, 0], box=[[1, 2], [0, 100]]), inplace=True)
    assert x[:, 0, 1, 99:101].tolist() == [[7, 0], [0, 7]]


def test_autograd_sees_a_write_in_place(backend):
    x = torch.randn(4, 8, device=backend.device)
    loss = (torch.ones_like(x, requires_grad=True) * x).sum()
    Mixup(backend=backend.name)(x, inplace=True)
    with pytest.raises(RuntimeError, match="inplace operation"):
        loss.backward()


@pytest.mark.parametrize("inplace", [False, True])
def test_no_memory_but_the_result(inplace):
    x = values((32, 3, 224, 224), "uint8", np.random.default_rng(0)).numpy()
    normalize = None if inplace else fastmix.Normalize(0.5, 0.25, channels_last=True)
    mix = Mixup(cutmix_alpha=1, per="sample", normalize=normalize, backend="numba")
    mix(x, inplace=inplace)
    tracemalloc.start()
    out = mix(x, inplace=inplace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - (0 if inplace else out.nbytes) < 1e6


@pytest.mark.parametrize("inplace", [False, True])
def test_threads_change_nothing(inplace):
    x = values((9, 3, 333, 331), "float32", np.random.default_rng(0))
    mix, before = Mixup(cutmix_alpha=1, per="sample", seed=0), torch.get_num_threads()
    wanted = mix.replace(backend="reference")(x)
    torch.set_num_threads(5)
    try:
        assert torch.equal(mix(x, inplace=inplace), wanted)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8, torch.bool])
def test_masks_follow_the_box(device, dtype):
    masks = torch.randint(-(2**62), 2**62, (4, 8, 8)).to(dtype).to(device)
    masks[0] = 0
    mix = Mixup(alpha=0, cutmix_alpha=1, per="sample", seed=0)
    plan = mix.draw(X.shape)
    owner = mix(np.broadcast_to(np.arange(4.0)[:, None, None, None], X.shape), plan=plan)[:, 0]
    assert torch.equal(
        plan.paste(masks, layout="NHW"), masks.gather(0, torch.tensor(owner).long().to(device))
    )
    a, b, lam = plan.pair(masks)
    assert a is masks and torch.equal(b, masks[plan.partner.tolist()])
    assert_same(lam, (owner == np.arange(4)[:, None, None]).astype(np.float32))


def test_plans_are_read_only_and_own_their_data():
    partner = np.array([1, 0])
    plan = Plan(partner, box=[[0, 1]], lam=0.5)
    partner[0] = 0
    assert plan.partner.tolist() == [1, 0]
    for name in ("partner", "lam", "box"):
        assert not getattr(plan, name).flags.writeable
        with pytest.raises(AttributeError):
            setattr(plan, name, None)


T, MIX = torch.from_numpy(X), Mixup(3)
BOXES = tv_tensors.BoundingBoxes(torch.ones(4, 4), format="XYXY", canvas_size=(8, 8))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MIX(X, Y[:3]), r"expected 4 labels.*\(3,\)"),
        (lambda: MIX(X, [0] * 5), "expected 4 labels"),
        (lambda: MIX(X, list("abcd")), "class names"),
        (lambda: Mixup()(X, list(torch.ones(4, 4))), "rows or columns"),
        (lambda: MIX(X, [{"labels": 1}] * 4), "pick one entry"),
        (lambda: MIX(tuple(X[:3]), (0, 1, 2)), "not stacked"),
        (lambda: Mixup(cutmix_alpha=1)(X, X[:, 0]), "must be pasted"),
        (
            lambda: Mixup(3, ignore_index=-100)(X, np.eye(3)[Y]),
            "ignore_index=-100 is for class ids",
        ),
        (lambda: MIX(X, inplace="False"), "inplace must be"),
        (lambda: Mixup(4)(T, BOXES), "BoundingBoxes"),
        (lambda: Mixup(1000)(T, torch.ones(4).bfloat16()), "cannot hold every id"),
        (lambda: MIX(tv_tensors.Mask(T.byte()), Y), "Mask"),
        (lambda: MIX(X > 0.5, Y), "dtype bool"),
        (lambda: MIX(list(X), Y), "got list; stack"),
        (lambda: MIX(T.to_sparse(), Y), "sparse"),
        (lambda: MIX(np.array(1.0)), "batch axis"),
        (lambda: MIX((X, X[:2]), Y), "batch size"),
        (lambda: MIX(X, Y, other=X), r"other must be \(inputs, labels\)"),
        (lambda: MIX(X, Y, other=(X[:2], Y[:2])), "other must be like"),
        (lambda: MIX(X, Y, other=(X, np.eye(3)[Y])), "other's labels"),
        (lambda: MIX(X, Y, other=(X, Y + 1)), r"labels\[2\] is 3"),
        (lambda: MIX(X, plan=Plan([1, 0], 0.5)), "2 rows.*4 samples"),
        (lambda: MIX(X, plan=[1, 0, 3, 2]), "must be a fastmix.Plan"),
        (lambda: MIX(X, plan=Plan(Y, 0.5, [[0, 1], [0, 1]])), r"lam\[0\] is 0.5"),
        (lambda: MIX(X, plan=Mixup(alpha=0, cutmix_alpha=1).draw((4, 3, 9, 9))), r"sizes \(9, 9\)"),
        (lambda: Plan([0, 2], 0.5), r"partner\[1\] must be 0 to 1, got 2"),
        (lambda: Plan([0, -1], 0.5), "got -1"),
        (lambda: Plan([0.0, 1.0], 0.5), "integers"),
        (lambda: Plan([0, 1], [0.5, np.nan]), r"lam\[1\]"),
        (lambda: Plan([0, 1], [0.5] * 3), "lam must be"),
        (lambda: Plan([0, 1], torch.rand(2, requires_grad=True)), "requires grad"),
        (lambda: Plan([0, 1]), "neither"),
        (lambda: Plan([0, 1], box=[[3, 1]]), "start, stop"),
        (lambda: Plan(Y, 0.5).paste(Y), "blends"),
        (lambda: MIX(T.clone().requires_grad_(), inplace=True), "requires grad"),
        (lambda: MIX(np.broadcast_to(X, X.shape), inplace=True), "read-only"),
        (lambda: MIX(T[:1].expand(X.shape), inplace=True), "share memory"),
        (lambda: MIX((X, X[:, 0]), inplace=True), "shares memory"),
        (lambda: MIX(X, other=X[::-1], inplace=True), "shares memory"),
        (lambda: Mixup()(X, X[:, 0], inplace=True), "shares memory"),
        (lambda: Mixup(normalize=fastmix.Normalize(0, 1))(X, inplace=True), "normalize"),
    ],
)
def test_refusals(attempt, message):
    before = X.copy()
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
    assert np.array_equal(X, before)


def test_wide_integer_pixels_are_told_to_convert():
    with pytest.raises(TypeError, match=r"int64.*convert pixels to uint8"):
        Mixup(normalize=Normalize(0.5, 0.2))(torch.zeros(2, 3, 8, 8, dtype=torch.int64))


@pytest.mark.parametrize("side", [1, 4])
def test_a_small_channels_last_feature_map_is_nchw(side):
    x = torch.rand(8, 512, side, side).to(memory_format=torch.channels_last)
    options = {"alpha": 0, "cutmix_alpha": 1, "seed": 0}
    assert torch.equal(Mixup(**options)(x), Mixup(layout="NCHW", **options)(x))
    with pytest.raises(ValueError, match="looks channels-last"):
        Mixup(**options)(torch.rand(8, 3, 32, 32).permute(0, 2, 3, 1))
