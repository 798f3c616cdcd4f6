"""Finds and reads head crops on disk, the same way for training and for `classify`."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.errors import CrowdgazeError

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"})
_LARGEST_FILE = 64 * 2**20


def is_litter(name: str) -> bool:
    """Whether a file manager or an archiver left this file or folder behind."""
    return name.startswith((".", "__MACOSX", "@eaDir"))


def find_pictures(folder: Path) -> Iterator[Path]:
    """Every picture under `folder`, in a fixed order. Links to folders are followed, once each."""

    def refuse(error: OSError) -> None:
        raise CrowdgazeError(f"cannot read the folder {error.filename}: {error.strerror}")

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        place = os.path.realpath(parent)
        if place in seen:
            folders.clear()
            continue
        seen.add(place)
        folders[:] = sorted(name for name in folders if not is_litter(name))
        for name in sorted(files):
            if not is_litter(name) and Path(name).suffix.lower() in SUFFIXES:
                yield Path(parent, name)


def read_picture(path: Path) -> np.ndarray:
    """A picture of any depth, grey or with alpha, as uint8 BGR."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise CrowdgazeError(
                f"{path} is larger than {_LARGEST_FILE >> 20} MiB, too large for a head crop"
            )
        picture = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise CrowdgazeError(f"cannot read {path}: {error.strerror}") from error
    except cv2.error:
        picture = None
    if picture is None:
        raise CrowdgazeError(f"{path} is not a readable picture")
    return picture
