"""Reads a live source in its own thread, keeps only the newest frame, and reconnects."""

import logging
import threading
from dataclasses import dataclass

from crowdgaze.errors import CrowdgazeError, SourceError
from crowdgaze.sources import Source
from crowdgaze.sources.upright import Picture
from crowdgaze.system.clock import uptime

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.25, 5.0
SILENCE_SECONDS = 1.5
STUCK_SECONDS = 40.0  # every source gives up well before this, unless its driver has hung

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Capture:
    image: Picture
    index: int
    uptime: float
    outages: int  # how many breaks in the camera's frames came before it


class Feed:
    def __init__(self, source: Source, *, must_open: bool = False) -> None:
        """With `must_open`, a source that has never given a frame is an error, not something to wait for."""
        self.source = source
        self.problem: str | None = None
        self.captured = self.dropped = 0
        self.ended = False
        self._must_open = must_open
        self._newest: Capture | None = None
        self._failure: Exception | None = None
        self._outages = 0
        self._captured_at = self._interval = 0.0
        self._waited = 0.0
        self._arrival = threading.Condition()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="camera", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A read that is blocked cannot be broken off, so this waits only briefly."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(1.5)

    @property
    def is_silent(self) -> bool:
        return uptime() - self._captured_at > max(SILENCE_SECONDS, 3 * self._interval)

    def take(self, timeout: float) -> Capture | None:
        """The newest frame that has not been taken."""
        with self._arrival:
            self._arrival.wait_for(lambda: self._newest or self._failure, timeout)
            capture, self._newest = self._newest, None
        if capture:
            return capture
        if self._failure:
            raise self._failure
        # Adding up the waits, not reading a clock, keeps a suspended process from looking like a hung camera.
        self._waited += timeout
        if self._waited > STUCK_SECONDS:
            raise CrowdgazeError(f"{self.source.name} has hung, and only a restart can free it")
        return None

    def _work(self) -> None:
        delay = FIRST_RETRY_SECONDS
        try:
            while not self._stopping.is_set() and not self.ended:
                before = self.captured
                try:
                    self._read_until_failure()
                except SourceError as error:
                    if self._must_open and not self.captured:
                        raise
                    if str(error) != self.problem:
                        logger.warning("%s. Trying again.", str(error).rstrip("."))
                    self.problem, self._waited = str(error), 0.0
                    worked = self.captured - before > 10
                    delay = FIRST_RETRY_SECONDS if worked else min(2 * delay, LAST_RETRY_SECONDS)
                    self._stopping.wait(delay)
        except Exception as error:  # the worker's edge: `take` raises it in the frame loop
            with self._arrival:
                self._failure = error
                self._arrival.notify()

    def _read_until_failure(self) -> None:
        try:
            self.source.open()
            self._waited = 0.0
            while not self._stopping.is_set():
                image = self.source.read()
                if image is None:
                    self.ended = True
                    return
                self._publish(image)
        finally:
            self.source.close()

    def _publish(self, image: Picture) -> None:
        now = uptime()
        if self.problem:
            logger.info("%s is giving frames", self.source.name)
        if self.problem or self.is_silent:
            self._outages += 1
        if self.captured and not self.problem:
            self._interval += 0.2 * (min(now - self._captured_at, 5) - self._interval)
        self.problem, self._captured_at, self._waited = None, now, 0.0
        with self._arrival:
            self.dropped += self._newest is not None
            self._newest = Capture(image, self.captured, now, self._outages)
            self.captured += 1
            self._arrival.notify()
