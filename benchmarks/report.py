"""Write the figures in README.md and docs/performance.md from benchmarks/results/."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from fastmix import __version__

from . import results
from .results import load, markdown, ratios

ROOT = Path(__file__).parents[1]
# The workloads in the docs. The first few, with a title, are in the README too.
SHOWN: dict[str, dict[str, str]] = {
    "cpu": {
        "batches: crop, flip, cifar": "CIFAR-10: pick, crop, flip, normalise, mix",
        "collate: all views to 224, 256": "256 to 224: stack, crop, flip, normalise, erase, mix",
        "call: uint8 to float32, 224": "224, uint8: normalise, mix",
        "call: float32, 224": "224, float32: mix",
        **dict.fromkeys([
            "call: CutMix, 224", "call: FMix, 224", "call: ClassMix, 640", "call: Mosaic, 224",
            "call: three sources, audio", "call: detection, 640", "call: copy-paste, coco",
            "call: crop, flip, instances, coco", "collate: uint8, 224",
            "dali: all views to 224, 256", "call: float32, cifar", "call: CutMix, cifar",
            "call: FMix, cifar", "call: inside torch.compile, cifar", "call: float32, tabular",
            "call: float32, million rows",
        ], ""),
    },
    "cuda": {
        "call: float32, 224": "224, float32: mix",
        "call: uint8 to bfloat16 NHWC, 224": "224, uint8 to channels-last bfloat16: normalise, mix",
        **dict.fromkeys([
            "call: all views to 224, 256", "call: all views, NHWC to 177, 200", "call: Mosaic, 224",
            "call: uint8 to bfloat16 NHWC, 299", "call: three sources, audio",
            "batches: crop, flip, cifar", "call: CutMix, 224", "call: float32, audio",
            "loader: uint8 to bfloat16 NHWC, 224", "dali: uint8 to float32, 224",
            "call: float32, cifar", "call: mixup_data, cifar",
            "loader: uint8 to bfloat16 NHWC, cifar", "dali: uint8 to float32, cifar",
        ], ""),
    },
}  # fmt: skip
SIMULATED = [
    "call: float32, 224", "call: uint8 to bfloat16 NHWC, 224", "call: uint8 to bfloat16 NHWC, 299",
    "call: uint8, 299", "call: all views to 224, 256", "call: all views, NHWC to 177, 200",
    "call: FMix, 224", "call: Mosaic, 224", "call: three sources, audio",
    "call: four sources, uint8 to float32, 299", "other: padded", "other: index, CIFAR",
    "other: video NTHWC", "other: spectrograms NFT", "other: masks of uint8 ids",
]  # fmt: skip
HEADLINES = [name for name, title in SHOWN["cpu"].items() if title]


def _cells(name: str) -> dict[str, Any]:
    return {cell["name"]: cell for cell in load(name)["cells"]}


def _shown(device: str) -> list[dict[str, Any]]:
    """Of the cells that the docs show, those that have been measured."""
    cells = _cells(device)
    return [cells[name] for name in SHOWN[device] if name in cells]


def _table(device: str) -> str:
    run, cells = load(device), _cells(device)
    versions = ", ".join(f"{package} {version}" for package, version in run["versions"].items())
    hardware = "; ".join(filter(None, (run["gpu"], run["cpu"])))
    least = {name: min(r.value for r in ratios(cell).values()) for name, cell in cells.items()}
    behind = "; ".join(name for name, ratio in least.items() if ratio < 1) or "none"
    twice = sum(ratio >= 2 for ratio in least.values())
    return (
        f"{hardware}. {versions}.\n\n{results.table(_shown(device))}\n\n"
        f"Of all {len(cells)} workloads, {twice} are at least twice as fast as every peer. "
        f"Slower than some peer: {behind}."
    )


def _headline() -> str:
    rows, default = [], _cells("cpu-default-allocator")
    for device, titles in SHOWN.items():
        run, cells = load(device), _cells(device)
        where = "H100" if "H100" in (run["gpu"] or "") else run["gpu"] or "one CPU thread"
        version = run["versions"]["fastmix"]
        where += f", **fastmix {version}**" * (version != __version__)
        for name, title in ((name, title) for name, title in titles.items() if title):
            cell, found = cells[name], ratios(cells[name])
            rows.append([
                f"{where}, batch {cell['shape'][0]}", title, f"{cell['wall']['fastmix'] * 1e3:.2g}",
                f"{found['eager']} {found['eager'].peer}", str(found["compiled"]),
                str(ratios(default[name])["eager"]) if device == "cpu" else "",
            ])  # fmt: skip
    head = ["where", "images and work", "ms", "vs fastest eager peer", "vs torch.compile"]
    return markdown([*head, "vs eager, default allocator"], rows)


def _allocators() -> str:
    runs = [_cells(f"cpu-{name}-allocator") for name in ("default", "caching")]
    rows = [
        [name, *(str(ratios(run[name])[sort]) for run in runs for sort in ("eager", "compiled"))]
        for name in HEADLINES
    ]
    head = [
        f"{name}: vs {sort}" for name in ("default", "caching") for sort in ("eager", "compile")
    ]
    return markdown(["workload", *head], rows)


def _loaders() -> str:
    run = load("cpu-loaders")

    def speed(seconds: float, spread: float) -> str:
        return f"{run['batch'] / seconds:,.0f} ± {run['batch'] / seconds * spread:,.0f}"

    rows = [[name, speed(*t["alone"]), speed(*t["busy"])] for name, t in run["loaders"].items()]
    return markdown(["images a second", "alone", "with a busy main thread"], rows)


def _context() -> str:
    run = load("cpu-context")
    start, step = run["cold start"], run["training step"]
    ours, theirs = (step[name] / step["model"] for name in ("fastmix", "timm"))
    return (
        f"Normalising and mixing take {ours:.2%} of a ResNet-50 training step on one thread, and "
        f"{theirs:.2%} with timm. A new process's first call takes {start['first call']:.2f} s "
        "once the compiled code is on disk."
    )


def _cifar_loss() -> str:
    saved = load("cifar-loss")
    rows = [
        [
            name,
            f"{run['mean loss'][-1]:.2f} ± {run['standard error'][-1]:.2f}",
            f"{run['test error']:.1%}",
        ]
        for name, run in saved["runs"].items()
    ]
    window, windows = saved["window"], len(saved["runs"]["fastmix"]["mean loss"])
    loss = f"mean loss of the {window} steps to step {window * windows}, with its standard error"
    return markdown(["fed by", loss, "test error"], rows)


def _simulated() -> str:
    """Those that miss a goal are always shown."""
    run, cells = load("simulated"), _cells("simulated")
    goals = {"load": 0.7, "stores": 1.1, "registers": 80}
    missing = [name for name, cell in cells.items() if any(cell[k] > goals[k] for k in goals)]

    def shown(cell: dict[str, Any], key: str) -> str:
        text = str(cell[key]) if key == "registers" else f"{cell[key]:.2f}"
        return f"**{text}**" if cell[key] > goals[key] else text

    rows = [
        [
            name.partition(": ")[2], cells[name]["kernel"], f"{cells[name]['instructions']:.0f}",
            *(shown(cells[name], key) for key in goals),
        ]
        for name in dict.fromkeys(SIMULATED + missing)
    ]  # fmt: skip
    table = markdown(["simulated call", "kernel", "instructions an element", *goals], rows)
    met = len(cells) - len(missing)
    return (
        f"{table}\n\nOf all {len(cells)} calls, {met} meet the three goals; the others are in "
        f"bold. Compiled by NVRTC {run['versions']['NVRTC']}."
    )


def _chart(path: Path) -> None:
    import matplotlib.pyplot as plt

    titles = {
        "cpu": "One CPU thread",
        "cuda": f"GPU, fastmix {load('cuda')['versions']['fastmix']}",
    }
    figure, axes = plt.subplots(1, 2, figsize=(13, 5.5), layout="constrained")
    for plot, (device, title) in zip(axes, titles.items(), strict=True):
        cells = _shown(device)
        found = list(map(ratios, cells))
        for sort, label, style in (("eager", "eager", "o"), ("compiled", "torch.compile", "x")):
            points = [
                (r[sort].value, row, r[sort].spread) for row, r in enumerate(found) if sort in r
            ]
            values, rows, spreads = zip(*points, strict=True)
            plot.errorbar(values, rows, xerr=spreads, fmt=style, label=label)
        plot.axvline(1, color="black", linewidth=1)
        plot.set_xscale("log")
        ticks = [0.5, 1, 2, 4, 8, 16]
        plot.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
        plot.set_yticks(range(len(found)), [cell["name"] for cell in cells], fontsize=9)
        plot.set(title=title, xlabel="speed-up over the fastest peer", ylim=(len(found), -1))
        plot.minorticks_off()
        plot.grid(alpha=0.3)
        plot.legend(loc="lower right")
    figure.savefig(path, dpi=80)


def pages() -> dict[Path, str]:
    """Each page, with the text between its marks written anew."""
    blocks = {"headline": _headline(), "allocators": _allocators(), "loaders": _loaders()}
    blocks |= {"context": _context(), "cifar-loss": _cifar_loss(), "simulated": _simulated()}
    blocks |= {device: _table(device) for device in SHOWN}
    return {
        path: re.sub(
            r"(<!-- ([\w-]+) -->\n).*?(<!-- /\2 -->)",
            lambda mark: f"{mark[1]}\n{blocks[mark[2]]}\n\n{mark[3]}",
            path.read_text(),
            flags=re.S,
        )
        for path in (ROOT / "README.md", ROOT / "docs/performance.md")
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
    _chart(ROOT / "docs/performance.png")
