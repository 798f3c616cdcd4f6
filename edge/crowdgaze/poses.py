"""What a log or a collector holds: runs, the spans of time in which they watched, and poses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import tzinfo
from enum import StrEnum
from typing import Any, Literal, Protocol, Self

import numpy as np

from crowdgaze.angles import direction_name
from crowdgaze.heads import Heads
from crowdgaze.polygons import Polygon, inside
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
    model: str = ""
    every_frame: bool = False
    state: RunState = RunState.OPEN
    revision: int = 0  # of the commit that last changed it
    view: str = ""  # the same for runs that show the same scene from the same aim; "" if that is not known
    # Consecutive files are a run each, but one recording: a track may go on from one to the next.
    recording: str = ""

    @property
    def whole(self) -> str:
        """The same for the runs that share tracks and `Poses.steady_ms`."""
        return self.recording or self.id


@dataclass
class Span:
    """Up to five minutes of unbroken watching. Outside every span, the camera was down."""

    id: int
    run: str
    start_ms: int  # since 1970 UTC
    elapsed_ms: int  # its start, since the run began
    length_ms: int = 0
    frames: int = 0  # how many were looked at
    first_seq: int = 0
    poses: int = 0  # their seqs follow one another
    synced: bool = True  # False: the clock had not been set, so `start_ms` is wrong
    expired: bool = False  # its poses have been deleted
    revision: int = 0  # of the commit that last changed it
    retimed: int = 0  # the revision at which its time was last corrected
    first_frame: int = 0
    last_track: int = 0  # the highest track number given so far
    blind: str = ""  # why nothing could be seen, such as "covered"; such time is not watched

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
    elapsed_ms: np.ndarray  # since the run began; never jumps
    synced: np.ndarray
    frame: np.ndarray
    track: np.ndarray
    x: np.ndarray
    y: np.ndarray
    size: np.ndarray
    frame_angle: np.ndarray
    angle: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of_frame(cls, run: Run, frame: int, time_ms: int, heads: Heads) -> Self:
        """Heads that have not been logged, so they have no `seq`."""
        stamps = (np.full(len(heads), value) for value in (0, time_ms, time_ms, True, frame))
        return cls(run, *stamps, *(getattr(heads, field.name) for field in fields(cls)[6:]))

    @classmethod
    def empty(cls) -> Self:
        return cls.of_frame(Run("", "", False, 0, 0), 0, 0, Heads.empty())

    @classmethod
    def join(cls, batches: Sequence["Poses"]) -> Self:
        columns = zip(*(batch._columns() for batch in batches), strict=True)
        return cls(batches[-1].run, *map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, selection: np.ndarray | slice) -> Self:
        if isinstance(selection, np.ndarray) and selection.dtype == bool:
            selection = np.flatnonzero(selection)  # once, and not for each column
        return type(self)(self.run, *(column[selection] for column in self._columns()))

    def part(self, run: Run, start: int, stop: int) -> Self:
        return type(self)(run, *[column[start:stop] for column in self._columns()])

    @property
    def steady_ms(self) -> np.ndarray:
        """A clock that never jumps within `run.whole`, for durations."""
        return self.time_ms if self.run.recording else self.elapsed_ms

    def within(self, polygon: Polygon) -> np.ndarray:
        return inside(polygon, self.x / self.run.width, self.y / self.run.height)

    def within_any(self, polygons: Iterable[Polygon]) -> np.ndarray:
        return np.any([np.zeros(len(self), bool), *map(self.within, polygons)], axis=0)

    def as_dicts(self, zone: tzinfo | None = None) -> Iterator[dict[str, Any]]:
        """Each pose as `crowdgaze log` prints it, with the keys POSE_KEYS."""
        last_ms, time = None, ""
        for start in range(0, len(self), 1000):
            part = self[start : start + 1000]
            columns = (*part._columns(), direction_name(part.angle, part.confidence))
            for seq, time_ms, _, synced, *measured, confidence, direction in zip(
                *(column.tolist() for column in columns), strict=True
            ):
                if time_ms != last_ms:
                    last_ms, time = time_ms, format_time(time_ms, zone)
                values = (time, self.run.id, *measured, direction, confidence, seq, clock_name(synced))
                yield dict(zip(POSE_KEYS, values, strict=True))

    def _columns(self) -> list[np.ndarray]:
        return list(vars(self).values())[1:]


class History(Protocol):
    """One camera's past, as a report reads it. A log offers this, and so does the collector."""

    def runs(self) -> Iterable[Run]: ...
    def spans(
        self, since_ms: int | None, until_ms: int | None, *, run: str | None = None
    ) -> Iterable[Span]: ...
    def poses(self, since_ms: int | None, until_ms: int | None, *, run: str | None = None) -> Iterable[Poses]:
        """Each batch is of one run. Those of one `Run.whole` come together, in order of `steady_ms`."""


def clock_name(synced: bool) -> Literal["synced", "unsynced"]:
    return "synced" if synced else "unsynced"
