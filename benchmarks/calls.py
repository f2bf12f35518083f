"""Large calls on a GPU: the benchmark's, and others that users make. They are timed and counted."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from fastmix import Crop, Erase, Mixup, Normalize, Plan

from .workloads import MEAN, STD, Workload, workloads

_BYTES = 120e6  # That a call moves, at the least.
_ROTATED_BYTES = 2**28  # Inputs take turns, so that none is still in cache.


class Ready(NamedTuple):
    run: Callable[[], Any]  # Mixes with backend="cuda".
    input_itemsize: int
    draws: int  # How many calls make a fair sample of its plans.

    def traffic(self, result: Any) -> tuple[int, int]:
        """The bytes that must be read and written, each once."""
        return result[0].numel() * self.input_itemsize, sum(part.nbytes for part in result)


def _in_turns(x: torch.Tensor) -> Any:
    copies = math.ceil(_ROTATED_BYTES / x.nbytes) if x.is_cuda else 1
    return itertools.cycle([x, *(x.clone() for _ in range(copies - 1))])


@dataclass(frozen=True)
class Call:
    """`options` are the mixer's."""

    dtype: str
    sample: tuple[int, ...]
    options: dict[str, Any]
    view: Callable[[torch.Tensor], torch.Tensor] = lambda x: x  # Of the dense array.
    picks: bool = False  # An index on the device picks half of the rows.
    soft_mask: bool = False
    classes: int = 1000

    def ready(self, device: str) -> Ready:
        dtype, is_mask = getattr(torch, self.dtype), "fields" in self.options
        mix = Mixup(None if is_mask else self.classes, **self.options, seed=0, backend="cuda")
        one = self.view(torch.zeros(1, *self.sample, dtype=dtype))
        (out,) = mix.replace(backend="reference", fields=None, num_classes=None)((one,))
        rows = math.ceil(_BYTES / (out.numel() * dtype.itemsize + out.nbytes))
        stored = 2 * rows if self.picks else rows

        x = torch.randint(100, (stored, *self.sample), dtype=torch.uint8, device=device).to(dtype)
        y, batches = torch.randint(self.classes, (stored,), device=device), _in_turns(x)
        index = torch.randperm(stored, device=device)[:rows] if self.picks else None
        plan = None
        if self.soft_mask:
            weights = np.random.default_rng(0).random((1, *x.shape[2:]))
            plan = Plan(np.roll(range(rows), 1), mask=weights)

        def run() -> Any:
            x = self.view(next(batches))
            return mix((x,)) if is_mask else mix(x, y, index=index, plan=plan)

        return Ready(run, dtype.itemsize, draws=3)


def _of_workload(work: Workload, device: str) -> Ready:
    x, y = replace(work, device=device).batch(work.shape[0])
    mix, batches = work.mixer(backend="cuda"), _in_turns(x)
    return Ready(lambda: mix(next(batches), y), x.element_size(), draws=3 if work.cutmix else 1)


