"""Copies what can still be read of a damaged log into a new one, under the same ids."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from crowdgaze.log.database import DATE_FILES
from crowdgaze.log.upkeep import POSE_BYTES
from crowdgaze.poses import RunState

MOST_FAILURES = 4000  # in a row; the steps between them grow, and pass over some 100,000 rows in all
ROOM_LEFT = 2**20
_TYPES = {"INT": "integer", "INTEGER": "integer", "TEXT": "text", "BLOB": "blob"}
_MAY_BE_NULL = ("fingerprint", "boot", "uptime_ms", "end_ms")
_UNREADABLE = (sqlite3.DatabaseError, UnicodeError)


def salvage(path: Path, new: sqlite3.Connection) -> int:
    """Gives how many poses were saved. Where the disk has no room for all of them, the newest are."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as old:
        with suppress(*_UNREADABLE):
            old.execute("PRAGMA writable_schema = ON")  # else a file that was cut short does not open
        for table in ("run", "span", "mark", "view"):
            _copy(old, new, table)
        _mend_runs(new)
        last_seq = new.execute("SELECT coalesce(max(first_seq + poses) - 1, 0) FROM span").fetchone()[0]
        room = (shutil.disk_usage(path).free - ROOM_LEFT) // POSE_BYTES
        _copy(old, new, "pose", max(last_seq - room, 0), last_seq)
        _copy_upload(old, new, last_seq)
        new.execute(
            """UPDATE span SET expired = 1 WHERE poses
            AND NOT EXISTS (SELECT 1 FROM pose WHERE seq >= first_seq AND seq < first_seq + poses)"""
        )
    new.execute(
        """UPDATE log SET revision = (SELECT coalesce(max(revision), 0)
        FROM (SELECT revision FROM run UNION ALL SELECT revision FROM span))"""
    )
    return new.execute("SELECT count(*) FROM pose").fetchone()[0]


def _copy(
    old: sqlite3.Connection, new: sqlite3.Connection, table: str, first: int = 0, last: int = 2**62
) -> None:
    """Leaves out rows on damaged pages, and those with a value of the wrong type."""
    try:
        had = {row[1] for row in old.execute(f"PRAGMA table_info({table})")}
    except _UNREADABLE:
        return
    types = {row[1]: _TYPES[row[2]] for row in new.execute(f"PRAGMA table_info({table})") if row[1] in had}
    if not types:
        return
    names = ", ".join(types)
    sound = " AND ".join(
        f"typeof({name}) IN ('{kind}'{', ' + repr('null') if name in _MAY_BE_NULL else ''})"
        for name, kind in types.items()
    )
    rows = _readable(old, f"SELECT {names} FROM {table} WHERE rowid BETWEEN ? AND ? AND {sound}", first, last)
    new.executemany(f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({', '.join('?' * len(types))})", rows)


def _readable(old: sqlite3.Connection, select: str, first: int, last: int) -> Iterator[Any]:
    """`select` takes a range of row ids, which are its first column."""
    failures = 0
    while first <= last and failures < MOST_FAILURES:
        try:
            for row in old.execute(select, (first, last)):
                first, failures = max(first, row[0] + 1), 0
                yield row
            return
        except _UNREADABLE:
            # A cursor reads one row ahead, so the last row before the damage has to be asked for alone.
            with suppress(*_UNREADABLE):
                yield from old.execute(select, (first, first))
            failures += 1
            first += 1 + failures // 64


def _mend_runs(new: sqlite3.Connection) -> None:
    """Spans whose run is lost get a stand-in, which is like the run nearest to it."""
    new.execute(f"DELETE FROM run WHERE state NOT IN ({', '.join('?' * len(RunState))})", list(RunState))
    lost = new.execute("SELECT DISTINCT run FROM span WHERE run NOT IN (SELECT number FROM run)").fetchall()
    new.executemany(
        """INSERT INTO run (number, id, source, live, width, height, model, every_frame, state, revision)
        SELECT ?1, lower(hex(randomblob(8))), '', live, width, height, model, every_frame, 'open', 0
        FROM run ORDER BY abs(number - ?1) LIMIT 1""",
        lost,
    )
    new.execute("DELETE FROM span WHERE run NOT IN (SELECT number FROM run)")
    new.execute("DELETE FROM mark WHERE run NOT IN (SELECT number FROM run)")
    new.execute(DATE_FILES)


def _copy_upload(old: sqlite3.Connection, new: sqlite3.Connection, last_seq: int) -> None:
    """If the place is lost, all is sent again, which is harmless."""
    sent, forced_out, state = 0, 0, {}
    with suppress(*_UNREADABLE, ValueError, TypeError):
        row = old.execute("SELECT sent_through, forced_out, state FROM upload").fetchone()
        sent, forced_out, state = int(row[0]), int(row[1]), dict(json.loads(row[2]))
    with suppress(*_UNREADABLE):
        new.executemany("INSERT OR IGNORE INTO rejected VALUES (?)", old.execute("SELECT line FROM rejected"))
    # The newest spans may be lost, and their ids will be given again. So every span goes out once more.
    state.pop("cursor", None)
    sent = min(sent, last_seq)
    waited = new.execute(
        "SELECT total(max(min(poses, first_seq + poses - 1 - ?), 0)) FROM span WHERE NOT expired",
        (sent,),
    ).fetchone()[0]
    held = new.execute("SELECT count(*) FROM pose WHERE seq > ?", (sent,)).fetchone()[0]
    state["unreadable"] = state.get("unreadable", 0) + max(int(waited) - held, 0)
    new.execute(
        "UPDATE upload SET (sent_through, forced_out, state) = (?, ?, ?)",
        (sent, forced_out, json.dumps(state)),
    )
