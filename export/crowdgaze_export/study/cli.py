"""The `crowdgaze-study` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from crowdgaze.direction.labels import DATASET_HELP
from crowdgaze.system.console import OneLineParser, run_program
from crowdgaze_export.console import add_side_arguments, check_writable, require_export_extra

_PROGRAM = "crowdgaze-study"
_PER_CLASS = range(5, 1001)


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(_PROGRAM, lambda: _run(_parse(argv)))


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = OneLineParser(
        prog=_PROGRAM,
        description="Repeats the experiments of Orozco, Gong and Xiang (BMVC 2009) on a dataset.",
    )
    parser.add_argument("dataset", type=Path, metavar="DATASET", help=DATASET_HELP)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for the page and the figures",
    )
    parser.add_argument("--seed", type=int, default=0, help="for the folds and the sample (default: 0)")
    parser.add_argument(
        "--per-class",
        type=int,
        default=200,
        metavar="N",
        help="use at most N crops of a class (default: 200)",
    )
    add_side_arguments(parser)
    args = parser.parse_args(argv)
    if args.seed < 0:
        parser.error("--seed must not be negative")
    if args.per_class not in _PER_CLASS:
        parser.error(f"--per-class must be from {_PER_CLASS[0]} to {_PER_CLASS[-1]}")
    return args


def _run(args: argparse.Namespace) -> int:
    require_export_extra()
    check_writable(args.output)
    from crowdgaze_export.study.study import run_study

    run_study(args.dataset, args.output, args.seed, args.per_class, args.sides)
    return 0
