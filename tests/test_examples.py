"""The examples, and the recipes in docs/recipes.md, on the real libraries."""

import math
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import lightning
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision import tv_tensors
from torchvision.models import detection
from torchvision.ops import box_convert

import fastmix.torch
from fastmix import Batches, Crop, Mixup, Normalize
from fastmix.torch import Collate, Loader

from .cases import assert_same
from .scripts import printed
from .test_workers import torchrun

ROOT = Path(__file__).parents[1]
X, Y = torch.randint(256, (16, 3, 8, 8), dtype=torch.uint8), torch.arange(16) % 4


def recipe(name):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S)
    scope = {"__name__": __name__}
    exec(next(block for block in blocks if f"class {name}" in block), scope)
    return scope[name]


@pytest.fixture
def losses(monkeypatch):
    """The targets of every cross-entropy that is computed."""
    seen, real = [], F.cross_entropy
    monkeypatch.setattr(F, "cross_entropy", lambda p, y, **k: seen.append(y) or real(p, y, **k))
    return seen


def linear(classes=4):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, classes))


def trainer(folder, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(accelerator="cpu", default_root_dir=folder, **quiet, **options)


@pytest.mark.parametrize(
    ("precision", "dtype"), [("32-true", "float32"), ("bf16-true", "bfloat16")]
)
def test_lightning_recipe_trains_and_resumes(tmp_path, losses, precision, dtype):
    def fit(epochs, seed, **resume):
        mix = Mixup(4, alpha=50, normalize=Normalize(0.5, 0.25, dtype), seed=seed)
        run = trainer(tmp_path, max_epochs=epochs, precision=precision)
        run.fit(recipe("Classifier")(linear(), mix), DataLoader(TensorDataset(X, Y), 4), **resume)
        return run.checkpoint_callback.best_model_path

    fit(2, 0)
    fit(2, 99, ckpt_path=fit(1, 0))
    unbroken, resumed = torch.stack(losses).chunk(2)
    assert unbroken.dtype == torch.float32 and ((unbroken > 0).sum(2) == 2).all()
    assert torch.equal(unbroken, resumed)


def for_evaluation():
    """A mixer, and what it must make of X outside training."""
    mix = Mixup(4, alpha=50, crop=Crop(8), mirror="W", normalize=Normalize(0.5, 0.25))
    return mix, F.pad(X, (1, 1, 1, 1)), (X / 255 - 0.5) / 0.25


def test_lightning_recipe_evaluates_normalised_and_unmixed(tmp_path):
    (mix, padded, wanted), model = for_evaluation(), linear()
    module, loader = recipe("Classifier")(model, mix), DataLoader(TensorDataset(padded, Y), 4)
    torch.testing.assert_close(torch.cat(trainer(tmp_path).predict(module, loader)), model(wanted))
    (found,) = trainer(tmp_path).validate(module, loader, verbose=False)
    assert found["loss"] == pytest.approx(F.cross_entropy(model(wanted), Y).item(), rel=1e-5)


def test_lightning_mixes_a_deferred_batch_once(tmp_path, losses):
    mix = Mixup(4, alpha=50, normalize=Normalize(0.5, 0.25))
    loader = DataLoader(TensorDataset(X, Y), 4, collate_fn=Collate(mix, "cpu"))
    trainer(tmp_path, max_epochs=1).fit(Plain(), loader)
    assert len(losses) == 4 and ((torch.stack(losses) > 0).sum(2) == 2).all()


def test_trainer_recipe_uses_cross_entropy_and_leaves_evaluation_unmixed(tmp_path, losses):
    config = transformers.ViTConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8,
        image_size=8, patch_size=4, num_labels=4,
    )  # fmt: skip
    model = transformers.ViTForImageClassification(config)
    mix, padded, normalised = for_evaluation()
    data = [{"pixel_values": x, "labels": y} for x, y in zip(padded, Y.tolist(), strict=True)]
    arguments = transformers.TrainingArguments(
        tmp_path, num_train_epochs=1, use_cpu=True, report_to=[], save_strategy="no",
        gradient_accumulation_steps=2,
    )  # fmt: skip
    run = recipe("MixupTrainer")(model, arguments, train_dataset=data, mix=mix)
    assert run.train().training_loss == pytest.approx(math.log(4), abs=0.05)
    assert [y.shape for y in losses] == [(8, 4)] * 2 and losses[0].max(1).values.min() < 1
    assert model.config.problem_type is None

    logits = model.eval()(normalised).logits.detach()
    assert run.evaluate(data)["eval_loss"] == pytest.approx(F.cross_entropy(logits, Y).item())
    for samples in (data, [{"pixel_values": x} for x in padded]):
        torch.testing.assert_close(torch.tensor(run.predict(samples).predictions), logits)


