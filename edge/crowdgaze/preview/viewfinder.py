"""Holds the camera's newest frame for the page, in memory only, and says what it shows."""

import base64
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from crowdgaze.angles import UNSURE_BELOW
from crowdgaze.annotate import draw
from crowdgaze.attention.aim import camera_of, off_target, survey_sample
from crowdgaze.attention.passages import SMALLEST_HEAD, raised_flags
from crowdgaze.config import Config
from crowdgaze.config.schema import read_settings
from crowdgaze.config.site import Setup
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame, Heads
from crowdgaze.poses import Poses, Run
from crowdgaze.service.control import fetch_health
from crowdgaze.service.view import live_view

WIDEST_PICTURE = 1280
# With no page asking for this long, the camera is let go.
REST_AFTER = 5.0
RETRY_SECONDS = 2.0
# Of the frames that had heads: enough to judge the tilt by, and the last few for the hint on sizes.
REMEMBERED_FRAMES, HINT_FRAMES = 300, 60


class Viewfinder:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._changed = threading.Condition()
        self._newest: tuple[Frame, Heads] | None = None
        self._number = 0
        self._problem: str | None = None
        self._recent: deque[Poses] = deque(maxlen=REMEMBERED_FRAMES)
        self._stopping = self._has_service = False
        self._thread = threading.Thread(target=self._watch, name="viewfinder", daemon=True)
        self.asked_at = time.monotonic()

    def start(self) -> None:
        """Waits for the first frame, so that a camera that will not open is reported in the terminal."""
        self._thread.start()
        with self._changed:
            while not self._changed.wait_for(lambda: self._number, 1):
                self.asked_at = time.monotonic()
                if not self._thread.is_alive():
                    raise CrowdgazeError("the camera could not be read")
            if self._problem:
                raise CrowdgazeError(self._problem)

    def close(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(3)

    def look(self, after: object, draft: object) -> dict[str, Any]:
        """Waits a little for a frame other than number `after`. `draft` holds the target being drawn."""
        with self._changed:
            if not self._is_wanted():
                after = self._number  # the frame in hand is stale
            self.asked_at = time.monotonic()
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._number != after, 3)
            newest, number, problem, recent = self._newest, self._number, self._problem, list(self._recent)
        if newest is None:
            return {"number": number, "problem": problem}
        frame, heads = newest
        height, width = frame.image.shape[:2]
        answer = {"number": number, "width": width, "height": height, "picture": _jpeg(frame, heads)}
        answer |= {"heads": len(heads), "sizes": _sizes(recent[-HINT_FRAMES:]), "marks": []}
        if len(heads):
            with suppress(CrowdgazeError):  # half-drawn; saving reports what is wrong
                answer["marks"] = _marks(draft, recent)
        return answer

    def _is_wanted(self) -> bool:
        return not self._stopping and time.monotonic() < self.asked_at + REST_AFTER

    def _watch(self) -> None:
        while not self._stopping:
            try:
                self._follow()
            except (CrowdgazeError, OSError) as error:
                self._publish(None, str(error))
                with self._changed:
                    self._changed.wait_for(lambda: self._stopping, RETRY_SECONDS)
            with self._changed:
                self._changed.wait_for(lambda: self._stopping or self._is_wanted())

    def _follow(self) -> None:
        """A service always has first claim on the camera, also while it restarts."""
        log = self._config.log.path
        if fetch_health(log) is not None:
            self._has_service = True
        elif self._has_service:
            raise CrowdgazeError("the service has stopped")
        with live_view(self._config) as frames:
            for frame, heads in frames:
                self._publish((frame, heads), None)
                if not self._is_wanted() or (not self._has_service and fetch_health(log) is not None):
                    return

    def _publish(self, newest: tuple[Frame, Heads] | None, problem: str | None) -> None:
        with self._changed:
            self._newest, self._problem, self._number = newest, problem, self._number + 1
            if newest and len(heads := newest[1]):
                frame = newest[0]
                height, width = frame.image.shape[:2]
                run = Run("preview", "", True, width, height)
                self._recent.append(Poses.of_frame(run, frame.index, round(frame.seconds * 1000), heads))
            self._changed.notify_all()


def _jpeg(frame: Frame, heads: Heads) -> str:
    image = frame.image.copy()
    draw(image, heads)
    if (scale := WIDEST_PICTURE / image.shape[1]) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return base64.b64encode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()).decode()


def _sizes(recent: list[Poses]) -> dict[str, Any] | None:
    if not recent:
        return None
    size = Poses.join(recent).size
    small = float((size < SMALLEST_HEAD).mean())
    too_small = "small_heads" in raised_flags(small, 0, 0)
    return {
        "median": round(float(np.median(size))),
        "needed": SMALLEST_HEAD,
        "small": small,
        "too_small": too_small,
    }


def _marks(draft: object, recent: list[Poses]) -> list[dict[str, Any]]:
    """The newest frame's heads that are in the target's zone, and whether each faces the target."""
    site = read_settings(Setup, draft).at()
    if not site.targets:
        return []
    target, poses = site.targets[0], recent[-1]
    if target.zone:
        poses = poses[poses.within(target.zone)]
    sample = [Poses.join(recent[::-5][::-1])] if target.line or target.wide else []
    survey = survey_sample(sample, site)
    camera = camera_of(poses.run, site, survey.tilt)
    looking = (off_target(target, poses, camera, survey) <= 1) & (poses.confidence >= UNSURE_BELOW)
    columns = (column.tolist() for column in (poses.x, poses.y, poses.size, looking))
    return [dict(zip(("x", "y", "size", "looking"), row, strict=True)) for row in zip(*columns, strict=True)]
