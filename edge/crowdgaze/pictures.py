"""Finds, reads and checks pictures, the same way for training, the commands and the Python calls."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crowdgaze.errors import CrowdgazeError, InputError, brief

PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"})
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
            if not is_litter(name) and Path(name).suffix.lower() in PICTURE_SUFFIXES:
                yield Path(parent, name)


def read_picture(path: Path) -> np.ndarray:
    """A picture of any depth, grey or with alpha, as uint8 BGR."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise CrowdgazeError(f"{path} is larger than {_LARGEST_FILE >> 20} MiB, too large for a picture")
        picture = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise CrowdgazeError(f"cannot read {path}: {error.strerror}") from error
    except cv2.error:
        picture = None
    if picture is None:
        raise CrowdgazeError(f"{path} is not a readable picture")
    return picture


def pictures_at(path: Path) -> list[Path]:
    """That file, or the pictures under that folder."""
    if not path.exists():
        raise CrowdgazeError(f"{path} does not exist")
    files = list(find_pictures(path)) if path.is_dir() else [path]
    if not files:
        raise CrowdgazeError(f"there are no pictures in {path}")
    return files


def as_bgr(image: ArrayLike) -> np.ndarray:
    """A grey, BGR or BGRA picture of whole numbers from 0 to 255, as a uint8 BGR array."""
    if getattr(image, "mode", None) in ("RGB", "RGBA", "P"):
        raise InputError("a Pillow image is RGB: give numpy.asarray(image.convert('RGB'))[:, :, ::-1]")
    try:
        array = np.asarray(image)
    except ValueError:
        raise InputError("a picture's rows must all be of one length") from None
    if array.ndim == 2:
        array = array[:, :, None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        given = f"the shape {np.shape(image)}" if array.ndim else brief(image)
        raise InputError(f"expected one picture, as an array [height, width, 3] in BGR order, not {given}")
    if array.dtype != np.uint8 and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() > 255):
        raise InputError(
            f"a picture must hold whole numbers from 0 to 255: convert this {array.dtype} one to uint8"
        )
    return np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array[:, :, :3], np.uint8)
