"""What a log holds: runs, the spans of time in which they watched, and poses."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import tzinfo
from enum import StrEnum
from typing import Any, Self

import numpy as np

from crowdgaze.angles import direction_name
from crowdgaze.times import format_time

POSE_KEYS = (
    *("time", "run", "frame", "track", "x", "y", "size"),
    *("frame_angle", "angle", "direction", "confidence", "seq", "clock"),
)


class RunState(StrEnum):
    OPEN = "open"  # still going, or cut short
    FINISHED = "finished"
    BROKEN = "broken"  # a recording that broke off; its poses up to there stand
    REPLACED = "replaced"  # cut short and then done again, so its poses no longer count


@dataclass(frozen=True)
class Run:
    id: str
    source: str
    live: bool
    width: int
    height: int
    model: str
    every_frame: bool
    state: RunState = RunState.OPEN
    revision: int = 0  # of the commit that last changed it


@dataclass(frozen=True)
class Span:
    """Up to five minutes of unbroken watching. Outside every span, the camera was down."""

    id: int
    run: str
    start_ms: int  # since 1970 UTC
    elapsed_ms: int  # its start, since the run began
    length_ms: int
    frames: int  # how many were looked at
    first_seq: int
    poses: int  # their seqs follow one another
    synced: bool  # False: the clock had not been set, so `start_ms` is wrong
    expired: bool  # its poses have been deleted
    revision: int  # of the commit that last changed it
    retimed: int = 0  # the revision at which its time was last corrected

    @property
    def end_ms(self) -> int:
        return self.start_ms + self.length_ms

    @property
    def fps(self) -> float:
        return 1000 * self.frames / self.length_ms if self.length_ms else 0.0


@dataclass(frozen=True)
class Poses:
    """Poses of one run, in the order logged, as columns of equal length."""

    run: Run
    seq: np.ndarray
    time_ms: np.ndarray  # since 1970 UTC; jumps if the clock did
    elapsed_ms: np.ndarray  # since the run began; never jumps, so durations come from this
    synced: np.ndarray
    frame: np.ndarray
    track: np.ndarray
    x: np.ndarray
    y: np.ndarray
    size: np.ndarray
    frame_angle: np.ndarray
    angle: np.ndarray
    confidence: np.ndarray

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, selection: np.ndarray | slice) -> Self:
        return type(self)(self.run, *(column[selection] for column in self._columns()))

    def records(self, zone: tzinfo | None = None) -> Iterator[dict[str, Any]]:
        """Each pose as `crowdgaze log` prints it, with the keys POSE_KEYS."""
        last_ms, time = None, ""
        for start in range(0, len(self), 1000):
            rows = zip(*(column[start : start + 1000].tolist() for column in self._columns()), strict=True)
            for seq, time_ms, _, synced, *measured, angle, confidence in rows:
                if time_ms != last_ms:
                    last_ms, time = time_ms, format_time(time_ms, zone)
                direction, clock = direction_name(angle, confidence), "synced" if synced else "unsynced"
                values = (time, self.run.id, *measured, angle, direction, confidence, seq, clock)
                yield dict(zip(POSE_KEYS, values, strict=True))

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)[1:]]
