"""Arrays of other libraries come back as what they were."""

import subprocess
import sys

import numpy as np
import nvidia.dali.experimental.dynamic as ndd
import pytest
import torch

from fastmix import Crop, Mixup, Normalize
from fastmix.arrays import reuse

from .cases import assert_same
from .scripts import printed

pytestmark = pytest.mark.dali
X = np.random.default_rng(0).integers(256, size=(6, 10, 12, 3), dtype=np.uint8)
Y = np.arange(6, dtype=np.int32)


def on_dali(device, x, layout=None, make=ndd.as_batch):
    made = make(x, layout=layout)
    return made if device == "cpu" else made.gpu()


def values(batch):
    return np.array(ndd.as_tensor(batch).cpu())


@pytest.mark.parametrize("make", [ndd.as_batch, ndd.as_tensor])
@pytest.mark.parametrize(("normalize", "layout"), [(None, "HWC"), (False, "CHW"), (True, "HWC")])
def test_dalis_dynamic_mode(device, make, normalize, layout):
    normalize = None if normalize is None else Normalize(0.5, 0.2, channels_last=normalize)
    options = {
        "cutmix_alpha": 1,
        "per": "sample",
        "crop": Crop(8),
        "normalize": normalize,
        "seed": 0,
    }
    batch_axis = "N" * (make is ndd.as_tensor)
    images, labels = on_dali(device, X, batch_axis + "HWC", make), make(Y[:, None])
    x, y = Mixup(6, **options)(images, labels)
    assert type(x) is type(y) is type(images) and x.device == y.device == images.device
    assert x.layout == batch_axis + layout
    wanted, targets = Mixup(6, **options, layout="NHWC")(X, Y)
    wanted = wanted.transpose(0, 2, 3, 1) if normalize and normalize.channels_last else wanted
    assert_same((values(x), values(y)), (wanted, targets))


def test_dali_batches_as_fields(device):
    fields = {"label": 6, "image": "input", "mask": "mask", "name": "keep"}
    mix = Mixup(cutmix_alpha=1, targets="pair", fields=fields, return_plan=True)
    batch = {
        "label": ndd.as_batch(Y),
        "image": on_dali(device, X, "HWC"),
        "name": ndd.batch([Y[:n] for n in Y + 1]),
    }
    got = mix(batch | {"mask": on_dali(device, X[..., 0].copy(), "HW")})
    assert got["name"] is batch["name"] and [part.layout for part in got["mask"]] == ["HW"] * 3
    assert_same(values(got["mask"][1]), X[got["plan"].partner, ..., 0])
    assert_same(values(got["label"][1]), got["plan"].partner.copy())


def test_a_dali_result_keeps_its_memory(device):
    def mixed(value):
        return Mixup()(on_dali(device, np.full((2, reuse.LEAST_BYTES), value, np.uint8)))

    sample, flipped = mixed(1).tensors[0], ndd.cast(mixed(3), dtype=ndd.int32)
    for _ in range(2 * reuse.MOST_BLOCKS):
        mixed(2)
    assert (np.array(sample.cpu()) == 1).all() and (values(flipped) == 3).all()


def test_refusals():
    with pytest.raises(ValueError, match=r"sample 1 is \(3,\), but sample 0 is \(2,\); resize"):
        Mixup()(ndd.batch([np.ones(2), np.ones(3)]))
    with pytest.raises(ValueError, match="drop inplace=True"):
        Mixup()(ndd.as_batch(X), inplace=True)


class Bare:
    """An array with nothing but the protocol."""

    def __init__(self, x):
        self.__dlpack_device__, self._x = x.__dlpack_device__, x

    def __dlpack__(self, **options):
        return self._x.__dlpack__(**options)


def test_any_array_with_dlpack(device, monkeypatch):
    x, mix = torch.from_numpy(X).to(device), Mixup(6, seed=0)
    with pytest.raises(TypeError, match="tests has no from_dlpack"):
        mix(Bare(x), Y)
    monkeypatch.setattr("tests.from_dlpack", Bare, raising=False)
    got = mix(Bare(x), Y)
    assert all(type(part) is Bare for part in got)
    assert_same([torch.from_dlpack(part) for part in got], Mixup(6, seed=0)(X, Y))


def test_jax():
    """In a process of its own, since JAX's threads do not outlive the forks of other tests."""
    script = """
import jax, jax.numpy as jnp, numpy as np, pytest
from fastmix import Mixup
from fastmix import Normalize
x, y = np.random.rand(6, 500, 400, 3).astype(np.float32), np.arange(6)
for dtype, options in [
    (jnp.float32, {"targets": "pair"}),
    (jnp.bfloat16, {"cutmix_alpha": 1, "per": "sample"}),
    (jnp.float32, {"normalize": Normalize(0.5, 0.2, "bfloat16", channels_last=True)}),
]:
    ours, theirs = (Mixup(6, layout="NHWC", seed=0, **options) for _ in range(2))
    given = jnp.asarray(x, dtype), jnp.asarray(y)
    got = [ours(*given, other=given, index=given[1][::-1]) for _ in range(8)]
    host = tuple(map(np.array, given))
    wanted = [theirs(*host, other=host, index=y[::-1]) for _ in range(8)]
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert isinstance(a, jax.Array) and a.shape == b.shape and (np.asarray(a) == b).all()
slow = jax.jit(lambda a, busy: (a + jnp.linalg.matrix_power(busy, 64)[0, 0]).max())
ones, twos = jnp.ones(x.shape), jnp.full(x.shape, 2.0)
for _ in range(5):  # The result is dropped long before JAX reads it.
    late = slow(Mixup(prob=0)(ones), jnp.eye(700))
    assert all(Mixup(prob=0)(twos) is not None for _ in range(3)) and late == 2
images = jnp.asarray(x[:, :2])
for traced in (Mixup(), lambda _: Mixup()(images)):
    with pytest.raises(TypeError, match="outside jax.jit"):
        jax.jit(traced)(x)
ids = y + 2**40
picked = Mixup(fields=("input", "keep"))(images, ids, index=[3, 1])[1]
assert picked.tolist() == ids[[3, 1]].tolist()
assert all(isinstance(part, jax.Array) for part in Mixup(targets="pair")(images, y)[1])
with pytest.raises(ValueError, match="do not fit int32"):
    Mixup(targets="pair")(images, ids)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


class Unwilling:
    """An array that, as DLPack allows, does not hand its memory over."""

    def __dlpack__(self, **_):
        raise BufferError("it is compressed")

    def __dlpack_device__(self):
        return 1, 0


def test_an_array_that_cannot_be_exchanged_gets_a_refusal():
    with pytest.raises(TypeError, match=r"Unwilling \(it is compressed"):
        Mixup()(Unwilling())
    script = """
import jax, numpy as np, fastmix
mesh = jax.make_mesh((2,), ("batch",))
x = jax.device_put(np.ones((4, 3), "float32"), jax.NamedSharding(mesh, jax.P("batch")))
try:
    fastmix.Mixup()(x)
except TypeError as error:
    print(error)
"""
    assert "one device" in printed(script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
