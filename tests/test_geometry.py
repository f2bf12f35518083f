"""Boxes, instance masks, key points and lengths follow their pixels, or are refused."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, default_collate
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as tv

from fastmix import Batches, Crop, Mixup, Objects, Plan
from fastmix.torch import Collate, Loader

from .cases import assert_same

SIZE, MOST, HEIGHT, WIDTH = 5, 3, 22, 30
PAIRS = [(0, 1)]


def painted(number, rng, height=HEIGHT, width=WIDTH):
    """Each object has a channel of its own, and so has each of its points."""
    image = torch.zeros(3 * SIZE * MOST, height, width)
    ids = number * MOST + torch.arange(rng.integers(MOST + 1))
    masks, points = (
        torch.zeros(len(ids), height, width, dtype=torch.bool),
        torch.ones(len(ids), 2, 3),
    )
    for n, id_ in enumerate(ids):
        top, left = rng.integers(height - 8), rng.integers(width - 8)
        masks[n, top : top + 8, left : left + 8] = torch.tensor(rng.random((8, 8)) < 0.4)
        masks[n, top, left] = True
        image[3 * id_] = masks[n]
        for side in (0, 1):
            x, y = rng.integers(width), rng.integers(height)
            points[n, side, :2], image[3 * id_ + 1 + side, y, x] = torch.tensor([x, y]), 1
    boxes = torch.tensor([[0.0, 0, width, height]]).repeat(len(ids), 1)
    target = {"boxes": boxes, "masks": masks, "keypoints": points, "labels": ids}
    return image, target if len(ids) else {"image_id": number}


def through(interface, mix, samples, device):
    images, targets = zip(*samples, strict=True)
    if interface in ("Collate", "deferred"):
        return Collate(mix, device if interface == "deferred" else None)(samples)
    if interface == "Loader":
        return next(iter(Loader([(images, targets)], mix, device)))
    if interface == "Batches":
        return next(iter(Batches((torch.stack(images), targets), mix, SIZE, device=device)))
    return mix(torch.stack(images).to(device), targets)


@pytest.mark.parametrize("interface", ["call", "Collate", "deferred", "Loader", "Batches"])
def test_each_mask_is_what_shows_each_box_is_tight_and_each_point_is_on_its_pixel(
    interface, device
):
    @settings(max_examples=40)
    @given(st.data())
    def check(data):
        def pick(*choices):
            return data.draw(st.sampled_from(choices))

        cut, crop = pick("box", "fourier", "mosaic", "instances"), pick(None, Crop(16), Crop(26, 5))
        mix = Mixup(
            alpha=pick(0, 8), cutmix_alpha=1, cut=cut, per=pick("batch", "sample"), crop=crop,
            mirror=pick(None, "W", "HW"), prob=pick(1, 0.7), seed=data.draw(st.integers(0, 999)),
            fields=("input", Objects(min_visible=0, pairs=PAIRS)),
            backend=pick("reference", "auto"),
        )  # fmt: skip
        rng = np.random.default_rng(mix.seed)
        extra = 4 * (crop is not None and interface in ("Collate", "deferred"))
        samples = [painted(n, rng, HEIGHT + n % 2 * extra) for n in range(SIZE)]
        images, targets = through(interface, mix, samples, device)

        for image, target in zip(images.cpu(), targets, strict=True):
            target = {key: torch.as_tensor(value).cpu() for key, value in target.items()}
            shown = {id_ for id_ in range(SIZE * MOST) if image[3 * id_].any()}
            assert set(target["labels"].tolist()) == shown
            for n, id_ in enumerate(target["labels"]):
                mask = target["masks"][n]
                assert torch.equal(mask, image[3 * id_] > 0)
                torch.testing.assert_close(image[3 * id_][mask].mean(), target["weight"][n])
                places = mask.nonzero().flip(1)
                assert target["boxes"][n].tolist() == [*places.min(0)[0], *(places.max(0)[0] + 1)]
                points = target["keypoints"][n]
                visible = points[points[:, 2] > 0, :2].long().tolist()
                pixels = image[3 * id_ + 1 : 3 * id_ + 3].nonzero()[:, [2, 1]].tolist()
                assert sorted(visible) == sorted(pixels)

    check()


@pytest.mark.parametrize("form", ["XYXY", "XYWH", "CXCYWH"])
@pytest.mark.parametrize("with_masks", [False, True])
def test_results_are_torchvisions_and_have_its_types(form, with_masks):
    rng, canvas, targets = np.random.default_rng(0), (HEIGHT, WIDTH), []
    for _ in range(8):
        top, left = rng.integers(10, size=2).tolist()
        mask = torch.zeros(1, *canvas, dtype=torch.uint8)
        mask[0, top : top + 11, left : left + 17] = 1
        corners = [[left, top, left + 17.0, top + 11]]
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=canvas)
        points = tv_tensors.KeyPoints(rng.random((1, 3, 2), np.float32) * 20, canvas_size=canvas)
        target = {
            "boxes": tv.convert_bounding_box_format(boxes, new_format=form),
            "keypoints": points,
        }
        targets.append(target | ({"masks": tv_tensors.Mask(mask)} if with_masks else {}))
    rule = Objects(min_visible=0, pairs=())
    mix = Mixup(prob=0, crop=Crop((18, 24), 3), mirror="HW", fields=("input", rule), seed=0)
    plan = mix.draw((8, 3, *canvas))

    for n, got in enumerate(mix(torch.zeros(8, 3, *canvas), targets, plan=plan)[1]):
        for key, value in targets[n].items():
            wanted = tv.crop(value, *plan.views.start[n].tolist(), 18, 24)
            wanted = tv.vertical_flip(wanted) if plan.views.mirrored("H")[n] else wanted
            wanted = tv.horizontal_flip(wanted) if plan.views.mirrored("W")[n] else wanted
            assert type(got[key]) is type(wanted) and vars(got[key]) == vars(wanted)
            torch.testing.assert_close(got[key], wanted)


def mirrored(target, rule=None, side=64, **options):
    """One sample's objects, under a mirror."""
    fields = ("input", rule or "objects")
    mix = Mixup(prob=0, mirror="W", fields=fields, return_plan=True, seed=0, **options)
    _, targets, plan = mix(torch.zeros(8, 1, side, side), [target] * 8)
    return targets[plan.views.mirrored("W").argmax()]


