"""Holds the camera's newest frame for the page, in memory only, and says what is wrong with the picture."""

import base64
import threading
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from crowdgaze.config import Config
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame, Heads
from crowdgaze.preview.marks import Marker, Seen
from crowdgaze.preview.scene import jpeg, shrunk
from crowdgaze.service.control import fetch_health
from crowdgaze.service.live_view import live_view
from crowdgaze.service.picture_checks import SAMPLE_SECONDS, Blindness, Orientation, turn_advice

# With no page asking for this long, the camera is let go.
REST_AFTER = 5.0
RETRY_SECONDS = 2.0
# The share of a core for judging which way is up: until that is known to be right, and after.
EAGER, IDLE = 0.3, 0.05


class Viewfinder:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.marker = Marker()
        self.has_service = self._stopping = False
        self._changed = threading.Condition()
        self._newest: tuple[Frame, Heads] | None = None
        self._number = 0
        self._problem: str | None = None
        self._turn: int | None = None
        self._blindness = Blindness(None)
        self._thread = threading.Thread(target=self._watch, name="viewfinder", daemon=True)
        self._asked_at = time.monotonic()

    def start(self) -> None:
        """Waits for the first frame, so that a camera that will not open is reported in the terminal."""
        self._thread.start()
        with self._changed:
            while not self._changed.wait_for(lambda: self._number, 1):
                self._asked_at = time.monotonic()
                if not self._thread.is_alive():
                    raise CrowdgazeError("the camera could not be read")
            if self._problem:
                raise CrowdgazeError(self._problem)
        threading.Thread(target=self._judge_turn, name="orientation", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(3)

    def look(self, after: object, draft: object) -> dict[str, Any]:
        """The first frame other than number `after`, for the page. `draft` is as `Marker.marked` takes it."""
        newest, number, problem = self._next(after)
        if newest is None:
            return {"number": number, "problem": problem}
        seen = Seen.of(*newest)
        picture = base64.b64encode(jpeg(shrunk(newest[0].image))).decode()
        answer = {"number": number, "picture": picture, "seen": msgspec.to_builtins(seen)}
        return answer | self.marker.marked(seen, draft) | {"fault": self._fault()}

    def frames(self) -> Iterator[tuple[Frame, Heads]]:
        number = None
        while True:
            newest, number, problem = self._next(number)
            if newest is None:
                raise CrowdgazeError(problem or "the camera is giving no frames")
            yield newest

    def _next(self, after: object) -> tuple[tuple[Frame, Heads] | None, int, str | None]:
        with self._changed:
            if not self._is_wanted():
                after = self._number  # the frame in hand is stale
            self._asked_at = time.monotonic()
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._number != after, 3)
            return self._newest, self._number, self._problem

    def _fault(self) -> str:
        advice = self._blindness.advice() or (self._turn and turn_advice(self._turn, self.config.rotate))
        return ": ".join(advice or ())

    def _is_wanted(self) -> bool:
        return not self._stopping and time.monotonic() < self._asked_at + REST_AFTER

    def _rest(self, seconds: float) -> None:
        """For that long, and then until a page asks."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopping, seconds)
            self._changed.wait_for(lambda: self._stopping or self._is_wanted())

    def _watch(self) -> None:
        while not self._stopping:
            try:
                self._follow()
                self._rest(0)
            except (CrowdgazeError, OSError) as error:
                self._publish(None, str(error))
                self._rest(RETRY_SECONDS)

    def _follow(self) -> None:
        """A service always has first claim on the camera, also while it restarts."""
        log = self.config.log.path
        if fetch_health(log) is not None:
            self.has_service = True
        elif self.has_service:
            raise CrowdgazeError("the service has stopped")
        self._blindness = Blindness(log)
        # The page's own masks, saved or not, are applied to the marks.
        with live_view(replace(self.config, masks=())) as frames:
            for frame, heads in frames:
                self.marker.remember(frame, heads)
                self._blindness.see(frame, heads)
                # A video's pixels are made on first use, which must not fall to several threads at once.
                self._publish((Frame(frame.image, frame.index, frame.seconds), heads), None)
                if not self._is_wanted() or (not self.has_service and fetch_health(log) is not None):
                    return

    def _judge_turn(self) -> None:
        orientation = Orientation(DirectionModel.load())
        while not self._stopping:
            began = time.thread_time()
            if newest := self._newest:
                orientation.add(newest[0].image)
                self._turn = orientation.turn
            self._rest(
                max((time.thread_time() - began) / (IDLE if self._turn == 0 else EAGER), SAMPLE_SECONDS)
            )

    def _publish(self, newest: tuple[Frame, Heads] | None, problem: str | None) -> None:
        with self._changed:
            self._newest, self._problem, self._number = newest, problem, self._number + 1
            self._changed.notify_all()
