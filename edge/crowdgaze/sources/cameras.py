"""Live sources that OpenCV reads: network streams, USB cameras, and a recording played in a loop."""

import os
import time
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.addresses import LOOP_PREFIX, public_name
from crowdgaze.errors import SourceError
from crowdgaze.sources.recordings import TIMEOUT_MS, Recording, open_capture

MAX_LAG_SECONDS = 3.0
CLOCK_TOLERANCE = 0.02  # a camera's clock may run this much slower than ours


class CaptureCamera:
    name: str
    capture: cv2.VideoCapture | None = None

    def read(self) -> np.ndarray | None:
        assert self.capture
        delivered, image = self.capture.read()
        if not delivered:
            raise SourceError(f"{self.name} stopped giving frames")
        return image

    def close(self) -> None:
        if self.capture:
            self.capture.release()
        self.capture = None


class Stream(CaptureCamera):
    def __init__(self, url: str) -> None:
        scheme, rest = url.split("://", 1)
        self._scheme = scheme.lower()
        self._url = f"{self._scheme}://{rest}"
        self.name = public_name(url)
        self._last: tuple[float, float] | None = None
        self._lag = 0.0

    def open(self) -> None:
        self.capture = open_capture(self._url, live=True)
        if not self.capture.isOpened():
            raise SourceError(f"cannot open {self.name}: check the address, the password and the network")
        # An address may also lead to a video file. That is played once, at its own speed.
        self._has_end = (
            self._scheme.startswith("http") and 1 < self.capture.get(cv2.CAP_PROP_FRAME_COUNT) < 2**31
        )
        self._opened, self._last, self._lag = time.monotonic(), None, 0.0

    def read(self) -> np.ndarray | None:
        assert self.capture
        if self._has_end:
            delivered, image = self.capture.read()
            due = self._opened + self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            time.sleep(min(max(due - time.monotonic(), 0), 2))
            return image if delivered else None
        frame = super().read()
        if self._scheme.startswith("rtsp"):  # MJPEG over HTTP has no true timestamps
            self.check_lag(time.monotonic(), self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
        return frame

    def check_lag(self, now: float, stamp: float) -> None:
        """If even decoding cannot keep up, frames queue in the network, and only reconnecting drops them."""
        if self._last and stamp > self._last[1]:
            slip = (now - self._last[0]) * (1 - CLOCK_TOLERANCE) - (stamp - self._last[1])
            self._lag = max(0.0, self._lag + slip)
        self._last = now, stamp
        if self._lag > MAX_LAG_SECONDS:
            raise SourceError(f"{self.name} fell behind: if that goes on, choose a smaller or slower stream")


class UsbCamera(CaptureCamera):
    def __init__(self, name: str) -> None:
        self._number = int(name) if name.isdecimal() else None
        self._device = Path(name if self._number is None else f"/dev/video{self._number}")
        self.name = name if self._number is None else f"USB camera {self._number}"

    def open(self) -> None:
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(TIMEOUT_MS // 1000))
        if Path("/sys").exists():  # Linux
            self.capture = self._open_device()
        else:
            self.capture = cv2.VideoCapture(self._number or 0)
        if not self.capture.isOpened():
            raise SourceError(f"cannot open {self.name}: it is in use, or it is not a camera")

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

    def open(self) -> None:
        self._recording.open()
        self._due = time.monotonic()

    def read(self) -> np.ndarray | None:
        image = self._recording.read()
        if image is None:
            self._recording.close()
            self._recording.open()
            image = self._recording.read()
        self._due = max(self._due + 1 / self._recording.fps, time.monotonic())
        time.sleep(max(self._due - time.monotonic(), 0))
        return image

    def close(self) -> None:
        self._recording.close()