@pytest.mark.parametrize("pipeline", ["dataloader", pytest.param("dali", marks=pytest.mark.dali)])
def test_imagenet_example_on_two_ranks(tmp_path, pipeline, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for index in range(16):
        (tmp_path / str(index % 4)).mkdir(exist_ok=True)
        Image.fromarray(np.full((48, 56, 3), index * 15, np.uint8)).save(
            tmp_path / f"{index % 4}/{index}.jpg"
        )
    options = (
        "--model test_resnet --size 32 --batch-size 4 --workers 1 --epochs 2 --unmixed-epochs 1"
    )
    output = torchrun("examples/imagenet.py", tmp_path, "--pipeline", pipeline, *options.split())
    assert re.findall(r"loss \d\.\d+, mixing (\w+)", output) == ["on", "off"]


@pytest.mark.dali
def test_demo(tmp_path):
    (tmp_path / "demo.png").write_text("mine")
    command = [sys.executable, ROOT / "examples/demo.py", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "naive mixup" in done.stdout, done.stderr
    assert np.asarray(Image.open(tmp_path / "demo-2.png")).std() > 30
    assert (tmp_path / "demo.png").read_text() == "mine"


class Plain(lightning.LightningModule):
    """For batches that come mixed."""

    def __init__(self):
        super().__init__()
        self.model = linear()

    def training_step(self, batch):
        return F.cross_entropy(self.model(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def test_lightning_takes_a_loader_and_resumes_it(tmp_path, losses, monkeypatch):
    def fit(steps, seed, **resume):
        loader = Loader(StatefulDataLoader(TensorDataset(X / 255, Y), 4), Mixup(4, seed=seed))
        run = trainer(tmp_path, max_steps=steps, enable_checkpointing=False)
        run.fit(Plain(), loader, **resume)
        assert loader.loader.worker_init_fn is not None
        run.save_checkpoint(tmp_path / "last.ckpt")

    monkeypatch.setenv("PL_SEED_WORKERS", "1")  # As seed_everything(workers=True) sets it.
    fit(4, 0)
    fit(2, 0)
    fit(4, 99, ckpt_path=tmp_path / "last.ckpt")
    assert torch.equal(*torch.stack(losses).chunk(2))


def test_cifar_example_reads_the_binary_format_and_trains(tmp_path):
    from examples import cifar

    records = np.random.default_rng(0).integers(256, size=(4, 3073), dtype=np.uint8)
    records[:, 0] = 3, 0, 9, 1
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        records.tofile(tmp_path / f"{name}.bin")
    images, targets = next(iter(cifar.loaders(tmp_path, 1, 4)[1]))
    green = (records[2, 1 + 1024 + 32 * 5 + 7] / 255 - cifar.MEAN[1]) / cifar.STD[1]
    assert images[2, 1, 5, 7].item() == pytest.approx(green, abs=0.02)
    assert targets.argmax(1).tolist() == [3, 0, 9, 1]
    lines = printed(ROOT / "examples/cifar.py", tmp_path, "--epochs=2", "--batch-size=10")
    assert len(re.findall(r"loss \d+\.\d+, test error \d+", lines)) == 2


@pytest.mark.parametrize("step", [6, 8], ids=["in mid-epoch", "between epochs"])
def test_lightning_takes_batches_and_resumes_them(tmp_path, losses, step):
    """Lightning restores a loader only in mid-epoch, and the recipe's hooks the mixer."""

    class Module(recipe("Classifier")):
        training_step = Plain.training_step

    def fit(seed, **resume):
        mix = Mixup(4, crop=Crop(8, 2), normalize=Normalize(0.5, 0.25), seed=seed)
        when = {"every_n_train_steps": 6} if step == 6 else {}
        save = ModelCheckpoint(tmp_path / str(seed), "{step}", save_top_k=-1, **when)
        run = trainer(tmp_path, max_epochs=3, callbacks=save)
        run.fit(Module(linear(), mix), Batches((X, Y), mix, 4), **resume)

    fit(0)
    fit(99, ckpt_path=tmp_path / f"0/step={step}.ckpt")
    assert torch.equal(torch.stack(losses[step:12]), torch.stack(losses[12:]))


@pytest.mark.parametrize("interface", ["Batches", "Loader"])
def test_lightnings_default_checkpoint_repeats_no_draw(tmp_path, losses, interface):
    def fit(epochs, **resume):
        mix, data = Mixup(4, seed=0), (X / 255, Y)
        if interface == "Batches":
            loader = Batches(data, mix, 4, shuffle=False)
        else:
            loader = Loader(DataLoader(TensorDataset(*data), 4), mix)
        run = trainer(tmp_path, max_epochs=epochs)
        run.fit(Plain(), loader, **resume)
        return run.checkpoint_callback.best_model_path

    fit(5, ckpt_path=fit(4, ckpt_path=fit(2)))
    assert len({targets[0, 0].item() for targets in losses}) == len(losses) == 20


def test_frameworks_cannot_give_two_ranks_one_whole_loader():
    assert torchrun("-m", "tests.frameworks").count("refused") == 4


def run_recipe(title, **given):
    """Runs the code under a heading, and returns its variables."""
    section = (ROOT / "docs/recipes.md").read_text().split(f"### {title}\n")[1]
    scope = {"torch": torch, "F": F, "fastmix": fastmix, **given}
    exec(re.search(r"```python\n(.*?)```", section, re.S)[1], scope)
    return SimpleNamespace(**scope)


LEVELS = torch.arange(16.0).reshape(16, 1, 1, 1).repeat(1, 3, 8, 8)


def test_recipe_for_sample_weights():
    done = run_recipe(
        "Sample weights", images=LEVELS, labels=Y, weights=torch.arange(16), model=linear(16)
    )
    torch.testing.assert_close(done.weights, done.images.mean((1, 2, 3)))
    assert done.loss.isfinite() and not torch.equal(done.images, LEVELS)
    assert_same(done.mix.for_eval()(LEVELS, Y, Y), (LEVELS, F.one_hot(Y, 16).float(), Y.float()))


def test_recipe_for_two_heads():
    samples = [
        {"video": x[None], "verb": i, "noun": 2 * i, "id": str(i)} for i, x in enumerate(LEVELS)
    ]
    done = run_recipe("Two heads", dataset=samples, DataLoader=DataLoader)
    batch = next(iter(done.loader))
    levels = batch["video"].flatten(1).mean(1)
    torch.testing.assert_close(batch["verb"] @ torch.arange(97.0), levels)
    torch.testing.assert_close(batch["noun"] @ torch.arange(300.0), 2 * levels)
    assert batch["id"] == list(map(str, range(16)))
    batch = Collate(done.mix.for_eval())(samples)
    assert_same((batch["video"][:, 0], batch["verb"]), (LEVELS, torch.eye(16, 97)))


def test_recipe_for_clips_of_unequal_length():
    clips = [torch.ones(length) for length in (30, 500, 120, 7)]
    done = run_recipe("Clips of unequal length", clips=clips, tags=torch.eye(4, 527))
    assert torch.equal((done.waves != 0).sum(1), done.lengths) and (done.tags.sum(1) == 2).all()
    mixed = done.waves, done.tags, done.lengths
    assert_same(done.mix.for_eval()(mixed), mixed)


def test_recipe_for_pseudo_labels():
    def teacher(x):
        return F.one_hot(x[:, 0].long(), 21).permute(0, 3, 1, 2).float()

    masks = LEVELS[:, 0].long()
    done = run_recipe(
        "Segmentation with pseudo-labels",
        images=LEVELS,
        masks=masks,
        unlabelled=LEVELS + 5,
        teacher=teacher,
    )
    assert torch.equal(done.images[:, 0].long(), done.masks)
    assert_same(done.mix.for_eval()(LEVELS, masks), (LEVELS, masks))


def test_recipe_for_detection():
    def sample(count, height):
        boxes = torch.tensor([[8.0, 8, 40, 44]]).repeat(count, 1)
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(height, 300))
        return torch.rand(3, height, 300), {"boxes": boxes, "labels": torch.ones(count).long()}

    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=2)
    dataset = [sample(2, 250), sample(0, 320), sample(1, 200)]
    done = run_recipe("Detection", dataset=dataset, model=model, DataLoader=DataLoader)
    assert done.loss.isfinite() and done.images.shape == (3, 3, 320, 320)
    images, targets = Collate(done.mix.for_eval())(dataset)
    assert torch.equal(images[0, :, 35:285, 10:310], dataset[0][0])
    assert targets[0]["boxes"].tolist() == [[18, 43, 50, 79]] * 2 and not len(targets[1]["boxes"])


def person(count, height, keys):
    """A sample as torchvision's COCO gives it; with no objects, it has only its id."""
    image, masks = torch.rand(3, height, 300), torch.zeros(count, height, 300, dtype=torch.uint8)
    masks[:, 20:180, 40:200] = 1
    target = {
        "boxes": torch.tensor([[40.0, 20, 200, 180]]).repeat(count, 1),
        "labels": torch.ones(count).long(),
        "masks": tv_tensors.Mask(masks),
        "keypoints": torch.tensor([90.0, 100, 2]).repeat(count, 17, 1),
    }
    return image, {key: target[key] for key in keys} if count else {"image_id": 0}


@pytest.mark.parametrize(
    ("title", "model", "key"),
    [
        ("Instance segmentation", detection.MaskRCNN, "masks"),
        ("Key points", detection.KeypointRCNN, "keypoints"),
    ],
)
def test_recipes_for_r_cnn(title, model, key):
    backbone = torch.nn.Conv2d(3, 8, 16, 16)
    backbone.out_channels = 8
    anchors = detection.rpn.AnchorGenerator(((64, 128),), ((1.0,),))
    small = {"min_size": 320, "box_batch_size_per_image": 8, "rpn_anchor_generator": anchors}
    model, keys = model(backbone, 2, **small), ("boxes", "labels", key)
    dataset = [person(0, 320, keys), person(2, 250, keys), person(1, 200, keys)]
    done = run_recipe(title, dataset=dataset, model=model, DataLoader=DataLoader)
    done.loss.backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
    head = getattr(model.roi_heads, f"{key[:-1]}_predictor")
    assert any(weight.grad.any() for weight in head.parameters())
    assert sum(model(*Collate(done.mix)(dataset[:1] * 2)).values()).isfinite()

    _, targets = Collate(done.mix.for_eval())(dataset)
    assert targets[2]["boxes"].tolist() == [[50, 80, 210, 240]]
    (found,) = targets[2][key]
    if key == "masks":
        assert found[80:240, 50:210].sum() == found.sum() == 160**2
    else:
        assert found[0].tolist() == [100, 160, 2]


def test_recipe_for_detr():
    images, annotations = [], []
    for number, width in enumerate([64, 96, 80, 96]):
        images.append(torch.zeros(3, 64, width, dtype=torch.uint8))
        images[-1][:, 8:56, 8:60] = 50 * (number + 1)
        found = {"bbox": [8, 8, 52, 48], "category_id": number, "area": 52 * 48, "iscrowd": 0}
        annotations.append({"image_id": number, "annotations": [found] * (number != 2)})
    processor = transformers.DetrImageProcessor(do_resize=False, image_mean=0.0, image_std=1.0)
    batch = processor(images, annotations, return_tensors="pt")
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=32, encoder_layers=1, decoder_layers=1, num_queries=8,
        encoder_ffn_dim=8, decoder_ffn_dim=8, num_labels=4,
    )  # fmt: skip
    done = run_recipe("DETR", batch=batch, model=transformers.DetrForObjectDetection(config))
    assert done.loss.isfinite() and any(len(each["boxes"]) for each in done.mixed["labels"])
    for image, target in zip(done.mixed["pixel_values"], done.mixed["labels"], strict=True):
        corners = box_convert(target["boxes"], "cxcywh", "xyxy") * torch.tensor([96, 64, 96, 64])
        for box, label in zip(corners.round().tolist(), target["class_labels"], strict=True):
            places = ((255 * image[0]).round() == 50 * (label + 1)).nonzero().flip(1)
            assert box == [*places.min(0)[0], *(places.max(0)[0] + 1)]
    for got, given in zip(done.mix.for_eval()(batch)["labels"], batch["labels"], strict=True):
        torch.testing.assert_close(got["boxes"], given["boxes"])


def test_recipe_for_distillation():
    logits = 50 * torch.eye(16)
    done = run_recipe(
        "Distillation", images=LEVELS, labels=Y, teacher_logits=logits, model=linear(16)
    )
    torch.testing.assert_close(done.soft @ torch.arange(16.0), done.images.mean((1, 2, 3)))
    assert done.loss.isfinite()
    assert_same(done.mix.for_eval()(LEVELS, Y, logits)[::2], (LEVELS, logits))


def test_recipe_for_gridmix():
    done = run_recipe("GridMix", images=LEVELS, labels=torch.arange(16), mix=fastmix.Mixup(16))
    torch.testing.assert_close(done.targets @ torch.arange(16.0), done.images.mean((1, 2, 3)))
    assert torch.equal(done.images[..., ::2, ::2], done.images[..., 1::2, 1::2])
    assert done.images.flatten(1).std(1).any()


def test_recipe_for_copy_paste():
    instances = torch.zeros(16, 8, 8, dtype=torch.int64)
    instances[:, 1:3, 2:7], instances[:, 4:, :3] = 1, 2
    done = run_recipe(
        "Copy-paste with a map of instances", images=LEVELS, instances=instances.byte()
    )
    is_new = done.instances > 2
    assert is_new.any() and torch.equal(done.instances - 2 * is_new, instances)
    assert torch.equal(
        done.images[:, 0], torch.where(is_new, LEVELS[done.partner, 0], LEVELS[:, 0])
    )


def test_recipe_for_matched_loudness():
    """Each clip is one click, at a time of its own."""
    waves = torch.diag(torch.logspace(-1, 0, 16))
    done = run_recipe(
        "Audio at matched loudness", waves=waves, labels=torch.arange(16), mix=fastmix.Mixup(16)
    )
    heard = done.waves / done.waves.sum(1, keepdim=True)
    torch.testing.assert_close(heard, done.targets, atol=1e-3, rtol=0)
