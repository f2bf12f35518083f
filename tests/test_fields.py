"""No field of a batch stops matching its pixels, and ordinary fields are taken."""

import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, default_collate
from torchvision import tv_tensors
from torchvision.transforms import v2

from fastmix import Mixup, Normalize, Plan
from fastmix.torch import Collate, Loader, mixup_accuracy, mixup_criterion, mixup_data

from .cases import assert_same

X = torch.arange(4.0).reshape(4, 1, 1, 1).repeat(1, 3, 32, 32)
M, Y = X[:, 0].long(), torch.arange(4)


def cut(classes=None, **options):
    return Mixup(classes, **{"alpha": 0, "cutmix_alpha": 20, "seed": 0} | options)


@pytest.mark.parametrize("targets", ["blend", "union", "nearest", "pair"])
@pytest.mark.parametrize(
    ("layout", "shape", "target"),
    [
        ("NCHW", (3, 32, 32), (1, 8, 8)),
        ("NCHW", (3, 32, 32), (65, 65)),
        ("NCHW", (3, 32, 24), (24,)),
        ("NCHW", (3, 32, 32), (1024,)),
        ("NT", (1000,), (50,)),
        ("NCT", (8, 1000), (50, 5)),
        ("NCDHW", (1, 8, 8, 8), (8, 8)),
    ],
)
def test_a_target_along_the_cut_axes_is_never_weighed_by_area(layout, shape, target, targets):
    with pytest.raises(ValueError, match="must be pasted"):
        cut(layout=layout, targets=targets)(torch.rand(4, *shape), torch.rand(4, *target))


def test_the_advice_for_such_targets_can_be_followed():
    out, heat = cut(fields=("input", "input"))(X, X[:, :1, :8, :8])
    assert torch.equal(out[:, :1, ::4, ::4], heat) and not torch.equal(out, X)
    out, rows = cut(3, layout="NT")(X[:, 0, 0], X[:, :, 0, 0])
    torch.testing.assert_close(out.mean(1), rows[:, 0])
    out, rows = cut(fields=("input", "blend"))(X, X[:, :, 0, :2])
    torch.testing.assert_close(out.mean((2, 3)), rows[..., 0])


@pytest.mark.parametrize("how", ["plan", "own plan", "option"])
@pytest.mark.parametrize("channel", [False, True])
def test_a_perfect_prediction_of_a_pair_of_masks_has_no_loss(backend, how, channel):
    x, m = X.to(backend.device), (M[:, None] if channel else M).to(backend.device)
    mix = cut(per="sample", targets="pair", backend=backend.name)
    plan = mix.draw(x.shape) if how != "own plan" else Plan([1, 2, 3, 0], box=[[0, 9], [5, 30]])
    out, pair = mix(x, m) if how == "option" else (mix(x, plan=plan), plan.pair(m))
    pred = 50.0 * F.one_hot(out[:, 0].long(), 4).permute(0, 3, 1, 2)

    def criterion(pred, y):
        return F.cross_entropy(pred, y.reshape(M.shape), reduction="none")

    assert not torch.equal(out, x)
    assert mixup_criterion(criterion, pred, *pair).mean() == 0
    assert mixup_accuracy(pred, *pair) == 1
    with pytest.raises(ValueError, match="a loss for each"):
        mixup_criterion(lambda p, y: criterion(p, y).mean((1, 2)), pred, *pair)


def test_a_pair_has_one_shape_whether_a_step_blends_or_pastes():
    mix = cut(alpha=20, prob=0.7)
    for plan in [mix.draw(X.shape) for _ in range(12)]:
        a, b, weight = plan.pair(M)
        torch.testing.assert_close(weight * a + (1 - weight) * b, mix(X, plan=plan)[:, 0])
        assert (weight.shape, plan.pair(Y)[2].shape) == (M.shape, Y.shape)


def through(interface, mix, samples, **names):
    if interface == "Loader":
        return next(iter(Loader(DataLoader(samples, 4), mix, **names)))
    collate = Collate(mix, "cpu" if interface == "deferred" else None, **names)
    workers = int(interface == "worker")
    return list(next(iter(DataLoader(samples, 4, num_workers=workers, collate_fn=collate))))


INTERFACES = ["Collate", "deferred", "Loader"]


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize(
    "extra",
    [M[0].numpy(), X[0], X[0, :1, :8, :8], {"depth": X[0, 0]}],
    ids=["ids", "view", "heat map", "nested"],
)
def test_an_unnamed_field_laid_out_like_the_input_is_refused(interface, extra):
    samples = [(x, 0, extra) for x in X]
    for mix in (cut(4), Mixup(4)):
        with pytest.raises(ValueError, match=r"field 2 .* inputs=\(0, 2\)"):
            through(interface, mix, samples)
    assert len(through(interface, Mixup(4, prob=0), samples)) == 3


def test_unnamed_boxes_and_frame_labels_are_refused():
    boxes = tv_tensors.BoundingBoxes(torch.ones(1, 4), format="XYXY", canvas_size=(32, 32))
    for sample in [(X[0], 0, boxes), (torch.rand(100), 0, torch.ones(100).bool())]:
        with pytest.raises(ValueError, match="field 2"):
            Collate(Mixup(4))([sample] * 4)


@pytest.mark.parametrize("interface", INTERFACES)
def test_other_unnamed_fields_stay(interface):
    samples = [(x, 0, "path", 0.5, torch.eye(4), torch.ones(32)) for x in X]
    assert_same(through(interface, cut(4), samples)[3:], default_collate(samples)[3:])


