"""The operator in real DALI pipelines."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from nvidia.dali import Pipeline, fn, pipeline_def, types
from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy, feed_ndarray
from PIL import Image

import fastmix.dali
from fastmix import Mixup, Normalize
from fastmix.batch.shorthand import of_fields
from fastmix.torch import Loader

from .cases import assert_same

pytestmark = pytest.mark.dali
LEVELS = torch.arange(10) * 25.0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A JPEG for each class, of the grey in LEVELS, each of another size."""
    root = tmp_path_factory.mktemp("images")
    for index, level in enumerate(LEVELS.tolist()):
        (root / str(index)).mkdir()
        Image.new("RGB", (40 + index, 50), (int(level),) * 3).save(
            root / f"{index}/a.jpg", quality=100
        )
    return str(root)


def settings(device, **more):
    return {
        "batch_size": 4,
        "num_threads": 2,
        "device_id": None if device == "cpu" else 0,
        "seed": 1,
    } | more


def read(folder, device, size=(24, 32)):
    jpegs, labels = fn.readers.file(file_root=folder, random_shuffle=True, name="reader")
    images = fn.decoders.image(jpegs)
    images = images if device == "cpu" else images.gpu()
    return images if size is None else fn.resize(images, size=size), labels


def pipeline(folder, mix, device, size=(24, 32), **more):
    @pipeline_def(**settings(device, **more))
    def define():
        return fastmix.dali.mixup(*read(folder, device, size), mix)

    return define()


def step(pipe):
    return [torch.tensor(out.as_cpu().as_array()) for out in pipe.run()]


def assert_consistent(x, targets):
    means = x.cpu().float().flatten(1).mean(1)
    torch.testing.assert_close(means, targets.cpu() @ LEVELS, atol=1.0, rtol=0)


@pytest.mark.parametrize("dynamic", [True, False])
def test_from_jpeg_files_to_torch(folder, device, dynamic):
    mix = Mixup(10, cutmix_alpha=1, seed=0, layout=None if dynamic else "NHWC")
    pipe = pipeline(folder, mix, device, exec_dynamic=dynamic)
    iterator = DALIGenericIterator(pipe, ["x", "y"], reader_name="reader", auto_reset=True)
    batches = [batch for _ in range(4) for (batch,) in iterator]
    for batch in batches:
        assert (batch["x"].shape, batch["x"].device.type) == ((4, 24, 32, 3), device)
        assert_consistent(batch["x"], batch["y"])
    assert len({batch["y"].max().item() for batch in batches}) > 6


def test_layout_is_kept(folder, device):
    assert pipeline(folder, Mixup(10), device).run()[0].layout() == "HWC"


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_stands_in_for_crop_mirror_normalize(folder, device, layout):
    mean, std = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.3, 0.25])
    mix = Mixup(prob=0, normalize=Normalize(mean, std, channels_last=layout == "HWC"))

    @pipeline_def(**settings(device))
    def define():
        images = fn.noise.gaussian(read(folder, device)[0], stddev=30)
        stock = fn.crop_mirror_normalize(
            images, mean=list(mean * 255), std=list(std * 255), output_layout=layout
        )
        return fastmix.dali.mixup(images, None, mix), stock

    pipe = define()
    torch.testing.assert_close(*step(pipe))
    assert pipe.run()[0].layout() == layout


@pytest.mark.parametrize(
    ("layout", "shape", "cut"), [("FHWC", (5, 8, 8, 3), (2, 3)), ("ft", (6, 30), (2,))]
)
def test_dalis_own_layout_says_what_to_cut(device, layout, shape, cut):
    x = np.stack([np.full(shape, value, np.float32) for value in range(4)])

    @pipeline_def(**settings(device))
    def define():
        node = fn.external_source(
            lambda: x, layout=layout, device="cpu" if device == "cpu" else "gpu"
        )
        return fastmix.dali.mixup(node, None, Mixup(alpha=0, cutmix_alpha=50, seed=0))

    changed = step(define())[0].numpy() != x
    varies = [axis for axis in range(x.ndim) if (changed != changed.take([0], axis)).any()]
    assert tuple(varies) == cut


