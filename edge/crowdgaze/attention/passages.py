"""Follows each person until they have gone, and then tells what they did: passages, looks and crossings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from crowdgaze.attention.clock import is_open
from crowdgaze.attention.doors import crossings
from crowdgaze.attention.judge import PIECE, Judge, Pieces, firsts, joined
from crowdgaze.attention.looks import REACH
from crowdgaze.attention.occupancy import Occupancy
from crowdgaze.attention.periods import Period
from crowdgaze.attention.stream import LOST_MS, TRACKS, Stream, Window
from crowdgaze.attention.subjects import Subject, eras, subjects_of, versions
from crowdgaze.attention.survey import Survey, Surveys, unmasked
from crowdgaze.config.site import Door, Setup, Site, Target
from crowdgaze.poses import History
from crowdgaze.system.resources import release_freed_memory

# One second, less what rounding poses' times to the millisecond can take from it.
SHORTEST_PASS = 0.998
# Seconds of standing still while looking. A stop is measured short by most of a second.
SHORTEST_STOP = 0.5
# Seconds in a staff area. Less may be a customer's head passing in front of it.
SHORTEST_SHIFT = 2
# Small arrays that live on leave holes in the heap, which would double a long report's memory.
WINDOWS_A_TRIM = 8

_WHO = [("subject", np.int32), ("person", np.int64), ("first", np.int64), ("time", float), ("synced", bool)]
FAULTS = ("small", "unsure", "slow", "untilted", "unread")
# One person's time in one zone. A fault counts if it touched most of that time.
PASSAGE = np.dtype(
    [
        *_WHO,
        *((name, float) for name in ("start", "end", "seconds", "attention", "looks")),
        *(
            (name, bool)
            for name in ("head_on", "stopped", "has_door", "entered", "entered_after_look", *FAULTS)
        ),
    ]
)
LOOK = np.dtype([*_WHO, ("passage", np.int64), ("start", float), ("end", float), ("seconds", float)])
CROSSING = np.dtype([*_WHO, ("inwards", bool)])


@dataclass(frozen=True)
class Found:
    """What some people did. A row's `subject` is an index into `subjects_of(site, period)`."""

    passages: np.ndarray
    looks: np.ndarray  # `passage` is an index into `passages`
    crossings: np.ndarray
    staff: np.ndarray  # as passages of the whole frame
    stream: Stream

    def who(self, person: int, first: int) -> tuple[str, int]:
        """A row's run and track."""
        return self.stream.run_at(first).id, person % TRACKS


def follow(
    history: History,
    site: Site,
    period: Period,
    surveys: Surveys | None = None,
    occupancy: Occupancy | None = None,
) -> Iterator[Found]:
    surveys, subjects = surveys or Surveys(history, site), subjects_of(site, period)
    for part, setup in eras(site, period):
        stream = Stream(history, part)
        follower = Follower(site, setup, part, subjects, stream)
        for number, window in enumerate(stream.windows(), 1):
            if not number % WINDOWS_A_TRIM:
                release_freed_memory()
            poses = unmasked(window.poses, setup)
            if not period.is_open:
                # Poses from an unset clock cannot be placed inside or outside any period.
                poses = poses[poses.synced]
            for judge in _judges(window._replace(poses=poses), surveys, setup):
                follower.add(judge, occupancy)
            if math.isfinite(window.until):
                yield follower.gone_before(window.until - LOST_MS)
        yield follower.gone_before(math.inf)


def _judges(window: Window, surveys: Surveys, setup: Setup) -> Iterator[Judge]:
    """One for each survey. There is more than one only in a view's first hours."""
    poses, clock = window.poses, window.poses.elapsed_ms
    first, end = np.searchsorted(clock, (window.since, window.until))
    hours = np.asarray(surveys.hour_of(poses.time_ms[first:end]))
    starts = np.flatnonzero(np.diff(hours, prepend=hours[:1] - 1)).tolist()

    def survey_at(stretch: tuple[int, int]) -> Survey:
        return surveys.at(poses.run, int(hours[stretch[0]]), setup)

    for survey, group in groupby(zip(starts, (*starts[1:], len(hours)), strict=False), survey_at):
        stretches = list(group)
        since, until = first + stretches[0][0], first + stretches[-1][1]
        low, high = np.searchsorted(clock, (clock[since] - REACH, clock[until - 1] + REACH))
        index = np.arange(low, high)
        yield Judge(poses[low:high], (index >= since) & (index < until), survey)


def are_staff(people: np.ndarray) -> np.ndarray:
    """Takes whole pieces, as `Judge.everyone` gives."""
    return (people["staff"] > 0) & (people["staff"] >= np.minimum(SHORTEST_SHIFT, people["seconds"] / 2))


