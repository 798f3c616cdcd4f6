"""Keeps the report's totals for hours and days that are over, and makes them again when their inputs change.

Nothing ever marks one as stale. Each carries a checksum of its inputs, which every reader checks.
"""

import base64
import hashlib
import time
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from crowdgaze.attention.clock import hour_starts, midnight
from crowdgaze.attention.periods import ALL_TIME, DAY, HOUR, QUARTER, Period
from crowdgaze.attention.subjects import eras, subjects_of, versions
from crowdgaze.attention.survey import Surveys
from crowdgaze.attention.tally import TALLY_VERSION, Tally, tally
from crowdgaze.config.site import Site
from crowdgaze.poses import Poses, Run, Span
from crowdgaze_collector.erasing import Erasures
from crowdgaze_collector.history import DeviceHistory
from crowdgaze_collector.tables import FOREVER, QUARTER_MS, SpanRow, StoreError, TallyRow, TouchRow

# Somebody who stays longer than this after a piece's end is followed, but what comes of them later is not.
LONGEST_STAY = DAY


class StoredTallies:
    """For one report. Without `keep` it stores nothing, as for a set-up that is only being tried."""

    def __init__(self, history: DeviceHistory, site: Site, *, with_map: bool, keep: bool = True) -> None:
        self._history, self._shard, self._device = history, history.shard, history.device
        self._site, self._with_map, self._keep = site, with_map, keep
        self._surveyed = _Recorder(history)
        self._surveys = Surveys(self._surveyed, site)

    def __call__(self, period: Period) -> Tally:
        if period.is_open and self._shard.select(
            SpanRow, "1", "device = ? AND synced = 0 LIMIT 1", [self._device]
        ):
            return tally(self._history, self._site, period, self._surveys)  # undated time is in no hour
        parts, touches = [], _Touches(self._history, period)
        is_cut = period.reach.until == period.until
        for row in self._rows(period, touches):
            if is_cut and row.read_until_ms > period.until * 1000:  # it followed somebody past that end
                parts.append(
                    tally(self._history, self._site, Period(row.since_ms / 1000, period.until), self._surveys)
                )
                break
            parts.append(_unpacked(row.with_map if self._with_map else row.figures))
        return Tally.join(parts, subjects_of(self._site, period))

    def catch_up(self) -> Iterator[None]:
        """Stores all that is missing, a day or an hour at each step."""
        over = Period(until=float(hour_starts(np.array([time.time() - QUARTER]), self._site.timezone)[0]))
        return (None for _ in self._rows(over, _Touches(self._history, ALL_TIME)))

    def _rows(self, period: Period, touches: "_Touches") -> Iterator[TallyRow]:
        """Whole days where they fit in the period, and else hours or less."""
        days = self._stored(period, touches, f"until_ms - since_ms > {HOUR * 1000}", self._with_map)
        for day in touches.days(period, self._site):
            if day in days:
                yield days[day]
                continue
            part = day.within(period)
            edges = np.unique(hour_starts(np.arange(day.since, day.until + 1, QUARTER), self._site.timezone))
            whole_hours = [Period(*ends) for ends in pairwise(edges.tolist())]
            hours = self._stored(part, touches, f"until_ms - since_ms <= {HOUR * 1000}", with_map=True)
            rows, new = [], []
            for hour in whole_hours:
                if touches.holds(piece := hour.within(part)):
                    rows.append(hours.get(piece) or self._computed(piece, touches))
                    new += [rows[-1]] * (piece == hour and piece not in hours)
            if rows and part == day and day.until < time.time():
                reach = max(row.read_until_ms for row in rows), max(row.surveyed_until_ms for row in rows)
                rows = [self._row(day, Tally.join(_unpacked(row.with_map) for row in rows), *reach, touches)]
                new += rows
            self._store(new)
            yield from rows

    def _stored(
        self, period: Period, touches: "_Touches", kind: str, with_map: bool
    ) -> dict[Period, TallyRow]:
        columns = ", ".join([*TallyRow.__struct_fields__[:-1], "with_map" if with_map else "''"])
        where = f"device = ? AND since_ms >= ? AND until_ms <= ? AND {kind}"
        rows = (
            TallyRow(*row)
            for row in self._shard.select(TallyRow, columns, where, (self._device, *_ms(period)))
        )
        return {
            piece: row
            for row in rows
            if row.inputs
            == self._inputs(
                piece := Period(row.since_ms / 1000, row.until_ms / 1000), row.read_until_ms, touches
            )
            and touches.newest_before(row.surveyed_until_ms) <= row.newest_touch
        }

    def _computed(self, piece: Period, touches: "_Touches") -> TallyRow:
        reading = _Recorder(self._history, piece)
        found = tally(reading, self._site, piece, self._surveys)
        return self._row(piece, found, reading.until_ms, self._surveyed.until_ms, touches)

    def _row(
        self, piece: Period, found: Tally, read_ms: int, surveyed_ms: int, touches: "_Touches"
    ) -> TallyRow:
        since, until = _ms(piece)
        read_ms = min(max(read_ms, until), until + LONGEST_STAY * 1000)
        surveyed_ms = min(surveyed_ms, read_ms + HOUR * 1000)  # a pose's survey ends with its hour
        inputs = (read_ms, self._inputs(piece, read_ms, touches), surveyed_ms, touches.newest)
        packed = (_packed(found.to_bytes(occupancy)) for occupancy in (False, True))
        return TallyRow(self._device, since, until, time.time_ns(), *inputs, *packed)

    def _store(self, rows: list[TallyRow]) -> None:
        now = time.time() // QUARTER * QUARTER_MS
        if self._keep and (over := [row for row in rows if row.read_until_ms <= now]):
            with suppress(StoreError):  # a full disk need not stop a report
                if Erasures(self._shard).periods(self._device) == self._history.erased:
                    self._shard.write({TallyRow: over})

    def _inputs(self, piece: Period, read_until_ms: int, touches: "_Touches") -> int:
        read = Period(piece.reach.since, read_until_ms / 1000)
        facts = [
            (max(since, read.since), min(until, read.until), fact)
            for since, until, fact in self._facts
            if since < read.until and read.since < until
        ]
        return _checksum((TALLY_VERSION, str(self._site.timezone), touches.sum_within(read), _joined(facts)))

    @cached_property
    def _facts(self) -> list[tuple[float, float, int]]:
        """All but poses that bears on a tally, each with the time in which it does."""
        facts = [(since / 1000, until / 1000, 0) for since, until in self._history.erased]
        for era, setup in eras(self._site, ALL_TIME):
            shared = {
                key: value for key, value in setup.as_config().items() if key not in ("targets", "doors")
            }
            for subject, shape, held in versions(setup, self._site):
                fields = set(shape.__struct_fields__) - {"since", "until"} if shape else ()
                drawn = [getattr(shape, key) for key in sorted(fields)] if shape else shared
                since, until = era.within(held)
                facts += [(since, until, _checksum((subject, drawn)))] * (since < until)
        return facts


