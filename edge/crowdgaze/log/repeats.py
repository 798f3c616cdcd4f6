"""Keeps a recording from being counted twice."""

from collections.abc import Callable

from crowdgaze.log.database import next_revision, transaction
from crowdgaze.log.reader import LogReader
from crowdgaze.poses import RunState


def finished_run(log: LogReader, fingerprint: str) -> int | None:
    """The number of the run that read this recording to its end, if there is one."""
    rows = log.query(
        "SELECT number FROM run WHERE fingerprint = ? AND state = ?", fingerprint, RunState.FINISHED
    )
    return rows[0][0] if rows else None


def tracks_before(log: LogReader, number: int) -> int:
    return log.query("SELECT coalesce(max(last_track), 0) FROM span WHERE run < ?", number)[0][0]


def discard_partial_runs(log: LogReader, fingerprint: str, begins_with: Callable[[str], bool]) -> bool:
    """Deletes the poses of runs over a first part of this recording: cut short, or made before it grew."""
    sql = "SELECT number, fingerprint FROM run WHERE fingerprint LIKE ? AND state != ?"
    alike = log.query(sql, f"{fingerprint.split(':')[0]}:%", RunState.REPLACED)
    partial = [number for number, earlier in alike if begins_with(earlier)]
    connection = log.connection
    for number in partial:
        with transaction(log.path, connection):
            connection.execute(
                """DELETE FROM pose WHERE seq >= (SELECT min(first_seq) FROM span WHERE run = ?1)
                AND seq < (SELECT max(first_seq + poses) FROM span WHERE run = ?1)""",
                (number,),
            )
            connection.execute("UPDATE span SET expired = 1 WHERE run = ?", (number,))
            connection.execute(
                "UPDATE run SET state = ?, revision = ? WHERE number = ?",
                (RunState.REPLACED, next_revision(connection), number),
            )
    return bool(partial)
