"""Saved results, and what is read from them."""

from __future__ import annotations

import datetime
import json
import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import fastmix

FOLDER = Path(__file__).with_name("results")
_PACKAGES = r"numpy|numba|torch|torchvision|timm|kornia|triton|cupy-cuda\w+|nvidia-dali-cuda\w+"
_SORTS = {
    "eager": "naive|timm|torchvision.*|batched torch|torch by epoch|kornia",
    "compiled": "torch.compile",
    "dali": "dali .*",
}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


def machine(device: str) -> dict[str, Any]:
    installed = {dist.name.replace("_", "-"): dist.version for dist in metadata.distributions()}
    return {
        "date": datetime.date.today().isoformat(),
        "cpu": f"{processor()}, {os.cpu_count()} cores",
        "gpu": None if device == "cpu" else torch.cuda.get_device_name(),
        "versions": {"python": platform.python_version(), "fastmix": fastmix.__version__}
        | {name: installed[name] for name in sorted(installed) if re.fullmatch(_PACKAGES, name)},
    }


def save(path: Path, device: str, **results: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(machine(device) | results, indent=1) + "\n")
    print(f"wrote {path}")


def ratios(cell: dict[str, Any]) -> dict[str, tuple[float, str]]:
    """fastmix's speed over that of the fastest peer of each sort, with that peer's name."""
    wall, found = cell["wall"], {}
    for sort, pattern in _SORTS.items():
        names = [name for name in wall if re.fullmatch(pattern, name)]
        if names:
            best = min(names, key=wall.get)
            found[sort] = wall[best] / wall["fastmix"], best
    if "copy" in wall:
        times = cell["device"] or wall
        found["copy"] = times["copy"] / times["fastmix"], "copy"
    if "no mixing" in wall:
        # Fused with the normalisation, mixing can add nothing, or less.
        ours, theirs = (wall[name] - wall["no mixing"] for name in ("fastmix", found["dali"][1]))
        found["added"] = theirs / ours if ours > 0 else float("inf"), found["dali"][1]
    return found


def misses(cell: dict[str, Any]) -> list[str]:
    found = ratios(cell)
    return [sort for sort, goal in cell["goal"].items() if sort in found and found[sort][0] < goal]


def table(cells: list[dict[str, Any]]) -> str:
    """Markdown. A figure short of its goal is bold, with the goal after it."""
    gpu = any(cell["device"] for cell in cells)
    head = [
        "workload",
        "ms",
        *["GPU ms"] * gpu,
        "images/s",
        "GB/s",
        "of copy",
        "vs eager or DALI",
        *["the same in GPU time"] * gpu,
        "vs compiled",
    ]
    rows = [head, ["---"] * len(head)]
    for cell in cells:
        seconds, device = cell["wall"]["fastmix"], cell["device"].get("fastmix")
        peer = "; ".join(filter(None, (_figure(cell, "eager"), _figure(cell, "dali"))))
        if added := _figure(cell, "added"):
            peer += f"; added time {added}"
        rows.append([
            cell["name"], f"{seconds * 1e3:.3g}", *[f"{device * 1e3:.3g}" if device else ""] * gpu,
            f"{cell['shape'][0] / seconds:,.0f}",
            f"{cell['bytes'] / (device or seconds) / 1e9:,.0f}" if "copy" in cell["wall"] else "",
            _figure(cell, "copy"), peer, *[_on_device(cell)] * gpu, _figure(cell, "compiled"),
        ])  # fmt: skip
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def _on_device(cell: dict[str, Any]) -> str:
    times = cell["device"]
    eager = [seconds for name, seconds in times.items() if re.fullmatch(_SORTS["eager"], name)]
    return f"{min(eager) / times['fastmix']:.1f}x" if eager else ""


def _figure(cell: dict[str, Any], sort: str) -> str:
    if sort not in ratios(cell):
        return ""
    value, peer = ratios(cell)[sort]
    text = (
        f"{value:.0%}" if sort == "copy" else "none" if value == float("inf") else f"{value:.1f}x"
    )
    if sort in misses(cell):
        goal = cell["goal"][sort]
        text = (
            f"**{value:.1%}** (goal {goal:.0%})"
            if sort == "copy"
            else f"**{value:.2f}x** (goal {goal:g}x)"
        )
    return f"{text} {peer}" if sort in ("eager", "dali") else text
