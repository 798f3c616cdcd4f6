"""Cameras, streams, videos and folders of frames, behind one interface."""

import re
from pathlib import Path
from typing import Protocol

import numpy as np

from crowdgaze.addresses import LOOP_PREFIX, PI_CAMERA, is_camera_name, is_url
from crowdgaze.config import Config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.sources import cameras, recordings


class Source(Protocol):
    """Constructing one opens nothing. It can be opened again after `close`."""

    name: str  # for messages and the log, so never with a password

    def open(self) -> None:
        """Raises SourceError with the cause and the fix."""

    def read(self) -> np.ndarray | None:
        """The next BGR frame, the caller's to keep, or None at the end of a recording.

        Raises SourceError within a few seconds if the source stalls or breaks off.
        """

    def close(self) -> None:
        """Harmless if the source is not open."""


def make_source(name: str, config: Config) -> Source:
    """The source that `--source` or the config names, not yet open."""
    if not name:
        raise CrowdgazeError("the source is empty: name a video, a folder of frames or a camera")
    if name.lower() == PI_CAMERA:
        from crowdgaze.sources.picamera import make_camera  # here, to spare memory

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
