"""Few combinations of settings, among which any two settings meet: each costs a compilation."""

import itertools
import random
from dataclasses import dataclass
from functools import cache

import numpy as np

import fastmix
from fastmix.backends.descriptions import BLENDED
from fastmix.options.layout import cut_axes

from .cases import ViewCase


def covering(combinations):
    """Some of them, among which any two settings that meet anywhere do meet."""
    pairs = {each: set(itertools.combinations(enumerate(each), 2)) for each in combinations}
    missing, chosen = set().union(*pairs.values()), []
    while missing:
        chosen.append(max(pairs, key=lambda each: len(pairs[each] & missing)))
        missing -= pairs[chosen[-1]]
    return chosen


# What kernels/gather.cu compiles in, as a user asks for it.
_SETTINGS = {
    "dtype": BLENDED,
    "form": [
        ("NCHW", 3), ("NHWC", 3), ("NCHW", 4), ("NHWC", 13), ("NTCHW", 2), ("NWDHC", 6),
        ("NTC", 40), ("NCT", 20), ("NT", 1),
    ],
    "result": [None, ("float32", False), ("bfloat16", True), ("float16", False)],
    "crop": [None, "inside", "constant", "reflect"],
    "mirror": ["none", "one", "all"],
    "erase": [None, "before", "after", "noise"],
    "region": ["blend", "box", "mosaic", "fourier", "soft", 3, 6],
    "index": ["", "host", "device"],
    "memory": ["dense", "dense too", "misaligned", "permuted", "sliced"],
}  # fmt: skip


@dataclass
class Structure:
    dtype: str
    form: tuple
    result: tuple | None
    crop: str | None
    mirror: str
    erase: str | None
    region: str | int
    index: str
    memory: str

    def is_possible(self):
        has_floats = self.result or "float" in self.dtype
        has_plane = "H" in self.form[0]
        return (has_floats or self.erase != "noise") and (has_plane or self.region != "mosaic")

    def case(self, seed):
        """With sizes of its own: lines shorter than a run, odd ones, and several tiles of them."""
        rng, (layout, channels) = random.Random(seed), self.form
        longest = {2: 2500, 3: 150, 4: 70, 5: 30}[len(layout)]
        sides = [rng.choice([2, 5, 9, 17, 24, rng.randint(17, longest)]) for _ in cut_axes(layout)]
        sizes = {"N": rng.choice([6, 9]), "C": channels, "T": 19}
        sizes |= {layout[axis]: side for axis, side in zip(cut_axes(layout), sides, strict=True)}
        options = {"num_classes": 10, "layout": layout, "per": "sample", "prob": 0.9}
        options |= self._region() | self._views(rng, sides)
        plan = "permutation" if self.region == "soft" else "drawn"
        shape = tuple(sizes[letter] for letter in layout)
        second = rng.random() < 0.3
        return ViewCase(
            options, shape, self.dtype, self.memory, "ids int64", plan, second, False, seed,
            self.index, rows=rng.choice([1, 11]),
        )  # fmt: skip

    def _region(self):
        if self.region in ("blend", 3, 6):
            return {"sources": 2 if self.region == "blend" else self.region}
        cut = "fourier" if self.region == "soft" else self.region
        return {"cut": cut, "cutmix_alpha": 1.0, "alpha": float(cut != "fourier")}

    def _views(self, rng, sides):
        layout, channels = self.form
        values = tuple(range(1, channels + 1))
        letters = {"none": "", "one": layout[cut_axes(layout)[-1]], "all": layout[1:]}[self.mirror]
        options = {"mirror": letters}
        if self.result:
            mean = np.linspace(0.3, 0.6, channels)
            options["normalize"] = fastmix.Normalize(mean, 0.3, *self.result)
        if self.crop == "inside":
            options["crop"] = fastmix.Crop([rng.randint(2, side) for side in sides])
        elif self.crop:
            size = [rng.choice([side, side + 1, 2 * side + 3, 12]) for side in sides]
            fill = 7 if "C" in letters else values
            options["crop"] = fastmix.Crop(size, rng.choice([1, 4, 15]), fill, self.crop)
        if self.erase:
            value = "random" if self.erase == "noise" else values
            options["erase"] = fastmix.Erase(0.8, value=value, after_mix=self.erase == "after")
        return options


@cache
def structures():
    rng = random.Random(0)
    drawn = [tuple(map(rng.choice, _SETTINGS.values())) for _ in range(1500)]
    possible = [each for each in drawn if Structure(*each).is_possible()]
    return [Structure(*each) for each in covering(possible)]
