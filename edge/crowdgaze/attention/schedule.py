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
    """Plays in order of their start. Those of one name do not overlap."""

    names: list[str]
    name: np.ndarray  # indices into `names`
    start: np.ndarray  # Unix seconds
    end: np.ndarray

    @classmethod
    def of(cls, names: list[str], name: np.ndarray, start: np.ndarray, end: np.ndarray) -> "Schedule":
        """Takes plays in any order. Time that one name claims twice counts once."""
        order = np.lexsort((start, name))
        name, start, end = name[order], start[order], end[order]
        for first, stop in zip(
            *(np.searchsorted(name, range(len(names)), side) for side in ("left", "right")), strict=True
        ):
            start[first + 1 : stop] = np.maximum(
                start[first + 1 : stop], np.maximum.accumulate(end[first:stop])[:-1]
            )
        order = np.argsort(start, kind="stable")
        order = order[(end > start)[order]]
        for column in (name, start, end):  # in place, to spare memory
            column[: len(order)] = column[order]
        return cls(names, *(column[: len(order)] for column in (name, start, end)))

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
        scale = np.ceil(np.log2(self.end - self.start) / 2).astype(np.int8)
        groups = {int(power): np.flatnonzero(scale == power) for power in np.unique(scale)}
        return [(plays, self.start[plays], 4.0**power) for power, plays in groups.items()]


class Airtime:
    """Sums by name and subject. Someone counts for each name that was shown while they were in the zone."""

    def __init__(self, schedule: Schedule, subjects: list[Subject]) -> None:
        self.schedule, self.subjects = schedule, subjects
        self.table = np.zeros((len(schedule.names), len(subjects), len(COLUMN)))

    def add_watching(self, subject: int, stretches: np.ndarray, sums: np.ndarray) -> None:
        columns = np.flatnonzero(sums.any(axis=0))
        for first in range(0, len(stretches), 1000):
            part = stretches[first : first + 1000]
            stretch, name, shared = self.schedule.overlaps(part["start"], part["end"])
            share = shared * (part["synced"] / (part["end"] - part["start"]))[stretch]
            for column in columns:
                seconds = sums[first + stretch, column] * share
                self.table[:, subject, column] += np.bincount(name, seconds, len(self.table))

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
