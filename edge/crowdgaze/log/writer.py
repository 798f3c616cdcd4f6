"""Writes a log. Poses gather in memory, and `commit` stores them together."""

import logging
import os
import sqlite3
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Heads, Sighting
from crowdgaze.log import database
from crowdgaze.log.database import DamagedLogError, LogError, next_revision, transaction
from crowdgaze.log.files import FileRow
from crowdgaze.log.pending import Changes, OpenRun, pose_rows
from crowdgaze.log.reader import LogReader
from crowdgaze.log.salvage import salvage
from crowdgaze.poses import Run, RunState, Span

COMMIT_SECONDS = 0.8  # with the pipeline's delay of up to 0.8 s, a crash loses under 2 s
SPAN_MS = 300_000
SPAN_POSES = 10_000
MAX_WAITING = 20_000  # poses and spans kept in memory while the disk refuses them or is slow
CHECKED_BYTES = 16 * 2**20  # a larger log would delay the start; the service scrubs it as it runs
VIEWS_REMEMBERED = 200
NOBODY = Heads.empty()
TABLES = {"run", "span", "pose", "log", "upload", "rejected"}

logger = logging.getLogger(__name__)


class LogWriter:
    """The log's only writer: `begin_run`, `add` each frame, `commit` now and then, and `end_run`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if not database.is_vacant(path):
                with suppress(DamagedLogError):  # refuse a stranger's file before leaving a lock beside it
                    LogReader(path).close()
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = database.lock(path)
        except OSError as error:
            raise LogError(f"cannot write the log {path}: {error.strerror}") from None
        try:
            try:
                self._open()
            except DamagedLogError as damage:
                self._set_aside(damage)
                self._open()
        except BaseException:
            self._release()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> None:
        if database.is_vacant(self.path):
            database.create(self.path)
        self.reader = LogReader(self.path, writable=True)
        status = self.path.stat()
        self._inode = status.st_ino
        query = self.reader.query
        if status.st_size <= CHECKED_BYTES and query("PRAGMA quick_check(1)") != [("ok",)]:
            raise DamagedLogError(f"the log {self.path} is damaged")
        if lost := TABLES - {name for (name,) in query("SELECT name FROM sqlite_master")}:
            raise DamagedLogError(f"the log {self.path} is damaged (it has no table {min(lost)})")
        if query("PRAGMA journal_mode") != [("wal",)]:
            # The change is to the header alone. A journal for it, left by a crash, would shut readers out.
            query("PRAGMA journal_mode = MEMORY")
            query("PRAGMA journal_mode = WAL")
        query("PRAGMA secure_delete = ON")  # expired poses must not linger in free pages
        query(f"PRAGMA journal_size_limit = {2**21}")
        query("PRAGMA wal_autocheckpoint = 1000")
        self.reader.upgrade()
        sql = f"SELECT id, sketch FROM view ORDER BY number DESC LIMIT {VIEWS_REMEMBERED}"
        self.views: deque[tuple[str, bytes]] = deque(reversed(query(sql)), VIEWS_REMEMBERED)
        # Spans and runs are never deleted, so the newest of each knows every id that was given.
        newest = query("SELECT id, first_seq + poses - 1, last_track FROM span ORDER BY id DESC LIMIT 1")
        ids: tuple[int, int, int] = newest[0] if newest else (0, 0, 0)
        self.last_span, self._last_seq, self.last_track = ids
        self._last_run = query("SELECT coalesce(max(number), 0) FROM run")[0][0]
        self._run: OpenRun | None = None
        self._span: Span | None = None
        self._changes, self._sealed = Changes(), Changes()
        self._stored_seq = self._sealed_seq = self._last_seq
        self.written = self.tracks = 0
        self.lost_frames = 0  # those that came while too much was waiting for the disk

    @property
    def run(self) -> Run | None:
        return self._run.run if self._run else None

    @property
    def waiting(self) -> int:
        """Poses not yet committed."""
        return self._last_seq - self._stored_seq

    def was_swapped(self) -> bool:
        """Whether the file has been deleted or replaced since it was opened."""
        try:
            return self.path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    def begin_run(
        self,
        source: str,
        size: tuple[int, int],
        start_ms: int,
        *,
        model: str = "",
        live: bool = False,
        every_frame: bool = False,
        synced: bool = True,
        view: str = "",
        recording: str = "",
        track_base: int | None = None,
        file: FileRow | None = None,
        marks: Iterable[tuple[int, int]] = (),
        boot: str | None = None,
        uptime_ms: int | None = None,
    ) -> Run:
        """`size` is width and height. `start_ms` and `uptime_ms` are the clocks at `Sighting.seconds` 0.

        `track_base` is added to each track's number. By default that makes them all new.
        """
        self.pause()
        self._last_run += 1
        source = source.encode(errors="replace").decode()  # a file's name need not be UTF-8
        run = Run(
            os.urandom(8).hex(), source, live, *size, model, every_frame, view=view, recording=recording
        )
        base = self.last_track if track_base is None else track_base
        self._run = OpenRun(self._last_run, run, file, boot, uptime_ms, base, start_ms, synced)
        self._changes.marks += [(mark, self._last_run, ms) for mark, ms in marks]
        self._changes.runs[self._last_run] = self._run
        return run

    def set_view(self, view: str) -> None:
        if self._run and self._run.run.view != view:
            self._run.run = replace(self._run.run, view=view)
            self._changes.runs[self._run.number] = self._run

    def add_sketch(self, view: str, sketch: bytes) -> None:
        """Stores another appearance of that view, such as by night."""
        self.views.append((view, sketch))
        self._changes.views.append((view, sketch))

    def time_ms(self, seconds: float) -> int:
        """The date of that moment in the run."""
        return (self._run.start_ms if self._run else 0) + round(seconds * 1000)

    def add(self, sighting: Sighting, blind: str = "") -> Heads:
        """Takes one frame, with or without heads. Gives those that it logs, under the log's track numbers."""
        run = self._run
        assert run is not None
        if self._sealed and self.waiting + len(self._sealed.spans) + len(self._changes.spans) > MAX_WAITING:
            self.pause()
            self.lost_frames += 1
            return NOBODY
        elapsed_ms = round(sighting.seconds * 1000)
        span = self._span_for(run, sighting.index, elapsed_ms, blind)
        span.frames += 1
        span.length_ms = elapsed_ms - span.elapsed_ms
        heads = sighting.heads
        if blind or not len(heads):
            return NOBODY
        heads = replace(heads, track=heads.track + run.track_base)
        due = run.due(heads, elapsed_ms)
        if len(due):
            self._changes.poses.append(
                pose_rows(due, self._last_seq + 1, span.length_ms, sighting.index - span.first_frame)
            )
            span.poses += len(due)
            self._last_seq += len(due)
            span.last_track = max(self.last_track, int(due.track.max()))
            self.tracks += span.last_track - self.last_track
            self.last_track = span.last_track
        return due

    def pause(self, seconds: float | None = None) -> None:
        """The camera stopped watching: at `seconds` into the run, or with the last frame."""
        if self._run and self._span and seconds is not None:
            self._span.length_ms = max(self._span.length_ms, round(seconds * 1000) - self._span.elapsed_ms)
            self._changes.spans[self._span.id] = self._run.number, self._span
        self._span = None

    def set_clock(self, boot_ms: int, synced: bool) -> None:
        """The clock has stepped or been set. Later frames are timed as if this boot began at `boot_ms`."""
        if self._run:
            self._run.start_ms, self._run.synced = boot_ms + (self._run.uptime_ms or 0), synced

    def clock_last_seen(self, boot: str) -> tuple[int, bool] | None:
        """If the newest span is of that boot: when it took the boot to have begun, and if it was synced."""
        rows = self.reader.query(
            """SELECT start_ms - elapsed_ms - uptime_ms, synced FROM span JOIN run ON run.number = span.run
            WHERE span.id = ? AND boot = ?""",
            self.last_span,
            boot,
        )
        return (rows[0][0], bool(rows[0][1])) if rows else None

    def correct_times(self, boot: str, boot_ms: int, after_span: int) -> None:
        """That boot began at `boot_ms`: retimes its stored spans that are unsynced or after `after_span`."""
        connection = self.reader.connection
        with transaction(self.path, connection):
            connection.execute(
                """UPDATE span SET start_ms = ?1 + uptime_ms + elapsed_ms, synced = 1, revision = ?2,
                retimed = ?2 FROM run WHERE run.number = span.run AND boot = ?3
                AND (NOT synced OR (span.id > ?4 AND start_ms != ?1 + uptime_ms + elapsed_ms))""",
                (boot_ms, next_revision(connection), boot, after_span),
            )

    def end_run(self, state: RunState = RunState.FINISHED, seconds: float | None = None) -> None:
        self.pause(seconds)
        if self._run:
            self._run.run = replace(self._run.run, state=state)
            self._changes.runs[self._run.number] = self._run
        self._run = None

    def commit(self) -> None:
        """Raises LogError if the disk refuses. What was waiting then waits for the next commit."""
        self.seal()
        self.store()

    def seal(self) -> None:
        """The first half of a commit, which touches no disk: sets aside all that was added, for `store`."""
        self._sealed.absorb(self._changes)
        self._changes, self._sealed_seq = Changes(), self._last_seq

    def store(self) -> None:
        """The second half. It may run in another thread while frames are added, but not during `seal`."""
        if not self._sealed:
            return
        connection = self.reader.connection
        with transaction(self.path, connection):
            try:
                self._sealed.store(connection, next_revision(connection))
            except sqlite3.IntegrityError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY:
                    raise
                raise DamagedLogError(f"the log {self.path} is damaged (its tables disagree)") from None
        self.written += self._sealed_seq - self._stored_seq
        self._sealed, self._stored_seq = Changes(), self._sealed_seq

    def close(self) -> None:
        if self._lock < 0:
            return
        try:
            self.commit()
            # Only outside WAL mode can a user who may not write to the folder read a log that nobody has
            # open. The change fails while a reader has it open, and then the -wal file stays for them.
            with suppress(CrowdgazeError):
                self.reader.query("PRAGMA busy_timeout = 200")
                self.reader.query("PRAGMA journal_mode = MEMORY")
        finally:
            self._release()

    def abandon(self, damage: DamagedLogError | None = None) -> None:
        """Closes a log that was found damaged, or was swapped, so that a new writer can go on."""
        try:
            if damage:
                self._set_aside(damage)
            else:
                database.remove_sqlite_sidecars(self.path)
        finally:
            self._release()

    def _set_aside(self, damage: DamagedLogError) -> None:
        """Its place is taken by a new log, which has all that could be read of it."""
        with database.creating(self.path) as new:
            with new:
                saved = salvage(self.path, new)
            # Renaming before closing keeps SQLite from deleting the -wal file.
            aside = database.set_aside(self.path)
            if hasattr(self, "reader"):
                self.reader.close()
        logger.warning(
            f"{damage}: it is kept as {aside}, and a new log has the {saved:,} poses that could be read"
        )

    def _release(self) -> None:
        if hasattr(self, "reader"):
            self.reader.close()
        os.close(self._lock)
        self._lock = -1

    def _span_for(self, run: OpenRun, index: int, elapsed_ms: int, blind: str) -> Span:
        span = self._span
        if span and span.blind != blind:
            self.pause(elapsed_ms / 1000)
        elif span and elapsed_ms > span.elapsed_ms + span.length_ms:
            same_clock = (span.start_ms - span.elapsed_ms, span.synced) == (run.start_ms, run.synced)
            if elapsed_ms - span.elapsed_ms >= SPAN_MS or span.poses >= SPAN_POSES or not same_clock:
                self.pause(elapsed_ms / 1000)
        if self._span is None:
            self.last_span += 1
            self._span = Span(
                self.last_span,
                run.run.id,
                run.start_ms + elapsed_ms,
                elapsed_ms,
                first_seq=self._last_seq + 1,
                synced=run.synced,
                first_frame=index,
                last_track=self.last_track,
                blind=blind,
            )
        self._changes.spans[self._span.id] = run.number, self._span
        return self._span
