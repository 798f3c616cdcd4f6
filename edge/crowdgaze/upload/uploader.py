"""Sends what is waiting in a log, and records how far it came."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from crowdgaze.config import Config
from crowdgaze.log.database import explained
from crowdgaze.log.reader import LogReader
from crowdgaze.upload.delivery import Delivery, Outcome
from crowdgaze.upload.endpoint import Endpoint, Refused
from crowdgaze.upload.heartbeat import Heartbeat
from crowdgaze.upload.identity import device_id
from crowdgaze.upload.outbox import Line, signed, waiting_lines
from crowdgaze.upload.state import MOST_REJECTED, Cursor, UploadState

_RETRY_REJECTED_SECONDS = 3600
_LINES_BETWEEN_PAUSES = 8
_FEWEST_LINES_READ = 200  # each batch repeats a run's line, so a tiny one might never get past that


class Uploader:
    def __init__(self, config: Config, log_path: Path, *, in_service: bool = False) -> None:
        self._log_path = log_path
        self._zone = config.timezone
        self._device = device_id(config.upload)
        self._endpoint = Endpoint(config.upload)
        self._delivery = Delivery(self._post)
        self._heartbeat = Heartbeat(config, log_path, in_service=in_service)
        self._in_service = in_service
        self._retry_rejected_at = -math.inf
        self.objection: str | None = None
        self.acknowledged = 0  # requests

    def drain(self) -> Iterator[int]:
        """Sends batch after batch until none is left, and yields how many poses each one dealt with.

        Raises CrowdgazeError when the server takes no more. What it took until then stays sent.
        """
        with LogReader(self._log_path, writable=True) as log:
            log.query("PRAGMA cache_size = -64")  # each page is read once
            state = UploadState(log)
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
                        Line(self._heartbeat.line(state.summary(), backlog), reached, is_final=False)
                    )
                if backlog is not None or _has_news(lines):
                    outcome = self._delivery.deliver([line.text for line in lines])
                    self._record(state, cursor, lines, outcome)
                    if backlog is not None:
                        self._heartbeat.was_sent(backlog)
                    lines.clear()  # before the next batch is made
                    yield max(reached.seq - cursor.seq, 0)

    def _post(self, lines: Sequence[bytes]) -> None:
        self._endpoint.post(signed(line, self._device) for line in lines)
        self.acknowledged += 1

    def _next_batch(self, log: LogReader, state: UploadState, most: int) -> tuple[Cursor, list[Line]]:
        lines: list[Line] = []
        log.query("BEGIN")
        with explained(log.path), log.connection:
            cursor = state.cursor()
            for line in islice(waiting_lines(log, cursor, self._zone), most):
                lines.append(line)
                if self._in_service and len(lines) % _LINES_BETWEEN_PAUSES == 0:
                    # Else the camera loop would wait 5 ms for the GIL after each numpy or OpenCV call.
                    time.sleep(1e-6)
        return cursor, lines

    def _record(self, state: UploadState, cursor: Cursor, lines: list[Line], outcome: Outcome) -> None:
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


def _has_news(lines: list[Line]) -> bool:
    """With nobody in view there are just two, a run and its growing span, which can wait for a heartbeat."""
    return len(lines) > 2 or any(line.is_final for line in lines[-1:])
