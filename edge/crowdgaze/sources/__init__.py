"""Cameras, streams, videos and folders of frames, behind one interface."""

import re
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from crowdgaze.errors import CrowdgazeError

if TYPE_CHECKING:
    import numpy as np

    from crowdgaze.config import Config

PI_CAMERA = "picamera"
LOOP_PREFIX = "loop:"
USB_NAME = re.compile(r"0|[1-9][0-9]?|/dev/(?!shm/).+")  # a folder may be named 01 or 2026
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


def is_camera_name(name: str) -> bool:
    return name.lower() == PI_CAMERA or USB_NAME.fullmatch(name) is not None or is_url(name)


def is_url(name: str) -> bool:
    return URL_START.match(name) is not None


def public_name(url: str) -> str:
    """A URL without its login, or the query or path in which some cameras take a password."""
    scheme, rest = url.split("://", 1)
    if re.search(r"[?&;=].*@", rest) and not re.match(r"[^/]*@[^@]*$", rest):
        return f"{scheme}://..."  # there is no telling the password's end from the host's start
    address = re.split(r"[?#;]", rest.rpartition("@")[2])[0]
    host, *folders = address.split("/")
    plain = takewhile(
        re.compile(r"(?!user|pass|pwd|token|key|auth)[\w.-]{0,15}", re.IGNORECASE).fullmatch, folders
    )
    return f"{scheme}://{'/'.join([host, *plain])}"


def make_source(name: str, config: "Config") -> Source:
    """The source that `--source` or the config names, not yet open."""
    from crowdgaze.sources import cameras, recordings

    if not name:
        raise CrowdgazeError("the source is empty: name a video, a folder of frames or a camera")
    if name.lower() == PI_CAMERA:
        from crowdgaze.sources.picamera import make_camera

        return make_camera(config)
    if is_url(name):
        return cameras.Stream(name)
    if is_camera_name(name):
        return cameras.UsbCamera(name)
    if re.search(r":.*@", name) and not Path(name.removeprefix(LOOP_PREFIX)).exists():
        raise CrowdgazeError("the source is neither a file nor a URL such as rtsp://user:password@host/path")
    path = Path(name.removeprefix(LOOP_PREFIX))
    recording = (recordings.FrameFolder if path.is_dir() else recordings.VideoFile)(path, config.fps)
    return cameras.Loop(recording) if name.startswith(LOOP_PREFIX) else recording
