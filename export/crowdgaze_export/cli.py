"""The `export-model` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from crowdgaze import __version__
from crowdgaze.direction.bundle import JOINED, KL
from crowdgaze.direction.labels import DATASET_HELP
from crowdgaze.system.console import OneLineParser, run_program
from crowdgaze_export.console import add_side_arguments, check_writable, require_export_extra

_PROGRAM = "export-model"


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(_PROGRAM, lambda: _run(_parse(argv)))


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = OneLineParser(
        prog=_PROGRAM,
        description="Trains a direction model from labelled head crops, or adapts one to a site's video.",
    )
    parser.add_argument("--version", action="version", version=f"crowdgaze {__version__}")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="the folder to write the model to")

    crops = parser.add_argument_group("from labelled crops")
    crops.add_argument("dataset", nargs="?", type=Path, metavar="DATASET", help=DATASET_HELP)
    crops.add_argument(
        "--features",
        type=str.lower,
        choices=(JOINED, KL),
        default=JOINED,
        help="kl is the paper's descriptor alone (default: %(default)s)",
    )
    crops.add_argument("--test", type=Path, metavar="DATASET", help="also measure the model on these crops")
    add_side_arguments(crops)

    video = parser.add_argument_group("from a site's video, with no labels")
    video.add_argument("--video", nargs="+", type=Path, metavar="CLIP", help="clips from the site's camera")
    video.add_argument(
        "--config", type=Path, metavar="FILE", help="the site's config, for its masks and view"
    )
    video.add_argument(
        "--save-crops",
        type=Path,
        metavar="DIR",
        help="store the clips' heads as pictures, in class folders by the model's guess, to correct by hand",
    )

    args = parser.parse_args(argv)
    if (args.dataset is None) == (args.video is None):
        parser.error("give either a DATASET or --video CLIP")
    if args.video and (args.test or args.sides or args.features == KL):
        parser.error("--features kl, --test and the left-right options go with a DATASET, not with --video")
    if args.dataset and (args.config or args.save_crops):
        parser.error("--config and --save-crops go with --video")
    if args.output is None and args.save_crops is None:
        parser.error("name the folder to write the model to: -o DIR")
    return args


def _run(args: argparse.Namespace) -> int:
    require_export_extra()
    for folder in filter(None, (args.output, args.save_crops)):
        check_writable(folder)
    if args.video:
        from crowdgaze_export.adapting.command import adapt_to_site

        adapt_to_site(args.video, args.config, args.output, args.save_crops)
    else:
        from crowdgaze_export.training.command import export_model

        export_model(args.dataset, args.output, args.features, args.test, args.sides)
    return 0