def test_a_checkpoint_restores_the_draws(folder, device):
    pipe = pipeline(folder, Mixup(10, cutmix_alpha=1, seed=0), device, enable_checkpointing=True)
    for _ in range(4):
        step(pipe)
    checkpoint, unbroken = pipe.checkpoint(), [step(pipe) for _ in range(5)]
    mix = Mixup(10, cutmix_alpha=1)
    mix.load_state_dict(Mixup(seed=0).state_dict() | {"step": 9})
    resumed = pipeline(folder, mix, device, enable_checkpointing=True, checkpoint=checkpoint)
    assert_same([step(resumed) for _ in range(5)], unbroken)


def test_jobs_that_load_only_the_mixer_draw_afresh_and_resume(folder, device):
    def job(state, **checkpoint):
        mix = Mixup(10, seed=0)
        pipe = pipeline(folder, mix, device, enable_checkpointing=True, **checkpoint)
        if state is not None:
            mix.load_state_dict(state)
        return mix, pipe, [step(pipe)[1].max(1).values.min().item() for _ in range(3)]

    state, drawn = None, []
    for _ in range(3):
        mix, pipe, lams = job(state)
        state, drawn = mix.state_dict(), drawn + lams
    assert len(set(drawn)) == 9
    resumed = job(state, checkpoint=pipe.checkpoint())[2]
    assert resumed == [step(pipe)[1].max(1).values.min().item() for _ in range(3)]


def test_reruns_repeat_and_ranks_and_pipelines_differ(folder, device):
    def lams(mix):
        pipe = pipeline(folder, mix, device)
        return [step(pipe)[1].max(1).values.min().item() for _ in range(4)]

    mix = Mixup(10, seed=0)
    first = lams(mix)
    assert lams(Mixup(10, seed=0)) == first
    assert len({*first, *lams(mix), *lams(Mixup(10, seed=0, rank=1))}) == 12


def test_a_state_loaded_after_the_build_gives_fresh_draws(folder, device):
    first, resumed = Mixup(10, seed=0), Mixup(10, seed=0)
    drawn, pipe = step(pipeline(folder, first, device))[1], pipeline(folder, resumed, device)
    resumed.load_state_dict(first.state_dict())
    assert set(step(pipe)[1].unique().tolist()) != set(drawn.unique().tolist())


def test_the_switch_reaches_a_built_pipeline(folder, device):
    mix = Mixup(10, alpha=50)
    pipe = pipeline(folder, mix, device)
    assert step(pipe)[1].min(0).values.sum() < 1 and step(pipe)[1].unique().numel() > 2
    mix.enabled = False
    assert [step(pipe) for _ in range(4)][-1][1].unique().tolist() == [0, 1]


def test_inside_a_conditional(folder, device):
    mix = Mixup(10, alpha=50, seed=0)

    @pipeline_def(**settings(device, enable_conditionals=True))
    def define():
        images, labels = read(folder, device)
        if fn.random.coin_flip(dtype=types.BOOL):
            images, targets = fastmix.dali.mixup(images, labels, mix)
        else:
            targets = fn.one_hot(labels if device == "cpu" else labels.gpu(), num_classes=10)
        return images, targets

    pipe = define()
    batches = [step(pipe) for _ in range(40)]
    for batch in batches:
        assert_consistent(*batch)
    assert any(targets.max(1).values.min() < 1 for _, targets in batches)


def test_loader_mixes_after_the_trim_and_can_give_bfloat16(folder, device):
    pipe = pipeline_def(**settings("cpu"))(lambda: read(folder, "cpu"))()
    iterator = DALIGenericIterator(
        pipe, ["x", "y"], reader_name="reader", last_batch_policy=LastBatchPolicy.PARTIAL
    )
    mix = Mixup(10, layout="NHWC", normalize=Normalize(0, 1 / 255, "bfloat16"))
    batches = [batch for (batch,) in Loader(iterator, mix, device)]
    assert [tuple(batch["x"].shape) for batch in batches] == [(n, 3, 24, 32) for n in (4, 4, 2)]
    for batch in batches:
        assert batch["x"].dtype == torch.bfloat16
        assert_consistent(batch["x"], batch["y"])


