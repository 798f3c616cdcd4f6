"""What the writer holds in memory until it is committed."""

import sqlite3
from copy import copy
from dataclasses import dataclass, field, fields

import numpy as np

from crowdgaze.heads import Heads
from crowdgaze.log.files import FileRow
from crowdgaze.poses import Run, Span

POSE_INTERVAL_MS = 200
# A span that is stored already keeps its time, which may have been corrected since.
_STORE_SPAN = f"""INSERT INTO span VALUES ({", ".join(f":{column.name}" for column in fields(Span))})
    ON CONFLICT (id) DO UPDATE SET length_ms = :length_ms, frames = :frames, poses = :poses,
    revision = :revision, last_track = :last_track"""


@dataclass
class OpenRun:
    """A run that is being written, with what only the writer needs to know of it."""

    number: int
    run: Run
    file: FileRow | None
    boot: str | None
    uptime_ms: int | None
    track_base: int
    start_ms: int
    synced: bool
    logged_ms: dict[int, int] = field(default_factory=dict)  # when each recent track was last logged

    def due(self, heads: Heads, elapsed_ms: int) -> Heads:
        """The heads that are due to be logged."""
        if self.run.every_frame:
            return heads
        self.logged_ms = {
            track: ms for track, ms in self.logged_ms.items() if elapsed_ms - ms < POSE_INTERVAL_MS
        }
        due = heads[np.array([track not in self.logged_ms for track in heads.track.tolist()])]
        self.logged_ms.update(dict.fromkeys(due.track.tolist(), elapsed_ms))
        return due


@dataclass
class Changes:
    """The content of one transaction."""

    runs: dict[int, OpenRun] = field(default_factory=dict)
    spans: dict[int, tuple[int, Span]] = field(default_factory=dict)  # each with its run's number
    poses: list[np.ndarray] = field(default_factory=list)
    marks: list[tuple[int, int, int]] = field(default_factory=list)  # hash, run and time
    views: list[tuple[str, bytes]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.runs or self.spans or self.views)

    def absorb(self, later: "Changes") -> None:
        """Takes copies, since the open run and span go on changing."""
        self.runs |= {number: copy(run) for number, run in later.runs.items()}
        self.spans |= {key: (number, copy(span)) for key, (number, span) in later.spans.items()}
        self.poses += later.poses
        self.marks += later.marks
        self.views += later.views

    def store(self, connection: sqlite3.Connection, revision: int) -> None:
        for run in self.runs.values():
            row = vars(run.run) | (run.file._asdict() if run.file else {})
            row |= {"number": run.number, "revision": revision, "boot": run.boot, "uptime_ms": run.uptime_ms}
            connection.execute(
                f"INSERT OR REPLACE INTO run ({', '.join(row)}) VALUES (:{', :'.join(row)})", row
            )
        connection.executemany("INSERT OR REPLACE INTO mark VALUES (?, ?, ?)", self.marks)
        connection.executemany("INSERT INTO view (id, sketch) VALUES (?, ?)", self.views)
        for number, span in self.spans.values():
            connection.execute(_STORE_SPAN, vars(span) | {"run": number, "revision": revision})
        if self.poses:
            connection.executemany(
                f"INSERT INTO pose VALUES (?{', ?' * 7})", np.concatenate(self.poses).tolist()
            )


def pose_rows(heads: Heads, first_seq: int, ms: int, frame: int) -> np.ndarray:
    measured = np.array([heads.x, heads.y, heads.size, heads.frame_angle, heads.angle, 10 * heads.confidence])
    tenths = np.rint(10 * measured).astype(np.int64)
    rows = np.empty((len(heads), 8), np.int64)
    rows[:, 0] = np.arange(first_seq, first_seq + len(heads))
    rows[:, 1], rows[:, 2], rows[:, 3], rows[:, 4:7] = ms, frame, heads.track, tenths[:3].T
    rows[:, 7] = tenths[3] % 3600 << 19 | tenths[4] % 3600 << 7 | tenths[5]
    return rows
