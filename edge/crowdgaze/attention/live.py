"""Tells of looks as they begin and end, by judging the last few seconds as a report would."""

from typing import NamedTuple

import numpy as np

from crowdgaze.attention.clock import is_open
from crowdgaze.attention.judge import Judge
from crowdgaze.attention.looks import REACH
from crowdgaze.attention.passages import are_staff
from crowdgaze.attention.stream import LOST_MS
from crowdgaze.attention.subjects import versions
from crowdgaze.attention.survey import Survey, unmasked
from crowdgaze.config.site import Site, Target
from crowdgaze.poses import Poses

# A look with no pose for this long has ended. A report waits longer, and may join it to the next.
OVER_MS = 700


class Event(NamedTuple):
    target: str
    run: str
    track: int
    start: float  # Unix seconds
    end: float | None  # None: it has just begun
    watching: int  # how many are looking at the target now


class _Look(NamedTuple):
    run: str
    start: float
    end: float
    last: int  # elapsed_ms


class LookWatch:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._targets = [version for version in versions(site, site) if isinstance(version.shape, Target)]
        self._recent: Poses | None = None
        self._going: dict[tuple[str, int], _Look] = {}
        self._ended: dict[tuple[str, int], _Look] = {}
        self._staff: dict[int, int] = {}  # when each was last seen

    def add(self, poses: Poses, survey: Survey) -> list[Event]:
        """Takes the newest poses, and gives the looks that have begun."""
        events = []
        if self._recent and self._recent.run.id != poses.run.id:
            events = self.end_all()
        poses = unmasked(poses, self._site)
        if not len(poses):
            return events
        recent = Poses.join([self._recent, poses]) if self._recent else poses
        self._recent = recent = recent[recent.elapsed_ms >= recent.elapsed_ms[-1] - REACH]
        judge = Judge(recent, np.ones(len(recent), bool), survey)
        self._note_staff(judge)
        for (_, name), target, held in self._targets:
            assert isinstance(target, Target)
            _, looks = judge.target(0, target, held)
            looks = looks[
                held.holds(looks["time"])
                & is_open(looks["time"], self._site.opening_hours, self._site.timezone)
            ]
            for track, time, lead, first, last in looks[["person", "time", "lead", "first", "last"]].tolist():
                if track not in self._staff:
                    look = _Look(recent.run.id, time - lead, time + lead + (last - first) / 1000, last)
                    events += self._saw((name, track), look)
        return events

    def tick(self, elapsed_ms: float) -> list[Event]:
        """Takes the time up to which all poses have been added, and gives the looks that have ended."""
        events = []
        for key, look in list(self._going.items()):
            if elapsed_ms - look.last > OVER_MS:
                self._ended[key] = self._going.pop(key)
                events.append(self._event(key, look, look.end))
        self._ended = {key: look for key, look in self._ended.items() if elapsed_ms - look.last < LOST_MS}
        self._staff = {track: last for track, last in self._staff.items() if elapsed_ms - last < LOST_MS}
        return events

    def end_all(self) -> list[Event]:
        self._recent = None
        return self.tick(np.inf)

    def _saw(self, key: tuple[str, int], look: _Look) -> list[Event]:
        if going := self._going.get(key):
            self._going[key] = look._replace(start=going.start) if look.end > going.start else going
            return []
        if ended := self._ended.get(key):
            if look.last <= ended.last + OVER_MS:
                return []
            look = look._replace(start=max(look.start, ended.end))
        self._going[key] = look
        return [self._event(key, look, None)]

    def _event(self, key: tuple[str, int], look: _Look, end: float | None) -> Event:
        watching = sum(target == key[0] for target, _ in self._going)
        return Event(key[0], look.run, key[1], look.start, end, watching)

    def _note_staff(self, judge: Judge) -> None:
        people = judge.everyone(0, judge.poses.within_any(self._site.staff))
        people = people[are_staff(people) | np.isin(people["person"], list(self._staff))]
        self._staff |= dict(people[["person", "last"]].tolist())
