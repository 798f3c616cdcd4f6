"""Keeps the service's log open through a full disk, damage and deletion."""

import logging
import shutil
import time
from typing import TYPE_CHECKING

from crowdgaze.config import Config
from crowdgaze.log.database import DamagedLogError, LogError, SwappedLogError
from crowdgaze.log.writer import LogWriter
from crowdgaze.service.committer import Committer
from crowdgaze.service.status import read_status
from crowdgaze.system.clock import Clock

if TYPE_CHECKING:
    from crowdgaze.upload.uploader import BackgroundUpload

RETRY_SECONDS = 2.0
FULL_BYTES = 2**20

logger = logging.getLogger(__name__)


class Storage:
    """`writer` is None while the disk is too full to open the log, and is a new one after a damaged log."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self.problem: str | None = None
        self._config, self._clock = config, clock
        self._committer: Committer | None = None
        self._upload: BackgroundUpload | None = None
        self._retry_at = 0.0
        self._open()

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

    def _open(self) -> None:
        path = self._config.log.path
        try:
            writer = LogWriter(path)
        except LogError:
            if not path.parent.is_dir() or not 0 <= shutil.disk_usage(path.parent).free < FULL_BYTES:
                raise
            return self._retry_later(LogError(f"the disk that holds {path} is full"))
        self._committer = Committer(self._config, writer, self._clock)
        if self._config.upload.url:
            from crowdgaze.upload.uploader import BackgroundUpload  # here, to spare the memory of TLS

            self._upload = BackgroundUpload(self._config, read_status)
            self._upload.start()

    def _reopen(self, committer: Committer, damage: DamagedLogError | None) -> None:
        self._committer = None
        self._stop_upload()
        committer.stop()
        committer.writer.abandon(damage)
        self._open()

    def _retry_later(self, error: LogError) -> None:
        if str(error) != self.problem:
            logger.error("%s. Trying again.", error)
        self.problem = str(error)
        self._retry_at = time.monotonic() + RETRY_SECONDS

    def _stop_upload(self) -> None:
        if self._upload:
            self._upload.stop()
        self._upload = None
