"""What is timed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import torch

import fastmix

MEAN, STD = (0.5, 0.5, 0.5), (0.25, 0.25, 0.25)
ERASE_PROB, MASK_CLASSES = 0.25, 21
HAS_DALI = bool(find_spec("nvidia") and find_spec("nvidia.dali"))
_FROM_NHWC = {"channels_last": True, "to_channels_last": False}

# Batch shapes on a CPU. A GPU takes twice as many samples of the large ones.
SHAPES = {
    "cifar": (128, 3, 32, 32),
    "tabular": (1024, 54),
    "million rows": (1_000_000, 8),
    "224": (128, 3, 224, 224),
    "256": (128, 3, 256, 256),
    "200": (96, 3, 200, 200),
    "640": (16, 3, 640, 640),
    "coco": (16, 3, 480, 640),
    "384": (48, 3, 384, 384),
    "299": (72, 3, 299, 299),
    "audio": (96, 220500),
    "video": (8, 3, 16, 224, 224),
}


@dataclass(frozen=True)
class Workload:
    feature: str
    size: str
    interface: str = "call"
    dtype: str = "float32"
    channels_last: bool = False  # Of the input's memory.
    cutmix: bool = False
    cut: str = "box"
    sources: int = 2
    per: str = "batch"
    to: str | None = None  # Normalise to this dtype.
    to_channels_last: bool = False
    inplace: bool = False
    classes: int = 1000
    dense: bool = False
    extra: str = ""  # "masks", "backward", "compiled", "timm" or "mixup_data".
    field: str = ""  # A third field: "mask", "objects", or "instances", which have masks.
    side: int = 0  # If not 0, samples are cropped to this and flipped.
    padding: int = 0
    erases: bool = False
    mixes: bool = True
    device: str = "cpu"

    @property
    def name(self) -> str:
        return f"{self.interface}: {self.feature}, {self.size}"

    @property
    def small(self) -> bool:
        return self.size in ("cifar", "tabular")

    @property
    def shape(self) -> tuple[int, ...]:
        size, *rest = SHAPES[self.size]
        return size * (1 if self.small or self.device == "cpu" else 2), *rest

    def mixer(self, **changes: Any) -> fastmix.Mixup:
        options = {
            "alpha": float(not self.cutmix),
            "cutmix_alpha": float(self.cutmix),
            "cut": self.cut,
            "sources": self.sources,
            "per": self.per,
            "prob": float(self.mixes),
            "normalize": self.to and fastmix.Normalize(MEAN, STD, self.to, self.to_channels_last),
            "seed": 0,
        }
        if self.side:
            options |= {"crop": fastmix.Crop(self.side, self.padding), "mirror": "W"}
            options["erase"] = fastmix.Erase(ERASE_PROB) if self.erases else None
        if self.field:
            rule = "objects" if self.field == "instances" else self.field
            return fastmix.Mixup(**options | changes, fields=("input", self.classes, rule))
        return fastmix.Mixup(self.classes, **options | changes)

    def levels(self) -> torch.Tensor:
        """A grey level for each class."""
        return (torch.arange(self.classes, device=self.device) * 97 % 224 + 16).float()

    def masks(self) -> torch.Tensor:
        """Each has up to five classes, in patches of a tenth of its side."""
        if "mask" not in self.extra + self.field:
            return torch.empty(0)
        size, _, *extent = self.shape
        ids = torch.randint(MASK_CLASSES, (size, 5)).gather(1, torch.randint(5, (size, 100)))
        patches = torch.nn.functional.interpolate(ids.reshape(size, 1, 10, 10).float(), extent)
        return patches[:, 0].to(self.device, torch.int64)

    def batch(self, size: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Noise around each class's level, so that any contender's result can be checked."""
        shape = size or self.shape[0], *self.shape[1:]
        y = torch.randint(self.classes, shape[:1], device=self.device)
        x = torch.randint(-8, 9, shape, device=self.device, dtype=torch.int16)
        x += self.levels()[y].short().reshape(-1, *[1] * (x.ndim - 1))
        memory = torch.channels_last if self.channels_last else torch.contiguous_format
        x = x.to(getattr(torch, self.dtype), memory_format=memory)
        return x, torch.nn.functional.one_hot(y, self.classes).float() if self.dense else y


