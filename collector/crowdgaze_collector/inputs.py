"""Notes what a stored result was computed from, so that a reader can tell whether it still holds."""

import base64
import hashlib
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate

from crowdgaze.attention.clock import midnight
from crowdgaze.attention.periods import ALL_TIME, DAY, HOUR, QUARTER, Period
from crowdgaze.config.site import Site
from crowdgaze.poses import Poses, Run, Span
from crowdgaze.times import FOREVER
from crowdgaze_collector.erasing import Erasures
from crowdgaze_collector.history import DeviceHistory
from crowdgaze_collector.tables import QUARTER_MS, Row, StoreError, TouchRow

# Somebody who stays longer than this after a piece's end is followed, but what comes of them later is not.
LONGEST_STAY = DAY


class Touches:
    """When each quarter of an hour in and around a period last changed, as read before all else."""

    def __init__(self, history: DeviceHistory, period: Period) -> None:
        self._history = history
        since, until = bounds_ms(Period(period.since - QUARTER - HOUR, period.until + LONGEST_STAY))
        self._first = since // QUARTER_MS
        where = "quarter BETWEEN ? AND ? ORDER BY device, quarter"
        select = partial(history.shared.select, history.device, TouchRow)
        rows = select("quarter, stamp", where, (self._first, until // QUARTER_MS))
        self._quarters = [row[0] for row in rows]
        stamps = [row[1] for row in rows]
        self._sums, self._newest = [0, *accumulate(stamps)], [0, *accumulate(stamps, max)]
        earlier = select("max(stamp)", "quarter < ? GROUP BY device", [self._first])
        self._earlier = {self._first: earlier[0][0] if earlier else 0}
        self.newest = max(self._newest[-1], self._earlier[self._first])

    def days(self, period: Period, site: Site) -> Iterator[Period]:
        """The site's days that hold anything in the period."""
        index, end = self._indexes(period)
        while index < end:
            moment = self._quarters[index] * QUARTER
            day = Period(midnight(moment, site.timezone), midnight(moment, site.timezone, 1))
            yield day
            index = max(self._indexes(day)[1], index + 1)

    def holds(self, period: Period) -> bool:
        first, end = self._indexes(period)
        return period.since < period.until and first < end

    def sum_within(self, period: Period) -> int:
        first, end = self._indexes(period)
        return self._sums[end] - self._sums[first]

    def newest_before(self, until_ms: int) -> int:
        """Erasing does not raise it, so an age limit leaves the tilt of the hours that remain as it was."""
        quarter = -(-until_ms // QUARTER_MS)
        if (bound := min(quarter, self._first)) not in self._earlier:
            where = "device = ? AND quarter < ?"
            found = self._history.shard.select(TouchRow, "max(stamp)", where, (self._history.device, bound))
            self._earlier[bound] = (found[0][0] or 0) if found else 0
        return max(self._earlier[bound], self._newest[bisect_left(self._quarters, quarter)])

    def _indexes(self, period: Period) -> tuple[int, int]:
        first = bisect_right(self._quarters, period.since / QUARTER - 1)
        return first, bisect_left(self._quarters, period.until / QUARTER)


class Recorder:
    """A history that notes how far its poses were read. With a `piece`, it knows only that time's runs."""

    def __init__(self, history: DeviceHistory, piece: Period = ALL_TIME) -> None:
        self._history, self._piece = history, piece
        self.until_ms = -FOREVER

    def runs(self) -> list[Run]:
        if self._piece.is_open:
            return self._history.runs()
        return [
            self._history.run(name)
            for name in dict.fromkeys(s.run for s in self.spans(*bounds_ms(self._piece)))
        ]

    def spans(self, since_ms: int | None, until_ms: int | None, *, run: str | None = None) -> Iterable[Span]:
        return self._history.spans(since_ms, until_ms, run=run)

    def poses(self, since_ms: int | None, until_ms: int | None, *, run: str | None = None) -> Iterable[Poses]:
        self.until_ms = max(self.until_ms, FOREVER if until_ms is None else until_ms)
        return self._history.poses(since_ms, until_ms, run=run)


def bounds_ms(period: Period) -> tuple[int, int]:
    since, until = (round(max(min(end * 1000, FOREVER), -FOREVER)) for end in period)
    return since, until


def checksum(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=6).digest())


def packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def keep_rows(history: DeviceHistory, rows: Sequence[Row]) -> None:
    """Unless what they came from has been erased meanwhile."""
    with suppress(StoreError):  # a full disk need not stop a report
        if rows and Erasures(history.shard).periods(history.device) == history.erased:
            history.shard.write({type(rows[0]): rows})
