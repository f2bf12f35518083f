"""Try the kernels on this machine's GPU: their results against the reference, and their speed."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..mixup import Mixup
from ..transforms import Crop, Erase, Normalize

_CLASSES = 1000
_CHECKED_SAMPLES = 6
_TIMED_BYTES = 200e6  # Read and written by one call: several times what L2 holds.
_TIMED_CALLS = 10


class Trial(NamedTuple):
    dtype: str
    sample: tuple[int, ...]
    options: dict[str, Any]
    keywords: tuple[str, ...] = ()  # "inplace" or "index".


def _to(dtype: str, channels_last: bool = False) -> dict[str, Any]:
    return {"normalize": Normalize((0.4, 0.5, 0.6), 0.25, dtype, channels_last)}


_IMAGE, _ODD_IMAGE = (3, 224, 224), (3, 299, 299)
_PASTED = {"alpha": 0, "cutmix_alpha": 1}
_VIEWS = {"crop": Crop(224, padding=4), "mirror": "W", "erase": Erase(0.25, value="random")}
_NHWC = {"layout": "NHWC"}

# The first six are for mix.cu, and the rest for gather.cu.
TRIALS = {
    "mixup": Trial("float32", _IMAGE, {}),
    "mixup, odd size": Trial("float32", _ODD_IMAGE, {}),
    "mixup in place": Trial("float32", _IMAGE, {}, ("inplace",)),
    "CutMix": Trial("float16", _IMAGE, _PASTED | {"per": "sample"}),
    "to channels-last": Trial("uint8", _IMAGE, _to("float16", True)),
    "from NHWC": Trial("uint8", (224, 224, 3), _to("float32") | _NHWC),
    "uint8, odd size": Trial("uint8", _ODD_IMAGE, _to("float16", True)),
    "views": Trial("uint8", _IMAGE, _to("float16", True) | _VIEWS),
    "views by index": Trial("uint8", (256, 256, 3), _to("float32") | _VIEWS | _NHWC, ("index",)),
    "Mosaic": Trial("float32", _IMAGE, _PASTED | {"cut": "mosaic"}),
    "FMix": Trial("float32", _IMAGE, _PASTED | {"cut": "fourier"}),
    "three sources": Trial("float32", (160_001,), {"sources": 3}),
    "transposed": Trial("float32", (1000, 80), {"layout": "NTC", "normalize": Normalize(0, 4)}),
}


def _call(trial: Trial, rows: int, backend: str, put: Callable[[Any], Any]) -> Callable[[], Any]:
    """One batch and one plan. `put` takes an array from the host to where it is mixed."""
    rng = np.random.default_rng(0)
    samples = rng.integers(256, size=(_CHECKED_SAMPLES, *trial.sample), dtype=np.uint8)
    x = put(np.resize(samples.astype(trial.dtype), (rows, *trial.sample)))
    y = put(rng.integers(_CLASSES, size=rows))
    index = put(rng.permutation(rows)) if "index" in trial.keywords else None
    mix = Mixup(_CLASSES, **trial.options, seed=0, backend=backend)
    plan = mix.draw(x.shape)
    return lambda: mix(x, y, plan=plan, index=index, inplace="inplace" in trial.keywords)


def agrees(trial: Trial, put: Callable[[Any], Any], get: Callable[[Any], Any]) -> bool:
    """Whether the kernel gives the reference's bits. `get` brings an array back to the host."""
    got = _call(trial, _CHECKED_SAMPLES, "cuda", put)()
    wanted = _call(trial, _CHECKED_SAMPLES, "reference", np.asarray)()
    return all(np.array_equal(get(a), b) for a, b in zip(got, wanted, strict=True))


def share_of_copy(trial: Trial) -> float:
    """The kernel's speed over that of a copy that moves as many bytes."""
    import cupy

    out, _ = _call(trial, 1, "reference", np.asarray)()
    sample_bytes = out.size * np.dtype(trial.dtype).itemsize + out.nbytes
    rows = math.ceil(_TIMED_BYTES / sample_bytes)
    source, target = (cupy.empty(rows * sample_bytes // 2, np.uint8) for _ in range(2))
    copy = partial(target.data.copy_from_device_async, source.data, source.nbytes)
    copy_seconds = _device_seconds(copy, copy, copies=2)
    call = _call(trial, rows, "cuda", cupy.asarray)
    call()  # Which may compile.

    start = time.perf_counter()
    call()
    host_seconds = time.perf_counter() - start
    copies = math.ceil(2 * _TIMED_CALLS * host_seconds / copy_seconds)
    return copy_seconds / _device_seconds(call, copy, copies)


def _device_seconds(call: Callable[[], Any], copy: Callable[[], Any], copies: int) -> float:
    """The GPU's time for a call. Copies keep it busy meanwhile, so it never waits for Python."""
    import cupy

    start, stop, times = cupy.cuda.Event(), cupy.cuda.Event(), []
    for _ in range(3):
        for _ in range(copies):
            copy()
        start.record()
        for _ in range(_TIMED_CALLS):
            call()
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 1000 / _TIMED_CALLS)
    return float(min(times))
