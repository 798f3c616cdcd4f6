"""Cameras, streams, videos and folders of frames, behind one interface."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from crowdgaze.errors import CrowdgazeError

if TYPE_CHECKING:
    import numpy as np

    from crowdgaze.config import Config

PI_CAMERA = "picamera"
LOOP_PREFIX = "loop:"
URL_START = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


class SourceError(CrowdgazeError):
    """A source could not be opened, or stopped giving frames."""


class Source(Protocol):
    """Constructing one opens nothing. It can be opened again after `close`."""

    name: str  # for messages and the log, so never with a password

    def open(self) -> None:
        """Raises SourceError with the cause and the fix."""

    def read(self) -> "np.ndarray | None":
        """The next BGR frame, the caller's to keep, or None at the end of a recording.

        Raises SourceError within a few seconds if the source stalls or breaks off.
        """

    def close(self) -> None:
        """Harmless if the source is not open."""


@runtime_checkable
class Recording(Source, Protocol):
    """A source with an end, read with no frame skipped. Its figures are known once it is open."""

    fps: float
    frame_count: int  # 0 if unknown
    seconds: float  # the timestamp of the frame last read, from 0
    modified: float  # as from time.time()

    def fingerprint(self) -> str:
        """The same for the same content, whatever its name."""


def is_camera_name(name: str) -> bool:
    return name.lower() == PI_CAMERA or name.isdecimal() or name.startswith("/dev/") or is_url(name)


def is_url(name: str) -> bool:
    return URL_START.match(name) is not None


def make_source(name: str, config: "Config") -> Source:
    """The source that `--source` or the config names, not yet open."""
    from crowdgaze.sources import cameras, recordings

    if name.lower() == PI_CAMERA:
        from crowdgaze.sources.picamera import make_camera

        return make_camera(config)
    if is_url(name):
        return cameras.Stream(name)
    if is_camera_name(name):
        return cameras.UsbCamera(name)
    path = Path(name.removeprefix(LOOP_PREFIX))
    recording = recordings.FrameFolder(path, config.fps) if path.is_dir() else recordings.VideoFile(path)
    return cameras.Loop(recording) if name.startswith(LOOP_PREFIX) else recording
