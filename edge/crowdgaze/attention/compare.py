"""Intervals for shares, and for the difference between two periods in the hours that both watched."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crowdgaze.attention.periods import HOUR
from crowdgaze.attention.totals import COLUMN, Sums

Z = 1.96
# A comparison has five intervals. Each is at 99%, so that all five hold together 95 times in 100.
JOINT_Z = 2.576
# Student's t to match, for 2 to 10 degrees of freedom.
T_VALUES = (9.92, 5.84, 4.60, 4.03, 3.71, 3.50, 3.36, 3.25, 3.17)
FEWEST_BLOCKS = 4
WEEK_HOURS = 7 * 24
# An hour that was watched for less is left out, if whole hours will do: the part lost may be the busy one.
WHOLE_HOUR = 0.9


class Estimate(NamedTuple):
    value: float
    below: float  # how far the interval reaches
    above: float

    @property
    def low(self) -> float:
        return max(self.value - self.below, 0)

    @property
    def high(self) -> float:
        return self.value + self.above


class Difference(NamedTuple):
    """`change` is `after - before`. A figure that the periods cannot give is None."""

    before: float | None
    after: float | None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None  # why the verdict is withheld

    @property
    def verdict(self) -> str:
        if self.reason:
            return "withheld"
        if self.low is None or self.high is None:
            return "unknown"
        return "higher" if self.low > 0 else "lower" if self.high < 0 else "no clear change"


def share(count: float, among: float, z: float = Z) -> Estimate | None:
    """Wilson's interval."""
    if among <= 0:
        return None
    value = min(count / among, 1)
    middle = (count + z**2 / 2) / (among + z**2)
    half = z * math.sqrt(count * (1 - value) + z**2 / 4) / (among + z**2)
    return Estimate(value, value - middle + half, middle + half - value)


def _rate(count: float, hours: float, _: float) -> Estimate:
    """The score interval of a Poisson count."""
    half = JOINT_Z * math.sqrt(count + JOINT_Z**2 / 4)
    return Estimate(count / hours, (half - JOINT_Z**2 / 2) / hours, (half + JOINT_Z**2 / 2) / hours)


def _mean(total: float, count: float, squares: float) -> Estimate:
    value = total / count
    if count < 3:
        return Estimate(value, math.inf, math.inf)
    half = _t(count - 1) * math.sqrt(max(squares / count - value**2, 0) / (count - 1))
    return Estimate(value, half, half)


class Measure(NamedTuple):
    label: str
    of_looks: bool
    interval: Callable[[float, float, float], Estimate | None]
    # The numerator, the denominator, and the numerator's sum of squares.
    terms: Callable[[Sums], tuple[float, float, float]]

    def estimate(self, sums: Sums) -> Estimate | None:
        total, among, squares = self.terms(sums)
        return self.interval(total, among, squares) if among > 0 else None


def _hourly(label: str, name: str, *, of_looks: bool = False) -> Measure:
    return Measure(label, of_looks, _rate, lambda sums: (getattr(sums, name), sums.watched / HOUR, 0))


# Rates and means, since two periods are seldom watched for equally long. By the kind of subject.
MEASURES = {
    "conversion": Measure(
        "Share who looked",
        True,
        lambda count, among, _: share(count, among, JOINT_Z),
        lambda sums: (sums.watchers, sums.judged, 0),
    ),
    "passers_per_hour": _hourly("Passers an hour", "passers"),
    "watchers_per_hour": _hourly("Watchers an hour", "watchers", of_looks=True),
    "attention_seconds_per_watcher": Measure(
        "Seconds looking, a watcher",
        True,
        _mean,
        lambda sums: (sums.attention, sums.watchers, sums.attention_squared),
    ),
    "dwell_seconds_per_watcher": Measure(
        "Seconds in the zone, a watcher",
        True,
        _mean,
        lambda sums: (sums.dwell, sums.watchers, sums.dwell_squared),
    ),
    "in_per_hour": _hourly("People in, an hour", "went_in"),
}
MEASURED = {"target": list(MEASURES)[:5], "door": ["in_per_hour"], "frame": ["passers_per_hour"]}


class Hours(NamedTuple):
    """One subject's hours in one period."""

    slot: np.ndarray  # the hour of the week, from Monday's midnight
    table: np.ndarray  # rows of Sums


def like_for_like(before: Hours, after: Hours) -> tuple[np.ndarray, np.ndarray]:
    """A weight for each hour, which gives every hour of the week the same time on both sides."""
    choices = []
    for least in (WHOLE_HOUR, 0):
        used, times = [], []
        for slot, table in (before, after):
            watched = table[:, COLUMN["watched"]]
            used.append((watched > 0) & (watched >= least * table[:, COLUMN["due"]]))
            times.append(np.bincount(slot, watched * used[-1], WEEK_HOURS))
        shared = np.minimum(*times)
        first, second = (
            kept * (shared / np.maximum(time, 1e-9))[side.slot]
            for side, kept, time in zip((before, after), used, times, strict=True)
        )
        choices.append((shared.sum(), (first, second)))
    (whole, in_whole_hours), (any_part, in_parts) = choices
    return in_whole_hours if whole >= any_part / 2 else in_parts


def by_slot(hours: Hours, weights: np.ndarray) -> np.ndarray:
    return (np.arange(WEEK_HOURS)[:, None] == hours.slot) * weights @ hours.table


def change_in(measure: Measure, before: np.ndarray, after: np.ndarray) -> Difference:
    """Takes what `by_slot` gives. People come in groups and days differ, so the interval is at least what the
    spread between weekdays implies, and that between hours.
    """
    first, second = (measure.estimate(Sums(*side.sum(axis=0).tolist())) for side in (before, after))
    result = difference(first, second)
    if first is None or second is None or result.change is None or result.low is None or result.high is None:
        return result
    residuals, used = np.zeros(WEEK_HOURS), np.zeros(WEEK_HOURS, bool)
    for sign, side, value in ((-1, before, first.value), (1, after, second.value)):
        total, among, _ = measure.terms(Sums(*side.T))
        residuals += sign * (total - value * among) / np.sum(among)
        used |= np.greater(among, 0)
    half = 0.0
    for blocks in (residuals[used], residuals.reshape(7, 24).sum(axis=1)[used.reshape(7, 24).any(axis=1)]):
        if (count := len(blocks)) >= FEWEST_BLOCKS:
            half = max(half, _t(count - 1) * math.sqrt((blocks**2).sum() * count / (count - 1)))
    return result._replace(
        low=min(result.low, result.change - half), high=max(result.high, result.change + half)
    )


def difference(before: Estimate | None, after: Estimate | None) -> Difference:
    """Newcombe's way to join two intervals."""
    if before is None or after is None:
        return Difference(before.value if before else None, after.value if after else None)
    change = after.value - before.value
    low, high = change - math.hypot(after.below, before.above), change + math.hypot(after.above, before.below)
    if math.isinf(low):
        return Difference(before.value, after.value, change)
    return Difference(before.value, after.value, change, low, high)


def _t(freedom: float) -> float:
    return T_VALUES[int(freedom) - 2] if freedom <= 10 else JOINT_Z + 6 / freedom
