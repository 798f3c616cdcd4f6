"""Compares two periods, with a 95% interval for each difference."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from crowdgaze.attention.totals import HOUR, Sums, Totals

Z = 1.96
# Student's t at 97.5% for 2 to 10 degrees of freedom.
T_VALUES = (4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)
FEWEST_BLOCKS = 4


class Estimate(NamedTuple):
    value: float
    below: float  # how far the 95% interval reaches
    above: float


class Difference(NamedTuple):
    """`change` is `after - before`. A figure that the periods cannot give is None."""

    before: float | None
    after: float | None
    change: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def verdict(self) -> str:
        if self.low is None or self.high is None:
            return "unknown"
        return "higher" if self.low > 0 else "lower" if self.high < 0 else "no clear change"


def _share(count: float, among: float, _: float) -> Estimate:
    """Wilson's interval."""
    value = count / among
    middle = (count + Z**2 / 2) / (among + Z**2)
    half = Z * math.sqrt(count * (1 - value) + Z**2 / 4) / (among + Z**2)
    return Estimate(value, value - middle + half, middle + half - value)


def _rate(count: float, hours: float, _: float) -> Estimate:
    """The score interval of a Poisson count."""
    half = Z * math.sqrt(count + Z**2 / 4)
    return Estimate(count / hours, (half - Z**2 / 2) / hours, (half + Z**2 / 2) / hours)


def _mean(total: float, count: float, squares: float) -> Estimate:
    value = total / count
    if count < 3:
        return Estimate(value, math.inf, math.inf)
    half = _t(count - 1) * math.sqrt(max(squares / count - value**2, 0) / (count - 1))
    return Estimate(value, half, half)


class Measure(NamedTuple):
    label: str
    interval: Callable[[float, float, float], Estimate]
    # From the sums and the hours watched: numerator, denominator, and the numerator's sum of squares.
    terms: Callable[[Sums, float], tuple[float, float, float]]


# Rates and means, since two periods are seldom watched for equally long.
MEASURES = {
    "conversion": Measure("Share who looked", _share, lambda sums, _: (sums.watchers, sums.passers, 0)),
    "passers_per_hour": Measure("Passers an hour", _rate, lambda sums, hours: (sums.passers, hours, 0)),
    "watchers_per_hour": Measure("Watchers an hour", _rate, lambda sums, hours: (sums.watchers, hours, 0)),
    "attention_seconds_per_watcher": Measure(
        "Seconds looking, a watcher",
        _mean,
        lambda sums, _: (sums.attention, sums.watchers, sums.attention_squared),
    ),
    "dwell_seconds_per_watcher": Measure(
        "Seconds in the zone, a watcher",
        _mean,
        lambda sums, _: (sums.dwell, sums.watchers, sums.dwell_squared),
    ),
}


def estimate(
    measure: Measure, target: int, hours: Sequence[Totals], days: Sequence[Totals]
) -> Estimate | None:
    """People come in groups and days differ, so the interval is at least what the days' own spread implies.

    With too few days to show a spread, the hours' is used.
    """
    for blocks in (days, hours):
        terms = np.array([measure.terms(totals.sums(target), totals.watched / HOUR) for totals in blocks])
        terms = terms[terms[:, 1] > 0] if len(terms) else terms
        if len(terms) >= FEWEST_BLOCKS:
            break
    if not len(terms):
        return None
    total, among, squares = terms.sum(axis=0).tolist()
    value, below, above = measure.interval(total, among, squares)
    if (count := len(terms)) >= FEWEST_BLOCKS:
        residuals = terms[:, 0] - value * terms[:, 1]
        half = _t(count - 1) * math.sqrt((residuals**2).sum() * count / (count - 1)) / among
        below, above = max(below, half), max(above, half)
    return Estimate(value, below, above)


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
    return T_VALUES[int(freedom) - 2] if freedom <= 10 else Z + 2.7 / freedom
