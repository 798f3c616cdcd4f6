"""Figures for each advert or display, from the times at which it was shown."""

import numpy as np

from crowdgaze.attention.looks import SHORTEST_LOOK
from crowdgaze.attention.passages import SHORTEST_PASS, Found
from crowdgaze.attention.subjects import Subject
from crowdgaze.attention.totals import COLUMN, added_up, as_sums, sums_of
from crowdgaze.attention.watching import expanded

_EMPTY = np.int8(127)


class Schedule:
    """Plays, as columns. It takes them over and sorts them in place, since there may be millions."""

    def __init__(self, names: list[str], name: np.ndarray, start: np.ndarray, end: np.ndarray) -> None:
        """`name` has indices into `names`. Time that one name claims twice counts once."""
        self.names, self.name, self.start, self.end = names, name, start, end
        self._sort(np.argsort(start, kind="stable"))
        for number in range(len(names)):
            plays = np.flatnonzero(name == number)
            start[plays[1:]] = np.maximum(start[plays[1:]], np.maximum.accumulate(end[plays[:-1]]))
        # Grouped by length, so that one long play does not make every search go through all the short ones.
        scale = np.where(end > start, np.frexp((end - start).astype(np.float32))[1].astype(np.int8), _EMPTY)
        self._sort(np.lexsort((start, scale)))
        powers, counts = np.unique(scale, return_counts=True)
        groups = zip(powers.tolist(), np.cumsum(counts) - counts, np.cumsum(counts), strict=True)
        self._groups = [(2.0**power, first, stop) for power, first, stop in groups if power != _EMPTY]

    def overlaps(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Wherever a stretch of time meets a play: the stretch, the name and the seconds shared."""
        pairs = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        for longest, low, high in self._groups:
            first, stop = low + np.searchsorted(self.start[low:high], (start - longest, end))
            stretch, later = expanded(np.maximum(stop - first, 0))
            play = first[stretch] + later
            shared = np.minimum(end[stretch], self.end[play]) - np.maximum(start[stretch], self.start[play])
            pairs.append((stretch[shared > 0], self.name[play[shared > 0]], shared[shared > 0]))
        stretch, name, shared = map(np.concatenate, zip(*pairs, strict=True))
        return stretch, name, shared

    def _sort(self, order: np.ndarray) -> None:
        for column in (self.name, self.start, self.end):
            column[:] = column[order]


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
