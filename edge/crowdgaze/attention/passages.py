"""Streams a run's poses into passages: one person's time in one zone, with what they looked at."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from crowdgaze.attention.aim import Survey, camera_of, off_target, unmasked
from crowdgaze.attention.ground import Camera
from crowdgaze.attention.looks import LOOK_BRIDGE, REACH, ZONE_BRIDGE, Timeline
from crowdgaze.attention.occupancy import Occupancy
from crowdgaze.attention.periods import Period
from crowdgaze.config.site import Site
from crowdgaze.poses import History, Poses, Run

# Enough to spread numpy's cost a call, and little enough to stay in the processor's cache.
BATCH = 30_000
# One second, less what rounding poses' times to the millisecond can take from it.
SHORTEST_PASS = 0.998
# After this, someone who has left a zone is not expected back.
GONE_AFTER_MS = 900_000

# Source pixels. Smaller heads are counted as well as any, but their direction errs for seconds at a time.
SMALLEST_HEAD = 16
# Frames a second. Below this a half-second look may fall on one frame, where it cannot be told from flicker.
SLOWEST_RATE = 2.5


class Passages(NamedTuple):
    """Columns of equal length. After the first three, they can be added up."""

    track: np.ndarray
    entered: np.ndarray  # Unix seconds; NaN if the device's clock had not been set
    last_seen: np.ndarray  # as Poses.elapsed_ms
    zone_seconds: np.ndarray
    attention_seconds: np.ndarray
    looks: np.ndarray
    small_seconds: np.ndarray
    doubt_seconds: np.ndarray  # for which the direction is expected to be over 45 degrees off
    slow_seconds: np.ndarray

    def select(self, rows: np.ndarray) -> "Passages":
        return Passages(*(column[rows] for column in self))

    def merged(self) -> "Passages":
        """One row a track, from rows that are sorted by track and then time."""
        if not len(self.track):
            return self
        starts = np.flatnonzero(np.concatenate([[True], np.diff(self.track) != 0]))
        return Passages(
            self.track[starts],
            self.entered[starts],
            np.maximum.reduceat(self.last_seen, starts),
            *(np.add.reduceat(column, starts) for column in self[3:]),
        )


NO_PASSAGES = Passages(np.empty(0, np.int64), *np.empty((8, 0)))


def find_passages(
    history: History, run: Run, period: Period, site: Site, survey: Survey, occupancy: Occupancy | None = None
) -> Iterator[tuple[int, Passages]]:
    """Gives passers with their target's index. The index after the last target is the whole frame's."""
    camera = camera_of(run, site, survey.tilt)
    unfinished = [NO_PASSAGES] * (len(site.targets) + 1)
    for poses, settled_from, settled_to in _windows(history.poses(*period.milliseconds, run=run.id)):
        poses = unmasked(poses, site)
        if not period.is_open:
            # Poses from an unset clock cannot be placed inside or outside any period.
            poses = poses[poses.synced]
        poses = poses[np.argsort(poses.track, kind="stable")]
        settled = (poses.elapsed_ms >= settled_from) & (poses.elapsed_ms < settled_to)
        parts = _judge(poses, settled, site, camera, survey, occupancy)
        for index, part in enumerate(parts):
            both = Passages(*map(np.concatenate, zip(unfinished[index], part, strict=True)))
            both = both.select(np.argsort(both.track, kind="stable")).merged()
            gone = both.last_seen < settled_to - GONE_AFTER_MS
            unfinished[index] = both.select(~gone)
            yield index, both.select(gone & (both.zone_seconds >= SHORTEST_PASS))


def _judge(
    poses: Poses, settled: np.ndarray, site: Site, camera: Camera, survey: Survey, occupancy: Occupancy | None
) -> Iterator[Passages]:
    if not settled.any():
        yield from [NO_PASSAGES] * (len(site.targets) + 1)
        return
    timeline = Timeline(poses.track, poses.elapsed_ms)
    time = np.where(poses.synced, poses.time_ms / 1000, np.nan)
    small = poses.size < SMALLEST_HEAD
    slow = np.minimum(timeline.before, timeline.after) > 1000 / SLOWEST_RATE
    doubt = 1 - poses.confidence
    everywhere = np.ones(len(poses), bool)
    for target in (*site.targets, None):
        in_zone = poses.within(target.zone) if target and target.zone else everywhere
        seconds = timeline.milliseconds(in_zone, ZONE_BRIDGE) / 1000
        off = np.full(len(poses), np.inf)
        if target:
            off[in_zone] = off_target(target, poses[in_zone] if target.zone else poses, camera, survey)
        elif occupancy:
            occupancy.add(poses, seconds * settled)
        looking, begins = timeline.looks(in_zone, off, poses.confidence)
        attention = timeline.milliseconds(looking, LOOK_BRIDGE) / 1000
        columns = (
            seconds,
            attention,
            begins.astype(float),
            seconds * small,
            seconds * doubt,
            seconds * slow,
        )
        yield Passages(poses.track, time, poses.elapsed_ms, *columns).select(in_zone & settled).merged()


def _windows(batches: Iterable[Poses]) -> Iterator[tuple[Poses, float, float]]:
    """Overlapping batches. Each comes with the range of times that it has enough context to judge."""
    held: list[Poses] = []
    count, carried, settled = 0, 0, -np.inf
    for batch in batches:
        for start in range(0, len(batch), BATCH):
            held.append(batch[start : start + BATCH])
            count += len(held[-1])
            if count >= max(BATCH, carried):
                poses = Poses.join(held)
                settled_to = max(settled, poses.elapsed_ms[-1] - REACH)
                yield poses, settled, settled_to
                held = [poses[poses.elapsed_ms >= settled_to - REACH]]
                count, carried, settled = 0, len(held[0]), settled_to
    if held:
        yield Poses.join(held), settled, np.inf


def raised_flags(small: float, doubt: float, slow: float) -> list[str]:
    """From the share of the time that each fault touched."""
    faults = {"small_heads": small > 1 / 3, "unsure": doubt > 0.14, "slow": slow > 1 / 5}
    return [flag for flag, raised in faults.items() if raised]
