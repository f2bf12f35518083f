"""What only a real GPU shows: streams, synchronisation, size, launches."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import fastmix
from fastmix.backends import trials
from fastmix.batch.containers import flatten

from .cases import assert_same

pytestmark = pytest.mark.gpu
BUSY = 200_000_000  # Cycles: long enough for the host to run far ahead.


def batch(size=8, shape=(3, 32, 32)):
    return torch.randn(size, *shape, device="cuda"), torch.arange(size, device="cuda") % 10


def expected(mix, x, y, plan):
    return mix.replace(backend="reference")(
        torch.as_tensor(x).cpu(), torch.as_tensor(y).cpu(), plan=plan
    )


@pytest.mark.parametrize("size", [8, 5000], ids=["plan by value", "plan uploaded"])
@pytest.mark.parametrize("labels_on", ["cuda", "cpu"])
def test_follows_a_side_stream_and_never_waits(size, labels_on):
    mix = fastmix.Mixup(10, per="sample", backend="cuda")
    (source, y), stream = batch(size), torch.cuda.Stream()
    x, y = torch.zeros_like(source), y.to(labels_on)
    plans = [mix.draw(x.shape) for _ in range(3)]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):  # The first round compiles, and fills the allocators' pools.
            stream.synchronize()
            results = None
            x.zero_()
            torch.cuda._sleep(BUSY)
            x.copy_(source)
            results = [mix(x, y, plan=plan) for plan in plans]
        assert not stream.query()
    stream.synchronize()
    for plan, result in zip(plans, results, strict=True):
        assert_same(result, expected(mix, source, y, plan))


@pytest.mark.parametrize("size", [8, 5000])
def test_cupy_arrays_on_a_cupy_stream(size):
    import cupy

    normalize = fastmix.Normalize(0.5, 0.25, "float16", channels_last=True)
    mix = fastmix.Mixup(10, cutmix_alpha=1, per="sample", normalize=normalize)
    x, y = (cupy.asarray(t.cpu().numpy()) for t in batch(size))
    plan, stream = mix.draw(x.shape), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    for mixer in (mix, mix.replace(backend="reference")):
        with stream:
            out, targets = mixer(x[:, :, ::-1], y, plan=plan)
        stream.synchronize()
        assert isinstance(out, cupy.ndarray) and isinstance(targets, cupy.ndarray)
        assert out.strides[1] == 2
        wanted = expected(mix, x.get()[:, :, ::-1].copy(), y.get(), plan)
        assert_same((out.get(), targets.get()), wanted)


@pytest.mark.parametrize("inplace", [False, True])
def test_batch_past_2_to_the_31_elements(inplace):
    x = torch.randint(256, (40, 3, 4480, 4480), device="cuda", dtype=torch.uint8)
    assert x.numel() > 2**31
    mix = fastmix.Mixup(cutmix_alpha=1, per="sample", seed=0)
    plan = mix.draw(x.shape)
    out = mix(x.clone(), plan=plan, inplace=inplace)
    for i in (0, 35, 36, 39):
        row = fastmix.Plan([1, 0], plan.lam[i], plan.box[i])
        wanted = mix.replace(backend="reference")(x[[i, plan.partner[i]]], plan=row)
        assert torch.equal(out[i], wanted[0])


def test_one_launch_and_no_memory_but_the_results():
    normalize = fastmix.Normalize(0.5, 0.25, torch.bfloat16, channels_last=True)
    mix = fastmix.Mixup(1000, cutmix_alpha=1, switch_prob=1, normalize=normalize)
    x, y = batch(256, (3, 64, 64))
    mix(x, y)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        out, targets = mix(x, y)
        torch.cuda.synchronize()
    on_gpu = [e.name for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    assert on_gpu == ["mix"]
    assert torch.cuda.max_memory_allocated() - before <= out.nbytes + targets.nbytes + 2**20


def test_graph_capture_is_refused():
    mix, (x, y) = fastmix.Mixup(10), batch()
    mix(x, y)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.add_(1)
        with pytest.raises(RuntimeError, match="CUDA graph"):
            mix(x, y)


def test_without_cupy_the_result_is_right_and_one_warning_is_given(tmp_path):
    script = f"""
import sys; sys.modules["cupy"] = None
import warnings; warnings.simplefilter("always")
import torch, fastmix
mix = fastmix.Mixup(10, seed=0)
x = torch.arange(60.0, device="cuda").view(5, 12)
torch.save([mix(x[:n], torch.arange(n, device="cuda")) for n in (5, 4)], r"{tmp_path}/out.pt")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("RuntimeWarning") == 1
    assert "pip install" in done.stderr
    mix, x = fastmix.Mixup(10, seed=0), torch.arange(60.0).view(5, 12)
    assert_same(torch.load(tmp_path / "out.pt"), [mix(x[:n], np.arange(n)) for n in (5, 4)])


def test_dali_callback_alone_on_dlpack_and_a_stream():
    """Needs no DALI: it is fed what DALI feeds it."""
    from fastmix.arrays.dlpack import on_gpu

    mix, (source, y), stream = fastmix.Mixup(10), batch(), torch.cuda.Stream()
    plan, x = mix.draw(source.shape), torch.zeros_like(source)
    callback = on_gpu(lambda arrays, _: mix(*arrays, plan=plan), 2, 0)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):  # The first round compiles.
            x.zero_()
            torch.cuda._sleep(BUSY)
            x.copy_(source)
            capsules = callback(stream.cuda_stream, x, y)
        assert not stream.query()
        got = [torch.from_dlpack(capsule).cpu() for capsule in capsules]
    assert_same(got, expected(mix, source, y, plan))