class Follower:
    """Holds the pieces of those who may still be in view. Until they go, a `subject` is a version's index."""

    def __init__(
        self, site: Site, setup: Setup, period: Period, subjects: list[Subject], stream: Stream
    ) -> None:
        self._zone, self._setup, self._period, self._stream = site.timezone, setup, period, stream
        self._versions = versions(setup, site)
        self._frame = len(self._versions) - 1
        self._subject = np.array([subjects.index(version.subject) for version in self._versions])
        self._held = np.array([period.within(version.held) for version in self._versions])
        doors = [getattr(version.shape, "door", None) for version in self._versions]
        self._door = np.array([subjects.index(Subject("door", door)) if door else -1 for door in doors])
        self._pieces: tuple[list[np.ndarray], ...] = tuple([np.zeros(0, PIECE)] for _ in Pieces._fields)

    def add(self, judge: Judge, occupancy: Occupancy | None) -> None:
        passages, looks, stays = self._pieces
        as_staff = judge.poses.within_any(self._setup.staff)
        passages.append(judge.everyone(self._frame, as_staff))
        seen = Period(judge.time.min(), judge.time.max() + 1)
        for index, (_, shape, held) in enumerate(self._versions):
            if seen.within(held.reach).is_empty:
                continue
            if isinstance(shape, Target):
                for pieces, more in zip((passages, looks), judge.target(index, shape, held), strict=True):
                    pieces.append(more)
            elif isinstance(shape, Door):
                stays.append(judge.door(index, shape))
        if occupancy:
            counted = judge.settled & ~as_staff & self._period.holds(judge.time)
            counted &= is_open(judge.time, self._setup.opening_hours, self._zone) | ~judge.poses.synced
            occupancy.add(judge.poses, judge.seconds * counted)

    def gone_before(self, elapsed_ms: float) -> Found:
        passages, looks, stays = (joined(np.concatenate(pieces)) for pieces in self._pieces)
        people = passages[passages["subject"] == self._frame]
        gone = people["last"] < elapsed_ms
        staff = people[gone & are_staff(people)]
        parts = []
        for held, pieces in zip(self._pieces, (passages, looks, stays), strict=True):
            here = np.isin(pieces["person"], people["person"][~gone])
            held[:] = [pieces[here]]
            parts.append(pieces[~here & ~np.isin(pieces["person"], staff["person"])])
        return self._found(Pieces(*parts), staff[self._counts(staff) & (staff["seconds"] >= SHORTEST_PASS)])

    def _found(self, pieces: Pieces, staff: np.ndarray) -> Found:
        crossed = self._crossings(pieces.stays)
        stays = pieces.passages[self._counts(pieces.passages) & (pieces.passages["seconds"] >= SHORTEST_PASS)]
        passages = _rows(stays, PASSAGE)
        for fault in FAULTS:
            passages[fault] = stays[fault] > stays["seconds"] / 2
        owner = _index_in(*(_keys(rows["subject"], rows["person"]) for rows in (stays, pieces.looks)))
        parts, owner = pieces.looks[owner >= 0], owner[owner >= 0]
        looks = _rows(parts, LOOK)
        looks["passage"] = owner
        passages["looks"] = np.bincount(owner, minlength=len(stays))
        passages["attention"] = np.bincount(owner, parts["seconds"], len(stays))
        passages["stopped"] = np.bincount(owner, parts["still"], len(stays)) >= SHORTEST_STOP
        passages["head_on"] = (stays["faced"] > 0) & (passages["looks"] == 0)

        # Someone entered if their last way in came after they reached the zone.
        first_look = np.full(len(stays), np.inf)
        np.minimum.at(first_look, owner, parts["first"])
        since, until = np.array([version.held for version in self._versions])[crossed["subject"]].T
        way_in = crossed[crossed["inwards"] & (crossed["time"] >= since) & (crossed["time"] < until)]
        keys = _keys(self._subject[way_in["subject"]], way_in["person"])
        order = np.lexsort((way_in["first"], keys))
        door = self._door[stays["subject"]]
        last = _index_in(keys[order], _keys(door, stays["person"]))
        went_in = np.append(way_in["first"][order], -np.inf)[last]
        passages["has_door"] = door >= 0
        passages["entered"], passages["entered_after_look"] = went_in >= stays["first"], went_in >= first_look

        results = passages, looks, crossed[self._counts(crossed)], _rows(staff, PASSAGE)
        for rows in results:
            rows["subject"] = self._subject[rows["subject"]]
        return Found(*results, self._stream)

    @staticmethod
    def _crossings(stays: np.ndarray) -> np.ndarray:
        if not len(stays):
            return np.zeros(0, CROSSING)
        rows, inwards = crossings(firsts(stays), stays["step"], stays["farthest"])
        crossed = _rows(stays[rows], CROSSING)
        crossed["inwards"] = inwards
        return crossed

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        """Whether each began in the period, while its version held and the site was open."""
        since, until = self._held[rows["subject"]].T
        dated = (rows["time"] >= since) & (rows["time"] < until)
        dated &= is_open(rows["time"], self._setup.opening_hours, self._zone)
        return np.where(rows["synced"], dated, np.isinf(since) & np.isinf(until))


def _rows(pieces: np.ndarray, kind: np.dtype) -> np.ndarray:
    rows = np.zeros(len(pieces), kind)
    for name in set(kind.names or ()) & set(PIECE.names or ()):
        rows[name] = pieces[name]
    if "start" in (kind.names or ()):
        rows["start"] = pieces["time"] - pieces["lead"]
        rows["end"] = pieces["time"] + (pieces["last"] - pieces["first"]) / 1000 + pieces["lead"]
    return rows


def _keys(subject: np.ndarray, person: np.ndarray) -> np.ndarray:
    """Numbers that sort by subject and then person."""
    return (subject.astype(np.int64) << 53) + person


def _index_in(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The last place of each in `ordered`, or -1."""
    place = np.searchsorted(ordered, wanted, "right") - 1
    return np.where(np.append(ordered, -1)[place] == wanted, place, -1)