def test_relative_boxes_and_points():
    target = {"boxes": torch.tensor([[0.125, 0.25, 0.375, 0.5]])}
    assert mirrored(target, Objects(relative=True))["boxes"].tolist() == [[0.625, 0.25, 0.875, 0.5]]
    with pytest.raises(ValueError, match="relative=True"):
        mirrored(target)
    with pytest.raises(ValueError, match="drop relative=True"):
        mirrored({"boxes": 64 * target["boxes"]}, Objects(relative=True))

    pose = {"boxes": [[0.5, 0.5, 0.25, 0.25]], "keypoints": [[[0.375, 0.5, 2], [0.5625, 0.25, 1]]]}
    rule = Objects("cxcywh", relative=True, pairs=PAIRS)
    got = mirrored(pose, rule, crop=Crop(32, center=True))
    assert got["boxes"].tolist() == [[0.5, 0.5, 0.5, 0.5]]
    assert got["keypoints"].tolist() == [[[0.375, 0, 1], [0.75, 0.5, 2]]]


@pytest.mark.parametrize(("mirror", "swaps"), [("W", [0, 1]), ("HW", [0, 1, 1, 0])])
def test_pairs_swap_in_a_reflection_and_not_in_a_turn(mirror, swaps):
    target = {"keypoints": np.float32([[[1, 2, 1], [3, 4, 2]]])}
    rule = Objects(pairs=np.array(PAIRS))
    mix = Mixup(prob=0, mirror=mirror, fields=("input", rule), return_plan=True, seed=0)
    _, targets, plan = mix(np.zeros((32, 1, 8, 8)), [target] * 32)
    cases = plan.views.mirrored("W") + 2 * plan.views.mirrored("H")
    assert len(set(cases)) == len(swaps) and "boxes" not in targets[0]
    assert [got["keypoints"][0, 0, 2] - 1 for got in targets] == [swaps[case] for case in cases]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float32])
