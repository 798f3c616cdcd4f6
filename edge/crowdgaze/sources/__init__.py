"""Cameras, streams, videos and folders of frames, behind one interface."""

import re
from pathlib import Path
from typing import Protocol

from crowdgaze.addresses import LOOP_PREFIX, PI_CAMERA, is_camera_name, is_url
from crowdgaze.config import Config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.sources import cameras, recordings
from crowdgaze.sources.upright import Picture, Upright


class Source(Protocol):
    """Constructing one opens nothing. It can be opened again after `close`."""

    name: str  # for messages and the log, so never with a password

    def open(self) -> None:
        """Raises SourceError with the cause and the fix."""

    def read(self) -> Picture | None:
        """The next BGR frame, the caller's to keep, or None at the end of a recording.

        Raises SourceError within a few seconds if the source stalls or breaks off.
        """

    def close(self) -> None:
        """Harmless if the source is not open."""


class UprightCamera:
    def __init__(self, camera: Source, upright: Upright) -> None:
        self.camera, self.name, self._upright = camera, camera.name, upright

    def open(self) -> None:
        self.camera.open()
        self.name = self.camera.name

    def read(self) -> Picture | None:
        picture = self.camera.read()
        return None if picture is None else self._upright(picture)

    def close(self) -> None:
        self.camera.close()


def make_source(name: str, config: Config) -> Source:
    """The source that `--source` or the config names, not yet open."""
    if not name:
        raise CrowdgazeError("the source is empty: name a video, a folder of frames or a camera")
    if is_camera_name(name):
        camera, upright = _make_camera(name, config), Upright(config.rotate, config.aspect)
        return camera if upright == Upright() else UprightCamera(camera, upright)
    path = Path(name.removeprefix(LOOP_PREFIX))
    if re.search(r":.*@", name) and not path.exists():
        raise CrowdgazeError("the source is neither a file nor a URL such as rtsp://user:password@host/path")
    recording = make_recording(path, config)
    return cameras.Loop(recording) if name.startswith(LOOP_PREFIX) else recording


# Each kind of source is imported only when it is used: FFmpeg and libcamera take much memory.


def make_recording(path: Path, config: Config) -> recordings.Recording:
    upright = Upright(config.rotate, config.aspect)
    if path.is_dir():
        return recordings.FrameFolder(path, config.fps, upright)
    from crowdgaze.sources.video import VideoFile

    return VideoFile(path, config.fps, upright)


def _make_camera(name: str, config: Config) -> Source:
    if name.lower() == PI_CAMERA:
        from crowdgaze.sources.picamera import make_camera

        return make_camera(config)
    if is_url(name):
        from crowdgaze.sources.stream import NetworkStream

        return NetworkStream(name)
    return cameras.UsbCamera(name, config.camera)
