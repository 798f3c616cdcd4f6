"""Keeps a log's times true when the clock is set or steps."""

import logging
from datetime import tzinfo
from typing import NamedTuple

from crowdgaze.log.writer import LogWriter
from crowdgaze.system.clock import Clock
from crowdgaze.times import format_time, now_ms

logger = logging.getLogger(__name__)


class Correction(NamedTuple):
    """The arguments of `LogWriter.correct_times`."""

    boot: str
    boot_ms: int
    after_span: int


class Retimer:
    """`due` is the correction that the stored spans still need, if any."""

    def __init__(self, clock: Clock, writer: LogWriter, zone: tzinfo | None) -> None:
        self._clock, self._writer, self._zone = clock, writer, zone
        if earlier := writer.clock_last_seen(clock.boot):
            clock.resume(*earlier)
        # Spans after this one move if the clock steps, since no time server has vouched for them.
        self._trusted_through = writer.last_span
        self.due = self._correction()

    def follow_clock(self) -> None:
        clock, was_verified, old_boot_ms = self._clock, self._clock.verified, self._clock.boot_ms
        if not clock.check():
            return
        if clock.boot_ms != old_boot_ms:
            seconds = (clock.boot_ms - old_boot_ms) / 1000
            logger.info("The clock stepped by %+.1f s, to %s", seconds, format_time(now_ms(), self._zone))
        if was_verified:
            self._trusted_through = self._writer.last_span
        self._writer.set_clock(clock.boot_ms, clock.synced)
        self.due = self._correction()

    def _correction(self) -> Correction | None:
        clock = self._clock
        return Correction(clock.boot, clock.boot_ms, self._trusted_through) if clock.synced else None
