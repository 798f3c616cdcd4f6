"""Keeps the service's log open through a full disk, damage and deletion."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TYPE_CHECKING

from crowdgaze.config import Config
from crowdgaze.log.database import DamagedLogError, LogError, SwappedLogError
from crowdgaze.log.upkeep import FULL_BYTES, free_room
from crowdgaze.log.writer import LogWriter
from crowdgaze.service.committer import Committer
from crowdgaze.service.status import read_status
from crowdgaze.system.clock import Clock

if TYPE_CHECKING:
    from crowdgaze.upload.uploader import BackgroundUpload

RETRY_SECONDS = 2.0
OPENING_SECONDS = 5.0

logger = logging.getLogger(__name__)


class Storage:
    """`writer` is None while the log is being repaired or has no room to open, and is then a new one."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self.problem: str | None = None
        self._config, self._clock = config, clock
        self._committer: Committer | None = None
        self._upload: BackgroundUpload | None = None
        self._opening: Future[LogWriter] | None = None
        self._retry_at, self._full_since = 0.0, math.inf
        self._open(OPENING_SECONDS)

    @property
    def writer(self) -> LogWriter | None:
        return committer.writer if (committer := self._committer) else None

    def follow_clock(self) -> None:
        if self._committer:
            self._committer.retimer.follow_clock()
        else:
            self._clock.check()

    def poll(self, *, commit_now: bool = False) -> None:
        """Does whatever is due. Call it on each turn of the frame loop."""
        if self._committer and (commit_now or self.problem):
            self._committer.hurry()
        if time.monotonic() < self._retry_at:
            return
        if self._committer is None:
            return self._open()
        try:
            if self._committer.poll() and self.problem:
                logger.info("Logging has resumed")
                self.problem = None
        except DamagedLogError as damage:
            self._reopen(self._committer, damage)
        except SwappedLogError as error:
            logger.warning("%s: opening it anew", error)
            self._reopen(self._committer, None)
        except LogError as error:
            self._retry_later(error)

    def close(self) -> None:
        self._stop_upload()
        if self._committer:
            self._committer.close()

    def _open(self, seconds: float = 0.1, first: Callable[[], None] = lambda: None) -> None:
        """Waits that long. The work is done in a thread, since repairing a large log takes minutes."""
        path = self._config.log.path
        if self._opening is None:
            self._opening = Future()
            threading.Thread(target=self._make_writer, args=(self._opening, first), daemon=True).start()
        if not wait([self._opening], seconds).done:
            self.problem = self.problem or f"the log {path} is being checked or repaired"
            return
        opening, self._opening = self._opening, None
        try:
            writer = opening.result()
        except LogError:
            if not self._disk_is_full():
                raise
            return self._retry_later(LogError(f"the disk that holds {path} is full"))
        self._committer = Committer(self._config, writer, self._clock, self._full_since)
        self._full_since = math.inf
        if self._config.upload.url:
            from crowdgaze.upload.uploader import BackgroundUpload  # here, to spare the memory of TLS

            self._upload = BackgroundUpload(self._config, read_status)
            self._upload.start()

    def _make_writer(self, opening: Future[LogWriter], first: Callable[[], None]) -> None:
        settings = self._config.log
        try:
            first()
            try:
                writer = LogWriter(settings.path)
            except LogError:
                if not self._disk_is_full():
                    raise
                self._full_since = min(self._full_since, time.monotonic())
                now_ms, uploading = self._clock.cautious_now_ms(), bool(self._config.upload.url)
                with suppress(LogError, OSError):
                    free_room(
                        settings.path, settings, now_ms, uploading=uploading, full_since=self._full_since
                    )
                writer = LogWriter(settings.path)
            opening.set_result(writer)
        except Exception as error:  # the worker's edge: `_open` raises it in the frame loop
            opening.set_exception(error)

    def _disk_is_full(self) -> bool:
        folder = self._config.log.path.parent
        return folder.is_dir() and 0 <= shutil.disk_usage(folder).free < FULL_BYTES

    def _reopen(self, committer: Committer, damage: DamagedLogError | None) -> None:
        self._committer = None
        self._stop_upload()
        committer.stop()
        self._open(first=lambda: committer.writer.abandon(damage))

    def _retry_later(self, error: LogError) -> None:
        if str(error) != self.problem:
            logger.error("%s. Trying again.", error)
        self.problem = str(error)
        self._retry_at = time.monotonic() + RETRY_SECONDS

    def _stop_upload(self) -> None:
        if self._upload:
            self._upload.stop()
        self._upload = None