@pytest.mark.parametrize("how", ["reference", "paste"])
def test_graph_capture_is_refused_on_every_route(how):
    mix, (x, y) = fastmix.Mixup(10, backend="reference"), batch()
    plan = fastmix.Plan(range(8), box=[[0, 2], [0, 2]])
    call = (lambda: mix(x, y)) if how == "reference" else (lambda: plan.paste(x))
    call()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.add_(1)
        with pytest.raises(RuntimeError, match="CUDA graph"):
            call()


def test_no_gpu_but_the_inputs_gets_a_context():
    """It tells most on a machine with several GPUs."""
    script = """
import threading, torch, fastmix
from cupy.cuda import driver
from fastmix.compat.cupy import on_device
last = torch.cuda.device_count() - 1
x = torch.ones(4, 8, device=f"cuda:{last}")
def work():
    with on_device(last):
        pass
    print(bool(driver.ctxGetCurrent()), fastmix.Mixup(backend="cuda")(x).sum().round().item())
(thread := threading.Thread(target=work)).start()
thread.join()
print([gpu for gpu in range(last) if torch._C._cuda_hasPrimaryContext(gpu)])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "32.0", "[]"], done.stderr


@pytest.mark.parametrize("index_on", ["cpu", "cuda"])
def test_views_take_one_launch_no_temporary_and_no_wait(index_on):
    normalize = fastmix.Normalize(0.5, 0.25, torch.bfloat16, channels_last=True)
    views = {"crop": fastmix.Crop(56, 4), "mirror": "W", "erase": fastmix.Erase(value="random")}
    mix = fastmix.Mixup(1000, cutmix_alpha=1, switch_prob=1, normalize=normalize, **views)
    (x, y), index = batch(1000, (3, 64, 64)), torch.randperm(1000, device=index_on)[:128]
    mix(x, y, index=index)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        out, targets = mix(x, y, index=index)
        torch.cuda.synchronize()
    on_gpu = [e.name for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    assert on_gpu == ["gather"]
    assert torch.cuda.max_memory_allocated() - before <= out.nbytes + targets.nbytes + 2**20
    torch.cuda._sleep(BUSY)
    mix(x, y, index=index)
    assert not torch.cuda.current_stream().query()


def test_batches_of_cupy_arrays():
    import cupy

    x, y = (t.cpu().numpy() for t in batch(20))
    options = {"crop": fastmix.Crop(30, 2), "mirror": "W", "erase": fastmix.Erase(), "seed": 0}
    wanted = list(fastmix.Batches((x, y), fastmix.Mixup(10, **options), 8))
    for backend in ("cuda", "reference"):
        mix = fastmix.Mixup(10, backend=backend, **options)
        got = fastmix.Batches((cupy.asarray(x), cupy.asarray(y)), mix, 8)
        assert_same([[part.get() for part in each] for each in got], wanted)


def on_host(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [on_host(each) for each in value]
    return value if isinstance(value, np.ndarray) else value.get()


@pytest.mark.parametrize("backend", ["cuda", "reference"])
def test_cupy_arrays_on_a_gpu_that_is_not_current(backend):
    """It tells most on a machine with several GPUs."""
    import cupy

    last, rng = torch.cuda.device_count() - 1, np.random.default_rng(0)
    fields = {"x": "input", "y": 5, "head": 7, "weight": "blend", "mask": "mask", "most": "max"}
    given = {
        "x": rng.random((6, 3, 8, 8), np.float32),
        "y": rng.integers(5, size=6),
        "head": rng.integers(7, size=6),
        "weight": rng.random(6, np.float32),
        "mask": rng.integers(9, size=(6, 8, 8)),
        "most": rng.random(6),
    }
    with cupy.cuda.Device(last):
        there = {key: cupy.asarray(value) for key, value in given.items()}
    options = {"fields": fields, "cutmix_alpha": 1, "per": "sample", "targets": "pair", "seed": 0}

    def run(mix, batch):
        return mix(batch, other=batch | {"x": batch["x"][:, :, ::-1]}, index=[5, 0, 2, 2])

    got = run(fastmix.Mixup(**options, backend=backend), there)
    assert {array.device.id for array in flatten(got)} == {last}
    assert_same(on_host(got), on_host(run(fastmix.Mixup(**options), given)))
    assert cupy.cuda.runtime.getDevice() == 0


def test_jax_arrays():
    """In a process of its own, as in test_foreign.py. JAX needs its CUDA plugin to use a GPU."""
    script = """
import jax, numpy as np
from fastmix import Crop
from fastmix import Mixup
from fastmix import Normalize
device = jax.devices()[-1]
print(device.platform)
x, y = np.random.randint(256, size=(16, 300, 300, 3), dtype=np.uint8), np.arange(16)
options = {"layout": "NHWC", "crop": Crop(280), "normalize": Normalize(0.5, 0.2), "seed": 0}
ours, theirs = Mixup(16, **options), Mixup(16, **options)
slow = jax.jit(lambda a, busy: a + jax.numpy.linalg.matrix_power(busy, 64)[0, 1])
given, busy = jax.device_put(((x, y), np.eye(1500, dtype=np.float32)), device)
got = []
for _ in range(5):  # Each result is dropped long before JAX reads it.
    mixed, targets = ours(*given)
    assert mixed.device == targets.device == device
    got.append((slow(mixed, busy), targets))
for batch in got:
    assert all(np.array_equal(a, b) for a, b in zip(batch, theirs(x, y), strict=True))
"""
    pytest.importorskip("jax")
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr[-3000:]
    if done.stdout.strip() != "gpu":
        pytest.skip("JAX finds no GPU; install its CUDA plugin")


def test_the_trials_for_users_are_timed():
    assert 0 < trials.share_of_copy(trials.TRIALS["views"]) < math.inf
