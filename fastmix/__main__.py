"""`python -m fastmix`: which backends and interfaces work here, and what mends the others.

With a GPU, it also tries each kernel against the reference, and times it.
"""

import contextlib
import importlib
import sys

import numpy as np

from . import Mixup, __version__
from .backends import availability, trials

_WRONG = "its result differs from the reference's; please report this"


def _why_not_backend(name: str) -> str:
    """Tried for real, against the reference."""
    if reason := availability.why_not(name):
        return reason
    xp = importlib.import_module("cupy") if name == "cuda" else np
    x, y = np.arange(256, dtype=np.uint8).reshape(4, 64), np.arange(4)
    try:
        got = Mixup(4, seed=0, backend=name)(xp.asarray(x), xp.asarray(y))
    except Exception as error:
        return f"{availability.first_line(error)}; please report this"
    wanted = Mixup(4, seed=0, backend="reference")(x, y)
    same = all(a.tolist() == b.tolist() for a, b in zip(got, wanted, strict=True))
    return "" if same else _WRONG


def _why_not_interface(name: str, package: str) -> str:
    try:
        importlib.import_module(f"fastmix.{name}")
    except Exception as error:
        return f"{availability.first_line(error)}; run: pip install {package}"
    return ""


def _try_kernels() -> bool:
    """Print a line for each trial. False if any fails."""
    import cupy

    all_work = True
    for name, trial in trials.TRIALS.items():
        try:
            works = trials.agrees(trial, cupy.asarray, cupy.ndarray.get)
            outcome = (
                f"works, at {trials.share_of_copy(trial):.0%} of copy speed" if works else _WRONG
            )
        except Exception as error:
            works, outcome = False, availability.first_line(error)
        print(f"  {name:16} {outcome if works else 'no: ' + outcome}", flush=True)
        all_work &= works
    return all_work


def main() -> int:
    with contextlib.suppress(Exception):  # torch's CUDA version decides which packages fit.
        importlib.import_module("torch")
    interfaces = {
        "torch": "torch",
        "timm": "timm",
        "dali": f"nvidia-dali-cuda{availability.cuda_major()}0",
    }
    rows = {f"backend {name}": _why_not_backend(name) for name in ("reference", "numba", "cuda")}
    rows |= {
        f"fastmix.{name}": _why_not_interface(name, package) for name, package in interfaces.items()
    }
    print(f"fastmix {__version__}")
    for name, reason in rows.items():
        print(f"{name:18} {'no: ' + reason if reason else 'works'}")
    if rows["backend cuda"]:
        return 0
    print("the kernels, on the current GPU:")
    return 0 if _try_kernels() else 1


if __name__ == "__main__":
    sys.exit(main())
