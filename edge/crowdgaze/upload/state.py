"""How far uploading has come. It is kept in the log, so a restored copy brings its own place with it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from crowdgaze.log.database import transaction
from crowdgaze.log.reader import LogReader
from crowdgaze.times import format_time, now_ms

MOST_REJECTED = 10_000


class Cursor(NamedTuple):
    seq: int = 0  # every pose up to this one is dealt with
    span: int = 0  # as is every span before this one
    span_revision: int = 0  # the version of that span which the server has
    revision: int = 0  # changes to earlier runs and spans are dealt with up to this revision of the log


class UploadState:
    def __init__(self, log: LogReader) -> None:
        self._log = log

    def cursor(self) -> Cursor:
        seq, state = self._read()
        return Cursor(seq, **state.get("cursor", {}))

    def advance(self, old: Cursor, new: Cursor, rejected: Iterable[bytes] = ()) -> None:
        """Does nothing if another process has moved the cursor: at worst, lines are then sent twice."""
        with transaction(self._log.path, self._log.connection):
            if self.cursor() == old:
                for line in rejected:
                    self._log.query("INSERT OR IGNORE INTO rejected VALUES (?)", line)
                place = new._asdict()
                self._log.query("UPDATE upload SET sent_through = ?", place.pop("seq"))
                self._update(cursor=place)

    def note(self, problem: str | None, *, acknowledged: bool) -> None:
        """Writes only what is news, to spare the card."""
        state = self._read()[1]
        changes: dict[str, Any] = {} if state.get("problem") == problem else {"problem": problem}
        if acknowledged and abs(now_ms() - state.get("last_success_ms", 0)) > 60_000:
            changes["last_success_ms"] = now_ms()
        if changes:
            with transaction(self._log.path, self._log.connection):
                self._update(**changes)

    def rejected_count(self) -> int:
        return self._log.query("SELECT count(*) FROM rejected")[0][0]

    def some_rejected(self, most: int) -> list[bytes]:
        """In random order, so that lines which are always refused cannot shut out the others."""
        return [
            row[0] for row in self._log.query("SELECT line FROM rejected ORDER BY random() LIMIT ?", most)
        ]

    def forget_rejected(self, lines: Iterable[bytes]) -> None:
        with transaction(self._log.path, self._log.connection):
            for line in lines:
                self._log.query("DELETE FROM rejected WHERE line = ?", line)

    def summary(self) -> dict[str, Any]:
        seq, state = self._read()
        last_success = state.get("last_success_ms")
        return {
            "waiting": self._log.count(seq),
            "rejected": self.rejected_count(),
            "forced_out": self._log.query("SELECT forced_out FROM upload")[0][0],
            "unreadable": state.get("unreadable", 0),
            "last_success": last_success and format_time(last_success),
            "problem": state.get("problem"),
        }

    def _read(self) -> tuple[int, dict[str, Any]]:
        seq, state = self._log.query("SELECT sent_through, state FROM upload")[0]
        return seq, json.loads(state)

    def _update(self, **changes: object) -> None:
        self._log.query("UPDATE upload SET state = ?", json.dumps(self._read()[1] | changes))


def upload_status(log_path: Path) -> dict[str, Any]:
    """For `status` and `doctor`."""
    with LogReader(log_path) as log:
        return UploadState(log).summary()
