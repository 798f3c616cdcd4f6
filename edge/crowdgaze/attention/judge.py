"""Turns a few thousand poses into pieces of passages, looks and stays beside doors."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from crowdgaze.angles import UNSURE_BELOW
from crowdgaze.attention.doors import steps_over
from crowdgaze.attention.facing import apart, off_target, place_of
from crowdgaze.attention.looks import LOOK_BRIDGE, ZONE_BRIDGE, Looks, TrackTimeline
from crowdgaze.attention.periods import Period
from crowdgaze.attention.survey import Survey
from crowdgaze.attention.trust import SLOWEST_RATE, SMALLEST_HEAD
from crowdgaze.attention.walks import Walks, find_walks
from crowdgaze.config.site import Door, Target
from crowdgaze.poses import Poses

# Degrees between a head and its walk: from what may be an error in either, to a turn that counts in full.
TURNED = (40, 70)
# No neck turns much further.
NECK = 125
# The most that a pose counts for when its person has only slowed, which a tracker's slip can fake.
SLOWING = 0.5
# It counts a little against, or a long walk at a target would add its errors up to a look.
WALKING_AT_IT = -0.5

# A piece is some of one person's poses, one after another.
PIECE = np.dtype(
    [
        ("subject", np.int32),
        ("person", np.int64),
        ("begins", bool),  # False: it goes on from the piece before
        ("time", float),  # of its first pose, in Unix seconds
        ("synced", bool),
        ("first", np.int64),  # its first and last poses' elapsed_ms
        ("last", np.int64),
        ("lead", float),  # the seconds that its first pose stands for, before itself
        ("step", float),  # see `steps_over`
        ("farthest", float),
        # The rest add up.
        *((name, float) for name in ("seconds", "faced", "still", "staff")),
        *((name, float) for name in ("small", "unsure", "slow", "untilted", "unread")),
    ]
)
ADDED = (PIECE.names or ())[10:]


class Pieces(NamedTuple):
    passages: np.ndarray
    looks: np.ndarray
    stays: np.ndarray


class Judge:
    """Takes poses in order of time. Only the `settled` ones are judged: the others give them context."""

    def __init__(self, poses: Poses, settled: np.ndarray, survey: Survey) -> None:
        order = np.argsort(poses.track, kind="stable")
        self.poses, self.settled, self.survey = poses[order], settled[order], survey
        self.timeline = TrackTimeline(self.poses.track, self.poses.elapsed_ms)
        self.time = self.poses.time_ms / 1000
        self.everywhere = np.ones(len(poses), bool)
        self.seconds = self.timeline.milliseconds(self.everywhere, ZONE_BRIDGE) / 1000

    @cached_property
    def walks(self) -> Walks:
        return find_walks(place_of(self.poses), self.timeline, self.survey.camera)

    @cached_property
    def turned(self) -> np.ndarray:
        return apart(self.walks.course, self.poses.angle)

    @cached_property
    def faults(self) -> dict[str, np.ndarray]:
        """Why a pose's direction cannot be relied on."""
        faults = {
            "small": self.poses.size < SMALLEST_HEAD,
            "unsure": self.poses.confidence < UNSURE_BELOW,
            "slow": np.minimum(self.timeline.before, self.timeline.after) > 1000 / SLOWEST_RATE,
        }
        return faults | {"unread": faults["small"] | faults["unsure"] | faults["slow"]}

    def everyone(self, subject: int, as_staff: np.ndarray) -> np.ndarray:
        times = self._faulty(self.seconds) | {"staff": self.seconds * as_staff}
        return self._pieces(subject, self.everywhere, None, times)

    def in_zone(self, target: Target, held: Period) -> np.ndarray:
        in_zone = self.poses.within(target.zone) if target.zone else self.everywhere
        return in_zone if held.is_open else in_zone & held.reach.holds(self.time) & self.poses.synced

    def looks(self, target: Target, in_zone: np.ndarray) -> Looks:
        poses, place, walks = self.poses, place_of(self.poses), self.walks
        rows = np.flatnonzero(in_zone) if target.zone else slice(None)
        off = np.full(len(poses), np.inf)
        off[rows] = off_target(target, self.survey, place[:, rows], poses.angle[rows])

        def most_evidence(rows: np.ndarray) -> np.ndarray:
            towards = off_target(target, self.survey, place[:, rows], walks.course[rows]) > off[rows]
            turned = np.interp(self.turned[rows] * towards, TURNED, (WALKING_AT_IT, 1))
            return np.maximum(
                turned, np.where(walks.still[rows], 1, np.where(walks.slowed[rows], SLOWING, -1))
            )

        sure = in_zone & (poses.confidence >= UNSURE_BELOW) & (walks.slowed | (self.turned <= NECK))
        return self.timeline.looks(in_zone, sure, off, poses.confidence, most_evidence)

    def target(self, subject: int, target: Target, held: Period) -> tuple[np.ndarray, np.ndarray]:
        """Pieces of passages, and of looks."""
        in_zone = self.in_zone(target, held)
        looking, begins, faced = self.looks(target, in_zone)
        everywhere = in_zone is self.everywhere
        seconds = self.seconds if everywhere else self.timeline.milliseconds(in_zone, ZONE_BRIDGE) / 1000
        passages = self._pieces(subject, in_zone, None, self._faulty(seconds) | {"faced": faced})
        if target.line and not self.survey.told:
            passages["untilted"] = passages["unread"] = passages["seconds"]
        attention = self.timeline.milliseconds(looking, LOOK_BRIDGE) / 1000
        still = attention * self.walks.still
        return passages, self._pieces(subject, looking, begins, {"seconds": attention, "still": still})

    def door(self, subject: int, door: Door) -> np.ndarray:
        step, distance = steps_over(door, self.poses, self.timeline)
        return self._pieces(subject, self.everywhere, step != 0, {"step": step, "farthest": distance})

    def _faulty(self, seconds: np.ndarray) -> dict[str, np.ndarray]:
        return {"seconds": seconds} | {
            name: seconds * fault for name, fault in self.faults.items() if fault.any()
        }

    def _pieces(
        self, subject: int, member: np.ndarray, begins: np.ndarray | None, columns: dict[str, np.ndarray]
    ) -> np.ndarray:
        """A piece for each person among the members, and another wherever one `begins`."""
        rows, poses = np.flatnonzero(member & self.settled), self.poses
        if not len(rows):
            return np.zeros(0, PIECE)
        new = np.diff(poses.track[rows], prepend=-1) != 0
        starts = np.flatnonzero(new if begins is None else new | begins[rows])
        first, pieces = rows[starts], np.zeros(len(starts), PIECE)
        pieces["subject"], pieces["person"] = subject, poses.track[first]
        pieces["begins"] = False if begins is None else begins[first]
        pieces["time"], pieces["synced"] = self.time[first], poses.synced[first]
        pieces["first"] = poses.elapsed_ms[first]
        pieces["last"] = poses.elapsed_ms[rows[np.append(starts[1:], 0) - 1]]
        pieces["lead"] = self.timeline.step[first] / 2000
        for name, values in columns.items():
            combine = np.maximum if name == "farthest" else np.add
            pieces[name] = combine.reduceat(values[rows], starts)
        return pieces


def joined(pieces: np.ndarray) -> np.ndarray:
    """Joins those that go on from one another, and sorts them by subject, person and time."""
    if not len(pieces):
        return pieces
    pieces = pieces.take(np.lexsort((pieces["first"], pieces["person"], pieces["subject"])))
    starts = np.flatnonzero(firsts(pieces) | pieces["begins"])
    whole = pieces.take(starts)
    for name in ("last", "farthest"):
        whole[name] = np.maximum.reduceat(pieces[name], starts)
    for name in ADDED:
        whole[name] = np.add.reduceat(pieces[name], starts)
    return whole


def firsts(pieces: np.ndarray) -> np.ndarray:
    """Marks the first of each subject and person."""
    return (np.diff(pieces["person"], prepend=-1) != 0) | (np.diff(pieces["subject"], prepend=-1) != 0)
