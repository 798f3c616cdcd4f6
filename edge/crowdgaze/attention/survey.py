"""Works out how the camera sees the floor, for each view from that view's own first poses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crowdgaze.attention.clock import offsets
from crowdgaze.attention.ground import Camera, Tilt, estimate_tilt
from crowdgaze.attention.periods import HOUR
from crowdgaze.config.site import Setup, Site
from crowdgaze.heads import Heads
from crowdgaze.poses import History, Poses, Run, RunState

USUAL_TILT = 20
# A view's survey is final once it has seen this many people, or read this many poses.
ENOUGH_PEOPLE = 300
ENOUGH_POSES = 200_000
# So that someone who stands for an hour does not outweigh those who pass.
POSES_A_PERSON = 8


@dataclass(frozen=True, eq=False)
class Survey:
    camera: Camera
    told: bool  # False: the tilt is a guess
    sample: np.ndarray  # x, y and size of some heads, which show where people usually are


def view_of(run: Run) -> str:
    """Where the view is not known, the kind of source and the picture's size are all there is to go on."""
    return f"{run.width}x{run.height} {run.view or ('live' if run.live else 'recorded')}"


def unmasked(poses: Poses, setup: Setup) -> Poses:
    for mask in setup.masks:
        poses = poses[~poses.within(mask)]
    return poses


def survey_of(poses: Poses, setup: Setup) -> Survey:
    poses = _thinned(unmasked(poses, setup))
    level = Camera(poses.run.width, poses.run.height, setup.view.field_of_view, 0)
    if setup.view.tilt is not None:
        tilt = Tilt(setup.view.tilt, True)
    elif len(poses):
        below, size = np.stack([poses.y - level.height / 2, np.maximum(poses.size, 1)]) / level.focal_length
        tilt = estimate_tilt(below, size, len(np.unique(poses.track)))
    else:
        tilt = Tilt(USUAL_TILT, False)
    return Survey(replace(level, tilt=tilt.degrees), tilt.told, np.stack([poses.x, poses.y, poses.size]))


class Surveys:
    """An hour is judged by its view's poses up to that hour's end, so later poses never move the past."""

    def __init__(self, history: History, site: Site) -> None:
        self._history = history
        self._shift_ms = round(1000 * (offsets(np.array([1.7e9]), site.timezone)[0] % HOUR))
        self._samples: dict[str, _Sample] = {}
        self._surveys: dict[object, Survey] = {}
        self._unread = self._hours_with_poses()

    def hour_of(self, time_ms: np.ndarray | int) -> np.ndarray | int:
        return (time_ms + self._shift_ms) // (1000 * HOUR)

    def at(self, run: Run, hour: int, setup: Setup) -> Survey:
        """`hour` is as `hour_of` gives it."""
        view = view_of(run)
        sample = self._samples.setdefault(view, _Sample())
        while hour not in sample.hours and not sample.is_full and (found := next(self._unread, None)):
            self._samples.setdefault(found[0], _Sample()).hours.setdefault(found[1], None)
            if found[0] == view:
                self._read(view, sample)
        self._read(view, sample)
        earlier = (count or 0 for other, count in sample.hours.items() if other <= hour)
        parts = sample.parts[: sample.hours.get(hour) or max(earlier, default=0) or None]
        key = (view, len(parts), setup.view, setup.masks)
        if key not in self._surveys:
            self._surveys[key] = survey_of(Poses.join(parts) if parts else _nobody(run), setup)
        return self._surveys[key]

    def final_from(self, run: Run) -> int | None:
        """The hour from which the view's survey no longer changes, if `at` has read that far."""
        sample = self._samples.get(view_of(run))
        if sample is None or not sample.is_full:
            return None
        return max(hour for hour, count in sample.hours.items() if count is not None)

    @cached_property
    def _views(self) -> dict[str, str]:
        return {run.id: view_of(run) for run in self._history.runs() if run.state != RunState.REPLACED}

    def _hours_with_poses(self) -> Iterator[tuple[str, int]]:
        for span in self._history.spans(None, None):
            if span.poses and not span.expired and span.run in self._views:
                for hour in range(self.hour_of(span.start_ms), self.hour_of(span.end_ms) + 1):
                    yield self._views[span.run], hour

    def _read(self, view: str, sample: "_Sample") -> None:
        for hour in [hour for hour, count in sample.hours.items() if count is None]:
            if sample.is_full:
                return
            since = hour * 1000 * HOUR - self._shift_ms
            sample.add(
                batch
                for batch in self._history.poses(since, since + 1000 * HOUR)
                if view_of(batch.run) == view
            )
            sample.hours[hour] = len(sample.parts)


class _Sample:
    """A view's first poses, hour by hour."""

    def __init__(self) -> None:
        self.hours: dict[int, int | None] = {}  # how many parts there are up to each; None: not read yet
        self.parts: list[Poses] = []
        self._people: dict[tuple[str, int], int] = {}
        self._poses = 0

    @property
    def is_full(self) -> bool:
        return len(self._people) >= ENOUGH_PEOPLE or self._poses >= ENOUGH_POSES

    def add(self, batches: Iterator[Poses]) -> None:
        """Stops at an exact pose, so that the size of a history's batches changes nothing."""
        taken = []
        for batch in batches:
            people: list[int] = []
            for track in batch.track.tolist():
                if self.is_full:
                    break
                people.append(self._people.setdefault((batch.run.whole, track), len(self._people)))
                self._poses += 1
            taken.append(replace(batch[: len(people)], track=np.array(people, np.int64)))
            if self.is_full:
                break
        if taken:
            self.parts.append(_thinned(Poses.join(taken)))


def _thinned(poses: Poses) -> Poses:
    """A few poses of each person, spread over their time."""
    order = np.argsort(poses.track, kind="stable")
    _, firsts, counts = np.unique(poses.track[order], return_index=True, return_counts=True)
    shares = (np.arange(POSES_A_PERSON) + 0.5) / POSES_A_PERSON
    return poses[order[np.unique(firsts[:, None] + (counts[:, None] * shares).astype(int))]]


def _nobody(run: Run) -> Poses:
    return Poses.of_frame(run, 0, 0, Heads.empty())