def _others() -> dict[str, Call]:
    def to(dtype: str, channels_last: bool = False) -> dict[str, Any]:
        return {"normalize": Normalize(MEAN, STD, dtype, channels_last)}

    def cropped(*crop: Any, **keywords: Any) -> dict[str, Any]:
        return {"crop": Crop(*crop, **keywords), "mirror": "W"}

    def pasted(cut: str = "box") -> dict[str, Any]:
        return {"alpha": 0, "cutmix_alpha": 1, "cut": cut, "per": "sample"}

    recipe, floats, erased = to("bfloat16", True), to("float32"), {"erase": Erase(0.25)}
    nhwc, ids = {"layout": "NHWC"}, {"fields": ("mask",), "layout": "NHW"}
    timm = {"alpha": 0.8, "cutmix_alpha": 1, "per": "sample", "erase": Erase(0.25, value="random")}
    bands = {"layout": "NTC", "normalize": Normalize(0, 4)}
    image, photo = (3, 224, 224), (250, 250, 3)
    return {
        "padded": Call("uint8", image, recipe | cropped(224, 16) | erased),
        "reflected": Call("uint8", image, recipe | cropped(224, 16, padding_mode="reflect")),
        "mixup, CutMix and noise": Call("uint8", (3, 256, 256), recipe | cropped(224) | timm),
        "NHWC to bfloat16 NHWC, 224": Call("uint8", photo, recipe | nhwc | cropped(224) | erased),
        "NHWC to bfloat16, 211": Call("uint8", photo, to("bfloat16") | nhwc | cropped(211)),
        "to bfloat16, 211": Call("uint8", image, to("bfloat16") | cropped(211)),
        "evaluation": Call("uint8", image, recipe | {"prob": 0, "crop": Crop(192, center=True)}),
        "uint8 stays, 192": Call("uint8", image, cropped(192)),
        "uint8 NHWC stays, 211": Call("uint8", photo, nhwc | cropped(211)),
        "bfloat16, 211": Call("bfloat16", image, cropped(211) | erased),
        "float32, padded": Call("float32", image, cropped(224, 8) | erased),
        "float32 to bfloat16 NHWC": Call("float32", image, recipe),
        "sliced": Call("uint8", image, floats, view=lambda x: x[:, :, 7:-8, 7:-8]),
        "21,843 classes": Call("uint8", image, recipe | cropped(192), classes=21843),
        "index": Call("uint8", (3, 160, 160), recipe, picks=True),
        "index, CIFAR": Call("uint8", (3, 32, 32), floats | cropped(32, 4), picks=True, classes=10),
        "video NCTHW": Call(
            "uint8", (3, 16, 182, 182), to("float16") | cropped(160) | {"layout": "NCTHW"}
        ),
        "video NTHWC": Call(
            "uint8", (16, 171, 128, 3), floats | cropped(112) | erased | {"layout": "NTHWC"}
        ),
        "video NTCHW, float16": Call(
            "float16", (16, 3, 182, 182), cropped(160) | {"layout": "NTCHW"}
        ),
        "volumes": Call(
            "float32", (2, 110, 110, 110), cropped(96) | pasted() | {"layout": "NCDHW"}
        ),
        "spectrograms NFT": Call(
            "float32", (128, 1001), {"crop": Crop(801), "layout": "NFT"} | erased
        ),
        "spectrograms NTF, float16": Call(
            "float16", (1024, 128), {"crop": Crop(998, 50), "layout": "NTF"} | erased
        ),
        "waveforms, int16": Call("int16", (220500,), {"crop": Crop(160001), "layout": "NT"}),
        "13 bands, NHWC to float32": Call(
            "uint16", (120, 120, 13), nhwc | cropped(112) | {"normalize": Normalize(0.1, 0.2)}
        ),
        "80 bands, NTC to float32": Call("float32", (1000, 80), bands),
        "80 bands, NTC to float32, 801": Call("float32", (1000, 80), bands | {"crop": Crop(801)}),
        "80 bands, NCT to NTC": Call(
            "float32", (80, 1000), {"layout": "NCT", "normalize": Normalize(0, 4, None, True)}
        ),
        "RGB of RGBA": Call(
            "uint8", (250, 250, 4), floats | nhwc | cropped(224), view=lambda x: x[..., :3]
        ),
        "masks of int64 ids": Call("int64", (600, 600), ids | cropped(513, 40) | pasted()),
        "masks of uint8 ids": Call("uint8", (600, 600), ids | cropped(513, 40) | pasted()),
        "masks of uint8 ids, FMix": Call(
            "uint8", (512, 512), ids | pasted("fourier") | {"per": "batch"}
        ),
        "Mosaic, to bfloat16 NHWC": Call("uint8", (3, 640, 640), recipe | pasted("mosaic")),
        "soft mask": Call("uint8", image, floats, soft_mask=True),
        "three sources, bfloat16": Call("bfloat16", image, {"sources": 3}),
    }


def calls() -> dict[str, Callable[[str], Ready]]:
    """By name, a function that makes each one's data on a device."""
    found: dict[str, Callable[[str], Ready]] = {}
    for work in workloads("cuda"):
        is_plain = work.interface == "call" and not (work.extra or work.field or work.inplace)
        if is_plain and not work.small and work.size != "million rows":
            found[work.name] = partial(_of_workload, work)
    return found | {f"other: {name}": call.ready for name, call in _others().items()}
