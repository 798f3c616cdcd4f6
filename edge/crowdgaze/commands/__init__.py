"""One module for each `crowdgaze` subcommand, and the flags that several share."""

import argparse
from pathlib import Path

from crowdgaze.config import SYSTEM_CONFIG
from crowdgaze.times import TIME_FORMS


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help=f"the YAML config (default: $CROWDGAZE_CONFIG, else {SYSTEM_CONFIG} if it exists)",
    )


def add_log_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log", nargs="?", type=Path, metavar="LOG", help="the pose log (default: the config's, else poses.db)"
    )


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, metavar="DIR", help="a direction model (default: the shipped one)"
    )


def add_period_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="T", help=f"from this time on: {TIME_FORMS}")
    parser.add_argument("--until", metavar="T", help="before this time")


def add_source_choice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        nargs="+",
        action="extend",
        metavar="S",
        help="only these sources: each a name, a folder, a pattern such as 'door-*', or a run's id",
    )
