"""Write the figures in README.md and docs/performance.md from benchmarks/results/."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from fastmix import __version__

from . import results

ROOT = Path(__file__).parents[1]
_HEADLINES = {
    "cpu": {
        "batches: crop, flip, cifar": "CIFAR-10: pick, crop, flip, normalise, mix",
        "collate: all views to 224, 256": "256 to 224: stack, crop, flip, normalise, erase, mix",
        "call: float32, 224": "224, float32: mix",
        "collate: uint8, 224": "224, uint8: stack and mix",
    },
    "cuda": {
        "call: float32, 224": "224, float32: mix",
        "call: uint8 to bfloat16 NHWC, 224": "224, uint8 to channels-last bfloat16: normalise, mix",
    },
}


def _load(name: str) -> dict[str, Any]:
    return json.loads((results.FOLDER / f"{name}.json").read_text())


def _markdown(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def _table(name: str) -> str:
    run = _load(name)
    versions = ", ".join(f"{package} {version}" for package, version in run["versions"].items())
    hardware = "; ".join(filter(None, (run["gpu"], run["cpu"])))
    missed = sum(bool(results.misses(cell)) for cell in run["cells"])
    summary = f"{missed} of {len(run['cells'])} workloads miss a goal."
    if run["not_run"]:
        summary += f" Not run: {'; '.join(run['not_run'])}."
    table = re.sub(" +", " ", results.table(run["cells"]))
    return f"{hardware}. {versions}. {summary}\n\n{table}"


def _headline() -> str:
    rows = []
    for device, titles in _HEADLINES.items():
        run = _load(device)
        cells = {cell["name"]: cell for cell in run["cells"]}
        for name, title in titles.items():
            cell, where = cells[name], "H100" if "H100" in (run["gpu"] or "") else run["gpu"]
            ratios, version = results.ratios(cell), run["versions"]["fastmix"]
            where = (where or "one CPU thread") + f" (fastmix {version})" * (version != __version__)
            rows.append([
                f"{where}, batch {cell['shape'][0]}", title,
                f"{cell['wall']['fastmix'] * 1e3:.2g}", "{:.1f}x {}".format(*ratios["eager"]),
                f"{ratios['compiled'][0]:.1f}x" if "compiled" in ratios else "",
            ])  # fmt: skip
    head = [
        "where",
        "images and work",
        "ms",
        "vs fastest eager peer",
        "vs torch.compile",
    ]
    return _markdown(head, rows)


def _context() -> str:
    runs = {"CPU": _load("cpu-context"), "GPU": _load("cuda-context")}
    rows = [
        [f"cold start: {name}", *(f"{run['cold start'][name]:.2f} s" for run in runs.values())]
        for name in runs["CPU"]["cold start"]
    ]
    steps = [run["training step"] for run in runs.values()]
    rows.append(
        [
            "ResNet-50 training step",
            *(f"{s['model'] * 1e3:,.0f} ms, batch {s['batch']}" for s in steps),
        ]
    )
    for name in ("timm", "fastmix"):
        shares = (f"{s[name] / s['model']:.2%}" for s in steps)
        rows.append([f"normalising and mixing with {name}, as a share of it", *shares])
    for name, speed in runs["CPU"]["whole loader"].items():
        rows.append(
            [f"one worker that decodes and crops JPEGs: {name}", f"{speed:,.0f} images/s", ""]
        )
    return _markdown(["", *runs], rows)


def _cifar_loss() -> str:
    saved = _load("cifar-loss")
    window, rows = saved["window"], []
    for name, run in saved["runs"].items():
        pairs = zip(run["mean loss"], run["standard error"], strict=True)
        rows.append([name, *(f"{m:.2f} ± {e:.2f}" for m, e in pairs), f"{run['test error']:.1%}"])
    steps = [f"to step {window * (number + 1)}" for number in range(len(rows[0]) - 2)]
    return _markdown(["fed by", *steps, "test error"], rows)


def _soak() -> str:
    runs = {"CPU": _load("cpu-soak"), "GPU": _load("cuda-soak")}
    keys = ["private MB", "shared MB", "descriptors", "GPU MB"]
    rows = [
        [f"{where}: {interface}", *(" / ".join(map(str, usage.get(key, []))) for key in keys)]
        for where, run in runs.items()
        for interface, usage in run["soak"].items()
    ]
    growth = runs["CPU"]["growth"]
    sizes = [[name, *map(str, row.values())] for name, row in growth.items()]
    head = ["uint8 to float32 on the CPU", *next(iter(growth.values()))]
    return f"{_markdown(['interface', *keys], rows)}\n\n{_markdown(head, sizes)}"


def _chart(path: Path) -> None:
    import matplotlib.pyplot as plt

    runs = {
        "GPU, fastmix " + _load("cuda")["versions"]["fastmix"]: _load("cuda"),
        "CPU, one thread": _load("cpu"),
    }
    figure, axes = plt.subplots(1, 2, figsize=(15, 13), layout="constrained")
    for plot, (title, run) in zip(axes, runs.items(), strict=True):
        found = [results.ratios(cell) for cell in run["cells"]]
        for label, sorts, style in (
            ("eager or DALI", ("eager", "dali"), "o"),
            ("torch.compile", ("compiled",), "x"),
        ):
            each = ([r[sort][0] for sort in sorts if sort in r] for r in found)
            points = [(min(ratios), row) for row, ratios in enumerate(each) if ratios]
            plot.plot(*zip(*points, strict=True), style, label=label)
        plot.axvline(1, color="black", linewidth=1)
        plot.set_xscale("log")
        ticks = [0.5, 1, 2, 4, 8, 16, 32, 64]
        plot.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
        plot.set_yticks(range(len(found)), [cell["name"] for cell in run["cells"]], fontsize=9)
        plot.set(
            title=title, xlabel="speed-up over the fastest peer (wall time)", ylim=(len(found), -1)
        )
        plot.minorticks_off()
        plot.grid(alpha=0.3)
        plot.legend(loc="lower right")
    figure.savefig(path, dpi=80)


def pages() -> dict[Path, str]:
    """Each page, with the text between its marks written anew."""
    blocks = {"headline": _headline(), "context": _context(), "soak": _soak()}
    blocks["cifar-loss"] = _cifar_loss()
    blocks |= {name: _table(name) for name in ("cuda", "cpu", "cpu-2-threads")}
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
