"""Streams a run's poses into passages: one person's time in one zone, with what they looked at."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from crowdgaze.angles import UNSURE_BELOW
from crowdgaze.attention.aim import Survey, inside, off_target, unmasked
from crowdgaze.attention.ground import Camera
from crowdgaze.attention.looks import LOOK_BRIDGE, REACH, ZONE_BRIDGE, Timeline
from crowdgaze.attention.record import Period, Poses, Run
from crowdgaze.attention.scene import Scene
from crowdgaze.attention.site import Site
from crowdgaze.attention.trust import SLOWEST_RATE, SMALLEST_HEAD

# Enough to spread numpy's cost a call, and little enough to stay in the processor's cache.
BATCH = 30_000
# One second, less what rounding poses' times to the millisecond can take from it.
SHORTEST_PASS = 0.998
# Seconds after which someone who has left a zone is not expected back.
GONE_AFTER = 900


class Passages(NamedTuple):
    """Columns of equal length. After the first three, they can be added up."""

    track: np.ndarray
    entered: np.ndarray  # as Poses.time
    last_seen: np.ndarray  # as Poses.elapsed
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
    run: Run, period: Period, site: Site, survey: Survey, scene: Scene | None = None
) -> Iterator[tuple[int, Passages]]:
    """Gives passers with their target's index. The index after the last target is the whole frame's."""
    camera = Camera(run.width, run.height, site.view.field_of_view, survey.tilt)
    unfinished = [NO_PASSAGES] * (len(site.targets) + 1)
    for poses, settled_from, settled_to in _windows(run.poses):
        poses = unmasked(poses, site, run.width, run.height)
        if not period.is_open:
            # Poses from an unset clock cannot be placed inside or outside any period.
            poses = poses.select(~np.isnan(poses.time))
        poses = poses.select(np.argsort(poses.track, kind="stable"))
        settled = (poses.elapsed >= settled_from) & (poses.elapsed < settled_to)
        parts = _judge(poses, settled, site, camera, survey, scene)
        for index, part in enumerate(parts):
            both = Passages(*map(np.concatenate, zip(unfinished[index], part, strict=True)))
            both = both.select(np.argsort(both.track, kind="stable")).merged()
            gone = both.last_seen < settled_to - GONE_AFTER
            unfinished[index] = both.select(~gone)
            yield index, both.select(gone & (both.zone_seconds >= SHORTEST_PASS))


def _judge(
    poses: Poses, settled: np.ndarray, site: Site, camera: Camera, survey: Survey, scene: Scene | None
) -> Iterator[Passages]:
    if not settled.any():
        yield from [NO_PASSAGES] * (len(site.targets) + 1)
        return
    timeline = Timeline(poses.track, poses.elapsed)
    x, y = poses.x / camera.width, poses.y / camera.height
    small, unsure = poses.size < SMALLEST_HEAD, poses.confidence < UNSURE_BELOW
    slow = np.minimum(timeline.before, timeline.after) > 1000 / SLOWEST_RATE
    doubt = 1 - poses.confidence
    everywhere = np.ones(len(x), bool)
    for target in (*site.targets, None):
        in_zone = inside(target.zone, x, y) if target and target.zone else everywhere
        seconds = timeline.milliseconds(in_zone, ZONE_BRIDGE) / 1000
        off = np.full(len(x), np.inf)
        if target:
            off[in_zone] = off_target(target, poses.select(in_zone), camera, survey)
        elif scene:
            scene.add(x[settled], y[settled], poses.angle[settled], unsure[settled], seconds[settled])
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
        yield Passages(poses.track, poses.time, poses.elapsed, *columns).select(in_zone & settled).merged()


def _windows(batches: Iterable[Poses]) -> Iterator[tuple[Poses, float, float]]:
    """Overlapping batches, each with the times whose poses it settles: it holds all that they depend on."""
    reach = REACH / 1000
    held: list[Poses] = []
    count, carried, settled = 0, 0, -np.inf
    for batch in batches:
        for start in range(0, len(batch.time), BATCH):
            held.append(batch.select(slice(start, start + BATCH)))
            count += len(held[-1].time)
            if count >= max(BATCH, carried):
                poses = Poses.join(held)
                settled_to = max(settled, poses.elapsed[-1] - reach)
                yield poses, settled, settled_to
                held = [poses.select(poses.elapsed >= settled_to - reach)]
                count, carried, settled = 0, len(held[0].time), settled_to
    if held:
        yield Poses.join(held), settled, np.inf
