"""A site's own clock: its hours, its days and when it is open, for whole arrays of Unix seconds."""

import time
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

import numpy as np

from crowdgaze.attention.periods import DAY, HOUR, QUARTER
from crowdgaze.config.opening import open_minutes

WEEK = 7 * DAY
# 1970 began on a Thursday.
FROM_MONDAY = 3 * DAY


def offsets(seconds: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    """Seconds ahead of UTC. The zone is asked once a day, and closely only on a day when clocks change."""
    days, day_of = np.unique(seconds // DAY * DAY, return_inverse=True)
    first, last = (np.array([_offset(day + late, zone) for day in days.tolist()]) for late in (0, DAY))
    result = first[day_of]
    changing = (first != last)[day_of]
    result[changing] = [_offset(moment, zone) for moment in (seconds[changing] // QUARTER * QUARTER).tolist()]
    return result


def on_the_wall(seconds: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    """Seconds since a Monday's midnight long ago, as the site's clock shows them."""
    return seconds + offsets(seconds, zone) + FROM_MONDAY


def hour_starts(seconds: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    """The start of the local hour around each. Where clocks change by half an hour, one is that short."""
    offset = offsets(seconds, zone)
    start = (seconds + offset) // HOUR * HOUR - offset
    return np.where(offsets(start, zone) == offset, start, start + HOUR / 2)


def midnight(moment: float, zone: tzinfo | None, days_later: int = 0) -> float:
    day = datetime.fromtimestamp(moment, zone).date() + timedelta(days_later)
    return datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()


def is_open(seconds: np.ndarray, opening_hours: tuple[str, ...], zone: tzinfo | None) -> np.ndarray:
    if not opening_hours:
        return np.ones(len(seconds), bool)
    minute = (on_the_wall(seconds, zone) % WEEK // 60).astype(int)
    return np.frombuffer(open_minutes(opening_hours), bool)[minute]


def open_seconds(
    start: np.ndarray, end: np.ndarray, opening_hours: tuple[str, ...], zone: tzinfo | None
) -> np.ndarray:
    """How much of each stretch of time the site is open for."""
    length = np.maximum(end - start, 0)
    if not opening_hours:
        return length
    so_far = np.append(0, 60 * np.cumsum(np.frombuffer(open_minutes(opening_hours), np.uint8)))
    first = on_the_wall(np.where(length > 0, start, 0), zone) % WEEK
    weeks, last = np.divmod(first + length, WEEK)
    until_last, until_first = np.interp([last / 60, first / 60], np.arange(len(so_far)), so_far)
    return weeks * so_far[-1] + until_last - until_first


def _offset(moment: float, zone: tzinfo | None) -> float:
    return time.localtime(moment).tm_gmtoff if zone is None else _zone_offset(moment, zone)


@lru_cache(4096)
def _zone_offset(moment: float, zone: tzinfo) -> float:
    return (datetime.fromtimestamp(moment, zone).utcoffset() or timedelta()).total_seconds()
