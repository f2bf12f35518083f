"""The general kernel: every structure that it compiles in, at sizes that it does not."""

import numpy as np
import pytest
import torch

from fastmix import Crop, Erase, Mixup, Normalize, Plan
from fastmix.arrays import describe
from fastmix.backends import cuda, trials
from fastmix.backends.descriptions import BLENDED
from fastmix.batch.rules import Leaf, inputs

from . import host_build
from .cases import assert_same, values
from .conftest import GPU
from .cover import structures

on_kernel = pytest.mark.parametrize("backend", ["host build", GPU], indirect=True)
ON_HOST = host_build.SANITIZE or host_build.SIMULATE
RECIPE = Normalize((0.4, 0.5, 0.6), 0.25, "bfloat16", channels_last=True)


def assert_agrees(mix, backend, x, **keywords):
    wanted = mix.replace(backend="reference")(x, **keywords)
    assert_same(mix.replace(backend="cuda")(x.to(backend.device), **keywords), wanted)


# Each structure is built once for the host: under the sanitizers, which test_bounds.py sets up.
@pytest.mark.parametrize("backend", ["host build", GPU] if ON_HOST else [GPU], indirect=True)
@pytest.mark.parametrize("dtype", BLENDED)
def test_every_structure_agrees_with_reference(backend, dtype):
    for number, structure in enumerate(structures()):
        for seed in range(3 * number, 3 * number + 3) if structure.dtype == dtype else ():
            case = structure.case(seed)
            assert_same(case.run(*backend), case.run("reference"))


@on_kernel
@pytest.mark.parametrize("normalize", [None, RECIPE, Normalize(0.5, 0.25, "float16")])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_every_length_of_line(backend, layout, normalize):
    """Lines start at each offset in a sector, and their last run overlaps by each amount."""
    for width in range(1, 38):
        x = values((4, 3, 9, width + 2), "uint8", np.random.default_rng(width))
        x = x if layout == "NCHW" else x.permute(0, 2, 3, 1).contiguous()
        crop = Crop((11, width), 3, padding_mode="reflect")
        mix = Mixup(layout=layout, crop=crop, mirror="W", normalize=normalize, seed=width)
        assert_agrees(mix, backend, x)


@on_kernel
def test_a_plan_with_more_padding_than_the_mixer_has(backend):
    x = values((8, 3, 20, 20), "uint8", np.random.default_rng(0))
    plan = Mixup(crop=Crop(16, padding=6), seed=0).draw(x.shape)
    assert (plan.views.start < 0).any()
    assert_agrees(Mixup(crop=Crop(16, fill=9)), backend, x, plan=plan)


@on_kernel
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_every_unsigned_value_is_weighted_alike(backend, dtype):
    """The kernel converts and multiplies these in one fused operation."""
    every = torch.from_numpy(np.arange(np.iinfo(dtype).max + 1).astype(dtype))
    x = torch.from_numpy(np.stack([np.roll(every, shift) for shift in (0, 1, 77, 0)]))
    plan = Plan([1, 2, 0, 0], [-0.7, 1e-15, 0.999, 1.3], label_lam=0.5)
    for erase in (None, Erase(0.5)):
        mix = Mixup(layout="NT", normalize=Normalize(0, 0.3), erase=erase, seed=0)
        assert_agrees(mix, backend, x, plan=plan)


@pytest.mark.parametrize(
    "options",
    [
        {"mirror": "W", "normalize": RECIPE, "erase": Erase()},
        {"alpha": 0, "cutmix_alpha": 1, "cut": "mosaic"},
        {"sources": 3, "normalize": RECIPE},
    ],
    ids=["views", "mosaic", "sources"],
)
def test_new_sizes_compile_nothing(options):
    with host_build.recording() as variants:
        for size, height, width in [(4, 256, 256), (128, 33, 32), (17, 300, 177), (5, 9, 7)]:
            crop = Crop((height - 2, width - 3)) if "mirror" in options else None
            mix = Mixup(10, crop=crop, **options, backend="cuda")
            mix(torch.zeros(size, 3, height, width, dtype=torch.uint8), np.zeros(size, int))
    assert len(variants) == 1


@pytest.mark.parametrize(
    ("side", "dtype", "normalize", "kernel"),
    [
        (32, torch.uint8, RECIPE, "mix"),
        (33, torch.float32, None, "mix"),
        (33, torch.uint8, None, "gather"),
        (33, torch.uint8, RECIPE, "gather"),
        (32, torch.float32, RECIPE, "gather"),
    ],
)
def test_plain_pairs_go_to_the_kernel_that_serves_them_better(side, dtype, normalize, kernel):
    with host_build.recording() as variants:
        Mixup(normalize=normalize, backend="cuda")(torch.zeros(4, 3, side, side, dtype=dtype))
    assert [variant.kernel for variant in variants] == [kernel]


def test_the_trials_for_users_agree_and_reach_both_kernels():
    with host_build.as_cuda_backend():
        assert all(trials.agrees(trial, np.array, np.array) for trial in trials.TRIALS.values())
    with host_build.recording() as variants:  # Nothing runs, so the results are wrong.
        verdicts = [
            trials.agrees(trial, np.array, np.zeros_like) for trial in trials.TRIALS.values()
        ]
    assert not any(verdicts)
    assert [variant.kernel for variant in variants] == ["mix"] * 6 + ["gather"] * 7


def unread(*shape):
    """Untouched pages take no memory."""
    return torch.empty(shape, dtype=torch.uint8)


def test_samples_of_more_than_a_gibibyte():
    with host_build.recording() as variants:
        Mixup(backend="cuda")(unread(1, 2**30 + 3))
    assert [variant.kernel for variant in variants] == ["gather"]


def test_a_crop_of_too_large_a_sample_is_left_to_the_reference():
    options, spec = Mixup(crop=Crop(32)), describe(unread(1, 2, 2**15, 2**15))
    leaf = Leaf(spec, None, None, None, "", "x")
    field = inputs.describe_input(options, leaf, "NCHW", (2, 3), is_first=True, inplace=False)
    assert "is over" in cuda.unfit(field)


@on_kernel
def test_one_sample_expanded_to_a_batch(backend):
    x = values((1, 3, 20, 30), "uint8", np.random.default_rng(0))
    mix = Mixup(crop=Crop(16, 2), mirror="W", normalize=RECIPE, seed=0)
    wanted = mix.replace(backend="reference")(x.expand(5, -1, -1, -1))
    assert_same(mix.replace(backend="cuda")(x.to(backend.device).expand(5, -1, -1, -1)), wanted)
