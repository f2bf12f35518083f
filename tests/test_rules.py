"""Every field of a batch agrees with its pixels, by its rule and through every interface."""

import collections
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import models, tv_tensors
from torchvision.transforms import v2

from fastmix import Batches, Crop, Erase, Mixup, Normalize, Plan
from fastmix.batch.containers import flatten, map_leaves
from fastmix.torch import Collate, Loader
from fastmix.torch.tensors import each_tensor

from .cases import assert_same

SIZE, HEIGHT, WIDTH, IGNORE = 5, 12, 16, -1
RULES = {
    "image": "input", "half": "input", "double": "input", "verb": 5, "noun": 12, "weight": "blend",
    "length": "max", "mask": "mask", "target": "objects", "id": "keep",
}  # fmt: skip


def enlarged(x):
    return x.repeat_interleave(2, -1).repeat_interleave(2, -2)


def make_batch(seed):
    """Channel i of the image is 1 in sample i, so it shows that sample's weight at each pixel.

    Channel SIZE + i is 1 in that sample's box, if it has one. The last tells the place.
    """
    rng, ids = np.random.default_rng(seed), torch.arange(SIZE)
    half = torch.zeros(SIZE, 2 * SIZE + 1, HEIGHT // 2, WIDTH // 2)
    half[ids, ids] = 1
    half[:, -1] = torch.arange(1.0, 1 + HEIGHT * WIDTH // 4).reshape(HEIGHT // 2, -1)
    targets = []
    for i in range(SIZE):
        (top, bottom), (left, right) = (
            np.sort(rng.choice(n + 1, 2, False)) for n in half.shape[2:]
        )
        count = int(rng.random() < 0.8)
        half[i, SIZE + i, top:bottom, left:right] = count
        boxes = 2 * torch.tensor([[left, top, right, bottom]]).float()
        targets.append({"boxes": boxes[:count], "labels": ids[i : i + count], "image_id": i})
    image = enlarged(half)
    return {
        "image": image, "half": half, "double": enlarged(image), "verb": ids, "noun": 2 * ids,
        "weight": ids / 2, "length": (ids * 3 % 5).int(), "target": targets, "id": ids,
        "mask": (ids[:, None, None] * 100 + image[:, -1].long()).int(),
    }  # fmt: skip


def call(mix, batch, device):
    moved = {key: value if key == "target" else value.to(device) for key, value in batch.items()}
    return mix(moved)


def samples_of(batch):
    return [{key: value[i] for key, value in batch.items()} for i in range(SIZE)]


def collate(mix, batch, device):
    return dict(Collate(mix, None if device == "cpu" else device)(samples_of(batch)))


def deferred(mix, batch, device):
    return dict(Collate(mix, device)(samples_of(batch)))


def loader(mix, batch, device):
    return next(iter(Loader([batch], mix, device)))


def batches(mix, batch, device):
    return next(iter(Batches(batch, mix, SIZE, device=device)))


def dali(mix, batch, device):
    from nvidia.dali import fn, pipeline_def

    import fastmix.dali

    structures = []

    def source(value):
        array = (value[:, None] if value.ndim == 1 else value).numpy()
        return fn.external_source(lambda: array)

    @pipeline_def(batch_size=SIZE, num_threads=1, device_id=None if device == "cpu" else 0)
    def pipeline():
        nodes = {key: source(value) for key, value in batch.items()}
        nodes["image"] = nodes["image"] if device == "cpu" else nodes["image"].gpu()
        structure = fastmix.dali.mixup(nodes, mix)
        outputs = flatten(structure)
        structures.append(structure)
        return tuple(outputs)

    outputs = [torch.tensor(out.as_cpu().as_array()) for out in pipeline().run()]
    results = (out.squeeze(1) if out.ndim == 2 else out for out in outputs)
    return map_leaves(lambda _: next(results), structures[0])


def check_objects(image, targets, originals):
    for row, target in enumerate(targets):
        assert len(target["boxes"]) == len(target["labels"]) == len(target["weight"])
        for i, original in enumerate(originals):
            shows = image[row, SIZE + i]
            boxes = original["boxes"]
            whole = (boxes[:, 2:] - boxes[:, :2]).prod(1).sum()
            mine = target["labels"] == i
            assert mine.sum() == (whole > 0 and (shows > 0).sum() >= whole / 4)
            if mine.any():
                places = shows.nonzero().flip(1)
                around = torch.cat([places.min(0)[0], places.max(0)[0] + 1])
                assert target["boxes"][mine].tolist() == [around.tolist()]
                assert target["weight"][mine].item() == pytest.approx(shows.max().item())


@pytest.mark.parametrize(
    "interface",
    [call, collate, deferred, loader, batches, pytest.param(dali, marks=pytest.mark.dali)],
)
def test_every_field_agrees_with_the_pixels(backend, interface):
    @settings(max_examples=40)
    @given(st.data())
    def check(data):
        def pick(*choices):
            return data.draw(st.sampled_from(choices))

        optional = [key for key in RULES if key != "target" or interface is not dali]
        keys = ["image", "id", *(k for k in optional[1:-1] if pick(True, True, False))]
        alpha, cutmix_alpha = pick((1, 1), (0, 1), (1, 0))
        crop = pick(None, Crop((8, 10)), Crop((12, 16), 4), Crop(14))
        targets = pick("nearest", "pair", *["blend"] * (not alpha or "mask" not in keys))
        cuts = ["fourier", *["mosaic"] * (targets != "pair"), *["classes"] * ("mask" in keys)]
        cut = pick("box", *cuts * cutmix_alpha)
        sources = pick(2, 2 + (alpha and targets != "pair" and cut in ("box", "mosaic")))
        pairing = pick("shuffle", "flip" if sources == 2 and cut != "mosaic" else "roll")
        mix = Mixup(
            alpha=alpha, cutmix_alpha=cutmix_alpha, per=pick("batch", "sample"), prob=pick(1, 0.6),
            cut=cut, sources=sources, pairing=pairing, crop=crop, mirror=pick(None, "W", "HW"),
            targets=targets, fields={key: RULES[key] for key in keys}, layout="NCHW",
            ignore_index=IGNORE, seed=data.draw(st.integers(0, 999)), backend=backend.name,
        )  # fmt: skip
        whole = make_batch(mix.seed)
        got = interface(mix, {key: whole[key] for key in keys}, backend.device)
        got = each_tensor(torch.Tensor.cpu, got)
        assert set(got) == set(keys)

        image, own = got["image"], F.one_hot(got["id"], SIZE).float()
        by_pixel, close = image[:, :SIZE], torch.testing.assert_close
        real = by_pixel.sum(1).isclose(torch.tensor(1.0))  # No sample is padding here.
        if "half" in keys:
            assert torch.equal(enlarged(got["half"]), image)
        if "double" in keys:
            assert torch.equal(got["double"], enlarged(image))
        if "target" in keys:
            check_objects(image, got["target"], whole["target"])
            assert [target["image_id"] for target in got["target"]] == got["id"].tolist()
        if "mask" in keys and targets == "pair":
            a, b, w = got["mask"]
            for channel, part in (
                (image[:, -1], lambda m: m % 100),
                (by_pixel[:, 1], lambda m: m // 100 == 1),
            ):
                a_shows, b_shows = (part(m) * (m != IGNORE) for m in (a, b))
                close(w * a_shows + (1 - w) * b_shows, channel)
        elif "mask" in keys:
            mask = got["mask"]
            shown = by_pixel.gather(1, (mask // 100).clamp(min=0).long()[:, None])[:, 0]
            assert mask.dtype == torch.int32 and (shown >= by_pixel.max(1)[0])[mask != IGNORE].all()
            assert (mask != IGNORE)[real].all()
            assert torch.equal((mask % 100)[shown == 1], image[:, -1].int()[shown == 1])
        if not real.all():
            return  # Padding counts for its sample's label, but does not tell whose it is.

        shares, rows = by_pixel.mean((2, 3)), torch.arange(SIZE)
        if "weight" in keys:
            close(got["weight"], shares @ whole["weight"])
        if "length" in keys:
            assert_same(got["length"], ((shares > 0) * whole["length"]).max(1)[0])
        for key in {"verb", "noun"} & {*keys}:
            one_hot, made = F.one_hot(whole[key], RULES[key]).float(), got[key]
            if targets == "pair":
                a, b = (F.one_hot(ids, RULES[key]) for ids in made[:2])
                made = made[2][:, None] * a + (1 - made[2][:, None]) * b
            if targets == "nearest":
                picked = made @ one_hot.T
                close((picked * shares).sum(1), shares.max(1)[0])
                is_own = (own * shares).sum(1) >= shares.max(1)[0]
                close(made, torch.where(is_own[:, None], own, picked) @ one_hot)
            else:
                close(made, shares @ one_hot)
        assert (by_pixel[rows, got["id"]].flatten(1).any(1) | (shares.max(1)[0] == 1)).all()

    check()


X = torch.arange(4.0).reshape(4, 1, 1, 1).repeat(1, 3, 64, 64)
M, Y = X[:, 0].long(), torch.arange(4)


def cut(classes=None, **options):
    return Mixup(classes, **{"alpha": 0, "cutmix_alpha": 20, "seed": 0} | options)


def objects(*boxes, **more):
    return {"boxes": torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4)} | more


def test_the_shorthand_is_the_same_call():
    options = {"cutmix_alpha": 1, "label_smoothing": 0.1, "erase": Erase(), "seed": 0}
    wanted = Mixup(4, normalize=Normalize(0, 2), **options)((X, X[:, 0]), Y)
    named = Mixup(fields=(("input", "input"), 4), normalize=Normalize(0, 2), **options)
    assert_same(named((X, X[:, 0]), Y), wanted)
    assert named.fields == (("input", "input"), 4) and "fields=(" in repr(named.for_eval())


def test_partners_come_from_a_second_batch_with_its_own_fields(backend):
    def batch(offset):
        x, boxes = (X + offset).to(backend.device), [objects([0, 0, 64, 64], labels=[offset])] * 4
        return {
            "x": x,
            "m": x[:, 0].long(),
            "y": Y + offset,
            "n": Y + offset,
            "o": boxes,
            "k": offset,
        }

    rules = {"x": "input", "m": "mask", "y": 8, "n": "max", "o": "objects", "k": "keep"}
    mix = cut(fields=rules, mirror="W", return_plan=True, backend=backend.name)
    got = mix(batch(0), other=batch(4))
    plan, partner = got["plan"], torch.tensor(got["plan"].partner)
    assert torch.equal(got["x"][:, 0].long(), got["m"]) and got["k"] == 0
    torch.testing.assert_close(got["y"].cpu() @ torch.arange(8.0), got["x"].cpu().mean((1, 2, 3)))
    assert torch.equal(got["n"].cpu(), partner + 4)
    assert all(target["labels"].tolist() == [0, 4] for target in got["o"])
    assert torch.equal(plan.paste(M, other=M + 4), got["m"].cpu())
    a, b, weight = plan.pair(M, other=M + 4)
    assert torch.equal(torch.where(weight == 1, a, b), got["m"].cpu())
    assert torch.equal(plan.pair(Y, other=Y + 4)[1], partner + 4)


Sample = collections.namedtuple("Sample", "image label")


@pytest.mark.parametrize("fields", [None, ("input", 4)], ids=["shorthand", "fields"])
@pytest.mark.parametrize("how", ["call", "worker", "deferred", "Loader", "Batches"])
def test_return_plan_gives_the_plan_that_was_used(how, fields):
    options = {"cutmix_alpha": 1, "per": "sample", "crop": Crop(60), "fields": fields}
    mix = Mixup(None if fields else 4, return_plan=True, **options)
    x = torch.rand(X.shape)
    samples = list(map(Sample, x, Y))
    if how == "call":
        batch = mix(x, Y)
    elif how in ("Loader", "Batches"):
        source = (
            Loader([(x, Y)], mix) if how == "Loader" else Batches((x, Y), mix, 4, shuffle=False)
        )
        (batch,) = source
    else:
        collate = Collate(mix, "cpu" if how == "deferred" else None)
        (batch,) = DataLoader(samples, 4, collate_fn=collate, num_workers=1)
    assert len(batch) == 3
    *mixed, plan = lightning.fabric.utilities.move_data_to_device(batch, "cpu")
    assert type(plan) is Plan and not plan.lam.flags.writeable
    assert_same(mixed, mix(x, Y, plan=plan)[:2])


def test_return_plan_without_labels_and_in_a_dict():
    mix = Mixup(return_plan=True)
    out, plan = mix(X)
    assert torch.equal(out, Mixup()(X, plan=plan))
    assert list(Collate(mix, inputs="x", labels=None)([{"x": X[0], "n": 1}])) == ["x", "n", "plan"]


def test_layout_by_field_and_a_coarser_time_axis():
    spectrogram, frames = X[:, :1, :8], X[:, 0, :16, :5]
    mix = cut(fields={"s": "input", "f": "input"}, layout={"s": "NCFT", "f": "NTC"}, crop=Crop(48))
    got = mix({"s": spectrogram, "f": frames})
    assert torch.equal(got["s"][:, 0, 0], got["f"][..., 0].repeat_interleave(4, 1))
    assert got["f"].shape == (4, 12, 5) and len(got["f"][0].unique()) == 2


def test_gradients_reach_every_dense_field_and_a_teacher(backend):
    mix = cut(fields=("input", "input", 3, "blend"), backend=backend.name)
    shapes = (4, 1, 4, 4), (4, 1, 8, 8), (4, 2)
    leaves = [torch.rand(s, device=backend.device, requires_grad=True) for s in shapes]
    small, large, _, soft = mix(*leaves[:2], [0, 1, 2, 0], leaves[2])
    (small.sum() + large.sum() + soft.sum()).backward()
    for leaf in leaves:
        torch.testing.assert_close(leaf.grad, torch.ones_like(leaf))


def test_compose_on_an_image_and_a_mask_feeds_a_segmentation_model():
    transform = v2.Compose([v2.RandomHorizontalFlip(), cut(), v2.RandomVerticalFlip(1)])
    images, masks = transform(tv_tensors.Image(X), tv_tensors.Mask(M))
    assert (type(images), type(masks)) == (tv_tensors.Image, tv_tensors.Mask)
    assert torch.equal(images[:, 0].long(), masks) and not torch.equal(masks, M)
    assert cut()(X, tv_tensors.Mask(M), other=(X + 4, M + 4))[1].max() == 7  # Pseudo-labels.
    model = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=4)
    F.cross_entropy(model(images)["out"], masks).backward()
    assert model.classifier.low_classifier.weight.grad.any()


@pytest.mark.parametrize("form", ["XYXY", "XYWH", "CXCYWH"])
def test_compose_on_detection_targets_feeds_a_detection_model(form):
    images, targets = [], []
    for i, box in enumerate([[4, 8, 30, 40], [20, 2, 60, 30], None]):
        image, target = torch.zeros(3, 48, 64), objects(*[box] if box else [])
        if box:
            image[i, box[1] : box[3], box[0] : box[2]] = 1
        boxes = tv_tensors.BoundingBoxes(target["boxes"], format="XYXY", canvas_size=(48, 64))
        images.append(tv_tensors.Image(image))
        targets.append(
            {
                "boxes": v2.ConvertBoundingBoxFormat(form)(boxes),
                "labels": torch.full((len(boxes),), i + 1),
            }
        )
    mix = Mixup(alpha=32, crop=Crop((40, 56)), mirror="W", seed=0)
    transform = v2.Compose([mix, v2.RandomVerticalFlip(1), v2.ConvertBoundingBoxFormat("XYXY")])
    images, targets = transform(tuple(images), tuple(targets))
    assert sum(len(target["boxes"]) for target in targets) == 4
    for image, target in zip(images, targets, strict=True):
        assert target["boxes"].canvas_size == (40, 56)
        for (left, top, right, bottom), label in zip(
            target["boxes"].long(), target["labels"], strict=True
        ):
            inside = image[label - 1, top:bottom, left:right]
            assert inside.all() and inside.numel() == image[label - 1].count_nonzero()
    model = models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=3)
    sum(model(images, targets).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in model.head.parameters())


def test_boxes_and_pil_masks_follow_the_crop_of_images_of_unequal_size():
    samples = []
    for i, (width, height) in enumerate([(40, 30), (18, 50), (25, 25), (64, 20)]):
        mask = np.zeros((height, width), np.uint8)
        mask[3:19, 2:17] = i + 1
        boxes = {"boxes": [[2, 3, 17, 19]], "labels": np.array([i + 1]), "area": np.float32([240])}
        samples.append((mask[None], Image.fromarray(mask).convert("P"), boxes))
    mix = cut(fields=("input", "mask", "objects"), crop=Crop(24), mirror="HW", ignore_index=255)
    seen = 0
    for images, masks, targets in [Collate(mix, where)(samples) for where in [None, "cpu"] * 8]:
        assert torch.equal(images[:, 0], masks * (masks != 255)) and (masks == 255).any()
        for mask, target in zip(masks, targets, strict=True):
            for box, label, area in zip(
                *(target[k] for k in ("boxes", "labels", "area")), strict=True
            ):
                places, seen = (mask == label).nonzero().flip(1), seen + 1
                assert box.tolist() == [*places.min(0)[0], *(places.max(0)[0] + 1)]
                assert area == len(places)
    assert seen > 20


def test_weights_multiply_and_no_objects_at_all_are_ordinary():
    mix, plan = Mixup(fields=("input", "objects")), Plan([1, 0], 0.25)
    once = mix(X[:2].numpy(), [objects([0, 0, 9, 9]), {"boxes": []}], plan=plan)
    assert [target["weight"].tolist() for target in mix(once, plan=plan)[1]] == [
        [1 / 16, 9 / 16], [3 / 16, 3 / 16],
    ]  # fmt: skip
    for target in mix(X[:2], [objects(labels=Y[:0])] * 2)[1]:
        assert (target["boxes"].shape, target["labels"].dtype) == ((0, 4), torch.int64)


def boxed(*boxes, **more):
    return Mixup(fields={"x": "input", "t": "objects"})(
        {"x": X[:2], "t": [objects(), objects(*boxes, **more)]}
    )


def with_rule(rule, value, **options):
    return Mixup(fields={"x": "input", "t": rule}, **options)({"x": X, "t": value})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Mixup(fields={"x": "input"})({"x": X, "t": Y}), "field 't' has no rule"),
        (lambda: Mixup(fields={"x": "input", "t": 4})({"x": X}), "rule for field 't'"),
        (lambda: Mixup(fields=("input", 4))(X), "must be a dict or tuple"),
        (lambda: Mixup(fields={"x": "image"}), r"fields\['x'\].*'input'"),
        (lambda: Mixup(fields="input"), "dict or tuple"),
        (lambda: Mixup(fields=(4, "keep")), "must have an 'input'"),
        (lambda: Mixup(4, fields=("input", "keep")), "num_classes=4 has no effect"),
        (lambda: Mixup(4)(X, Y, Y), "fields="),
        (lambda: Collate(Mixup(fields=("input", 4)), labels=2), "drop inputs="),
        (lambda: Collate(Mixup(fields=("input", 4)))([(X[0], 0, 0)]), "field 2 has no rule"),
        (lambda: Collate(Mixup(4))([(X[0], 0, objects())]), "field 2 holds boxes"),
        (lambda: with_rule(3, Y), r"field 't': labels\[3\] is 3"),
        (lambda: with_rule(4, Y[:3]), "field 't': expected 4 labels"),
        (lambda: with_rule("blend", Y[:3]), "field 't': expected numbers"),
        (lambda: with_rule("max", Y[:3]), "field 't': expected numbers"),
        (lambda: with_rule("mask", M[:3]), "field 't'.*batch size"),
        (lambda: with_rule("mask", M), "field 't' is a Mask.*'nearest'"),
        (lambda: with_rule("input", M), "field 't' has dtype int64.*'mask'"),
        (lambda: with_rule("input", X[..., :48, :48], cutmix_alpha=1), "whole multiples"),
        (lambda: with_rule("input", X[..., :8, :8], crop=Crop(60)), "field 't'.*multiples of 8"),
        (lambda: with_rule("blend", M, cutmix_alpha=1), "field 't'.*rule 'input'"),
        (lambda: with_rule("max", M, mirror="W"), "field 't'.*does not follow"),
        (lambda: with_rule("input", X, layout={"u": "NCHW"}), r"layout names \['u'\]"),
        (lambda: with_rule("objects", [objects()]), "field 't'.*each of 4"),
        (lambda: with_rule("objects", [objects()] * 4, crop=Crop(8, 0, 0, "reflect")), "reflected"),
        (lambda: boxed([9, 0, 3, 5]), "field 't': sample 1's box.*corners swapped"),
        (lambda: boxed([0, 0, 65, 5]), "field 't': sample 1's box.*leaves its 64x64"),
        (lambda: boxed([0, 0, np.nan, 5]), "field 't': sample 1's box"),
        (lambda: boxed([0, 0, 5, 5], labels=Y), "field 't': sample 1 has 1 boxes, but 4 of"),
        (lambda: boxed([0, 0, 5, 5], blobs=M[:1]), "field 't': 'blobs' may have coordinates"),
        (lambda: Mixup(fields={"plan": "input"}, return_plan=True)({"plan": X}), "'plan'"),
        (
            lambda: cut(fields=("input",) * 2)(X, X[..., :8, :8], plan=Plan(Y, box=[[0, 3]] * 2)),
            "between its pixels",
        ),
    ],
)
def test_refusals_name_the_field(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


@pytest.mark.parametrize(("layout", "shape"), [("NHWC", (4, 1, 12, 20)), ("NCHW", (4, 12, 20, 1))])
def test_a_mirror_alone_never_reverses_a_masks_other_axis(layout, shape):
    x = torch.rand([{"N": 4, "C": 1, "H": 12, "W": 20}[letter] for letter in layout])
    mix = Mixup(alpha=0, mirror="W", layout=layout, fields=("input", "mask"))
    with pytest.raises(ValueError, match="check layout="):
        mix(x, torch.zeros(shape).long())
    assert mix(x, torch.zeros(4, 7, 11).long())[1].shape == (4, 7, 11)


@pytest.mark.parametrize("layout", ["NTCHW", "NCTHW", "NTHWC"])
def test_a_list_of_frames_is_laid_out_as_the_layout_says(layout):
    clip = [Image.new("RGB", (12, 9), (255, 0, 0))] * 2
    (out,) = Collate(Mixup(layout=layout, mirror="W", fields=("input",)))([(clip,)] * 8)
    out = out.permute([layout.index(letter) for letter in "NCTHW"])
    assert out.shape == (8, 3, 2, 9, 12) and out[:, 0].all() and not out[:, 1:].any()


def test_untidy_objects():
    typed = tv_tensors.BoundingBoxes([[1.0, 1, 8, 8]], format="XYWH", canvas_size=(64, 64))
    full = {"boxes": typed, "labels": (7,), "names": ["cat"], "size": torch.tensor([64, 64])}
    empty = {"boxes": [], "labels": [], "names": [], "size": full["size"]}
    for target in Mixup(alpha=32)(X[:2], [empty, full])[1]:
        assert (target["labels"].tolist(), target["names"]) == ([7], ["cat"])
        assert target["boxes"].tolist() == typed.tolist() and target["size"] is full["size"]
    target = Mixup()(X[:2], [empty] * 2)[1][0]
    assert (target["boxes"].dtype, target["labels"].dtype) == (torch.float32, torch.int64)
    for key, value in [("segmentation", [[1, 1, 5, 5]]), ("blob", M[:1]), ("labels", 3)]:
        with pytest.raises(ValueError, match=key):
            boxed([0, 0, 5, 5], **{key: value})


def test_kept_values_of_any_sort():
    mix, names = Mixup(fields=("input", "keep")), ("cat1", "dog2", "cow3", "pig4")
    assert mix(X, names, index=[3, 1])[1] == ["pig4", "dog2"]
    for values in ([Path("a"), Path("b")], [["one", "two"], ["three"]], [None, None]):
        assert Collate(mix)(list(zip(X, values, strict=False)))[1] == values
    (batch,) = Batches((list(X), (0, 1, 2, 3), names), Mixup(4, prob=0), 4, shuffle=False)
    assert_same(batch[:2], (X, torch.eye(4)))
    assert batch[2] == list(names)


def test_more_fields_that_must_be_named_and_double_mixing():
    with pytest.raises(ValueError, match="field 'boxes'"):
        Collate(Mixup(), inputs="x", labels=None)([{"x": X[0], "boxes": torch.ones(1, 4)}])
    with pytest.raises(ValueError, match="field 2"):
        Collate(Mixup(4, layout="NCFT"))([(torch.rand(1, 64, 100), 1, torch.rand(100, 10))])
    with pytest.raises(ValueError, match="already mixes"):
        Loader(Batches((X, Y), Mixup(4), 2), Mixup(4))
    assert cut(layout="NT").draw((4, 100)).pair(Y[:, None])[2].shape == (4,)


def test_a_refusal_of_a_later_field_writes_nothing_and_takes_no_step():
    x, mix = X.clone(), cut(fields=("input", "input"))
    with pytest.raises(ValueError, match="between its pixels"):
        mix(x, X[..., :8, :8].clone(), plan=Plan([1, 2, 3, 0], box=[[0, 3]] * 2), inplace=True)
    mix, other = cut(fields=("input", "objects")), (X, [objects([0, 0, 9, 9], labels=[1])] * 4)
    with pytest.raises(ValueError, match="field 1: other's objects"):
        mix(x, [objects([0, 0, 9, 9])] * 4, other=other, inplace=True)
    assert torch.equal(x, X) and mix.state_dict()["step"] == 0
