"""Keeps the report's totals for hours and days that are over, and makes them again when their inputs change.

Nothing ever marks one as stale. Each carries a checksum of its inputs, which every reader checks.
"""

import time
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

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
from crowdgaze_collector.surveys import StoredSurveys
from crowdgaze_collector.tables import QUARTER_MS, SpanRow, TallyRow


class StoredTallies:
    """For one report. Without `keep` it stores nothing, as for a set-up that is only being tried."""

    def __init__(self, history: DeviceHistory, site: Site, *, with_map: bool, keep: bool = True) -> None:
        self._history, self._shard, self._device = history, history.shard, history.device
        self._site, self._with_map, self._keep = site, with_map, keep
        self._surveys = StoredSurveys(history, site)

    def __call__(self, period: Period) -> Tally:
        if period.is_open and self._shard.select(
            SpanRow, "1", "device = ? AND synced = 0 LIMIT 1", [self._device]
        ):
            return tally(self._history, self._site, period, self._surveys)  # undated time is in no hour
        parts, touches = [], Touches(self._history, period)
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
        return (None for _ in self._rows(over, Touches(self._history, ALL_TIME)))

    def _rows(self, period: Period, touches: Touches) -> Iterator[TallyRow]:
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

    def _stored(self, period: Period, touches: Touches, kind: str, with_map: bool) -> dict[Period, TallyRow]:
        columns = ", ".join([*TallyRow.__struct_fields__[:-1], "with_map" if with_map else "''"])
        where = f"device = ? AND since_ms >= ? AND until_ms <= ? AND {kind}"
        rows = (
            TallyRow(*row)
            for row in self._shard.select(TallyRow, columns, where, (self._device, *bounds_ms(period)))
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

    def _computed(self, piece: Period, touches: Touches) -> TallyRow:
        reading = Recorder(self._history, piece)
        found = tally(reading, self._site, piece, self._surveys)
        return self._row(piece, found, reading.until_ms, self._surveys.until_ms, touches)

    def _row(self, piece: Period, found: Tally, read_ms: int, surveyed_ms: int, touches: Touches) -> TallyRow:
        since, until = bounds_ms(piece)
        read_ms = min(max(read_ms, until), until + LONGEST_STAY * 1000)
        surveyed_ms = min(surveyed_ms, read_ms + HOUR * 1000)  # a pose's survey ends with its hour
        inputs = (read_ms, self._inputs(piece, read_ms, touches), surveyed_ms, touches.newest)
        texts = (packed(found.to_bytes(occupancy)) for occupancy in (False, True))
        return TallyRow(self._device, since, until, time.time_ns(), *inputs, *texts)

    def _store(self, rows: list[TallyRow]) -> None:
        now = time.time() // QUARTER * QUARTER_MS
        if self._keep:
            keep_rows(self._history, [row for row in rows if row.read_until_ms <= now])

    def _inputs(self, piece: Period, read_until_ms: int, touches: Touches) -> int:
        read = Period(piece.reach.since, read_until_ms / 1000)
        facts = [
            (max(since, read.since), min(until, read.until), fact)
            for since, until, fact in self._facts
            if since < read.until and read.since < until
        ]
        return checksum((TALLY_VERSION, str(self._site.timezone), touches.sum_within(read), _joined(facts)))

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
                facts += [(since, until, checksum((subject, drawn)))] * (since < until)
        return facts


def _joined(facts: list[tuple[float, float, int]]) -> list[tuple[float, float, int]]:
    """What holds across a change of set-up is one fact, as it was before the change was known."""
    joined: list[tuple[float, float, int]] = []
    for since, until, fact in sorted(facts, key=lambda fact: (fact[2], fact[0])):
        follows = joined and joined[-1][1:] == (since, fact)
        joined.append((joined.pop()[0] if follows else float(since), float(until), fact))
    return joined


def _unpacked(text: str) -> Tally:
    return Tally.from_bytes(unpacked(text))
