"""Looks after the service's log: commits, the clock, retention, the uploader, and what to do on a fault."""

import logging
import shutil
import time
from typing import TYPE_CHECKING

from crowdgaze.config import Config
from crowdgaze.log.database import DamagedLogError, LogError
from crowdgaze.log.retention import DAY_MS, Retention, size_limit
from crowdgaze.log.scrub import Scrub
from crowdgaze.log.writer import COMMIT_SECONDS, LogWriter
from crowdgaze.service.clock import Clock
from crowdgaze.times import format_time, now_ms

if TYPE_CHECKING:
    from crowdgaze.upload.background import BackgroundUpload

IDLE_COMMIT_SECONDS = 15.0  # with no poses to lose, spare the card
AGE_CHECK_SECONDS = 60.0
RETRY_SECONDS = 2.0
FULL_BYTES = 2**20

logger = logging.getLogger(__name__)


class Keeper:
    """`writer` is None while the disk is too full to open the log, and is a new one after a damaged log."""

    def __init__(self, config: Config) -> None:
        self.clock = Clock()
        self.writer: LogWriter | None = None
        self.problem: str | None = None
        self._config = config
        self._upload: BackgroundUpload | None = None
        self._uploading = "upload" in config.root and bool(config.upload.url)
        self._committed_at = self._retry_at = self._age_check_at = 0.0
        self._trimming = False
        self._open()

    def follow_clock(self) -> None:
        clock, was_verified, old_boot_ms = self.clock, self.clock.verified, self.clock.boot_ms
        if not clock.check() or self.writer is None:
            return
        if clock.boot_ms != old_boot_ms:
            seconds = (clock.boot_ms - old_boot_ms) / 1000
            logger.info(
                "The clock stepped by %+.1f s, to %s", seconds, format_time(now_ms(), self._config.timezone)
            )
        if was_verified:
            self._trusted_through = self.writer.last_span
        self.writer.set_clock(clock.boot_ms, clock.synced)
        self._correction_due = clock.synced

    def tend(self, *, commit_now: bool = False) -> None:
        """Does whatever is due. Call it on each turn of the frame loop."""
        now = time.monotonic()
        if now < self._retry_at:
            return
        if self.writer is None:
            return self._open()
        patience = COMMIT_SECONDS if self.writer.waiting or self._trimming else IDLE_COMMIT_SECONDS
        if not (commit_now or self._correction_due or self.problem) and now - self._committed_at < patience:
            return
        self._committed_at = now
        try:
            if self.writer.was_swapped():
                logger.warning("%s was deleted or replaced: opening it anew", self.writer.path)
                return self._start_afresh(None)
            self._store(self.writer)
            self._trim(now)
            self._scrub.step()
        except DamagedLogError as damage:
            return self._start_afresh(damage)
        except LogError as error:
            return self._wait_out(error)
        if self.problem:
            logger.info("Logging has resumed")
            self.problem = None

    def close(self) -> None:
        self._stop_upload()
        if self.writer:
            with self.writer:
                self._store(self.writer)

    def _store(self, writer: LogWriter) -> None:
        writer.commit()
        if self._correction_due:
            writer.correct_times(self.clock.boot, self.clock.boot_ms, self._trusted_through)
            self._correction_due = False

    def _trim(self, now: float) -> None:
        settings = self._config.log
        self._trimming = self._retention.keep_within(size_limit(settings.path, settings.disk_share))
        if settings.max_age_days and now >= self._age_check_at:
            age_ms = round(settings.max_age_days * DAY_MS)
            if self._retention.expire_older(age_ms, self.clock.cautious_now_ms()):
                self._trimming = True
            else:
                self._age_check_at = now + min(AGE_CHECK_SECONDS, age_ms / 1000)

    def _open(self) -> None:
        path = self._config.log.path
        try:
            writer = LogWriter(path)
        except LogError:
            if not path.parent.is_dir() or not 0 <= shutil.disk_usage(path.parent).free < FULL_BYTES:
                raise
            return self._wait_out(LogError(f"the disk that holds {path} is full"))
        self.writer = writer
        if earlier := writer.clock_last_seen(self.clock.boot):
            self.clock.resume(*earlier)
        # Spans after this one are retimed if the clock steps, since no time server has vouched for them.
        self._trusted_through = writer.last_span
        self._correction_due = self.clock.synced
        self._retention = Retention(writer.reader, uploading=self._uploading)
        self._scrub = Scrub(writer.reader)
        if self._uploading:
            from crowdgaze.upload.background import BackgroundUpload

            self._upload = BackgroundUpload(self._config, path)
            self._upload.start()

    def _start_afresh(self, damage: DamagedLogError | None) -> None:
        assert self.writer
        self._stop_upload()
        writer, self.writer = self.writer, None
        writer.abandon(damage)
        self._open()

    def _wait_out(self, error: LogError) -> None:
        if str(error) != self.problem:
            logger.error("%s. Trying again.", error)
        self.problem = str(error)
        self._retry_at = time.monotonic() + RETRY_SECONDS

    def _stop_upload(self) -> None:
        if self._upload:
            self._upload.stop()
        self._upload = None
