"""Finds, reads and checks pictures, the same way for training, the commands and the Python calls."""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crowdgaze.errors import CrowdgazeError, InputError, brief

PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"})
MOST_PIXELS = 2**26  # a 64-megapixel photo, or 8K video
_LARGEST_FILE = 64 * 2**20
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # of a segment that states its length
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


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
        content = path.read_bytes()
        width, height = _stated_size(content)
        check_size(width, height, str(path))
        picture = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise CrowdgazeError(f"cannot read {path}: {error.strerror}") from error
    except (cv2.error, struct.error, LookupError, ValueError):
        picture = None
    if picture is None:
        raise CrowdgazeError(f"{path} is not a readable picture")
    return picture


def check_size(width: int, height: int, name: str, error: type[CrowdgazeError] = CrowdgazeError) -> None:
    if width * height > MOST_PIXELS:
        raise error(
            f"{name} is too large at {width}x{height}: the limit is {MOST_PIXELS // 10**6} megapixels"
        )


def _stated_size(content: bytes) -> tuple[int, ...]:
    """Width and height, from the header. OpenCV has no call for that, and a small file can hold gigabytes."""
    if content.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", content, 16)
    if content.startswith(b"\xff\xd8"):
        at = 2
        while marker := _JPEG_MARKER.search(content, at):
            if marker[0][1] in _JPEG_FRAMES:
                return struct.unpack_from(">HH", content, marker.end() + 3)[::-1]
            at = marker.end() + struct.unpack_from(">H", content, marker.end())[0]
    if content.startswith(b"GIF8"):
        return struct.unpack_from("<HH", content, 6)
    if content.startswith(b"BM"):
        return tuple(map(abs, struct.unpack_from("<hh" if content[14] == 12 else "<ii", content, 18)))
    if content[8:15] == b"WEBPVP8":
        at, bits, stride, less = {b" ": (26, 14, 16, 0), b"L": (21, 14, 14, 1)}.get(
            content[15:16], (24, 24, 24, 1)
        )
        both = int.from_bytes(content[at : at + 6], "little")
        return both % 2**bits + less, (both >> stride) % 2**bits + less
    if content[:4] in (b"II*\0", b"MM\0*"):
        end = "<" if content[0] == ord("I") else ">"
        at = struct.unpack_from(f"{end}I", content, 4)[0] + 2
        entries = content[at : at + 12 * struct.unpack_from(f"{end}H", content, at - 2)[0]]
        tags = {
            tag: struct.unpack_from(end + ("H" if kind == 3 else "I"), value)[0]
            for tag, kind, _, value in struct.iter_unpack(f"{end}HHI4s", entries)
        }
        return tags[256], tags[257]
    if content[4:8] == b"ftyp" and (at := content.find(b"ispe")) > 0:  # AVIF
        return struct.unpack_from(">II", content, at + 8)
    if re.match(rb"P[1-6]\s", content):
        return tuple(map(int, re.sub(rb"#.*", b"", content[:4096]).split()[1:3]))
    raise ValueError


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
