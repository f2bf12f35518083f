"""Saved results, and what is read from them."""

from __future__ import annotations

import datetime
import hashlib
import json
import math
import os
import platform
import re
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import fastmix
from fastmix.backends.cuda import source

FOLDER = Path(__file__).with_name("results")
LEAST_COPY_BYTES = 96e6  # With less traffic, caches help a contender by chance, and a copy too.
_PACKAGES = r"numpy|numba|torch|torchvision|timm|kornia|triton|cupy-cuda\w+|nvidia-dali-cuda\w+"
_SORTS = {
    "eager": "naive|timm|torchvision.*|batched torch|torch by epoch|kornia|dali .*",
    "compiled": "torch.compile",
}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


@cache
def _digest_of_code() -> str:
    """Tells results of other code apart, within one version."""
    paths = [*Path(fastmix.__file__).parent.rglob("*.py"), *source.FOLDER.iterdir()]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(paths)))).hexdigest()[:12]


def machine(device: str) -> dict[str, Any]:
    installed = {dist.name.replace("_", "-"): dist.version for dist in metadata.distributions()}
    return {
        "date": datetime.date.today().isoformat(),
        "cpu": f"{processor()}, {os.cpu_count()} cores",
        "code": _digest_of_code(),
        "gpu": None if device == "cpu" else torch.cuda.get_device_name(),
        "versions": {"python": platform.python_version(), "fastmix": fastmix.__version__}
        | {name: installed[name] for name in sorted(installed) if re.fullmatch(_PACKAGES, name)},
    }


def save(path: Path, device: str, **results: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")  # A run that is killed leaves the last whole file.
    partial.write_text(json.dumps(machine(device) | results, indent=1) + "\n")
    partial.replace(path)


def of_this_code(path: Path, device: str) -> dict[str, Any]:
    """What is saved there, if that is of this code on such a machine; else nothing."""
    saved, now = json.loads(path.read_text()) if path.exists() else {}, machine(device)
    return saved if all(saved.get(key) == now[key] for key in now if key != "date") else {}


def load(name: str) -> dict[str, Any]:
    return json.loads((FOLDER / f"{name}.json").read_text())


def summary(times: Sequence[float]) -> tuple[float, float]:
    """The median, and the spread: half the range of the rounds, as a share of the median."""
    return float(np.median(times)), float(np.ptp(times) / 2 / np.median(times))


class Ratio(NamedTuple):
    """fastmix's speed over a peer's, and the spread of that."""

    value: float
    spread: float
    peer: str

    def __str__(self) -> str:
        if self.spread >= self.value:
            return "within the spread"
        places = 0 if self.value >= 10 else 1
        spread = math.ceil(self.spread * 10**places) / 10**places
        return f"{self.value:.{places}f}x ± {spread:.{places}f}"


def ratios(cell: dict[str, Any]) -> dict[str, Ratio]:
    """Over the fastest peer of each sort."""
    wall, spread, found = cell["wall"], cell["spread"], {}
    for sort, pattern in _SORTS.items():
        if names := [name for name in wall if re.fullmatch(pattern, name)]:
            best = min(names, key=wall.get)
            value = wall[best] / wall["fastmix"]
            found[sort] = Ratio(
                value, value * math.hypot(spread["fastmix"], spread.get(best, 0)), best
            )
    return found


def share_of_copy(cell: dict[str, Any]) -> str:
    """Of the fastest copy's speed, in device time where there is that."""
    times = cell["device"] or cell["wall"]
    copies = [seconds for name, seconds in times.items() if name.startswith("copy")]
    return (
        f"{min(copies) / times['fastmix']:.0%}"
        if copies and cell["bytes"] >= LEAST_COPY_BYTES
        else ""
    )


def markdown(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def table(cells: list[dict[str, Any]]) -> str:
    """A ratio is bold where fastmix is not ahead by more than the spread."""

    def shown(ratio: Ratio | None) -> str:
        return (
            "" if not ratio else f"**{ratio}**" if ratio.value - ratio.spread <= 1 else str(ratio)
        )

    rows = []
    for cell in cells:
        found = ratios(cell)
        rows.append([
            cell["name"], f"{cell['wall']['fastmix'] * 1e3:.3g}", share_of_copy(cell),
            shown(found["eager"]), found["eager"].peer, shown(found.get("compiled")),
        ])  # fmt: skip
    return markdown(["workload", "ms", "of copy", "vs eager", "which is", "vs torch.compile"], rows)
