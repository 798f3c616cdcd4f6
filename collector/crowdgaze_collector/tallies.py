"""Keeps the report's totals for hours and days that are over, and makes them again when their inputs change.

Nothing ever marks one as stale. Each carries a checksum of its inputs, which every reader checks.
"""

import time
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from crowdgaze.attention.clock import hour_starts
from crowdgaze.attention.periods import ALL_TIME, HOUR, QUARTER, Period
from crowdgaze.attention.subjects import eras, subjects_of, versions
from crowdgaze.attention.tally import TALLY_VERSION, Tally, tally
from crowdgaze.config.site import Site
from crowdgaze_collector.history import DeviceHistory
from crowdgaze_collector.inputs import (
    LONGEST_STAY,
    Recorder,
    Touches,
    bounds_ms,
    checksum,
    keep_rows,
    packed,
    unpacked,
)
from crowdgaze_collector.shared_reads import SharedReads
from crowdgaze_collector.surveys import StoredSurveys
from crowdgaze_collector.tables import LINGER_MS, SpanRow, TallyRow


class StoredTallies:
    """For one report, `within` some time. Without `keep` it stores nothing, as for a set-up on trial."""

    def __init__(
        self, history: DeviceHistory, site: Site, within: Period, *, with_map: bool, keep: bool
    ) -> None:
        """`history` has read nothing yet, so that it holds nothing older than the touches."""
        self.history, self._shard, self._device = history, history.shard, history.device
        self._closed = history.shared.closed
        self._touches = Touches(self.history, within)
        self._site, self._within, self._with_map, self._keep = site, within, with_map, keep
        self._surveys = StoredSurveys(self.history, site, self._touches)

    def __call__(self, period: Period) -> Tally:
        if period.is_open and self._shard.select(
            SpanRow, "1", "device = ? AND synced = 0 LIMIT 1", [self._device]
        ):
            return tally(self.history, self._site, period, self._surveys)  # undated time is in no hour
        parts = []
        is_cut = period.reach.until == period.until
        for row in self._rows(period):
            if is_cut and row.read_until_ms > period.until * 1000:  # it followed somebody past that end
                parts.append(
                    tally(self.history, self._site, Period(row.since_ms / 1000, period.until), self._surveys)
                )
                break
            parts.append(_unpacked(row.with_map if self._with_map else row.figures))
        return Tally.join(parts, subjects_of(self._site, period))

    def catch_up(self) -> Iterator[None]:
        """Stores all that is missing, a day or an hour at each step."""
        return (None for _ in self._rows(Period(until=self._closed)))

    def _rows(self, period: Period) -> Iterator[TallyRow]:
        """Whole days where they fit in the period, and else hours or less."""
        for day in self._touches.days(period, self._site):
            part = day.within(period)
            is_whole = part == day and day.until <= self._closed
            if is_whole and day in self._days:
                yield self._days[day]
                continue
            hours, rows, new = self._stored(part, to_join=is_whole), [], []
            for hour in _hours(day, self._site, self._closed):
                if self._touches.holds(piece := hour.within(part)):
                    rows.append(hours.get(piece) or self._computed(piece))
                    new += [rows[-1]] * (piece == hour and piece not in hours)
            if rows and is_whole:
                reach = max(row.read_until_ms for row in rows), max(row.surveyed_until_ms for row in rows)
                joined = Tally.join(_unpacked(row.with_map) for row in rows)
                rows = [replace(self._row(day, joined, *reach), is_day=1)]
                new += rows
            if self._keep:
                keep_rows(self.history, [row for row in new if row.until_ms <= self._closed * 1000])
            yield from rows

    @cached_property
    def _days(self) -> dict[Period, TallyRow]:
        return self._stored(self._within, is_day=True)

    def _stored(
        self, period: Period, *, is_day: bool = False, to_join: bool = False
    ) -> dict[Period, TallyRow]:
        """Those that still hold. Hours `to_join` into a day need their maps, and other sites need not ask."""
        with_map = self._with_map or to_join
        columns = ", ".join([*TallyRow.__struct_fields__[1:-1], "with_map" if with_map else "''"])
        asked = (columns, "is_day = ? AND since_ms >= ? AND since_ms < ?", (is_day, *bounds_ms(period)))
        shared = SharedReads(self._shard, [self._device]) if to_join else self.history.shared
        held = {}
        for values in shared.select(self._device, TallyRow, *asked):
            row = TallyRow(self._device, *values)
            piece = Period(row.since_ms / 1000, row.until_ms / 1000)
            if (
                piece.until <= period.until
                and row.inputs == self._inputs(piece, row.read_until_ms)
                and row.newest_touch >= self._touches.newest_before(row.surveyed_until_ms)
            ):
                held[piece] = row
        return held

    def _computed(self, piece: Period) -> TallyRow:
        reading = Recorder(self.history, piece)
        found = tally(reading, self._site, piece, self._surveys)
        return self._row(piece, found, reading.until_ms, self._surveys.until_ms)

    def _row(self, piece: Period, found: Tally, read_ms: int, surveyed_ms: int) -> TallyRow:
        since, until = bounds_ms(piece)
        read_ms = min(max(read_ms, until), until + LONGEST_STAY * 1000)
        surveyed_ms = min(surveyed_ms, read_ms + HOUR * 1000)  # a pose's survey ends with its hour
        inputs = (read_ms, self._inputs(piece, read_ms), surveyed_ms, self._touches.newest)
        texts = (packed(found.to_bytes(occupancy)) for occupancy in (False, True))
        return TallyRow(self._device, 0, since, until, time.time_ns(), *inputs, *texts)

    def _inputs(self, piece: Period, read_until_ms: int) -> int:
        read = Period(piece.reach.since, read_until_ms / 1000)
        facts = [
            (max(since, read.since), min(until, read.until), fact)
            for since, until, fact in self._facts
            if since < read.until and read.since < until
        ]
        touched = self._touches.sum_within(
            read._replace(until=max(piece.until, read.until - LINGER_MS / 1000))
        )
        return checksum((TALLY_VERSION, str(self._site.timezone), touched, _joined(facts)))

    @cached_property
    def _facts(self) -> list[tuple[float, float, int]]:
        """All but poses that bears on a tally, each with the time in which it does."""
        facts = [(since / 1000, until / 1000, 0) for since, until in self.history.erased]
        for era, setup in eras(self._site, ALL_TIME):
            shared = {
                key: value for key, value in setup.as_config().items() if key not in ("targets", "doors")
            }
            for subject, shape, held in versions(setup, self._site):
                fields = set(shape.__struct_fields__) - {"since", "until"} if shape else ()
                drawn = [getattr(shape, key) for key in sorted(fields)] if shape else shared
                since, until = era.within(held)
                facts += [(since, until, checksum((subject, drawn)))] * (since < until)
        return facts


def _hours(day: Period, site: Site, closed: float) -> Iterator[Period]:
    """The hour that is only partly closed comes as two parts."""
    edges = {*hour_starts(np.arange(day.since, day.until + 1, QUARTER), site.timezone).tolist(), closed}
    return (Period(*ends) for ends in pairwise(sorted(edges)) if day.since <= ends[0] < day.until)


def _joined(facts: list[tuple[float, float, int]]) -> list[tuple[float, float, int]]:
    """What holds across a change of set-up is one fact, as it was before the change was known."""
    joined: list[tuple[float, float, int]] = []
    for since, until, fact in sorted(facts, key=lambda fact: (fact[2], fact[0])):
        follows = joined and joined[-1][1:] == (since, fact)
        joined.append((joined.pop()[0] if follows else float(since), float(until), fact))
    return joined


def _unpacked(text: str) -> Tally:
    return Tally.from_bytes(unpacked(text))
