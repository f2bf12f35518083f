"""Writes the page and its pictures from results."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template

import numpy as np

from . import pictures
from .results import Results, Rows
from .sections import SECTIONS, Section
from .verdicts import NOISE, VERDICTS, Claim

_TEMPLATE = Path(__file__).with_name("template.md")
_NETWORKS = {
    "convnet": "a network of two strided convolutions (16 and 32 channels) and a hidden layer of "
    "128, with batch normalisation; dropout, where used, precedes both linear layers",
    "preact_resnet18": "PreAct ResNet-18",
}
_DATA = {"fashion-mnist": "Fashion-MNIST", "cifar10": "CIFAR-10", "digits": "scikit-learn's digits"}


def write(results: Results, page: Path) -> None:
    """The pictures go in a folder of the page's name."""
    summary, parts = [], []
    for name, rows in results["sections"].items():
        section = SECTIONS[name]
        claims = list(section.claims(rows))
        verdicts = [claim.verdict() for claim in claims if claim.in_paper]
        link = f"[{section.title}](#{section.title.lower().replace(' ', '-')})"
        summary.append([link, f"`{name}`", *(str(verdicts.count(v)) for v in VERDICTS)])
        parts += [
            f"## {section.title}",
            _wrap(section.text.format(**results["study"])),
            _measures(section, rows),
            _claims(claims),
        ]
        if section.picture:
            pictures.save(section.picture(rows), page.with_suffix("") / f"{name}.png")
            parts.append(f"![{section.title}]({page.stem}/{name}.png)")
    text = Template(_TEMPLATE.read_text("utf-8")).substitute(
        summary=_table(["the paper's claims on", "`--only`", *VERDICTS], summary),
        setup=_setup(results),
        sections="\n\n".join(parts),
    )
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text, "utf-8")


def _setup(results: Results) -> str:
    study, machine = results["study"], dict(results["machine"])
    run, hardware = study["images"], machine.pop("hardware")
    samples = f"{run['samples']:,} random" if run["samples"] else "all"
    paragraphs = (
        f"Image experiments use {_DATA[run['data']]}, with {samples} training images and the whole "
        f"test set, and {_NETWORKS[run['network']]}. Training takes {run['epochs']} epochs of SGD "
        f"with batch {run['batch']}, momentum {run['momentum']} and weight decay "
        f"{run['weight_decay']:g}. The rate is {run['rate']}, divided by 10 after a half and after "
        f"three quarters of the epochs. Images are {'' if run['augment'] else 'not '}shifted or "
        f"flipped. There are {study['seeds']} seeds; each picks the images, the corrupted labels, "
        "the start and the batches for all methods alike.",
        f"The boundary, tabular and GAN experiments have {study['small_seeds']} seeds. The first "
        f"two train two hidden layers of 128 in the same loop, for {study['small_epochs']} epochs "
        "with batch 16 and rate 0.01.",
        f"Measured on {hardware}: {results['jobs']} jobs, one thread each, in "
        f"{results['cpu_seconds'] / 60:.0f} minutes of CPU time. Versions: "
        f"{', '.join(f'{name} {version}' for name, version in machine.items())}.",
    )
    return "\n\n".join(map(_wrap, paragraphs))


def _measures(section: Section, rows: Rows) -> str:
    if section.columns is None:
        measures = next(iter(rows.values()))
        lines = [[m, *(_spread(row[m]) for row in rows.values())] for m in measures]
        return _table([section.rows, *rows], lines)
    lines = [[name, *(_spread(row[m]) for m in section.columns)] for name, row in rows.items()]
    return _table([section.rows, *section.columns.values()], lines)


def _claims(claims: list[Claim]) -> str:
    lines = []
    for claim in claims:
        low, high = claim.interval()
        verdict = claim.verdict()
        lines.append(
            [
                claim.text + ("" if claim.in_paper else " (not in the paper)"),
                f"{np.mean(claim.lower):z.2f} against {np.mean(claim.higher):z.2f}",
                " to ".join(f"{end:+.{3 if abs(end) < 0.1 else 2}f}" for end in (low, high)),
                verdict if verdict == NOISE else f"**{verdict}**",
            ]
        )
    return _table(["claim", "measured", "gap", "verdict"], lines)


def _spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}"


def _table(head: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *lines))


def _wrap(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)
