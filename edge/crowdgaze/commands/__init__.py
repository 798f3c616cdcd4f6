"""One module for each `crowdgaze` subcommand, and the flags that several share."""

import argparse
from pathlib import Path

from crowdgaze.config import SYSTEM_CONFIG


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help=f"the YAML config (default: $CROWDGAZE_CONFIG, else {SYSTEM_CONFIG} if it exists)",
    )


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, metavar="DIR", help="a direction model (default: the shipped one)"
    )


def path_cell(file: Path) -> str:
    """A path for CSV, written so that a spreadsheet does not run it as a formula."""
    return f"./{file}" if str(file).startswith(("=", "+", "-", "@", "\t", "\r")) else str(file)
