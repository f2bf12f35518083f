"""Under torch's tracers and transforms, a result is right or the call is refused."""

from functools import partial

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import fastmix.timm
from fastmix import Mixup, Normalize, Plan
from fastmix.torch import Collate, mixup_data

from .scripts import printed

PLAN, Y = Plan([1, 2, 3, 0], 0.25), [0, 1, 2, 3]


def wanted(x):
    return 0.25 * x + 0.75 * x.roll(-1, 0)


def exported(function):
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})
    return lambda x: torch.export.export(module(), (x,), strict=False)


TRACERS = {
    "make_fx": make_fx,
    "fake": partial(make_fx, tracing_mode="fake"),
    "pre-dispatch": partial(make_fx, pre_dispatch=True),
    "export": exported,
}
if hasattr(torch.jit, "trace"):
    TRACERS["jit"] = lambda function: partial(torch.jit.trace, function)
CALLS = {
    "plan": lambda mix, x: mix(x, plan=PLAN),
    "call": lambda mix, x: mix(x),
    "draw": lambda mix, x: x * mix.draw((4, 8)).lam[0].item(),
    "paste": lambda mix, x: Plan(Y, box=[[0, 1]]).paste(x, "NT"),
    "mixup_data": lambda mix, x: mixup_data(x, torch.arange(4))[0],
    "timm": lambda mix, x: fastmix.timm.Mixup()(x, torch.arange(4))[0],
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("call", CALLS)
def test_a_tracer_is_refused(device, tracer, call):
    x, function = torch.rand(4, 8, device=device), partial(CALLS[call], Mixup())
    function(x)  # Whatever is cached must not let it through.
    with pytest.raises(RuntimeError, match="tracing a graph"):
        TRACERS[tracer](lambda x: function(x))(x)


def test_transforms_give_right_results(device):
    x, mix = torch.rand(3, 4, 8, device=device), partial(Mixup(), plan=PLAN)
    close = torch.testing.assert_close
    close(torch.vmap(mix)(x), torch.vmap(wanted)(x))
    close(torch.func.functionalize(mix)(x[0]), wanted(x[0]))
    close(torch.func.functionalize(lambda a: a + mix(x[1]))(x[0]), x[0] + wanted(x[1]))
    close(torch.func.jacfwd(mix)(x[0]), torch.func.jacfwd(wanted)(x[0]))
    close(torch.func.grad(lambda a: (a * mix(x[1])).sum())(x[0]), wanted(x[1]))
    with FlopCounterMode(display=False):
        close(mix(x[0]), wanted(x[0]))


@pytest.mark.parametrize("transform", ["functionalize", "grad"])
def test_labels_under_a_transform(transform):
    def step(x, y):
        out, targets = Mixup(4)(x, y, plan=PLAN)
        return (out * targets).sum()

    x, y, rows = torch.rand(4, 4), torch.arange(4), wanted(torch.eye(4))
    plain = getattr(torch.func, transform)(lambda x: (wanted(x) * rows).sum())(x)
    torch.testing.assert_close(getattr(torch.func, transform)(step)(x, y), plain)


def test_tensors_without_memory_keep_their_shape():
    mix = Mixup(4, normalize=Normalize(0, 1, "float16"))
    out, targets = mix(torch.empty(4, 3, 8, 8, device="meta"), Y)
    assert (out.device.type, out.dtype, targets.shape) == ("meta", torch.float16, (4, 4))
    with FakeTensorMode():
        assert mix(torch.empty(4, 3, 8, 8)).shape == (4, 3, 8, 8)


def test_freed_storage_is_refused():
    script = """
import torch, fastmix, fastmix.torch
x, y, mix = torch.ones(5, 300), torch.arange(4), fastmix.Mixup(4)
rest, sample = x[1:], x[2]
mix(rest, y)
x.untyped_storage().resize_(0)
collate = fastmix.torch.Collate(mix)
for call in (lambda: mix(rest, y), lambda: collate([(torch.ones(300), 0), (sample, 1)])):
    try:
        call()
    except ValueError as error:
        print("freed" in str(error))
"""
    assert printed(script).split() == ["True", "True"]


def test_only_an_upload_to_cuda_is_not_waited_for():
    class Record(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.Tensor.to and "non_blocking" in (kwargs or {}):
                seen.append(kwargs["non_blocking"])
            return function(*args, **kwargs or {})

    seen, batch = [], Collate(Mixup(), "meta", labels=None)([(torch.ones(3),)] * 2)
    with Record():
        assert batch[0].device.type == "meta"
    assert seen == [False]
