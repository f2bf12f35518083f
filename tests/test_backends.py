"""Every fast backend agrees with the reference, bit for bit."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings

import fastmix
from fastmix.fields.inputs import BLENDED

from .cases import assert_same, cases, values, view_cases
from .conftest import GPU

pytestmark = pytest.mark.parametrize("backend", ["numba", "host build", GPU], indirect=True)


@pytest.mark.parametrize("dtype", BLENDED)
def test_agrees_with_reference(backend, dtype):
    @settings(max_examples=300 if dtype in ("uint8", "float32", "bfloat16") else 40)
    @given(cases([dtype]))
    def check(case):
        got, wanted = case.run(*backend), case.run("reference")
        assert_same(got, wanted)
        assert got[0].stride() == wanted[0].stride()

    check()


@pytest.mark.parametrize("dtype", BLENDED)
def test_views_agree_with_reference(backend, dtype):
    @settings(max_examples=int(__import__("os").environ.get("EX", 10)))
    @given(view_cases([dtype]))
    def check(case):
        got, wanted = case.run(*backend), case.run("reference")
        assert_same(got, wanted)
        assert got[0].stride() == wanted[0].stride()

    check()


@pytest.mark.parametrize(
    "shape", [(6, 3, 299, 101), (900, 3, 4, 8), (5, 3, 256, 160)], ids=["odd", "many", "tiles"]
)
@pytest.mark.parametrize("mode", ["plain", "inplace", "to planes", "from planes"])
def test_batches_of_many_blocks(backend, shape, mode):
    x = values(shape, "uint8", np.random.default_rng(0))
    if mode == "to planes":
        x = x.contiguous(memory_format=torch.channels_last)
    y = torch.arange(len(x)) * 7 % 5000
    normalize = fastmix.Normalize((0.4, 0.5, 0.6), 0.25, channels_last=mode == "from planes")
    mix = fastmix.Mixup(
        5000,
        cutmix_alpha=1,
        per="sample",
        normalize=normalize if "planes" in mode else None,
        seed=1,
    )
    wanted = mix.replace(backend="reference")(x, y)
    x, y = x.to(backend.device), y.to(backend.device)
    assert_same(mix.replace(backend=backend.name)(x, y, inplace=mode == "inplace"), wanted)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float16", "bfloat16"])
def test_every_value_is_converted_and_rounded_alike(backend, dtype):
    native = getattr(torch, dtype)
    every = torch.arange(256**native.itemsize).to(torch.uint8 if "int" in dtype else torch.int16)
    every = every.view(native)
    if dtype == "bfloat16":
        every = every[every.abs() > 1e-30]  # A GPU flushes float32 denormals.
    x = torch.stack([every, every.roll(1), every.roll(77), every])
    plan = fastmix.Plan([1, 2, 0, 0], [0.5, 0.3, 0.999, 0.1])
    got = fastmix.Mixup(backend=backend.name)(x.to(backend.device), plan=plan)
    assert_same(got, fastmix.Mixup(backend="reference")(x, plan=plan))


@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("to_planes", [False, True])
def test_pixels_change_layout(backend, channels, dtype, to_planes):
    x = values((24, channels, 12, 10), "uint8", np.random.default_rng(0))
    if to_planes:
        x = x.contiguous(memory_format=torch.channels_last)
    normalize = fastmix.Normalize(np.linspace(0, 1, channels), 0.3, dtype, not to_planes)
    mix = fastmix.Mixup(cutmix_alpha=1, per="sample", prob=0.9, normalize=normalize, seed=0)
    got = mix.replace(backend=backend.name)(x.to(backend.device))
    assert_same(got, mix.replace(backend="reference")(x))


@pytest.mark.parametrize("bad", [-1, -100, 10, 2.7, "row"])
def test_a_bad_label_on_the_device_gives_nan_and_a_later_error(backend, bad):
    mix = fastmix.Mixup(10, backend=backend.name)
    x, y = torch.ones(8, 4, device=backend.device), torch.arange(8, device=backend.device)
    wrong = y.to(torch.as_tensor(bad).dtype, copy=True) if bad != "row" else y.new_zeros(8, 10)
    wrong[5] = 3 if bad == "row" else bad
    message = rf"labels\[5\] (is {bad}|holds 3)"
    if backend.name == "cuda":
        assert mix(x, wrong)[1][5].isnan().all()
        message, wrong = f"earlier batch.*{message}", y
    with pytest.raises(ValueError, match=message):
        mix(x, wrong)
    assert mix(x, y)[1].isfinite().all()