def workloads(device: str) -> list[Workload]:
    pixels: dict[str, Any] = {"dtype": "uint8", "to": "float32"}
    recipe: dict[str, Any] = {"dtype": "uint8", "to": "bfloat16", "to_channels_last": True}
    fmix, mosaic = ({"cutmix": True, "cut": cut} for cut in ("fourier", "mosaic"))
    paper = pixels | {"side": 32, "padding": 4}
    views = (pixels if device == "cpu" else recipe) | {"side": 224, "erases": True}
    both, large = ("cifar", "224"), ("224",)
    rows: list[tuple[str, tuple[str, ...], dict[str, Any]]] = [
        (
            "float32",
            ("cifar", "tabular", "million rows", "224", "384", "299", "audio", "video"),
            {},
        ),
        ("float32 channels-last", large, {"channels_last": True}),
        ("bfloat16", ("224", "299"), {"dtype": "bfloat16"}),
        ("float16", ("384",), {"dtype": "float16"}),
        ("uint8", ("384", "299"), {"dtype": "uint8"}),
        ("per sample", both, {"per": "sample"}),
        ("CutMix", (*both, "299"), {"cutmix": True}),
        ("uint8 CutMix per sample", large, {"dtype": "uint8", "cutmix": True, "per": "sample"}),
        ("uint8 to float32", (*both, "299"), pixels),
        ("uint8 NHWC to float32", large, pixels | {"channels_last": True}),
        ("uint8 NHWC to bfloat16 NHWC", large, recipe | {"channels_last": True}),
        ("uint8 to bfloat16 NHWC", ("224", "384", "299"), recipe),
        ("CutMix, uint8 to bfloat16 NHWC", large, recipe | {"cutmix": True}),
        ("in place", large, {"inplace": True}),
        ("CutMix in place", large, {"inplace": True, "cutmix": True}),
        ("dense labels", large, {"dense": True}),
        ("21,843 classes", large, {"classes": 21843}),
        ("CutMix with masks", large, {"cutmix": True, "extra": "masks"}),
        ("CutMix, image and mask", ("224", "299"), {"cutmix": True, "field": "mask"}),
        ("detection", ("640", "200"), {"field": "objects"}),
        ("CutMix, detection", ("640", "200"), {"cutmix": True, "field": "objects"}),
        ("FMix", (*both, "299"), fmix),
        ("FMix per sample", ("cifar", "200"), fmix | {"per": "sample"}),
        ("FMix, uint8 NHWC to float32", large, fmix | pixels | {"channels_last": True}),
        ("ClassMix", ("224", "640"), {"cutmix": True, "cut": "classes", "field": "mask"}),
        ("Mosaic", (*both, "299"), mosaic),
        ("Mosaic per sample", ("cifar", "640"), mosaic | {"per": "sample"}),
        ("Mosaic per sample, uint8 to float32", ("640",), mosaic | pixels | {"per": "sample"}),
        ("three sources", (*both, "audio"), {"sources": 3}),
        ("four sources, uint8 to float32", ("299",), pixels | {"sources": 4}),
        ("forward and backward", both, {"extra": "backward"}),
        ("inside torch.compile", both, {"extra": "compiled"}),
        ("mixup_data", both, {"extra": "mixup_data"}),
        ("timm drop-in", both, {"extra": "timm", "inplace": True}),
        ("uint8 to float32", both, pixels | {"interface": "dali", "channels_last": True}),
        ("crop, flip", ("cifar",), paper | {"interface": "batches"}),
        ("crop, flip, erase", ("cifar",), paper | {"interface": "batches", "erases": True}),
        ("all views", ("cifar",), paper | {"erases": True}),
        ("all views to 224", ("256",), views),
        ("all views, NHWC to 177", ("200",), views | pixels | {"side": 177, **_FROM_NHWC}),
        ("all views to 224", ("256",), views | {"interface": "loader"}),
        ("all views to 224", ("256",), views | pixels | {"interface": "dali", **_FROM_NHWC}),
    ]
    if device == "cpu":
        instances = {"dtype": "uint8", "field": "instances"}
        collate, drop_in = {"interface": "collate"}, {"extra": "timm", "channels_last": True}
        rows += [
            ("copy-paste", ("coco",), instances | {"cutmix": True, "cut": "instances"}),
            ("crop, flip, instances", ("coco",), instances | {"side": 448, "mixes": False}),
            ("all views to 224", ("256",), views | collate),
            ("uint8", both, collate | {"dtype": "uint8"}),
            ("float32", both, collate),
            ("FMix", ("384",), collate | fmix),
            ("Mosaic per sample", ("384",), collate | mosaic | {"per": "sample"}),
            ("timm drop-in, HWC memory", both, collate | drop_in | {"dtype": "uint8"}),
            ("uint8", both, {"interface": "workers", "dtype": "uint8"}),
            ("float32", both, {"interface": "workers"}),
            ("uint8 to float32", both, pixels | {"interface": "loader"}),
            (
                "three sources, uint8 to float32",
                ("200",),
                pixels | {"interface": "loader", "sources": 3},
            ),
        ]
    else:
        rows += [
            ("uint8 to bfloat16 NHWC", both, recipe | {"interface": interface})
            for interface in ("workers", "loader")
        ]
    made = [
        Workload(name, size, device=device, **more) for name, sizes, more in rows for size in sizes
    ]
    return [replace(w, classes=10) if w.small or w.size == "million rows" else w for w in made]
