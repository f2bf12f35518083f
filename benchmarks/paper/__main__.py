"""Try the mixup paper's claims, and write the page. Run it again to resume."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from . import page, results
from .experiments import STUDIES
from .sections import SECTIONS
from .sources import MissingData

ROOT = Path(__file__).resolve().parents[2]
_DEFAULT = "fashion-mnist"


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    work, saved, written = destinations(args)
    if not args.report:
        study = STUDIES[args.study]
        if args.seeds:
            study = replace(study, seeds=args.seeds)
        one_process = args.study == "quick" or args.device != "cpu"
        try:
            measured = results.measure(
                study,
                args.only or SECTIONS,
                work,
                args.data_dir,
                device=args.device,
                workers=args.workers or (1 if one_process else min(os.cpu_count() or 1, 8)),
                download=args.download,
            )
        except MissingData as error:
            parser.error(str(error))
        except KeyboardInterrupt:
            parser.exit(130, "Stopped. Give the same command again to resume.\n")
        results.save(measured, saved)
    elif not saved.is_file():
        parser.error(f"there are no results in {saved}; run the study without --report first")
    page.write(results.load(saved), written)
    print(f"Wrote {written} from {saved}")


def destinations(args: argparse.Namespace) -> tuple[Path, Path, Path]:
    """The working folder, the results and the page. Only the whole default study is published."""
    scratch = args.out or ROOT / "out" / "paper"
    if args.study == _DEFAULT and not (args.out or args.only or args.seeds):
        return scratch / "work", ROOT / "benchmarks/results/paper.json", ROOT / "docs/paper.md"
    folder = args.out or scratch / args.study
    return scratch / "work", folder / "paper.json", folder / "paper.md"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description=__doc__)
    parser.set_defaults(study=_DEFAULT)
    study, add = parser.add_mutually_exclusive_group().add_argument, parser.add_argument
    study("--data", dest="study", choices=[_DEFAULT, "cifar10"], default=_DEFAULT)
    study("--quick", dest="study", action="store_const", const="quick", help="seconds, on digits")
    add("--only", nargs="+", choices=SECTIONS, metavar="SECTION", help=", ".join(SECTIONS))
    add("--seeds", type=_at_least(3), help="for the image experiments")
    add("--workers", type=_at_least(1), help="processes; one a core, up to 8, or one for a GPU")
    add("--device", default="cpu", help="torch's name for it; the GANs stay on the CPU")
    add("--data-dir", type=Path, default=ROOT / "out" / "data", help="default: out/data")
    add("--download", action="store_true", help="fetch missing images with torchvision")
    add("--out", type=Path, help="a folder for the working files, the results and the page")
    add("--report", action="store_true", help="only write the page, from saved results")
    return parser


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, got {text}")
        return int(text)

    return integer


if __name__ == "__main__":
    main()
