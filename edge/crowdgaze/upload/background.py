"""Uploads from a thread of the service, without getting in the camera loop's way."""

import logging
import random
import threading
import time
from pathlib import Path

from crowdgaze.config import Config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.upload.delivery import back_off
from crowdgaze.upload.endpoint import Unavailable
from crowdgaze.upload.uploader import Uploader

LONGEST_BACK_OFF = 600.0
_CPU_SHARE = 0.2  # of one core, while a backlog drains
_STOP_SECONDS = 0.9

logger = logging.getLogger(__name__)


class BackgroundUpload:
    def __init__(self, config: Config, log_path: Path) -> None:
        self._interval = config.upload.interval
        self._uploader = Uploader(config, log_path, in_service=True)
        self._stopping = threading.Event()
        self._abandoned = threading.Event()
        self._thread = threading.Thread(target=self._work, name="upload", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Allows a moment for the last poses. Whatever is left goes out after the next start."""
        self._stopping.set()
        self._thread.join(_STOP_SECONDS)
        self._abandoned.set()

    def _work(self) -> None:
        failures, last_problem = 0, None
        while True:
            is_last_round, acknowledged = self._stopping.is_set(), self._uploader.acknowledged
            try:
                self._drain()
            except Exception as error:  # the camera goes on whatever happens here, and so must uploads
                problem = error if isinstance(error, CrowdgazeError) else CrowdgazeError(repr(error))
                if str(problem) != last_problem:
                    logger.warning("upload: %s", problem)
                if isinstance(problem, Unavailable) and self._uploader.acknowledged > acknowledged:
                    failures = 0  # a flaky link that gets somewhere is not an outage
                failures, last_problem = failures + 1, str(problem)
                if self._stopping.wait(back_off(failures, problem, min(self._interval, 2), LONGEST_BACK_OFF)):
                    return
                continue
            if failures:
                logger.info("upload: working again")
            failures, last_problem = 0, None
            if is_last_round:
                return
            self._stopping.wait(self._interval * random.uniform(0.8, 1.0))

    def _drain(self) -> None:
        spent = time.thread_time()
        for _ in self._uploader.drain():
            self._stopping.wait((time.thread_time() - spent) * (1 / _CPU_SHARE - 1))
            if self._abandoned.is_set():
                return
            spent = time.thread_time()
