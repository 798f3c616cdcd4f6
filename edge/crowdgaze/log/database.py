"""The log on disk: its format, its files and lock, and what SQLite's failures mean for it."""

import fcntl
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from crowdgaze.errors import CrowdgazeError
from crowdgaze.system.resources import sync_folder

FORMAT_VERSION = 2
APPLICATION_ID = b"CrGz"

# A pose's row has no run, date or index: the span that holds its seq gives all three. Positions are in
# tenths of a pixel. `gaze` packs both angles, in tenths of a degree, and the confidence, in hundredths.
FIRST_SCHEMA = """
CREATE TABLE run (number INTEGER PRIMARY KEY, id TEXT, source TEXT, live INT, width INT, height INT,
 model TEXT, every_frame INT, state TEXT, revision INT, fingerprint TEXT, boot TEXT, uptime_ms INT);
CREATE TABLE span (id INTEGER PRIMARY KEY, run INT, start_ms INT, elapsed_ms INT, length_ms INT, frames INT,
 first_seq INT, poses INT, synced INT, expired INT, revision INT, retimed INT, first_frame INT,
 last_track INT);
CREATE INDEX retimed ON span (retimed) WHERE retimed > 0;
CREATE TABLE pose (seq INTEGER PRIMARY KEY, ms INT, frame INT, track INT, x INT, y INT, size INT, gaze INT);
CREATE TABLE log (revision INT);
INSERT INTO log VALUES (0);
CREATE TABLE upload (sent_through INT, forced_out INT, state TEXT);
INSERT INTO upload VALUES (0, 0, '{}');
CREATE TABLE rejected (line BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE VIEW poses AS SELECT
 strftime('%Y-%m-%dT%H:%M:%fZ', (start_ms + ms) / 1000.0, 'unixepoch') AS time, run.id AS run,
 first_frame + frame AS frame, track, x / 10.0 AS x, y / 10.0 AS y, size / 10.0 AS size,
 (gaze >> 19) / 10.0 AS frame_angle, (gaze >> 7 & 4095) / 10.0 AS angle, (gaze & 127) / 100.0 AS confidence,
 seq, synced
 FROM run JOIN span ON span.run = run.number
 CROSS JOIN pose ON seq >= first_seq AND seq < first_seq + span.poses;
"""
DATE_FILES = """UPDATE run SET end_ms = ends, file_ms = length FROM (
 SELECT run, max(start_ms + length_ms) AS ends, max(elapsed_ms + length_ms) AS length FROM span GROUP BY run
) AS spans WHERE spans.run = number AND fingerprint NOT NULL AND end_ms IS NULL"""
# Format 2 only adds to format 1. It is one transaction, so a log is never left between the two.
UPGRADE = f"""BEGIN IMMEDIATE;
ALTER TABLE run ADD view TEXT DEFAULT '';
ALTER TABLE run ADD recording TEXT DEFAULT '';
ALTER TABLE run ADD path BLOB DEFAULT x'';
ALTER TABLE run ADD end_ms INT;
ALTER TABLE run ADD file_ms INT DEFAULT 0;
ALTER TABLE run ADD settings TEXT DEFAULT 'null';
ALTER TABLE span ADD blind TEXT DEFAULT '';
UPDATE run SET end_ms = 0 WHERE fingerprint NOT NULL AND number NOT IN (SELECT run FROM span);
{DATE_FILES};
CREATE INDEX run_fingerprint ON run (fingerprint);
CREATE INDEX run_end ON run (end_ms);
CREATE TABLE mark (hash INTEGER PRIMARY KEY, run INT, ms INT);
CREATE TABLE view (number INTEGER PRIMARY KEY, id TEXT, sketch BLOB);
PRAGMA user_version = 2;
COMMIT;"""

SQLITE_SIDECARS = ("wal", "shm", "journal")
FILE_MODE = 0o640


class LogError(CrowdgazeError):
    """The log cannot be used just now: the disk is full, say."""


class DamagedLogError(LogError):
    pass


class DiskFullError(LogError):
    pass


class SwappedLogError(LogError):
    """The file was deleted or replaced while it was being written."""


def sidecar(path: Path, suffix: str) -> Path:
    real = path.resolve()
    return real.with_name(f"{real.name}-{suffix}")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns SQLite's errors into ones that name the log and the cause."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0)
        garbled = str(error).startswith("Could not decode")  # text that is not UTF-8
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or garbled:
            raise DamagedLogError(f"the log {path} is damaged ({error})") from None
        if code == sqlite3.SQLITE_FULL:
            raise DiskFullError(f"the disk that holds {path} is full") from None
        raise LogError(f"cannot use the log {path}: {error}") from None