class _Touches:
    """When each quarter of an hour in and around a period last changed, as read before any pose is."""

    def __init__(self, history: DeviceHistory, period: Period) -> None:
        self._history = history
        since, until = _ms(Period(period.since - QUARTER - HOUR, period.until + LONGEST_STAY))
        self._first = since // QUARTER_MS
        where = "device = ? AND quarter BETWEEN ? AND ? ORDER BY quarter"
        rows = history.shard.select(
            TouchRow, "quarter, stamp", where, (history.device, self._first, until // QUARTER_MS)
        )
        self._quarters = [row[0] for row in rows]
        stamps = [row[1] for row in rows]
        self._sums, self._newest = [0, *accumulate(stamps)], [0, *accumulate(stamps, max)]
        self._earlier: dict[int, int] = {}
        self.newest = max(self._newest[-1], self.newest_before(since))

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
            where, history = "device = ? AND quarter < ?", self._history
            found = history.shard.select(TouchRow, "max(stamp)", where, (history.device, bound))
            self._earlier[bound] = (found[0][0] or 0) if found else 0
        return max(self._earlier[bound], self._newest[bisect_left(self._quarters, quarter)])

    def _indexes(self, period: Period) -> tuple[int, int]:
        first = bisect_right(self._quarters, period.since / QUARTER - 1)
        return first, bisect_left(self._quarters, period.until / QUARTER)


class _Recorder:
    """A history that notes how far its poses were read. With a `piece`, it knows only that time's runs."""

    def __init__(self, history: DeviceHistory, piece: Period = ALL_TIME) -> None:
        self._history, self._piece = history, piece
        self.until_ms = -FOREVER

    def runs(self) -> list[Run]:
        if self._piece.is_open:
            return self._history.runs()
        return [
            self._history.run(name) for name in dict.fromkeys(s.run for s in self.spans(*_ms(self._piece)))
        ]

    def spans(self, since_ms: int | None, until_ms: int | None, *, run: str | None = None) -> Iterable[Span]:
        return self._history.spans(since_ms, until_ms, run=run)

    def poses(self, since_ms: int | None, until_ms: int | None, *, run: str | None = None) -> Iterable[Poses]:
        self.until_ms = max(self.until_ms, FOREVER if until_ms is None else until_ms)
        return self._history.poses(since_ms, until_ms, run=run)


def _joined(facts: list[tuple[float, float, int]]) -> list[tuple[float, float, int]]:
    """What holds across a change of set-up is one fact, as it was before the change was known."""
    joined: list[tuple[float, float, int]] = []
    for since, until, fact in sorted(facts, key=lambda fact: (fact[2], fact[0])):
        follows = joined and joined[-1][1:] == (since, fact)
        joined.append((joined.pop()[0] if follows else float(since), float(until), fact))
    return joined


def _ms(period: Period) -> tuple[int, int]:
    since, until = (round(max(min(end * 1000, FOREVER), -FOREVER)) for end in period)
    return since, until


def _checksum(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=6).digest())


def _packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def _unpacked(text: str) -> Tally:
    return Tally.from_bytes(zlib.decompress(base64.b64decode(text)))
