"""Figures for each advert or display, from the times at which it was shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crowdgaze.attention.looks import SHORTEST_LOOK
from crowdgaze.attention.passages import SHORTEST_PASS, Found
from crowdgaze.attention.subjects import Subject
from crowdgaze.attention.totals import COLUMN, added_up, as_sums, sums_of
from crowdgaze.attention.watching import expanded


@dataclass(frozen=True)
class Schedule:
    """Plays. Those of one name do not overlap."""

    names: list[str]
    name: np.ndarray  # indices into `names`
    start: np.ndarray  # Unix seconds
    end: np.ndarray

    @classmethod
    def of(cls, names: list[str], name: np.ndarray, start: np.ndarray, end: np.ndarray) -> "Schedule":
        """Takes plays in any order, and sorts them in place. Time that one name claims twice counts once."""
        order = np.argsort(start, kind="stable")
        for column in (name, start, end):
            column[:] = column[order]
        for number in range(len(names)):
            plays = np.flatnonzero(name == number)
            start[plays[1:]] = np.maximum(start[plays[1:]], np.maximum.accumulate(end[plays[:-1]]))
        kept = slice(None) if (end > start).all() else end > start
        return cls(names, name[kept], start[kept], end[kept])

    def overlaps(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Wherever a stretch of time meets a play: the stretch, the name and the seconds shared."""
        pairs = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        for plays, starts, longest in self._by_length:
            first = np.searchsorted(starts, start - longest)
            stretch, later = expanded(np.maximum(np.searchsorted(starts, end) - first, 0))
            play = plays[first[stretch] + later]
            shared = np.minimum(end[stretch], self.end[play]) - np.maximum(start[stretch], self.start[play])
            pairs.append((stretch[shared > 0], self.name[play[shared > 0]], shared[shared > 0]))
        stretch, name, shared = map(np.concatenate, zip(*pairs, strict=True))
        return stretch, name, shared

    @cached_property
    def _by_length(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """So that one long play does not make every search go through all the short ones."""
        scale = (np.frexp(self.end - self.start)[1] + 1) // 2
        groups = []
        for power in np.unique(scale).tolist():
            plays = np.flatnonzero(scale == power).astype(np.int32)
            plays = plays[np.argsort(self.start[plays], kind="stable")]
            groups.append((plays, self.start[plays], 4.0**power))
        return groups


class Airtime:
    """Sums by name and subject. Someone counts for each name that was shown while they were in the zone."""

    def __init__(self, schedule: Schedule, subjects: list[Subject]) -> None:
        self.schedule, self.subjects = schedule, subjects
        self.table = np.zeros((len(schedule.names), len(subjects), len(COLUMN)))

    def add_watching(self, subject: int, stretches: np.ndarray, sums: np.ndarray) -> None:
        stretch, name, shared = self.schedule.overlaps(stretches["start"], stretches["end"])
        share = shared * (stretches["synced"] / (stretches["end"] - stretches["start"]))[stretch]
        for column in np.flatnonzero(sums.any(axis=0)):
            self.table[:, subject, column] += np.bincount(
                name, sums[stretch, column] * share, len(self.table)
            )

    def add_crossings(self, crossings: np.ndarray) -> None:
        crossings = crossings[crossings["synced"]]
        row, name, _ = self.schedule.overlaps(crossings["time"], crossings["time"] + 1e-4)
        subject, inwards = crossings["subject"][row], crossings["inwards"][row]
        self._add(name, subject, as_sums(went_in=inwards, went_out=~inwards))

    def add_people(self, found: Found) -> None:
        count, passages, looks = len(self.table), found.passages, found.looks
        passage, name, seconds = self.schedule.overlaps(passages["start"], passages["end"])
        keys, index = np.unique(passage * count + name, return_inverse=True)
        rows = passages[keys // count]
        # In proportion, since someone may have left the zone for a while.
        rows["seconds"] *= np.bincount(index, seconds, len(keys)) / (rows["end"] - rows["start"])

        look, name, seconds = self.schedule.overlaps(looks["start"], looks["end"])
        pairs, index = np.unique(look * count + name, return_inverse=True)
        seconds, look = np.bincount(index, seconds, len(pairs)), looks[pairs // count]
        long_enough = seconds >= np.minimum(SHORTEST_LOOK / 1000, (look["end"] - look["start"]) / 2)
        wanted = look["passage"] * count + pairs % count
        long_enough &= np.isin(wanted, keys)
        row = np.searchsorted(keys, wanted[long_enough])
        rows["looks"] = np.bincount(row, minlength=len(keys))
        attention = seconds * look["seconds"] / (look["end"] - look["start"])
        rows["attention"] = np.bincount(row, attention[long_enough], len(keys))
        rows["stopped"] &= rows["looks"] > 0

        counted = rows["synced"] & ((rows["seconds"] >= SHORTEST_PASS) | (rows["looks"] > 0))
        self._add(keys[counted] % count, rows["subject"][counted], sums_of(rows[counted]))

    def _add(self, name: np.ndarray, subject: np.ndarray, sums: np.ndarray) -> None:
        names, index = np.unique(name, return_inverse=True)
        shape = (len(names), *self.table.shape[1:])
        self.table[names] += added_up(index * len(self.subjects) + subject, sums, shape)
