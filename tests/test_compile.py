"""Inside torch.compile, a mixer gives what it gives outside."""

import copy

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounter
from torch.utils.checkpoint import checkpoint
from torchvision import tv_tensors

from fastmix import Crop, Erase, Mixup, Normalize
from fastmix.batch.containers import flatten
from fastmix.torch import mixup_data

from .cases import assert_same
from .scripts import printed


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def batch(device, size=6, side=8):
    x = torch.rand(size, 3, side, side + 2, device=device, requires_grad=True)
    return x, torch.arange(size, device=device) % 5


VIEWS = {"crop": Crop(8, 2), "mirror": "W", "erase": Erase(value="random")}
FIELDS = {"x": "input", "ids": ("mask", 5), "weight": "blend", "length": "max", "path": "keep"}


def with_fields(mix, x, y):
    masks = (x[:, 0] * 3).long()
    given = {"x": x, "ids": (masks, y), "weight": x.mean((1, 2, 3)), "length": y, "path": y}
    return mix(given)


CALLS = {
    "labels": ({"num_classes": 5, "per": "sample"}, lambda mix, x, y: mix(x * 2, y)),
    "twice": ({"cutmix_alpha": 1}, lambda mix, x, y: (mix(x), mix(x))),
    "pair": ({"num_classes": 5, "targets": "pair"}, lambda mix, x, y: mix({"a": x, "b": x}, y)),
    "other": ({"sources": 3}, lambda mix, x, y: mix(x, y / 2, other=(x.square(), y / 3))),
    "index": ({"num_classes": 5}, lambda mix, x, y: mix(x, y, index=y.flip(0)[:4])),
    "in place": ({}, lambda mix, x, y: (mix(z := x.detach() + 1, inplace=True), z, x * 1)),
    "views": (
        {"normalize": Normalize(0.5, 0.2, "bfloat16", True), **VIEWS},
        lambda mix, x, y: mix(x),
    ),
    "residual": ({}, lambda mix, x, y: (h := x * 2).add_(mix(h))),
    "fields": ({"fields": FIELDS, "targets": "pair", "cutmix_alpha": 1}, with_fields),
    "classes": ({"fields": FIELDS, "cut": "classes", "alpha": 0, "cutmix_alpha": 1}, with_fields),
}


def with_gradient(step, x, y):
    results = flatten(step(x, y))
    loss = sum((r * r.detach().cos()).float().sum() for r in results if r.requires_grad)
    return [(r.detach(), r.requires_grad) for r in results], torch.autograd.grad(loss, x)


@pytest.mark.parametrize("name", CALLS)
def test_a_full_graph_has_the_eager_draws_and_gradients(device, name):
    options, call = CALLS[name]
    mix = Mixup(**options, seed=0)
    eager = copy.deepcopy(mix)
    compiler = "inductor" if name == "pair" else "aot_eager"
    step = torch.compile(lambda x, y: call(mix, x, y), fullgraph=True, backend=compiler)
    for size, side in [(6, 8), (6, 8), (7, 8), (5, 11), (9, 12)]:
        x, y = batch(device, size, side)
        got = with_gradient(step, x, y)
        wanted = with_gradient(lambda x, y: call(eager, x, y), x, y)
        torch.testing.assert_close(got, wanted)
    assert mix.state_dict() == eager.state_dict()


def test_new_sizes_rates_and_states_need_no_new_graph(device):
    mix, counter = Mixup(5, seed=0), CompileCounter()
    step = torch.compile(lambda x, y: mix(x, y), fullgraph=True, dynamic=True, backend=counter)
    state, first = mix.state_dict(), step(*batch(device))[1]
    for size in range(7, 20):
        mix.alpha, mix.enabled = size, size % 2 == 0
        assert (step(*batch(device, size, size + 5))[1].max() == 1) or mix.enabled
    mix.load_state_dict(state)
    mix.alpha = 1
    assert_same(step(*batch(device))[1].detach(), first.detach())
    assert counter.frame_count == 1


def test_a_cropped_field_may_change_its_resolution():
    mix = Mixup(crop=Crop(8), fields=("input", "input"))
    step = torch.compile(
        lambda *batch: mix(batch)[1].shape[2], fullgraph=True, dynamic=True, backend="aot_eager"
    )
    x = torch.rand(5, 3, 16, 16)
    assert [step(x, torch.rand(5, 3, side, side)) for side in (32, 8, 4)] == [16, 4, 2]


def test_an_assignment_in_a_compiled_step_holds_at_once():
    mix, (x, _) = Mixup(), batch("cpu")

    @torch.compile(backend="aot_eager")
    def step(x, training):
        mix.enabled = training
        return mix(x)

    assert [torch.equal(step(x, on), x) for on in (True, False, True)] == [False, True, False]