def test_masks_keep_their_values_whatever_their_memory(dtype):
    masks = torch.randint(3, (2, 64, 64)).to(dtype).transpose(1, 2)
    assert_same(mirrored({"masks": masks})["masks"], masks.flip(2))


def test_entries_that_only_look_like_geometry_are_the_samples_own():
    typed = tv_tensors.BoundingBoxes(BOX["boxes"], format="XYXY", canvas_size=(64, 64))
    notes = {"masks": "a.png", "keypoints": None, "size": "large"}
    targets = [BOX | notes, {"boxes": typed}, {"boxes": torch.tensor([[]])}]
    got = Mixup(prob=0, crop=Crop(70))(X[:3], targets)[1]
    assert {key: got[0][key] for key in notes} == notes
    assert [(type(each["boxes"]), len(each["boxes"])) for each in got] == [
        (tv_tensors.BoundingBoxes, count) for count in (1, 1, 0)
    ]
    assert Collate(Mixup())([(X[0], 0.5, {"keypoints": 17})])[2]["keypoints"] == 17


def test_rounding_loses_no_edge():
    x, box = torch.zeros(2, 1, 100, 100), [[30, 100], [0, 30]]
    mix = Mixup(fields=("input", Objects(relative=True)))
    targets = mix(
        x, [{"boxes": torch.tensor([[0.1, 0.1, 0.3, 0.6]])}, {}], plan=Plan([1, 0], box=box)
    )
    torch.testing.assert_close(targets[1][0]["boxes"], torch.tensor([[0.1, 0.1, 0.3, 0.3]]))
    boxes = np.random.default_rng(0).random((500, 4)) * 0.3 + [0.3, 0.3, 0, 0]
    assert len(mirrored({"boxes": boxes}, Objects("cxcywh", True, min_visible=1))["boxes"]) == 500
    on_edges = {"keypoints": [[[1.0, 0.5, 2], [0, 1, 2]]]}
    assert mirrored(on_edges, Objects(relative=True, pairs=()))["keypoints"][..., 2].all()


def test_integer_boxes_hold_their_result():
    crop = Crop(400, center=True)
    got = mirrored({"boxes": np.uint8([[10, 10, 190, 190]])}, side=200, crop=crop)
    assert got["boxes"].tolist() == [[110, 110, 290, 290]]
    got = mirrored({"boxes": [[0, 0, 1, 1]]}, Objects(relative=True), side=200, crop=crop)
    assert got["boxes"].tolist() == [[0.25, 0.25, 0.75, 0.75]]


def test_a_crop_inside_an_object_has_it():
    mix = Mixup(prob=0, crop=Crop(40), fields=("input", "objects"))
    plain = {"boxes": torch.tensor([[0.0, 0, 100, 100]]), "size": torch.tensor([100, 100])}
    for target in (plain, plain | {"masks": torch.ones(1, 100, 100)}):
        (got,) = mix(torch.zeros(1, 1, 100, 100), [target])[1]
        assert got["boxes"].tolist() == [[0, 0, 40, 40]] and got["size"].tolist() == [40, 40]


def test_a_thin_object_that_is_pasted_whole_gets_a_box_and_the_one_behind_it_none():
    diagonal = torch.eye(16, dtype=torch.bool)[None]
    targets = [
        {"boxes": [[0, 0, 16, 16]], "masks": diagonal, "labels": [label]} for label in (7, 8)
    ]
    got = Mixup()(torch.zeros(2, 1, 16, 16), targets, plan=Plan([1, 0], mask=~diagonal))[1]
    assert [target["labels"].tolist() for target in got] == [[8], [7]]
    assert got[0]["boxes"].tolist() == [[0, 0, 16, 16]]


