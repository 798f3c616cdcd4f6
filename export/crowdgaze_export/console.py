"""What the workstation's commands share. It imports nothing from the `export` extra."""

import argparse
import importlib.util
import os
from pathlib import Path

from crowdgaze.errors import CrowdgazeError

SWAP, KEEP = "swap", "keep"
_EXTRA_MODULES = ("sklearn", "skl2onnx", "scipy", "matplotlib")


def add_side_arguments(parser: argparse._ActionsContainer) -> None:
    group = parser.add_mutually_exclusive_group()
    for choice, summary in (
        (SWAP, "the labels name the subject's left and right: change them to the picture's"),
        (KEEP, "keep the labels even if they look mirrored"),
    ):
        group.add_argument(
            f"--{choice}-left-right", dest="sides", action="store_const", const=choice, help=summary
        )


def require_export_extra() -> None:
    missing = [name for name in _EXTRA_MODULES if importlib.util.find_spec(name) is None]
    if missing:
        raise CrowdgazeError(
            f"this needs the export extra ({missing[0]} is not installed); in a clone of crowdgaze, "
            'run: pip install ".[export]"'
        )


def check_writable(folder: Path) -> None:
    """Fails now, and not after minutes of work. It creates nothing."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise CrowdgazeError(f"cannot write to {folder}: {existing} is a file, not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise CrowdgazeError(f"cannot write to {folder}: permission denied")