def test_refusals(folder, device):
    with pytest.raises(RuntimeError, match=r"(?s)fastmix.dali.mixup.*resize.*different shapes"):
        pipeline(folder, Mixup(10), device, size=None).run()
    with pytest.raises(ValueError, match="no bfloat16"):
        pipeline(folder, Mixup(10, normalize=Normalize(0, 1, "bfloat16")), device)
    with pytest.raises(TypeError, match="DataNodes"):
        fastmix.dali.mixup(np.ones((2, 2)), None, Mixup())


@pytest.mark.parametrize("dynamic", [True, False])
def test_deleting_a_running_pipeline_and_exiting_do_not_hang(folder, device, dynamic):
    script = f"""
from tests.test_dali import Mixup, pipeline
for _ in range(30):
    pipe = pipeline({folder!r}, Mixup(10), {device!r}, (300, 300), exec_dynamic={dynamic})
    outputs = pipe.run()
print("done")
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        timeout=60,
        cwd=Path(__file__).parents[1],
    )
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr[-2000:]


@pytest.mark.gpu
@pytest.mark.parametrize("consumer", ["iterator", "static iterator", "dlpack", "to cpu"])
def test_a_slow_consumer_sees_no_reused_buffer_and_memory_stays_flat(folder, consumer):
    import cupy

    @pipeline_def(**settings("cuda", exec_dynamic=consumer != "static iterator"))
    def define():
        outputs = fastmix.dali.mixup(*read(folder, "cuda", (512, 512)), Mixup(10))
        return tuple(out.cpu() for out in outputs) if consumer == "to cpu" else outputs

    def batches():
        pipe = define()
        if "iterator" in consumer:
            yield from ((b["x"], b["y"]) for (b,) in DALIGenericIterator(pipe, ["x", "y"]))
        while True:
            yield [torch.from_dlpack(out.as_tensor()) for out in pipe.run()]

    seen, sizes = [], []
    with torch.cuda.stream(torch.cuda.Stream()):
        for index, (x, targets) in zip(range(60), batches(), strict=False):
            targets = targets.clone()
            torch.cuda._sleep(20_000_000)  # The batch is dropped long before it is read.
            seen.append((x.clone(), targets))
            if index % 10 == 9:
                torch.cuda.synchronize()  # Bounds the batches that are rightly still held.
            sizes.append(cupy.get_default_memory_pool().used_bytes())
    torch.cuda.synchronize()
    for batch in seen:
        assert_consistent(*batch)
    assert max(sizes[30:]) <= max(sizes[:30]) + 4 * seen[0][0].nbytes


def test_a_batch_that_fails_harms_no_other(monkeypatch):
    """The callback fails once, before it has looked at anything."""
    batches, real, failures = itertools.count(), np.from_dlpack, []

    def source():
        ids = (np.arange(4) + next(batches)) % 10
        return LEVELS.numpy()[ids, None, None].repeat(5, 2), ids

    def failing_once(batch, **options):
        array = real(batch, **options)
        if array.shape == (4, 1, 5) and not failures:
            failures.append(True)
            raise MemoryError
        return array

    @pipeline_def(**settings("cpu", prefetch_queue_depth=1))
    def define():
        return fastmix.dali.mixup(*fn.external_source(source, 2), Mixup(10))

    monkeypatch.setattr(np, "from_dlpack", failing_once)
    pipe = define()
    with pytest.raises((RuntimeError, MemoryError)):
        pipe.run()
    for _ in range(4):
        assert_consistent(*step(pipe))


def test_cutmix_can_be_switched_on_in_a_built_pipeline(folder, device):
    mix = Mixup(10, alpha=50, seed=0)
    pipe = pipeline(folder, mix, device)
    step(pipe)
    mix.alpha, mix.cutmix_alpha = 0, 50
    x, targets = [step(pipe) for _ in range(4)][-1]
    assert_consistent(x, targets)
    assert (x != x[:, :1, :1]).any() and (x == x[..., :1]).all()


def test_layout_is_kept_beside_a_pair(folder, device):
    @pipeline_def(**settings(device))
    def define():
        images, pair = fastmix.dali.mixup(*read(folder, device), Mixup(10, targets="pair"))
        return images, *pair

    assert define().run()[0].layout() == "HWC"


@pytest.mark.gpu
def test_a_consumer_on_its_own_stream_sees_no_reused_memory(folder):
    pipe, stream, seen = pipeline(folder, Mixup(10), "cuda", (512, 512)), torch.cuda.Stream(), []
    with torch.cuda.stream(stream):
        for _ in range(20):
            outputs = [out.as_tensor() for out in pipe.run(stream.cuda_stream)]
            copies = (
                torch.empty(4, 512, 512, 3, dtype=torch.uint8, device="cuda"),
                torch.empty(4, 10, device="cuda"),
            )
            feed_ndarray(outputs[1], copies[1], stream)
            torch.cuda._sleep(20_000_000)  # The batch is dropped long before it is read.
            feed_ndarray(outputs[0], copies[0], stream)
            seen.append(copies)
    stream.synchronize()
    for batch in seen:
        assert_consistent(*batch)


def test_a_pipeline_has_one_python_operator(folder, device, monkeypatch):
    made, real = [], fastmix.dali.python_operator
    monkeypatch.setattr(fastmix.dali, "python_operator", lambda *a: made.append(a) or real(*a))
    assert_consistent(*step(pipeline(folder, Mixup(10), device)))
    assert len(made) == 1


def test_headers_travel_as_the_shapes_of_empty_tensors(folder):
    """As in every GPU pipeline; here the same operators and reader run on the CPU."""
    from fastmix.arrays.dlpack import header_of, on_cpu
    from fastmix.compat.dali import python_operator

    seen = []

    def callback(*batches):
        seen.append([header_of(batch.__dlpack__(None)) for batch in batches[1:]])
        return on_cpu(lambda arrays, _: [arrays[0].copy()], 1, 0)(*batches)

    @pipeline_def(**settings("cpu", enable_checkpointing=True))
    def define():
        operator = fastmix.dali._Operator(Mixup(), of_fields(("input", "mask")), Pipeline.current())
        nodes = [read(folder, "cpu")[0], fn.ones(shape=[2])]
        return python_operator(callback, [nodes[1], *operator.headers(nodes, True, True)], 1, "")[0]

    pipe = define()
    step(pipe), step(pipe)
    assert seen[0][:2] == seen[1][:2] == [tuple(b"HWC"), ()]
    assert len({*seen[0][2], *seen[1][2]}) == 8


def test_a_pipeline_with_it_cannot_be_serialised(folder):
    with pytest.raises(RuntimeError, match="Could not serialize the operator: `fastmix"):
        pipeline(folder, Mixup(10), "cpu").serialize()


def test_a_bad_label_is_refused_in_its_own_batch(device):
    """Prefetching must neither hand it out as NaN nor take the error to a later batch."""
    batches = itertools.count()

    def source():
        ids = np.array([0, 1, 2, 77 if next(batches) == 2 else 3])
        return LEVELS.numpy()[ids % 10, None], ids

    @pipeline_def(**settings(device))
    def define():
        images, labels = fn.external_source(source, 2)
        return fastmix.dali.mixup(images if device == "cpu" else images.gpu(), labels, Mixup(10))

    pipe = define()
    assert_consistent(*step(pipe))
    assert_consistent(*step(pipe))
    with pytest.raises(RuntimeError, match=r"labels\[3\] is 77"):
        pipe.run()


@pytest.mark.gpu
def test_a_pipeline_leaves_a_calls_bad_label_to_the_next_call(folder):
    mix, x, y = Mixup(10), torch.ones(4, 8, device="cuda"), torch.arange(4, device="cuda")
    mix(x, y + 8)
    torch.cuda.synchronize()
    assert_consistent(*step(pipeline(folder, Mixup(10), "cuda")))
    with pytest.raises(ValueError, match="earlier batch"):
        mix(x, y)