@pytest.mark.parametrize("count", [0, 1, 4, 5])
def test_half_of_the_instances_are_pasted_rounded_up(count):
    target = {"masks": np.eye(8, dtype=bool)[:count, None].repeat(8, 1), "labels": np.arange(count)}
    mix = Mixup(alpha=0, cutmix_alpha=1, cut="instances", seed=0)
    blank, full = np.zeros((40, 1, 8, 8)), np.ones((40, 1, 8, 8))
    images, targets = mix(blank, [{}] * 40, other=(full, [target] * 40))
    assert {len(got["labels"]) for got in targets} == {(count + 1) // 2}
    assert (images.sum((1, 2, 3)) == 8 * ((count + 1) // 2)).all()
    assert {label for got in targets for label in got["labels"]} == set(range(count))


def test_samples_with_no_annotations_and_rounded_boxes_are_ordinary():
    rounded = {"boxes": torch.tensor([[-0.01, 20.5, 30.02, 43.51]]), "labels": torch.tensor([3])}
    samples = [(torch.zeros(1, 64, 30), target) for target in ({"image_id": 9}, rounded)]
    mix = Mixup(alpha=32, fields=("input", Objects("xywh")))
    for got in Collate(mix)(samples)[1]:
        torch.testing.assert_close(got["boxes"], torch.tensor([[0, 20.5, 30, 43.5]]))
    for got in Collate(Mixup())(samples[:1] * 2)[1]:
        assert got["image_id"] == 9 and got["labels"].dtype == torch.int64
        assert (got["boxes"].shape, got["masks"].shape) == ((0, 4), (0, 64, 30))


X, POINTS = torch.zeros(4, 1, 64, 64), torch.rand(4, 15, 2) * 60 + 1
BOX = {"boxes": torch.tensor([[1.0, 1, 9, 9]])}
TYPED = tv_tensors.KeyPoints(POINTS[0], canvas_size=(64, 64))


@pytest.mark.parametrize(
    "attempt",
    [
        lambda mix: mix(X, POINTS.flatten(1)),
        lambda mix: mix.replace(targets="pair")(X, POINTS.flatten(1).long()),
        lambda mix: mix.replace(mirror=None, cutmix_alpha=1, cut="mosaic")(X, POINTS.flatten(1)),
        lambda mix: mix((X, tv_tensors.KeyPoints(POINTS, canvas_size=(64, 64)))),
        lambda mix: Collate(mix)([(X[0], 0.5, TYPED)]),
        lambda mix: Collate(mix)([(X[0], TYPED)]),
        lambda mix: Collate(mix)([(X[0], [{"bbox": [1.0, 1, 8, 8]}])]),
        lambda mix: Collate(mix)([(X[0], 0.5, {"gaze": [3.5, 8.0]})]),
        lambda mix: list(Loader([default_collate([(X[0], 0.5, [3.5, 8.0])] * 2)], mix)),
        lambda mix: list(Batches((X, X[:, 0, 0, 0], POINTS), mix, 2)),
        lambda mix: Collate(mix.replace(mirror=None, crop=Crop(8)))(
            [(X[0], POINTS[0, 0]), (X[0, :, 1:], POINTS[0, 0])]
        ),
    ],
)
def test_what_may_be_coordinates_is_sent_to_objects(attempt):
    with pytest.raises((TypeError, ValueError), match=r"dict with its .* 'keypoints'.*'objects'"):
        attempt(Mixup(mirror="W"))


def test_that_advice_leads_to_points_that_follow():
    with pytest.raises(ValueError, match=r"\(n, K, 2\)"):
        mirrored({"keypoints": TYPED})
    with pytest.raises(ValueError, match=r"pairs=\(\) if none"):
        mirrored({"keypoints": POINTS[:1]})
    got = mirrored({"keypoints": POINTS[:1]}, Objects(pairs=()))["keypoints"]
    torch.testing.assert_close(got[..., 0], 63 - POINTS[:1, :, 0])


def test_what_has_no_coordinates_stays_ordinary():
    mix, hot, soft = Mixup(prob=0, mirror="W"), torch.eye(4), torch.rand(4, 3)
    assert_same(mix(X, hot)[1], hot)
    assert_same(mix.replace(num_classes=3)(X, soft)[1], soft)
    assert_same(mix.replace(fields=("input", "blend"))(X, soft)[1], soft)
    assert Collate(mix)([(X[0], 0.5, 0.25, hot[0].long())] * 2)[2].tolist() == [0.25, 0.25]
    embedded = BOX | {"embedding": soft[:1], "score": soft[0, :1]}
    with pytest.raises(ValueError, match=r"keep=\['embedding'\]"):
        mirrored(embedded)
    assert_same(mirrored(embedded, Objects(keep=["embedding"]))["embedding"], soft[:1])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Objects("yolo"), "format"),
        (lambda: Objects(pairs=[1, 2]), "pairs of distinct"),
        (lambda: Objects(pairs=[(1, 2), (2, 3)]), "pairs of distinct"),
        (lambda: mirrored({"keypoints": POINTS[:1]}, Objects(pairs=[(1, 15)])), "0 to 14"),
        (lambda: mirrored(BOX | {"masks": torch.ones(1, 32, 32)}), r"\(n, 64, 64\)"),
        (lambda: mirrored(BOX | {"keypoints": POINTS}), "1 boxes, but 4 of 'keypoints'"),
        (lambda: mirrored(BOX | {"centres": [[5, 5]]}), "'centres' may have coordinates"),
        (lambda: mirrored(BOX | {"rings": [[[1.0, 1], [2.5]]]}), "'rings' may have"),
        (lambda: mirrored(BOX | {"meta": BOX}), "'meta' may have"),
        (lambda: mirrored({"labels": [1]}), "0 boxes, masks or keypoints"),
        (lambda: Mixup(cutmix_alpha=1, cut="instances")(X, [BOX] * 4), "'masks'"),
        (lambda: Mixup(cutmix_alpha=1, cut="instances")(X), "give it objects"),
        (lambda: Mixup(cutmix_alpha=1, cut="instances", dominant=True), "dominant"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_the_rule_is_pickled_as_plain_values():
    mix = Mixup(fields={"x": "input", "t": ("keep", Objects("xywh", pairs=PAIRS, keep="a"))})
    assert pickle.loads(pickle.dumps(mix)).fields == mix.fields
    assert b"transforms" not in pickle.dumps(mix)


@pytest.mark.parametrize(
    ("dtype", "padding"), [("uint8", 255), ("int64", 255), ("float32", 0), ("bool", 0)]
)
def test_only_class_ids_are_padded_with_ignore_index_by_every_route(dtype, padding):
    x, masks = torch.zeros(2, 1, 4, 4), torch.ones(2, 4, 4, dtype=getattr(torch, dtype))
    options = {"prob": 0, "crop": Crop(8, center=True), "ignore_index": 255}
    mix = Mixup(fields=("input", "mask"), **options)
    plan = pickle.loads(pickle.dumps(mix.draw(x.shape)))
    results = [
        mix(x, masks)[1],
        Mixup(**options)(x, tv_tensors.Mask(masks))[1],
        Collate(mix)([(x[0], masks[0]), (x[1, :, 1:], masks[1, 1:])])[1],
        plan.paste(masks),
        plan.pair(masks)[1],
    ]
    if dtype == "int64":
        results.append(Mixup(**options)((x, masks))[1])
    assert [result[0, 0, 0].item() for result in results] == [padding] * len(results)
    assert plan.paste(masks, fill=1)[0, 0, 0] == 1


LENGTHS = torch.tensor([300, 120, 60, 200])
CLIPS = (torch.arange(300) < LENGTHS[:, None]).float()


def with_lengths(**options):
    return Mixup(fields=("input", "length"), layout="NT", **{"seed": 0} | options)


def test_lengths_are_cropped():
    for mix in (with_lengths(prob=0, crop=Crop(100)), with_lengths(crop=Crop(100)).for_eval()):
        assert mix(CLIPS, LENGTHS)[1].tolist() == [100, 100, 60, 100]


@pytest.mark.parametrize("interface", ["call", "other", "plan", "Collate", "Batches", "compiled"])
@pytest.mark.parametrize("cut", ["box", "fourier"])
def test_a_length_is_where_the_signal_ends(interface, cut, device):
    for seed, crop in enumerate([None, Crop(100), Crop(350)] * 6):
        mix = with_lengths(alpha=8, cutmix_alpha=1, cut=cut, per="sample", crop=crop, seed=seed)
        batch = CLIPS.to(device), LENGTHS.to(device)
        if interface == "Collate":
            clips = [clip[:n] if crop else clip for clip, n in zip(CLIPS, LENGTHS, strict=True)]
            samples = list(zip(clips, LENGTHS, strict=True))
            ((waves, lengths),) = DataLoader(samples, 4, collate_fn=Collate(mix, device))
        elif interface == "Batches":
            ((waves, lengths),) = Batches(batch, mix, 4)
        elif interface == "compiled":
            waves, lengths = torch.compile(mix, fullgraph=True, backend="eager")(*batch)
        else:
            other = (batch[0].flip(0), batch[1].flip(0)) if interface == "other" else None
            plan = Plan([1, 2, 3, 0], 0.5) if interface == "plan" else None
            waves, lengths = mix(*batch, other=other, plan=plan)
        ends = [int(wave.nonzero().max()) + 1 if wave.any() else 0 for wave in waves]
        assert lengths.tolist() == ends and lengths.dtype == torch.int64


def test_a_crop_takes_every_part_of_the_signal_and_no_padding():
    ramps = (CLIPS * torch.arange(1, 301)).repeat(500, 1)
    waves, _ = with_lengths(prob=0, crop=Crop(100))(ramps, LENGTHS.repeat(500))
    starts = waves[:, 0].reshape(500, 4) - 1
    assert not starts.min(0)[0][1:3].any() and starts.max(0)[0][1:3].tolist() == [20, 0]
    assert starts[:, 3].max() <= 100 < starts[:, 0].max() <= 200


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: with_lengths()(CLIPS, LENGTHS / 300), "4 integers"),
        (lambda: with_lengths(crop=Crop(9))(CLIPS, LENGTHS + 1), "length 0 is 301"),
        (
            lambda: Collate(Mixup(2, layout="NT", crop=Crop(9)))(
                [(CLIPS[0], 0, 300), (CLIPS[1, :120], 1, 120)]
            ),
            "field 2 looks like the clips' lengths",
        ),
        (
            lambda: list(
                Batches((CLIPS, CLIPS[:, 0], LENGTHS), Mixup(layout="NT", crop=Crop(9)), 2)
            ),
            "field 2 looks like the clips' lengths",
        ),
        (
            lambda: Mixup(fields=("input", "length") * 2, layout="NT", crop=Crop(8))(
                CLIPS, LENGTHS, CLIPS[:, ::2], LENGTHS // 2
            ),
            "another input's",
        ),
        (lambda: with_lengths(mirror="T")(CLIPS, LENGTHS), "padding first"),
        (lambda: with_lengths(crop=Crop(9, 2))(CLIPS, LENGTHS), "starts at 0"),
        (lambda: Mixup(fields=("input", "length"), crop=Crop(9))(X, LENGTHS), "rule 'max'"),
        (
            lambda: with_lengths(crop=Crop(9)).replace(fields=("input", "max"))(CLIPS, LENGTHS),
            "'length'",
        ),
        (
            lambda: Collate(Mixup(fields=("input", "max"), layout="NT", crop=Crop(9)))(
                [(CLIPS[0], 300), (CLIPS[1, :120], 120)]
            ),
            "'length'",
        ),
    ],
)
def test_refusals_of_lengths(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
