"""Work on a log that is done a step at a time, between commits: deleting old poses, and finding damage."""

import math
import os
import shutil
import sys
import time
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path

from crowdgaze.config import LogSettings
from crowdgaze.log import database
from crowdgaze.log.database import DiskFullError, explained, next_revision, sidecar, transaction
from crowdgaze.log.reader import LogReader
from crowdgaze.times import FOREVER

DAY_MS = 86_400_000
AGE_CHECK_SECONDS = 60.0
HEADROOM = 0.95  # deleting starts a little early, so that the file itself stays within its share
STEP_SPANS = 100  # with STEP_POSES, bounds the time for which one step holds up the next commit
STEP_POSES = 10_000
STEP_PAGES = 500
POSE_BYTES, SPAN_BYTES = 35, 50

FULL_BYTES = 2**20  # a disk that has refused a write counts as full until it has this much free
SPARE_BYTES = 2**19  # held in a file, since even deleting takes room
CRAMPED_POSES = 1000  # deleted at a time on a full disk
FREE_PAGES = 200  # that a log on a full disk keeps ready inside itself
PATIENCE_SECONDS = 20.0  # for someone else to make room, before poses that are within the limits go

SCRUB_POSES = 5000
SCRUB_EVERY_SECONDS = 7 * 86_400


def size_limit(path: Path, disk_share: float) -> int:
    return int(shutil.disk_usage(path).total * disk_share)


def days_that_fit(log: LogReader, limit: int) -> float | None:
    """At the rate of the camera's last week or so. None until it has watched for a while."""
    poses, spans, length_ms = log.query(
        """SELECT total(poses), count(*), total(length_ms) FROM (SELECT poses, length_ms FROM span
        CROSS JOIN run ON run.number = span.run WHERE live ORDER BY span.id DESC LIMIT 2000)"""
    )[0]
    if length_ms < 2000:
        return None
    return HEADROOM * limit / (poses * POSE_BYTES + spans * SPAN_BYTES) * length_ms / DAY_MS


