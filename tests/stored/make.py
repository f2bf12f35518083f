"""Writes what a user of the installed release may have stored, into a file named for it.

Run it once for each release that changes a format, with that release on the path.
"""

import itertools
import pickle
from pathlib import Path

import numpy as np

import fastmix
import fastmix.timm
import fastmix.torch
from fastmix import Mixup, Normalize

X = np.random.default_rng(0).integers(256, size=(22, 8, 8, 3), dtype=np.uint8)
IDS = np.arange(22)


def classifier():
    normalize = Normalize((0.4, 0.5, 0.6), 0.25, "float16")
    options = {"per": "sample", "label_smoothing": 0.1, "layout": "NHWC", "normalize": normalize}
    mix = Mixup(22, 0.4, cutmix_alpha=1, seed=7, rank=1, **options)
    for _ in range(3):
        mix.draw(X.shape)
    return mix


def with_views():
    views = {"crop": fastmix.Crop(6, 1), "mirror": "W", "erase": fastmix.Erase(value=9)}
    mix = Mixup(fields={"x": "input", "y": 22, "id": "keep"}, layout={"x": "NHWC"}, seed=8, **views)
    mix.alpha = 0.3
    return mix


def batches():
    return fastmix.Batches({"x": X, "y": IDS, "id": IDS}, with_views(), 4)


def things():
    switched_off, drop_in = classifier(), fastmix.timm.FastCollateMixup(0.3, num_classes=22)
    switched_off.enabled = drop_in.mixup_enabled = False
    made = {
        "mixer": classifier(),
        "state": classifier().state_dict(),
        "switched off": switched_off,
        "drop-in": drop_in,
        "collate": fastmix.torch.Collate(classifier(), inputs="x", labels="y"),
        "loader": fastmix.torch.Loader([(X, IDS)], classifier()),
    }
    if hasattr(fastmix, "Batches"):
        stopped = batches()
        list(stopped)
        seen = [batch["id"].tolist() for batch in itertools.islice(stopped, 2)]
        made |= {"views": with_views(), "batches": stopped, "seen": seen}
        made["plan"] = classifier().replace(mirror="W", seed=0).draw(X.shape)
        made["mid-epoch"] = stopped.state_dict()
    return made


if __name__ == "__main__":
    with Path(__file__).with_name(f"{fastmix.__version__}.pkl").open("xb") as file:
        pickle.dump({name: pickle.dumps(thing) for name, thing in things().items()}, file)