@pytest.mark.gpu
def test_cuda_graphs_leave_the_mixer_out():
    mix = Mixup(5, seed=0)
    eager = copy.deepcopy(mix)
    step = torch.compile(lambda x, y: mix(x * 2, y), fullgraph=True, mode="reduce-overhead")
    for x, y in (batch("cuda") for _ in range(5)):
        wanted = with_gradient(lambda x, y: eager(x * 2, y), x, y)
        torch.testing.assert_close(with_gradient(step, x, y), wanted)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_equal_mixers_share_a_graph_and_keep_their_own_draws(mode):
    counter, (x, y) = CompileCounter(), batch("cpu")
    step = torch.compile(lambda mix, x, y: mix(x, y), fullgraph=True, backend=counter)
    mix = Mixup(5, crop=Crop(6), normalize=Normalize(0.5, 0.2))
    with mode():
        for seed in range(12):
            for each in (mix.for_eval(), mix.replace(seed=seed)):
                wanted = copy.deepcopy(each)(x, y)
                assert_same(step(each, x, y), wanted)
    assert counter.frame_count == 2


def test_a_mixer_may_be_older_than_the_import_of_torch():
    script = """
import fastmix
mix, eager = fastmix.Mixup(seed=0), fastmix.Mixup(seed=0)
import torch
x = torch.rand(4, 3)
print(torch.equal(torch.compile(mix, fullgraph=True, backend="aot_eager")(x), eager(x)))
"""
    assert printed(script) == "True"


def test_the_backward_pass_keeps_the_rates_of_its_forward_pass():
    mix, (x, _) = Mixup(seed=0), batch("cpu")
    wanted = torch.autograd.grad(copy.deepcopy(mix)(x)[0].sum(), x)
    out = torch.compile(mix, fullgraph=True, backend="aot_eager")(x)
    mix.enabled = False
    assert_same(torch.autograd.grad(out[0].sum(), x), wanted)


def test_a_draw_under_activation_checkpointing_is_refused():
    mix, (x, _) = Mixup(), batch("cpu")

    @torch.compile(fullgraph=True, backend="aot_eager")
    def step(x):
        return checkpoint(lambda a: mix(a).sin(), x, use_reentrant=False)

    with pytest.raises(RuntimeError, match="during the backward pass"):
        step(x).sum().backward()


def test_bad_input_gets_the_eager_message():
    mix, (x, y) = Mixup(3), batch("cpu")
    step = torch.compile(mix, fullgraph=True, backend="aot_eager")
    with pytest.raises(ValueError, match=r"labels\[3\] is 3"):
        step(x, y)
    with pytest.raises(RuntimeError, match="expected 6 labels"):
        step(x, y[:2])


BREAKS = {
    "plan": lambda mix, x, y: mix(x, plan=mix.draw(x.shape)),
    "list of labels": lambda mix, x, y: mix(x, list(range(6)))[0],
    "mask": lambda mix, x, y: mix(x, tv_tensors.Mask(x[:, 0] > 0.5))[0],
    "mixup_data": lambda mix, x, y: mixup_data(x, y)[0],
}


@pytest.mark.parametrize("name", BREAKS)
def test_other_calls_break_the_graph_and_draw_afresh(device, name):
    x, y = batch(device)

    def steps(wrap):
        mix = Mixup(8, targets="nearest", seed=0)
        np.random.seed(0)
        step = wrap(lambda x, y: BREAKS[name](mix, x * 2, y) + 1)
        return torch.stack([step(x.detach(), y) for _ in range(12)])

    compiled = steps(lambda step: torch.compile(step, backend="aot_eager"))
    assert torch.equal(compiled, steps(lambda step: step))
    assert len(compiled.unique(dim=0)) == 12


def test_the_first_call_of_a_process_may_be_a_compiled_one():
    script = """
import warnings, torch, fastmix
warnings.simplefilter("error", UserWarning)
mix, x, y = fastmix.Mixup(4), torch.rand(4, 3), torch.arange(4)
step = torch.compile(lambda x, y: mix(x, y)[1], fullgraph=True, backend="aot_eager")
with torch.inference_mode():
    first = step(x, y)
print(torch.equal(first, step(x, y)))
"""
    assert printed(script).split() == ["False"]


def test_a_strict_export_is_refused():
    mix = Mixup()
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: mix(x)})
    with pytest.raises(RuntimeError, match="outside_graph"):
        torch.export.export(module(), (torch.rand(4, 3),), strict=True)
