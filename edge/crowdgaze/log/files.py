"""Which recordings a log holds: by their content, by their footage and by their time."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crowdgaze.log.database import next_revision, transaction
from crowdgaze.log.reader import LogReader
from crowdgaze.poses import Poses, Run, RunState

MARK_SECONDS = 2.0  # between the frames whose marks are stored
MARK_SLACK_MS = 300
LEAST_MARKS_FOUND = 0.6  # of those stored for the time that two files share
_MARKS_AT_A_TIME = 20_000


class FileRow(NamedTuple):
    """What each run over a file stores about it."""

    fingerprint: str
    path: bytes = b""
    end_ms: int = 0  # of the whole file, of which a run may hold a part
    file_ms: int = 0  # its length
    settings: str = "null"  # as JSON


@dataclass(frozen=True)
class LoggedFile:
    """One reading of a file. It is one run, or more if the view changed."""

    fingerprint: str
    path: Path
    start_ms: int
    end_ms: int
    settings: dict[str, Any] | None  # None in a log of format 1
    runs: list[Run]
    first_ms: int  # from here to `last_ms` it was logged. Other files may hold the rest
    last_ms: int

    @property
    def is_whole(self) -> bool:
        return self.runs[-1].state is RunState.FINISHED

    def __str__(self) -> str:
        return f"run {self.runs[0].id[:8]} ({self.runs[0].source})"


def marks_to_store(times: np.ndarray, marks: np.ndarray) -> list[tuple[int, int]]:
    """A few of a file's marks, each with its time in milliseconds."""
    usable = _distinct(marks)
    _, firsts = np.unique(times[usable] // MARK_SECONDS, return_index=True)
    chosen = np.append(usable[firsts], usable[-1:])
    return list(zip(marks[chosen].tolist(), np.rint(1000 * times[chosen]).astype(int).tolist(), strict=True))


def _distinct(marks: np.ndarray) -> np.ndarray:
    """The frames that can be told from every other."""
    values, places, counts = np.unique(marks, return_index=True, return_counts=True)
    return np.sort(places[(counts == 1) & (values != 0)])


class FileIndex:
    def __init__(self, log: LogReader) -> None:
        self._log = log

    def find(self, fingerprint: str) -> LoggedFile | None:
        rows = self._log.query(
            f"""SELECT number, {", ".join(FileRow._fields)} FROM run
            WHERE fingerprint = ? AND state != 'replaced' ORDER BY number""",
            fingerprint,
        )
        if not rows:
            return None
        row, runs = FileRow(*rows[0][1:]), [self._log.run_numbered(number) for number, *_ in rows]
        start_ms = row.end_ms - row.file_ms
        spans = [span for run in runs for span in self._log.spans(run=run.id)]
        logged = (spans[0].start_ms, spans[-1].end_ms) if spans else (start_ms, start_ms)
        path = Path(os.fsdecode(row.path or runs[0].source))
        return LoggedFile(fingerprint, path, start_ms, row.end_ms, json.loads(row.settings), runs, *logged)

    def alike(self, fingerprint: str) -> list[str]:
        """The fingerprints of the files that begin as this one does."""
        beginning = fingerprint.split(":")[0]
        sql = "SELECT DISTINCT fingerprint FROM run WHERE fingerprint BETWEEN ? AND ? LIMIT 20"
        return [row[0] for row in self._log.query(sql, f"{beginning}:", f"{beginning};")]

    def between(
        self, since_ms: float, until_ms: float, *, without: Collection[str] = (), whole: str | None = None
    ) -> Iterator[LoggedFile]:
        """Those that were logged for some of that time, newest first, less the fingerprints `without`."""
        rows = self._log.query(
            """SELECT fingerprint FROM run INDEXED BY run_end WHERE end_ms > ?1 AND end_ms - file_ms < ?2
            AND state != 'replaced' AND (?3 IS NULL OR ?3 IN (recording, id)) ORDER BY number DESC""",
            since_ms,
            until_ms,
            whole,
        )
        for (fingerprint,) in dict.fromkeys(rows):
            file = None if fingerprint in without else self.find(fingerprint)
            if file and file.last_ms > since_ms and file.first_ms < until_ms:
                yield file

    def poses(self, whole: str, since_ms: float, until_ms: float) -> Iterator[Poses]:
        """Of one recording, in order of time."""
        for file in sorted(self.between(since_ms, until_ms, whole=whole), key=lambda file: file.first_ms):
            for run in file.runs:
                if run.whole == whole:
                    yield from self._log.poses(int(since_ms), int(until_ms), run=run.id)

    def sketches(self, view: str) -> list[bytes]:
        return [row[0] for row in self._log.query("SELECT sketch FROM view WHERE id = ?", view)]

    def sharing_frames(self, times: np.ndarray, marks: np.ndarray) -> Iterator[tuple[LoggedFile, float]]:
        """The files that hold some of these very frames, each with the time that this gives to second 0."""
        usable = _distinct(marks)
        shifts: dict[tuple[int, str], list[float]] = defaultdict(list)
        for first in range(0, len(usable), _MARKS_AT_A_TIME):
            part = usable[first : first + _MARKS_AT_A_TIME]
            for number, fingerprint, ms, place in self._log.query(
                """SELECT number, fingerprint, ms, key FROM json_each(?) CROSS JOIN mark ON hash = value
                CROSS JOIN run ON number = mark.run WHERE state != 'replaced'""",
                json.dumps(marks[part].tolist()),
            ):
                shifts[number, fingerprint].append(ms - 1000 * times[part[place]])
        for (_, fingerprint), found in shifts.items():
            shift, file = sorted(found)[len(found) // 2], self.find(fingerprint)
            assert file
            # Two files can have a frame in common by chance, such as one of a still and empty scene.
            shared = times[usable] * 1000 + shift + file.start_ms
            shared = shared[(shared >= file.first_ms) & (shared < file.last_ms)] - file.start_ms
            expected = len(np.unique(shared // (1000 * MARK_SECONDS))) - 1
            if sum(abs(each - shift) < MARK_SLACK_MS for each in found) >= LEAST_MARKS_FOUND * expected:
                yield file, file.start_ms + shift

    def tracks_before(self, run: Run) -> int:
        sql = "SELECT last_track FROM span WHERE id < ? ORDER BY id DESC LIMIT 1"
        first = next(self._log.spans(run=run.id), None)
        return (self._log.query(sql, first.id if first else 0) or [(0,)])[0][0]

    def discard(self, file: LoggedFile) -> None:
        """Deletes its poses. Its runs stay, marked as replaced, so that a collector learns of it."""
        log = self._log
        with transaction(log.path, log.connection):
            revision = next_revision(log.connection)
            for span in [span for run in file.runs for span in log.spans(run=run.id)]:
                log.query("DELETE FROM pose WHERE seq >= ?1 AND seq < ?1 + ?2", span.first_seq, span.poses)
                log.query("UPDATE span SET expired = 1 WHERE id = ?", span.id)
            for run in file.runs:
                sql = "UPDATE run SET state = 'replaced', revision = ? WHERE fingerprint = ? AND id = ?"
                log.query(sql, revision, file.fingerprint, run.id)

    def join(self, ours: Run, others: list[Run], first_span: int, tracks: Mapping[int, int]) -> None:
        """Makes one recording of them all, and renumbers `tracks` in the spans from `first_span` on."""
        log, recording = self._log, others[0].whole
        with transaction(log.path, log.connection):
            revision = next_revision(log.connection)
            for run in (ours, *others):
                if run.recording != recording:
                    sql = "UPDATE run SET recording = ?1, revision = ?2 WHERE recording = ?3 OR id = ?3"
                    log.query(sql, recording, revision, run.whole)
            if tracks:
                log.query(
                    """UPDATE pose SET track = json_extract(?1, '$."' || track || '"')
                    WHERE seq >= (SELECT first_seq FROM span WHERE id = ?2)
                    AND track IN (SELECT CAST(key AS INT) FROM json_each(?1))""",
                    json.dumps(tracks),
                    first_span,
                )
                # Those that were uploaded meanwhile must go out again.
                log.query(
                    """UPDATE span SET revision = ?1, retimed = ?1
                    WHERE id >= ?2 AND first_seq <= (SELECT sent_through FROM upload)""",
                    revision,
                    first_span,
                )
