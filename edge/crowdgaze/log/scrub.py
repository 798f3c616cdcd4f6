"""Finds damage in a log that is too large to check at the start."""

import time

from crowdgaze.log.reader import LogReader

STEP_POSES = 5000
REST_SECONDS = 7 * 86_400


class Scrub:
    """Reads the poses a little at a time, once a week. The newest come first: damage there blocks uploads."""

    def __init__(self, log: LogReader) -> None:
        self._log = log
        self._before = 0
        self._due = time.monotonic()

    def step(self) -> None:
        """Raises DamagedLogError."""
        if not self._before and time.monotonic() >= self._due:
            self._before, self._due = self._log.last_seq() + 1, time.monotonic() + REST_SECONDS
        if self._before:
            sql = "SELECT seq, gaze FROM pose WHERE seq < ? ORDER BY seq DESC LIMIT ?"
            rows = self._log.query(f"SELECT min(seq), max(gaze) FROM ({sql})", self._before, STEP_POSES)
            self._before = rows[0][0] or 0
