"""The calls that are counted: the benchmark's large ones, and others that users make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from fastmix import Crop, Erase, Mixup, Normalize, Plan

from ..workloads import MEAN, STD, Workload, workloads
from .count import Cost, cost_of


@dataclass(frozen=True)
class Call:
    """`options` are the mixer's."""

    dtype: str
    shape: tuple[int, ...]
    options: dict[str, Any]
    view: Callable[[torch.Tensor], torch.Tensor] = lambda x: x  # Of the dense array.
    picks: int = 0  # If not 0, an index on the device picks this many rows.
    soft_mask: bool = False
    classes: int = 1000

    def cost(self) -> Cost:
        x = self.view(torch.zeros(self.shape, dtype=getattr(torch, self.dtype)))
        is_mask = "fields" in self.options
        batch = ((x,),) if is_mask else (x, torch.randint(self.classes, (len(x),)))
        mix = Mixup(None if is_mask else self.classes, **self.options, seed=0, backend="cuda")
        keywords: dict[str, Any] = {}
        if self.picks:
            keywords["index"] = torch.randperm(len(x))[: self.picks]
        if self.soft_mask:
            weights = np.random.default_rng(0).random((1, *x.shape[2:]))
            keywords["plan"] = Plan(np.roll(range(len(x)), 1), mask=weights)
        return cost_of(partial(mix, *batch, **keywords), x.element_size(), draws=3)


def _of_workload(work: Workload) -> Cost:
    x, y = replace(work, device="cpu").batch(work.shape[0])
    call = partial(work.mixer(backend="cuda"), x, y)
    return cost_of(call, x.element_size(), draws=3 if work.cutmix else 1)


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
    bands = {"normalize": Normalize(0, 4)}
    images, photos = (128, 3, 224, 224), (128, 250, 250, 3)
    return {
        "padded": Call("uint8", images, recipe | cropped(224, 16) | erased),
        "reflected": Call("uint8", images, recipe | cropped(224, 16, padding_mode="reflect")),
        "mixup, CutMix and noise": Call("uint8", images, recipe | cropped(192) | timm),
        "NHWC to bfloat16 NHWC, 224": Call("uint8", photos, recipe | nhwc | cropped(224) | erased),
        "NHWC to bfloat16, 211": Call("uint8", photos, to("bfloat16") | nhwc | cropped(211)),
        "to bfloat16, 211": Call("uint8", images, to("bfloat16") | cropped(211)),
        "evaluation": Call("uint8", images, recipe | {"prob": 0, "crop": Crop(192, center=True)}),
        "uint8 stays, 192": Call("uint8", images, cropped(192)),
        "uint8 NHWC stays, 211": Call("uint8", photos, nhwc | cropped(211)),
        "bfloat16, 211": Call("bfloat16", images, cropped(211) | erased),
        "float32, padded": Call("float32", images, cropped(224, 8) | erased),
        "float32 to bfloat16 NHWC": Call("float32", images, recipe),
        "sliced": Call("uint8", images, floats, view=lambda x: x[:, :, 7:-8, 7:-8]),
        "21,843 classes": Call("uint8", images, recipe | cropped(192), classes=21843),
        "index": Call("uint8", (512, 3, 160, 160), recipe, picks=256),
        "index, CIFAR": Call(
            "uint8", (8192, 3, 32, 32), floats | cropped(32, 4), picks=4096, classes=10
        ),
        "video NCTHW": Call(
            "uint8", (16, 3, 16, 182, 182), to("float16") | cropped(160) | {"layout": "NCTHW"}
        ),
        "video NTHWC": Call(
            "uint8", (16, 16, 171, 128, 3), floats | cropped(112) | erased | {"layout": "NTHWC"}
        ),
        "video NTCHW, float16": Call(
            "float16", (16, 16, 3, 182, 182), cropped(160) | {"layout": "NTCHW"}
        ),
        "volumes": Call(
            "float32", (8, 2, 110, 110, 110), cropped(96) | pasted() | {"layout": "NCDHW"}
        ),
        "spectrograms NFT": Call(
            "float32", (128, 128, 1001), {"crop": Crop(801), "layout": "NFT"} | erased
        ),
        "spectrograms NTF, float16": Call(
            "float16", (128, 1024, 128), {"crop": Crop(998, 50), "layout": "NTF"} | erased
        ),
        "waveforms, int16": Call("int16", (128, 220500), {"crop": Crop(160001), "layout": "NT"}),
        "13 bands, NHWC to float32": Call(
            "uint16", (128, 120, 120, 13), nhwc | cropped(112) | {"normalize": Normalize(0.1, 0.2)}
        ),
        "80 bands, NTC to float32": Call("float32", (128, 1000, 80), bands | {"layout": "NTC"}),
        "80 bands, NTC to float32, 801": Call(
            "float32", (128, 1000, 80), bands | {"layout": "NTC", "crop": Crop(801)}
        ),
        "80 bands, NCT to NTC": Call(
            "float32", (128, 80, 1000), {"layout": "NCT", "normalize": Normalize(0, 4, None, True)}
        ),
        "RGB of RGBA": Call(
            "uint8", (128, 250, 250, 4), floats | nhwc | cropped(224), view=lambda x: x[..., :3]
        ),
        "masks of int64 ids": Call("int64", (32, 600, 600), ids | cropped(513, 40) | pasted()),
        "masks of uint8 ids": Call("uint8", (64, 600, 600), ids | cropped(513, 40) | pasted()),
        "masks of uint8 ids, FMix": Call("uint8", (64, 512, 512), ids | pasted("fourier")),
        "Mosaic, to bfloat16 NHWC": Call("uint8", (32, 3, 640, 640), recipe | pasted("mosaic")),
        "soft mask": Call("uint8", images, floats, soft_mask=True),
        "three sources, bfloat16": Call("bfloat16", images, {"sources": 3}),
    }


def calls() -> dict[str, Callable[[], Cost]]:
    """By name, a function that counts each."""
    found: dict[str, Callable[[], Cost]] = {}
    for work in workloads("cuda"):
        is_plain = work.interface == "call" and not (work.extra or work.field or work.inplace)
        if is_plain and not work.small and work.size != "million rows":
            found[work.name] = partial(_of_workload, work)
    return found | {f"other: {name}": call.cost for name, call in _others().items()}