@pytest.mark.parametrize("interface", [*INTERFACES, "worker"])
def test_a_mask_follows_the_box(interface):
    large = F.interpolate(X, size=96)  # For a worker's shared memory.
    samples = [(tv_tensors.Image(x), 0, tv_tensors.Mask(x[0].long())) for x in large]
    names = {"inputs": (0, 2)} if interface == "Loader" else {}  # Else the type names the rule.
    out, _, mask = through(interface, cut(4), samples, **names)
    assert torch.equal(out[:, 0].long(), mask) and not torch.equal(out, large)
    if interface != "Loader":  # Where default_collate has dropped the types.
        assert (type(out), type(mask)) == (tv_tensors.Image, tv_tensors.Mask)
    with pytest.raises(TypeError, match="only pastes"):
        through(interface, Mixup(4), samples, **names)


def test_types_survive_so_that_a_later_flip_moves_all(backend):
    image, mask = tv_tensors.Image(X, device=backend.device), tv_tensors.Mask(M).to(backend.device)
    mix = cut(backend=backend.name)
    plan = mix.draw(X.shape)
    for both in (mix((image, mask)), (mix(image, plan=plan), plan.paste(mask))):
        out, pasted = v2.RandomHorizontalFlip(1)(*both)
        assert torch.equal(out[:, 0].long(), pasted) and not torch.equal(out, both[0])
    assert {type(m) for m in plan.pair(mask)[:2]} == {tv_tensors.Mask}
    assert type(Mixup(normalize=Normalize(0, 1))(image)) is tv_tensors.Image


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ((X, Y.byte()), "like labels"),
        ([X, Y], "like labels"),
        ({"image": X, "label": Y.float()[:, None]}, "like labels"),
        ((X, torch.eye(4)), "like labels"),
        (tv_tensors.Image(X[0]), "single Image"),
        (tv_tensors.Video(X), "single Video"),
        (list(X), "got list; stack"),
    ],
)
def test_what_is_no_batch_of_inputs_is_refused(batch, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Mixup(4)(batch)


@pytest.mark.parametrize("size", [2, 4])
def test_a_list_of_inputs_as_default_collate_makes(size):
    views, y = default_collate([((x, 2 * x), 1) for x in X[:size]])
    for (first, second), _ in (Mixup(4)(views, y), (Mixup(4)(views), None)):
        assert torch.equal(2 * first, second) and not torch.equal(first, X[:size])
    assert type(Mixup(4)([X[:, 0, 0], X[:, 1, 1]], Y)[0]) is list


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool])
def test_integer_one_hot_rows_need_no_num_classes(backend, dtype):
    x, rows = X.to(backend.device), F.one_hot(Y).to(backend.device, dtype)
    assert_same(Mixup(seed=0, backend=backend.name)(x, rows), Mixup(4, seed=0)(X, Y))
    with pytest.raises(ValueError, match=r"labels\[0\] holds 2"):
        Mixup()(X, 2 * F.one_hot(Y))


@pytest.mark.parametrize("y", [Y % 2, (Y % 2).float()[:, None], Y % 2 > 0], ids=str)
def test_one_label_that_is_on_or_off(backend, y):
    mix = Mixup(1, multi_label=True, label_smoothing=0.2, backend=backend.name)
    out, targets = mix((X % 2).to(backend.device), y.to(backend.device))
    torch.testing.assert_close(targets, out[:, :1, 0, 0] * 0.8 + 0.1)


@pytest.mark.parametrize("size", [8, 400])
@pytest.mark.parametrize("targets", ["blend", "pair", "nearest"])
def test_results_are_ordinary_tensors(size, targets):
    out, made = Mixup(4, targets=targets)(torch.rand(4, 3, size, size), Y.tolist())
    for tensor in (out, *(made if targets == "pair" else [made])):
        assert tensor.resize_(2 * tensor.numel()).share_memory_().is_shared()


def test_a_workers_results_are_ordinary_to_a_function_around_collate():
    collate, large = Collate(Mixup(4)), F.interpolate(X, size=96)

    def wrapped(samples):
        batch = collate(samples)
        assert all(type(part) is torch.Tensor for part in batch)
        for twin in (copy.copy(batch), copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))):
            assert_same(twin, batch)
        return batch[0][:, :1], batch[1].mul_(2)

    samples = list(zip(large, range(4), strict=True)) * 8
    loader = DataLoader(
        samples, 4, num_workers=1, collate_fn=wrapped, multiprocessing_context="fork"
    )
    for out, targets in list(loader):
        torch.testing.assert_close(out[:, 0, 0, 0], targets @ Y.float() / 2)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: mixup_data(X, Y, "1"), "alpha"),
        (lambda: mixup_data(X, None), "labels"),
        (lambda: mixup_criterion(F.mse_loss, X, X, X, 1.5), "lam"),
        (lambda: mixup_accuracy(torch.eye(4), torch.eye(4), torch.eye(4), 0.5), "class ids"),
        (lambda: Loader(3, Mixup()), "iterable"),
        (lambda: Collate(Mixup(4))({"x": X}), "list of one or more samples"),
        (lambda: Mixup(layout=("NCHW", "")), "layout"),
        (lambda: Plan(Y, 1).paste(M, layout=""), "layout"),
        (lambda: Mixup()(X, tv_tensors.Mask(M.float())), "Mask"),
    ],
)
def test_public_functions_check_their_arguments(attempt, message):
    with pytest.raises((TypeError, ValueError), match=message):
        attempt()
