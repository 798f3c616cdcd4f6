"""Does all of a live log's disk work in a thread, so that a slow card never holds up the frame loop."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor

from crowdgaze.config import Config
from crowdgaze.log.database import DiskFullError, LogError, SwappedLogError
from crowdgaze.log.upkeep import Retention, Scrub
from crowdgaze.log.writer import COMMIT_SECONDS, LogWriter
from crowdgaze.service.retiming import Correction, Retimer
from crowdgaze.system.clock import Clock

IDLE_COMMIT_SECONDS = 15.0  # with no poses to lose, spare the card
STALL_SECONDS = 10.0


class Committer:
    """One round at a time: a commit, any correction of times, and a step of upkeep."""

    def __init__(self, config: Config, writer: LogWriter, clock: Clock, full_since: float = math.inf) -> None:
        self.writer = writer
        self.retimer = Retimer(clock, writer, config.timezone)
        self._settings, self._clock = config.log, clock
        self._retention = Retention(writer.reader, uploading=bool(config.upload.url), full_since=full_since)
        self._scrub = Scrub(writer.reader)
        self._thread = ThreadPoolExecutor(1, "log")
        self._round: Future[bool] | None = None
        self._correcting: Correction | None = None
        self._began = -math.inf
        self._hurried = self._trimming = False

    def hurry(self) -> None:
        """The next round begins as soon as it can."""
        self._hurried = True

    def poll(self) -> bool:
        """Starts a round if one is due. Never waits. True if one has just succeeded; raises if it failed."""
        since = time.monotonic() - self._began
        if self._round is None:
            interval = COMMIT_SECONDS if self.writer.waiting or self._trimming else IDLE_COMMIT_SECONDS
            if self._hurried or self.retimer.due or since >= interval:
                self.writer.seal()
                self._began, self._hurried, self._correcting = time.monotonic(), False, self.retimer.due
                self._round = self._thread.submit(self._work, self._correcting, self._clock.cautious_now_ms())
            return False
        if not self._round.done():
            if since > STALL_SECONDS:
                raise LogError(f"the disk that holds {self.writer.path} is not answering")
            return False
        finished, self._round = self._round, None
        self._trimming = finished.result()
        if self.retimer.due is self._correcting:  # else the clock has stepped again
            self.retimer.due = None
        return True

    def stop(self) -> None:
        """Waits for the round under way."""
        self._thread.shutdown()

    def close(self) -> None:
        self.stop()
        self._retention.close()
        with self.writer:
            self.writer.commit()
            if self.retimer.due:
                self.writer.correct_times(*self.retimer.due)

    def _work(self, correction: Correction | None, now_ms: int | None) -> bool:
        """Whether more old poses are waiting to be deleted."""
        if self.writer.was_swapped():
            raise SwappedLogError(f"{self.writer.path} was deleted or replaced")
        try:
            self.writer.store()
            if correction:
                self.writer.correct_times(*correction)
        except DiskFullError:
            self._retention.note_full_disk()
            self._retention.step(self._settings, now_ms)
            raise
        trimming = self._retention.step(self._settings, now_ms)
        self._scrub.step()
        return trimming
