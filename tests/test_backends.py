"""Every fast backend agrees with the reference, bit for bit."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings

import fastmix
from fastmix.backends.descriptions import BLENDED

from .cases import assert_same, cases, values, view_cases, with_regions
from .conftest import GPU
from .host_build import SANITIZE

pytestmark = pytest.mark.parametrize("backend", ["numba", "host build", GPU], indirect=True)


def examples(backend, count):
    """Nearly each one is another variant of the general kernel, which has a test of its own."""
    return count // 5 if backend.name == "cuda" else count


@pytest.mark.parametrize("dtype", BLENDED)
def test_agrees_with_reference(backend, dtype):
    count = 300 if dtype in ("uint8", "float32", "bfloat16") else 40

    @settings(max_examples=count // 3 if SANITIZE else count)  # Each variant is built anew.
    @given(cases([dtype]))
    def check(case):
        got, wanted = case.run(*backend), case.run("reference")
        assert_same(got, wanted)
        assert got[0].stride() == wanted[0].stride()

    check()


@pytest.mark.parametrize(
    "choices",
    [
        ("uint8", "NCHW", 3, ("float32", False), "before"),
        ("uint8", "NHWC", 3, ("bfloat16", True), "after"),
        ("uint8", "NTCHW", 6, ("float16", True), None),
        ("uint8", "NHWC", 3, None, None),
        ("int8", "NHCW", 2, None, "after"),
        ("int16", "NCT", 2, None, "before"),
        ("uint16", "NHW", 1, ("float32", False), None),
        ("float16", "NDHWC", 2, None, "before"),
        ("bfloat16", "NCTHW", 3, None, None),
        ("float32", "NTC", 6, None, "after"),
        ("float32", "NT", 1, None, None),
        ("float64", "NWH", 1, ("bfloat16", False), "before"),
    ],
    ids=lambda choices: "-".join(map(str, choices)),
)
def test_views_agree_with_reference(backend, choices, monkeypatch):
    # So that small samples have several tiles and bands.
    monkeypatch.setattr("fastmix.backends.numba.work._TILE_BYTES", 700)
    monkeypatch.setattr("fastmix.backends.numba.geometry._WIDE_ELEMENTS", 200)

    @settings(max_examples=examples(backend, 50))
    @given(view_cases(*choices))
    def check(case):
        got, wanted = case.run(*backend), case.run("reference")
        assert_same(got, wanted)
        assert got[0].stride() == wanted[0].stride()

    check()


@pytest.mark.parametrize(
    ("kind", "choices"),
    [
        ("mosaic", ("uint8", "NCHW", 3, ("float32", False), "before")),
        ("fourier", ("uint8", "NHWC", 3, ("bfloat16", False), "after")),
        ("sources", ("uint8", "NCT", 2, ("float16", True), "before")),
        ("mosaic", ("int16", "NHCW", 2, None, None)),
        ("fourier", ("int16", "NHCW", 2, None, None)),
        ("fourier", ("float64", "NWDHC", 6, None, None)),
        ("sources", ("float64", "NWDHC", 6, None, None)),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(map(str, value)),
)
def test_any_plan_agrees_with_reference(backend, kind, choices, monkeypatch):
    monkeypatch.setattr("fastmix.backends.numba.work._JOINED_ELEMENTS", 150)

    @settings(max_examples=examples(backend, 40))
    @given(with_regions(view_cases(*choices), kind))
    def check(case):
        if choices[-1] is None and case.seed % 2:
            case.options |= {"crop": None, "mirror": None}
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


@pytest.mark.parametrize("per", ["batch", "sample"])
def test_a_table_of_many_short_rows(backend, per):
    x, y = values((9000, 13), "float32", np.random.default_rng(0)), torch.arange(9000) % 7
    mix = fastmix.Mixup(7, 0.05, per=per, label_smoothing=0.1, seed=0)
    got = mix.replace(backend=backend.name)(x.to(backend.device), y)
    assert_same(got, mix.replace(backend="reference")(x, y))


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


@pytest.mark.parametrize(("shape", "side"), [((5, 3, 340, 300), 299), ((700, 3, 9, 8), 8)])
@pytest.mark.parametrize("hwc", [False, True])
def test_views_of_many_blocks(backend, shape, side, hwc):
    x, y = values(shape, "uint8", np.random.default_rng(0)), torch.arange(shape[0])
    x = x.contiguous(memory_format=torch.channels_last) if hwc else x
    mix = fastmix.Mixup(
        700, cutmix_alpha=1, per="sample", crop=fastmix.Crop(side, 4), mirror="HW", seed=0,
        normalize=fastmix.Normalize((0.4, 0.5, 0.6), 0.25), erase=fastmix.Erase(value="random"),
    )  # fmt: skip
    wanted = mix.replace(backend="reference")(x, y, index=y.flip(0))
    x, y = x.to(backend.device), y.to(backend.device)
    assert_same(mix.replace(backend=backend.name)(x, y, index=y.flip(0)), wanted)


@pytest.mark.parametrize("bad", [-1, 8, 2**40])
def test_a_bad_index_on_the_device_gives_nan_and_a_later_error(backend, bad):
    mix = fastmix.Mixup(10, backend=backend.name)
    x, y = torch.ones(8, 4, device=backend.device), torch.arange(8, device=backend.device)
    index, message = y.new_tensor([3, bad, 0]), rf"index\[1\] is {bad}, but the rows are 0 to 7"
    if backend.name == "cuda":
        assert mix(x, y, index=index)[1][1].isnan().all()
        message, index = f"earlier batch.*{message}", y
    with pytest.raises(ValueError, match=message):
        mix(x, y, index=index)
    assert mix(x, y, index=y[:3])[1].isfinite().all()
