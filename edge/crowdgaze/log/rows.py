"""Runs, spans and poses in the form in which the writer holds them until a commit."""

from dataclasses import dataclass, field

import numpy as np

from crowdgaze.heads import Heads
from crowdgaze.log.records import Run

POSE_INTERVAL_MS = 200


@dataclass
class OpenRun:
    number: int
    run: Run
    fingerprint: str | None
    boot: str | None
    uptime_ms: int | None
    track_base: int
    start_ms: int
    synced: bool
    logged_ms: dict[int, int] = field(default_factory=dict)  # when each recent track was last logged

    def due(self, heads: Heads, elapsed_ms: int) -> Heads:
        """Those to log now."""
        if self.run.every_frame:
            return heads
        self.logged_ms = {
            track: ms for track, ms in self.logged_ms.items() if elapsed_ms - ms < POSE_INTERVAL_MS
        }
        due = heads[np.array([track not in self.logged_ms for track in heads.track.tolist()])]
        self.logged_ms.update(dict.fromkeys(due.track.tolist(), elapsed_ms))
        return due


@dataclass
class OpenSpan:
    """The columns of the table `span`, in order."""

    id: int
    run: int
    start_ms: int
    elapsed_ms: int
    length_ms: int
    frames: int
    first_seq: int
    poses: int
    synced: bool
    expired: bool
    revision: int
    retimed: int
    first_frame: int
    last_track: int


def pose_rows(heads: Heads, first_seq: int, ms: int, frame: int) -> np.ndarray:
    measured = np.array([heads.x, heads.y, heads.size, heads.frame_angle, heads.angle, 10 * heads.confidence])
    tenths = np.rint(10 * measured).astype(np.int64)
    rows = np.empty((len(heads), 8), np.int64)
    rows[:, 0] = np.arange(first_seq, first_seq + len(heads))
    rows[:, 1], rows[:, 2], rows[:, 3], rows[:, 4:7] = ms, frame, heads.track, tenths[:3].T
    rows[:, 7] = tenths[3] % 3600 << 19 | tenths[4] % 3600 << 7 | tenths[5]
    return rows
