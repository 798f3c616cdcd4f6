"""USB cameras, and a recording played in a loop."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.addresses import LOOP_PREFIX
from crowdgaze.config.camera import CameraSettings
from crowdgaze.errors import SourceError
from crowdgaze.sources.recordings import Recording
from crowdgaze.sources.upright import LazyFrame, Picture

TIMEOUT_SECONDS = 4
USB_WIDTH, USB_SHAPE = 1280, 16 / 9


class UsbCamera:
    def __init__(self, name: str, settings: CameraSettings) -> None:
        self.capture: cv2.VideoCapture | None = None
        self._settings = settings
        self._number = int(name) if name.isdecimal() else None
        self._device = Path(name if self._number is None else f"/dev/video{self._number}")
        self.name = name if self._number is None else f"USB camera {self._number}"

    def open(self) -> None:
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(TIMEOUT_SECONDS))
        if Path("/sys").exists():  # Linux
            self.capture = self._open_device()
        else:
            self.capture = cv2.VideoCapture(self._number or 0)
        if not self.capture.isOpened():
            raise SourceError(f"cannot open {self.name}: it is in use, or it is not a camera")
        # OpenCV would ask for 640x480, and for raw frames, of which USB carries few at a larger size.
        # The driver takes the nearest that the camera has.
        settings = self._settings
        width = settings.width or (USB_SHAPE * settings.height if settings.height else USB_WIDTH)
        self.capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        self.capture.set(cv2.CAP_PROP_FRAME_WIDTH, round(width))
        self.capture.set(cv2.CAP_PROP_FRAME_HEIGHT, round(settings.height or width / USB_SHAPE))
        self.capture.set(cv2.CAP_PROP_FPS, settings.fps)

    def read(self) -> np.ndarray:
        assert self.capture
        delivered, image = self.capture.read()
        if not delivered:
            raise SourceError(f"{self.name} stopped giving frames")
        return image

    def close(self) -> None:
        if self.capture:
            self.capture.release()
        self.capture = None

    def _open_device(self) -> cv2.VideoCapture:
        if not self._device.exists():
            raise SourceError(f"{self.name} is not plugged in: there is no {self._device}")
        if not os.access(self._device, os.R_OK | os.W_OK):
            raise SourceError(f"no permission to use {self._device}: add this user to the group `video`")
        # A camera can come back under another number, so from now on go by its lasting name.
        for link in Path("/dev/v4l/by-id").glob("*"):
            if link.resolve() == self._device:
                self._device = link
        return cv2.VideoCapture(str(self._device), cv2.CAP_V4L2)


class Loop:
    """Plays a recording for ever at its own speed, as a stand-in for a camera."""

    def __init__(self, recording: Recording) -> None:
        self.name = f"{LOOP_PREFIX}{recording.name}"
        self._recording = recording
        self._frames: Iterator[LazyFrame] = iter(())

    def open(self) -> None:
        self._recording.open()
        self._frames, self._due = self._recording.frames(), time.monotonic()

    def read(self) -> Picture:
        if (frame := next(self._frames, None)) is None:
            self._frames = self._recording.frames()
            frame = next(self._frames)
        self._due = max(self._due + 1 / self._recording.fps, time.monotonic())
        time.sleep(max(self._due - time.monotonic(), 0))
        return frame.picture

    def close(self) -> None:
        self._frames = iter(())
        self._recording.close()
