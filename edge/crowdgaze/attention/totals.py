"""The sums from which every figure comes."""

from typing import NamedTuple

import numpy as np

from crowdgaze.attention.trust import MOST_LOST, raised_flags

# Watchers are sorted by their seconds of attention at these bounds.
LOOK_LENGTHS = (1, 3, 10)
# Why time is missing, by the sum that holds it.
ABSENCES = {"blind": "blind", "expired": "expired", "pending": "not received yet", "erased": "erased"}
NOT_WATCHING = "not watching"


class Sums(NamedTuple):
    """Of one target, one door or the whole frame. A passer belongs to the hour in which they entered."""

    passers: float
    watchers: float
    head_on: float
    stopped: float
    looks: float
    attention: float
    attention_squared: float
    dwell: float
    dwell_squared: float
    glances: float
    short_looks: float
    long_looks: float
    stares: float
    # While the target had a door.
    entered: float
    watchers_at_door: float
    watchers_entered: float
    others_at_door: float
    others_entered: float
    # Passers whose direction could not be read, and why.
    small: float
    unsure: float
    slow: float
    untilted: float
    unread: float
    went_in: float
    went_out: float
    staff: float
    # Seconds, while the site was open and the subject was in force.
    watched: float
    watched_slowly: float
    clashing: float  # at a time that other footage claims too
    blind: float
    expired: float
    pending: float
    erased: float
    due: float  # all that could have been watched
    # The rest of the time.
    closed: float
    not_in_force: float

    @property
    def in_force(self) -> bool:
        return bool(self.due or self.closed)

    @property
    def judged(self) -> float:
        """The passers of whom it can be told whether they looked."""
        return self.passers - self.head_on

    @property
    def conversion(self) -> float:
        return self.watchers / self.judged if self.judged else 0.0

    @property
    def missing(self) -> bool:
        return not (self.watched or self.passers or self.went_in or self.went_out)

    @property
    def status(self) -> str:
        if not self.missing:
            return "complete" if self.watched - self.clashing >= (1 - MOST_LOST) * self.due else "partial"
        return "closed" if self.why_missing == "closed" else "expired" if self.expired else "missing"

    @property
    def lost(self) -> dict[str, float]:
        """The seconds that were not watched, by cause."""
        causes = {cause: getattr(self, name) for name, cause in ABSENCES.items()}
        return {
            NOT_WATCHING: max(self.due - self.watched + self.clashing - sum(causes.values()), 0),
            **causes,
        }

    @property
    def why_missing(self) -> str | None:
        if not self.missing:
            return None
        if not self.due and (self.closed or self.not_in_force):
            return "closed" if self.closed else "not in force"
        lost = self.lost
        # A cause that is known says more than the silence around it.
        known = max(ABSENCES.values(), key=lost.__getitem__)
        return known if lost[known] else NOT_WATCHING

    @property
    def faults(self) -> list[str]:
        """Why it cannot be told who looked. Passers are still counted."""
        people = self.passers or 1
        # A device may keep up with an empty street and fall behind whenever people come.
        slow = max(self.watched_slowly / (self.watched or 1), self.slow / people)
        return raised_flags(self.small / people, self.unsure / people, slow, self.untilted / people)

    @property
    def clashes(self) -> bool:
        return self.clashing > MOST_LOST * self.watched

    @property
    def flags(self) -> list[str]:
        return self.faults + ["overlap"] * self.clashes


COLUMN = {name: index for index, name in enumerate(Sums._fields)}


class Totals(NamedTuple):
    """An hour, a day or a whole period."""

    start: float
    end: float
    table: np.ndarray  # a row of Sums for each subject

    def sums(self, subject: int) -> Sums:
        return Sums(*self.table[subject].tolist())


def as_sums(**columns: np.ndarray) -> np.ndarray:
    """Rows of Sums, with 0 for what is not given."""
    table = np.zeros((len(next(iter(columns.values()))), len(COLUMN)), order="F")
    for name, values in columns.items():
        table[:, COLUMN[name]] = values
    return table


def added_up(cell: np.ndarray, sums: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A table of that shape, with each row of Sums added to its cell."""
    table = np.zeros((shape[0] * shape[1], len(COLUMN)))
    for column in np.flatnonzero(sums.any(axis=0)):
        table[:, column] = np.bincount(cell, sums[:, column], len(table))
    return table.reshape(shape)


def sums_of(passages: np.ndarray) -> np.ndarray:
    """A row of Sums for each passage."""
    watcher, attention, door = passages["looks"] > 0, passages["attention"], passages["has_door"]
    dwell = passages["seconds"] * watcher
    length = np.digitize(attention.round(2), LOOK_LENGTHS)
    lengths = ("glances", "short_looks", "long_looks", "stares")
    same = (
        "head_on",
        "stopped",
        "looks",
        "attention",
        "entered",
        "small",
        "unsure",
        "slow",
        "untilted",
        "unread",
    )
    return as_sums(
        passers=np.ones(len(passages)),
        watchers=watcher,
        attention_squared=attention**2,
        dwell=dwell,
        dwell_squared=dwell**2,
        watchers_at_door=watcher & door,
        watchers_entered=watcher & passages["entered_after_look"],
        others_at_door=~watcher & door,
        others_entered=~watcher & passages["entered"],
        **{name: watcher & (length == index) for index, name in enumerate(lengths)},
        **{name: passages[name] for name in same},
    )
