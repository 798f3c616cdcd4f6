"""Sends what is waiting in a log and records how far it came: once, or from a thread of the service."""

import logging
import math
import random
import threading
import time
from collections.abc import Iterator, Sequence
from itertools import islice

from crowdgaze.config import Config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.database import explained
from crowdgaze.log.reader import LogReader
from crowdgaze.protocol import LogName, signed
from crowdgaze.system.identity import hardware_id
from crowdgaze.upload.delivery import Delivery, Outcome, back_off
from crowdgaze.upload.endpoint import Endpoint, Refused, Unavailable
from crowdgaze.upload.outbox import Heartbeat, Outgoing, StatusReader, first_run, waiting_lines
from crowdgaze.upload.state import MOST_REJECTED, Cursor, UploadState

_RETRY_REJECTED_SECONDS = 3600
_LINES_BETWEEN_PAUSES = 8
_FEWEST_LINES_READ = 200  # each batch repeats a run's line, so a tiny one might never get past that

LONGEST_BACK_OFF = 600.0
_CPU_SHARE = 0.2  # of one core, while a backlog drains
_STOP_SECONDS = 0.9

logger = logging.getLogger(__name__)


class Uploader:
    def __init__(
        self, config: Config, read_status: StatusReader, *, in_service: bool = False, takes_over: bool = False
    ) -> None:
        self._log_path = config.log.path
        self._log_name = LogName.of(self._log_path, "", takes_over=takes_over)
        self._zone = config.timezone
        self._device = config.upload.device or hardware_id()
        self._endpoint = Endpoint(config.upload, config.folder)
        self._delivery = Delivery(self._post)
        self._heartbeat = Heartbeat(config, read_status, in_service=in_service)
        self._in_service = in_service
        self._retry_rejected_at = -math.inf
        self.objection: str | None = None
        self.acknowledged = 0  # requests
        self.erased = 0  # poses that the collector left out

    def drain(self) -> Iterator[int]:
        """Sends batch after batch until none is left, and yields how many poses each one dealt with.

        Raises CrowdgazeError when the server takes no more. What it took until then stays sent.
        """
        with LogReader(self._log_path, writable=True) as log:
            log.query("PRAGMA cache_size = -64")  # each page is read once
            state = UploadState(log)
            self._log_name = self._log_name._replace(first_run=first_run(log))
            if time.monotonic() >= self._retry_rejected_at:
                self._retry_rejected_at = time.monotonic() + _RETRY_REJECTED_SECONDS
                self.objection = None
                while self._resend_rejected(state):
                    yield 0
            has_more = True
            while has_more:
                most = max(self._delivery.batch_lines, _FEWEST_LINES_READ)
                cursor, lines = self._next_batch(log, state, most)
                has_more = len(lines) == most
                reached = lines[-1].cursor if lines else cursor
                backlog = None
                if self._heartbeat.is_due(caught_up=not has_more):
                    if not state.rejected_count():
                        self.objection = None
                    backlog = log.count(reached.seq) if has_more else 0
                    lines.append(
                        Outgoing(self._heartbeat.line(state.summary(), backlog), reached, is_final=False)
                    )
                if backlog is not None or _has_news(lines):
                    outcome = self._delivery.deliver([line.text for line in lines])
                    self._record(state, cursor, lines, outcome)
                    if backlog is not None:
                        self._heartbeat.was_sent(backlog)
                    lines.clear()  # before the next batch is made
                    yield max(reached.seq - cursor.seq, 0)

    def _post(self, lines: Sequence[bytes]) -> None:
        self.erased += self._endpoint.post((signed(line, self._device) for line in lines), self._log_name)
        self.acknowledged += 1

    def _next_batch(self, log: LogReader, state: UploadState, most: int) -> tuple[Cursor, list[Outgoing]]:
        lines: list[Outgoing] = []
        log.query("BEGIN")
        with explained(log.path), log.connection:
            cursor = state.cursor()
            for line in islice(waiting_lines(log, cursor, self._zone), most):
                lines.append(line)
                if self._in_service and len(lines) % _LINES_BETWEEN_PAUSES == 0:
                    # Else the camera loop would wait 5 ms for the GIL after each numpy or OpenCV call.
                    time.sleep(1e-6)
        return cursor, lines

    def _record(self, state: UploadState, cursor: Cursor, lines: list[Outgoing], outcome: Outcome) -> None:
        rejected = [lines[index].text for index in outcome.rejected if lines[index].is_final]
        if rejected and state.rejected_count() + len(rejected) > MOST_REJECTED:
            outcome.failure = Refused(
                f"{outcome.objection}, and has rejected {MOST_REJECTED:,} lines already"
            )
        elif outcome.settled and (rejected or lines[outcome.settled - 1].cursor != cursor):
            state.advance(cursor, lines[outcome.settled - 1].cursor, rejected)
        self._conclude(state, outcome)

    def _resend_rejected(self, state: UploadState) -> bool:
        """Whether the server has changed its mind about any."""
        lines = state.some_rejected(self._delivery.batch_lines)
        if not lines:
            return False
        outcome = self._delivery.deliver(lines)
        accepted = set(lines[: outcome.settled]) - {lines[index] for index in outcome.rejected}
        if accepted:
            state.forget_rejected(accepted)
        if isinstance(outcome.failure, Refused):  # which must not keep new lines from their turn
            outcome.objection, outcome.failure = outcome.failure, None
        self._conclude(state, outcome)
        return bool(accepted)

    def _conclude(self, state: UploadState, outcome: Outcome) -> None:
        if outcome.objection:
            self.objection = f"the server rejected some lines, which are kept: {outcome.objection}"
        problem = str(outcome.failure) if outcome.failure else self.objection
        state.note(problem, acknowledged=outcome.settled > len(outcome.rejected))
        if outcome.failure:
            self._retry_rejected_at = -math.inf
            raise outcome.failure


def _has_news(lines: list[Outgoing]) -> bool:
    """With nobody in view there are just two, a run and its growing span, which can wait for a heartbeat."""
    return len(lines) > 2 or any(line.is_final for line in lines[-1:])


class BackgroundUpload:
    def __init__(self, config: Config, read_status: StatusReader) -> None:
        self._interval = config.upload.interval
        self._uploader = Uploader(config, read_status, in_service=True)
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
