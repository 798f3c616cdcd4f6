"""The period that a report covers, and the earlier one that it may be compared with."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np

from crowdgaze.errors import CrowdgazeError
from crowdgaze.times import parse_time

HOUR = 3600
DAY = 24 * HOUR
# Every time zone's hours begin on a quarter of a UTC hour.
QUARTER = 900
# How far back to look for someone who was there before a period began.
REACH_SECONDS = 900


class Period(NamedTuple):
    """Unix seconds, `since` included and `until` not. An open end is infinite."""

    since: float = -math.inf
    until: float = math.inf

    @property
    def is_open(self) -> bool:
        return self == Period()

    @property
    def is_empty(self) -> bool:
        return self.since >= self.until

    @property
    def milliseconds(self) -> tuple[int | None, int | None]:
        """With None for an open end, as a History takes it."""
        since, until = (None if math.isinf(end) else round(end * 1000) for end in self)
        return since, until

    @property
    def reach(self) -> "Period":
        """The poses that bear on it. People belong to the period that they entered in, with all their
        seconds, so that days add up to weeks. Only an end inside a quarter of an hour cuts the poses.
        """
        since, until = self
        return Period(
            since if since % QUARTER else since - REACH_SECONDS, until if until % QUARTER else math.inf
        )

    def holds(self, seconds: np.ndarray) -> np.ndarray:
        return (seconds >= self.since) & (seconds < self.until)

    def within(self, other: tuple[float, float]) -> "Period":
        """What the two share."""
        return Period(max(self.since, other[0]), min(self.until, other[1]))


ALL_TIME = Period()


@dataclass(frozen=True)
class PeriodChoice:
    """The user's words. They become times only with a zone, and each site has its own."""

    since: str | None = None
    until: str | None = None
    split: str | None = None
    compare: Sequence[str] | None = None  # the baseline's since and until
    week_on_week: bool = False

    def periods(self, zone: tzinfo | None) -> tuple[Period, Period | None]:
        """The period to report on, and its baseline if one was asked for."""
        period = _period(self.since, self.until, zone, "--since must be before --until")
        if self.since and not self.until and not re.match(r"\s*\d{4}-?\d\d", self.since):
            # "7d" and "today" run up to now, so that a camera which has died shows as missing.
            period = Period(period.since, max(time.time(), period.since + 1))
        if self.week_on_week:
            if self.since:
                raise CrowdgazeError("--week-on-week sets its own start: leave out --since")
            return week_on_week(period.until if self.until else None, zone)
        if self.split:
            split = parse_time(self.split, zone) / 1000
            if not period.since < split < period.until:
                raise CrowdgazeError("--split must lie between --since and --until")
            return Period(split, period.until), Period(period.since, split)
        if self.compare:
            baseline = _period(
                self.compare[0], self.compare[1], zone, "--compare takes the earlier time first"
            )
            if self.since is None and period.until > baseline.until:
                period = Period(baseline.until, period.until)
            if baseline.until > period.since:
                raise CrowdgazeError("--compare must end before the period of --since and --until begins")
            return period, baseline
        return period, None


def week_on_week(until: float | None, zone: tzinfo | None) -> tuple[Period, Period]:
    """The 7 days before `until` (None: last midnight) and the 7 before them, on the local clock."""
    end = datetime.fromtimestamp(time.time() if until is None else until, zone)
    if until is None:
        end = end.replace(hour=0, minute=0, second=0, microsecond=0)
    last, middle, first = ((end - timedelta(weeks=weeks)).timestamp() for weeks in range(3))
    return Period(middle, last), Period(first, middle)


def _period(since: str | None, until: str | None, zone: tzinfo | None, complaint: str) -> Period:
    ends = {"since": since, "until": until}
    period = Period(**{end: parse_time(text, zone) / 1000 for end, text in ends.items() if text is not None})
    if period.since >= period.until:
        raise CrowdgazeError(complaint)
    return period
