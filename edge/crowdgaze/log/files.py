"""Creates, locks and sets aside a log's files."""

import fcntl
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.database import APPLICATION_ID, FORMAT_VERSION, SCHEMA, explained, sidecar
from crowdgaze.system.resources import sync_folder

SQLITE_SIDECARS = ("wal", "shm", "journal")
FILE_MODE = 0o640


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
    """Builds an empty log and then moves it into place, so that a crash never leaves half of one."""
    draft = sidecar(path, "new")
    draft.unlink(missing_ok=True)
    os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, FILE_MODE))
    try:
        with explained(path), closing(sqlite3.connect(draft)) as connection:
            # Small pages keep a short log small, and each commit's writes few.
            connection.executescript(
                f"""PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = MEMORY;
                BEGIN; PRAGMA application_id = {int.from_bytes(APPLICATION_ID)};
                PRAGMA user_version = {FORMAT_VERSION}; {SCHEMA} COMMIT;"""
            )
        remove_sqlite_sidecars(path)
        draft.replace(path.resolve())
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