def connect(path: Path, mode: str, *, alone: bool = False) -> sqlite3.Connection:
    """Opens a log in SQLite's `ro` or `rw` mode. Any other file is refused, and left as it is.

    `alone` shuts out every other connection, and so needs no room on the disk.
    """
    try:
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise LogError(f"the log {path} {problem}")
    except PermissionError:
        raise LogError(f"no permission to read the log {path}") from None
    # Reading the header with open() would drop the locks that SQLite holds elsewhere in this process.
    # `immutable` takes no locks, and leaves no -wal file beside a stranger's database.
    uri = path.resolve().as_uri()
    with explained(path):
        _check_header(path, f"{uri}?immutable=1")
        try:
            return _open(path, f"{uri}?mode={mode}", alone)
        except sqlite3.OperationalError as error:
            # In WAL mode even a reader must create the -wal file. Where there is none, it misses nothing.
            refused = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
            if mode != "ro" or not refused or sidecar(path, "wal").exists():
                raise
            return _open(path, f"{uri}?immutable=1")


def _open(path: Path, uri: str, alone: bool = False) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=3, check_same_thread=False)
    try:
        if alone:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("PRAGMA journal_mode = MEMORY")
        connection.execute("PRAGMA synchronous = FULL")
        # Before 3.51.3, SQLite can lose commits if two connections checkpoint. Only the writer does.
        connection.execute("PRAGMA wal_autocheckpoint = 0")
        connection.execute("PRAGMA cache_size = -256")
        _check_version(path, connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _check_header(path: Path, uri: str) -> None:
    try:
        probe = sqlite3.connect(uri, uri=True)
    except sqlite3.OperationalError:
        raise LogError(f"no permission to read the log {path}") from None
    try:
        # In mid-checkpoint the header can promise pages that are not there yet. This overlooks that.
        probe.execute("PRAGMA writable_schema = ON")
        if probe.execute("PRAGMA application_id").fetchone()[0] == int.from_bytes(APPLICATION_ID):
            return
    except sqlite3.DatabaseError:
        # Only a path that has held a log has a lock file.
        if sidecar(path, "lock").exists():
            raise
    finally:
        probe.close()
    raise CrowdgazeError(f"{path} is not a crowdgaze log")


def _check_version(path: Path, connection: sqlite3.Connection) -> None:
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise CrowdgazeError(
            f"the log {path} has format {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade crowdgaze"
        )


@contextmanager
def transaction(path: Path, connection: sqlite3.Connection) -> Iterator[None]:
    with explained(path):
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            yield


def next_revision(connection: sqlite3.Connection) -> int:
    connection.execute("UPDATE log SET revision = revision + 1")
    return connection.execute("SELECT revision FROM log").fetchall()[0][0]


def lock(path: Path) -> int:
    """Makes this process the log's only writer, until the descriptor is closed or the process dies."""
    descriptor = os.open(sidecar(path, "lock"), os.O_RDWR | os.O_CREAT, FILE_MODE)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise CrowdgazeError(
            f"another crowdgaze is writing to {path}: stop it, or choose another file with --log"
        ) from None
    return descriptor


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)


def create(path: Path) -> None:
    with creating(path):
        pass


@contextmanager
def creating(path: Path) -> Iterator[sqlite3.Connection]:
    """Gives an empty log to fill, and then moves it into place, so that a crash never leaves half of one."""
    draft = sidecar(path, "new")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(FILE_MODE, exist_ok=False)
        with explained(path), closing(sqlite3.connect(draft)) as connection:
            # Small pages keep a short log small, and each commit's writes few.
            connection.executescript(
                f"""PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = MEMORY;
                BEGIN; PRAGMA application_id = {int.from_bytes(APPLICATION_ID)};
                {FIRST_SCHEMA} {UPGRADE.removeprefix("BEGIN IMMEDIATE;")}"""
            )
            yield connection
        remove_sqlite_sidecars(path)
        draft.replace(path.resolve())
    except OSError as error:
        raise LogError(f"cannot write the log {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(draft.parent)


def remove_sqlite_sidecars(path: Path) -> None:
    """Those left by a log that has gone would be replayed into the next one at that path."""
    for suffix in SQLITE_SIDECARS:
        sidecar(path, suffix).unlink(missing_ok=True)


def set_aside(path: Path) -> Path:
    """Renames a damaged log, and the files that hold its newest commits."""
    real = path.resolve()
    stem = f"{real.stem}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S}"
    names = (real.with_name(f"{stem}-{number}{real.suffix}") for number in count(1))
    aside = next(name for name in names if not name.exists())
    for suffix in SQLITE_SIDECARS:
        if sidecar(real, suffix).exists():
            sidecar(real, suffix).rename(sidecar(aside, suffix))
    real.rename(aside)
    return aside


def set_aside_logs(path: Path) -> list[Path]:
    """Oldest first."""
    real = path.resolve()
    name = re.compile(rf"{re.escape(real.stem)}\.damaged-\d{{8}}T\d{{6}}-\d+{re.escape(real.suffix)}")
    return sorted(file for file in real.parent.iterdir() if name.fullmatch(file.name))
