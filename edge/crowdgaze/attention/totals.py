"""Adds passages and watching time up by the hour and the day, on the site's clock."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from itertools import groupby
from typing import NamedTuple

import numpy as np

from crowdgaze.attention.passages import SLOWEST_RATE, Passages, raised_flags
from crowdgaze.attention.periods import Period
from crowdgaze.poses import Span

HOUR = 3600
# Every time zone's hours begin on a quarter of a UTC hour.
QUARTER = 900
# A longer silence, such as between two old videos, is one missing row and not thousands.
LONGEST_LISTED_GAP = 35 * 24 * HOUR
# Watchers are sorted by their seconds of attention at these bounds.
LOOK_LENGTHS = (1, 3, 10)


class Sums(NamedTuple):
    """Over the passers of one target."""

    passers: float
    watchers: float
    looks: float
    attention: float
    attention_squared: float
    dwell: float
    dwell_squared: float
    zone: float
    small: float
    doubt: float
    slow: float
    glances: float
    short_looks: float
    long_looks: float
    stares: float


@dataclass(slots=True)
class Totals:
    """An hour, a day or a whole period. Passers belong to the one in which they entered the zone."""

    start: float
    end: float
    table: np.ndarray  # a row of Sums for each target, then one for the whole frame
    watched: float = 0
    slow: float = 0
    expired: float = 0

    def sums(self, target: int) -> Sums:
        return Sums(*self.table[target].tolist())

    def absorb(self, other: "Totals") -> None:
        self.table = self.table + other.table
        self.watched += other.watched
        self.slow += other.slow
        self.expired += other.expired

    @property
    def missing(self) -> bool:
        return not self.watched and not self.table[-1, 0]

    @property
    def coverage(self) -> float:
        return min(1, self.watched / max(self.end - self.start, 1e-3))

    @property
    def status(self) -> str:
        if self.missing:
            return "expired" if self.expired else "missing"
        return "complete" if self.coverage >= 0.95 else "partial"

    def flags(self, target: int) -> list[str]:
        sums = self.sums(target)
        seconds = sums.zone or 1
        # A device may keep up with an empty street and fall behind whenever people come.
        slow = max(self.slow / (self.watched or 1), sums.slow / seconds)
        return raised_flags(sums.small / seconds, sums.doubt / seconds, slow)


class Tally:
    def __init__(self, targets: int, period: Period, zone: tzinfo | None) -> None:
        self.period, self.zone = period, zone
        self.zeros = np.zeros((targets + 1, len(Sums._fields)))
        self.undated = Totals(0, 0, self.zeros.copy())
        self.seen: list[Totals] = []
        self._by_quarter: dict[float, Totals] = {}

    def add_span(self, span: Span) -> None:
        moment, end = max(span.start_ms / 1000, self.period.since), min(span.end_ms / 1000, self.period.until)
        while moment < end:
            totals = self._hour(moment) if span.synced else self.undated
            stop = min(end, totals.end) if span.synced else end
            seconds, moment = stop - moment, stop
            if span.expired:
                totals.expired += seconds
            else:
                totals.watched += seconds
                totals.slow += seconds * (span.fps < SLOWEST_RATE)

    def add_passages(self, target: int, passages: Passages) -> None:
        if not len(passages.track):
            return
        watcher, attention = passages.looks > 0, passages.attention_seconds
        dwell = passages.zone_seconds * watcher
        length = np.digitize(attention.round(2), LOOK_LENGTHS)
        rows = np.column_stack(
            [
                *(np.ones(len(watcher)), watcher, passages.looks, attention, attention**2, dwell, dwell**2),
                *(
                    passages.zone_seconds,
                    passages.small_seconds,
                    passages.doubt_seconds,
                    passages.slow_seconds,
                ),
                *(watcher & (length == index) for index in range(len(LOOK_LENGTHS) + 1)),
            ]
        )
        quarters, quarter_of_row = np.unique(passages.entered // QUARTER, return_inverse=True)
        by_quarter = np.zeros((len(quarters), rows.shape[1]))
        np.add.at(by_quarter, quarter_of_row, rows)
        for quarter, total in zip(quarters.tolist(), by_quarter, strict=True):
            totals = self.undated if math.isnan(quarter) else self._hour(quarter * QUARTER)
            totals.table[target] += total

    def hours(self) -> list[Totals]:
        """Every hour from the period's start to its end; an open end stops where the record does."""
        hours: list[Totals] = []
        moment = self.period.since
        for hour in sorted(self.seen, key=lambda hour: hour.start):
            hours += [*self._silence(moment, hour.start), hour]
            moment = hour.end
        return [*hours, *self._silence(moment, self.period.until)]

    def days(self, hours: list[Totals]) -> list[Totals]:
        days = []
        for date, group in groupby(hours, lambda hour: datetime.fromtimestamp(hour.start, self.zone).date()):
            parts = list(group)
            start, end = (
                datetime.combine(date + timedelta(n), time(), self.zone).timestamp() for n in (0, 1)
            )
            end = max(min(end, self.period.until), parts[-1].end)
            days.append(self.combine(parts, max(start, self.period.since), end))
        return days

    def combine(self, parts: list[Totals], start: float, end: float) -> Totals:
        whole = Totals(start, end, self.zeros)
        for part in parts:
            whole.absorb(part)
        return whole

    def _silence(self, start: float, end: float) -> Iterator[Totals]:
        if math.isinf(start) or math.isinf(end):
            return
        while start < end:
            stop = min(self._bounds(start)[1], end)
            here = datetime.fromtimestamp(start, self.zone)
            if end - start > LONGEST_LISTED_GAP and here.time() == time():
                last_day = datetime.fromtimestamp(end, self.zone).date()
                stop = datetime.combine(last_day, time(), self.zone).timestamp()
            yield Totals(start, stop, self.zeros)
            start = stop

    def _hour(self, moment: float) -> Totals:
        quarter = moment // QUARTER
        if quarter not in self._by_quarter:
            start, end = self._bounds(moment)
            totals = Totals(max(start, self.period.since), min(end, self.period.until), self.zeros.copy())
            self.seen.append(totals)
            self._by_quarter |= dict.fromkeys(range(int(start // QUARTER), int(end // QUARTER)), totals)
        return self._by_quarter[quarter]

    def _bounds(self, moment: float) -> tuple[float, float]:
        """The local hour around a moment. Where clocks change by half an hour, it is half an hour long."""
        start = end = moment // QUARTER * QUARTER
        hour = self._hour_name(start)
        while self._hour_name(start - QUARTER) == hour:
            start -= QUARTER
        while self._hour_name(end) == hour:
            end += QUARTER
        return start, end

    def _hour_name(self, moment: float) -> tuple[int, float]:
        local = datetime.fromtimestamp(moment, self.zone)
        if self.zone is None:
            local = local.astimezone()
        return local.hour, (local.utcoffset() or timedelta()).total_seconds()