class Retention:
    """Deletes old poses, a span at a time. The span stays, marked as expired, so that reports know.

    Each method does one bounded step, and says whether it found anything to do.
    """

    def __init__(self, log: LogReader, *, uploading: bool, full_since: float = math.inf) -> None:
        self._log = log
        self._uploading = uploading
        self._oldest = 0  # every span before this one has expired
        self._age_check_at = 0.0
        self._full_since = full_since
        self._spare = sidecar(log.path, "spare")
        self._set_aside = database.set_aside_logs(log.path)

    def step(self, settings: LogSettings, now_ms: int | None) -> bool:
        """Applies both of the config's limits. On a full disk, the log goes on in the room that it has."""
        try:
            busy = self._cope_with_disk() | self.keep_within(size_limit(self._log.path, settings.disk_share))
            if settings.max_age_days and time.monotonic() >= self._age_check_at:
                age_ms = round(settings.max_age_days * DAY_MS)
                if self.expire_older(age_ms, now_ms):
                    return True
                self._age_check_at = time.monotonic() + min(AGE_CHECK_SECONDS, age_ms / 1000)
        except DiskFullError:
            self.note_full_disk()
            raise
        return busy

    def close(self) -> None:
        self._spare.unlink(missing_ok=True)

    def note_full_disk(self) -> None:
        self._full_since, self._age_check_at = min(self._full_since, time.monotonic()), 0.0

    def is_cramped(self) -> bool:
        return self._log.query("PRAGMA freelist_count")[0][0] < FREE_PAGES

    def _cope_with_disk(self) -> bool:
        if shutil.disk_usage(self._log.path).free >= FULL_BYTES:
            self._full_since = math.inf
            if not self._spare.exists():
                with suppress(OSError):
                    self._spare.write_bytes(os.urandom(SPARE_BYTES))  # which no file system can compress
        if self._full_since == math.inf:
            return False
        if not self.is_cramped():
            self._spare.unlink(missing_ok=True)
        self._checkpoint()
        return (
            self.is_cramped()
            and time.monotonic() - self._full_since > PATIENCE_SECONDS
            and self._drop_oldest()
        )

    def _checkpoint(self) -> None:
        """The -wal file is then used again from its start. It takes what room there is before others do."""
        with suppress(DiskFullError, OSError), sidecar(self._log.path, "wal").open("r+b") as wal:
            self._log.query("PRAGMA wal_checkpoint")
            room = os.fstat(wal.fileno()).st_size + shutil.disk_usage(self._log.path).free
            if sys.platform == "linux":
                os.posix_fallocate(wal.fileno(), 0, min(room, SPARE_BYTES))

    def _drop_oldest(self) -> bool:
        return self._delete_set_aside(math.inf) or self._expire("1", limit=1)

    def _delete_set_aside(self, before_ms: float) -> bool:
        """The oldest damaged log, if it was last written before then."""
        if not self._set_aside:
            return False
        with suppress(FileNotFoundError):
            if self._set_aside[0].stat().st_mtime * 1000 >= before_ms:
                return False
            database.remove_sqlite_sidecars(self._set_aside[0])
            self._set_aside[0].unlink()
        del self._set_aside[0]
        return True

    def keep_within(self, limit: int) -> bool:
        pages, free, page_bytes = self._log.query(
            "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )[0]
        aside = sum(file.stat().st_size for file in self._set_aside if file.exists())
        if (pages - free) * page_bytes + aside > HEADROOM * limit and self._drop_oldest():
            return True
        if free and pages * page_bytes > limit:
            with explained(self._log.path):
                self._log.connection.executescript(f"PRAGMA incremental_vacuum({STEP_PAGES})")
            return True
        return False

    def expire_older(self, age_ms: int, now_ms: int | None) -> bool:
        """`now_ms` is None while the clock is not set. Poses that wait to be uploaded are spared."""
        before_ms = -FOREVER if now_ms is None else now_ms - age_ms
        sent = self._sent_through() if self._uploading else FOREVER
        if self._delete_set_aside(before_ms):
            return True
        expired = self._expire(
            f"""first_seq + poses - 1 <= {sent:d}
            AND CASE WHEN synced THEN start_ms + length_ms < {before_ms:d}
            ELSE id <= {self._newest_surely_older(age_ms, before_ms):d} END""",
            limit=STEP_SPANS,
        )
        while expired and self._delete_set_aside(math.inf):  # they hold the poses that have just gone
            pass
        return expired

    def _newest_surely_older(self, age_ms: int, before_ms: int) -> int:
        """A span with no true time is older than any later span, and than the time watched since."""
        if not self._log.query(
            "SELECT 1 FROM span WHERE id >= ? AND NOT synced AND NOT expired", self._oldest
        ):
            return 0
        return self._log.query(
            """SELECT coalesce(max(id), 0) FROM (
                SELECT span.id, synced, start_ms,
                    sum(length_ms) OVER (ORDER BY span.id DESC) - length_ms AS since
                FROM span CROSS JOIN run ON run.number = span.run WHERE live AND span.id >= ?
            ) WHERE since > ? OR (synced AND start_ms < ?)""",
            self._oldest,
            age_ms,
            before_ms,
        )[0][0]

    def _sent_through(self) -> int:
        return self._log.query("SELECT sent_through FROM upload")[0][0]

    def _expire(self, test: str, limit: int) -> bool:
        log = self._log
        for (oldest,) in log.query("SELECT id FROM span WHERE id >= ? AND NOT expired LIMIT 1", self._oldest):
            self._oldest = oldest
        # The newest span is still being written.
        spans = log.query(
            f"""SELECT id, first_seq, poses FROM span WHERE id >= ? AND id < (SELECT max(id) FROM span)
            AND NOT expired AND {test} ORDER BY id LIMIT {limit}""",
            self._oldest,
        )
        if not spans:
            return False
        if self._full_since < math.inf:
            # A span at a time, but with those after it that hold nothing, as at night.
            spans = [spans[0], *takewhile(lambda span: not span[2], spans[1:])]
            self._delete_in_little_room(*spans[0][1:])
        with transaction(log.path, log.connection):
            revision, sent, deleted = next_revision(log.connection), self._sent_through(), 0
            for span, first, poses in spans:
                log.query("DELETE FROM pose WHERE seq >= ? AND seq < ?", first, first + poses)
                log.query("UPDATE span SET expired = 1, revision = ? WHERE id = ?", revision, span)
                if self._uploading and (unsent := min(poses, first + poses - 1 - sent)) > 0:
                    log.query("UPDATE upload SET forced_out = forced_out + ?", unsent)
                deleted += poses
                if deleted >= STEP_POSES:
                    break
        return True

    def _delete_in_little_room(self, first: int, poses: int) -> None:
        self._spare.unlink(missing_ok=True)
        for start in range(first, first + poses, CRAMPED_POSES):
            self._checkpoint()
            end = min(start + CRAMPED_POSES, first + poses)
            self._log.query("DELETE FROM pose WHERE seq >= ? AND seq < ?", start, end)
        self._checkpoint()


def free_room(
    path: Path, settings: LogSettings, now_ms: int | None, *, uploading: bool, full_since: float
) -> None:
    """For a disk that has no room even to open the log as usual. It works in place, with no journal."""
    if sidecar(path, "spare").exists():
        return sidecar(path, "spare").unlink()
    with open(database.lock(path)), closing(LogReader(path, writable=True, alone=True)) as log:
        log.query("PRAGMA secure_delete = ON")
        with closing(Retention(log, uploading=uploading, full_since=full_since)) as retention:
            while retention.is_cramped() and retention.step(settings, now_ms):
                pass
        with explained(path):
            log.connection.executescript(f"PRAGMA incremental_vacuum({STEP_PAGES})")


class Scrub:
    """Finds damage in a log that is too large to check at the start.

    It reads the poses a little at a time, once a week, newest first: damage there would block uploads.
    """

    def __init__(self, log: LogReader) -> None:
        self._log = log
        self._before = 0
        self._due = time.monotonic()

    def step(self) -> None:
        """Raises DamagedLogError."""
        if not self._before and time.monotonic() >= self._due:
            self._before, self._due = self._log.last_seq() + 1, time.monotonic() + SCRUB_EVERY_SECONDS
        if self._before:
            sql = "SELECT seq, gaze FROM pose WHERE seq < ? ORDER BY seq DESC LIMIT ?"
            rows = self._log.query(f"SELECT min(seq), max(gaze) FROM ({sql})", self._before, SCRUB_POSES)
            self._before = rows[0][0] or 0
