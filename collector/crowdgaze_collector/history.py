"""One device's uploads, read back as its own log would give them."""

import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta, timezone
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from crowdgaze.poses import Poses, Run, RunState, Span
from crowdgaze.reports.poses import csv_header, write_csv
from crowdgaze.times import FOREVER, closed_range
from crowdgaze_collector.shared_reads import SharedReads
from crowdgaze_collector.tables import (
    FOREIGN,
    HOUR_MS,
    PAGE_ROWS,
    POSE_NUMBERS,
    REPLACED,
    RUN_STATES,
    RunRow,
    Seqs,
    Shard,
    SpanRow,
    read,
)

_RANGES_A_PAGE = 200
_FIRST_SPANS = 128
_LONGEST_SPAN_MS = 2**30  # by the protocol. It bounds a search of the index, which is by a span's end


class DeviceHistory:
    """For one report or export: it keeps the runs, erasures and spans that it has read."""

    def __init__(self, shard: Shard, device: str, shared: SharedReads | None = None) -> None:
        self.shard, self.device, self.shared = shard, device, shared or SharedReads(shard, [device])
        self._held: tuple[int, int, list[SpanRow]] = (0, 0, [])  # the spans last read, and their range

    @cached_property
    def erased(self) -> list[tuple[int, int]]:
        return self.shared.erasures.periods(self.device)

    @cached_property
    def _rows(self) -> dict[str, RunRow]:
        rows = self.shared.read(self.device, RunRow)
        return {row.run: row for row in rows if row.state != REPLACED and row.camera != FOREIGN}

    @cached_property
    def _runs(self) -> dict[str, Run]:
        """Those that have been described."""
        return {name: _as_run(row) for name, row in self._rows.items() if row.state}

    def runs(self) -> list[Run]:
        return list(self._runs.values())

    def run(self, name: str) -> Run:
        return self._runs[name]

    def last_watched(self) -> tuple[float, bool]:
        """When the last dated span ends, and whether it is of a live camera."""
        newest = "device = ? AND synced = 1 ORDER BY start_ms + length_ms DESC LIMIT 1"
        recent = [row for row in self.shared.recent_spans(self.device) if row.synced]
        spans = recent or read(self.shard, SpanRow, newest, self.device)
        end_ms, run = max(((row.start_ms + row.length_ms, row.run) for row in spans), default=(-math.inf, ""))
        return end_ms, run in self._runs and self._runs[run].live

    def spans(self, since_ms: int | None, until_ms: int | None, *, run: str | None = None) -> Iterator[Span]:
        """In order of time, less what was erased. A survey stops after the first few of all time."""
        since, until = closed_range(since_ms, until_ms)
        for first, end in pairwise(
            chain([since], self._page_edges(until) if since_ms is None else (), [until])
        ):
            for row in self._span_rows(first, end, run):
                if row.start_ms >= first or first == since:
                    parts = _outside(_as_span(row), self.erased)
                    yield from (part for part in parts if part.end_ms >= since and part.start_ms < until)

    def poses(self, since_ms: int | None, until_ms: int | None, *, run: str | None = None) -> Iterator[Poses]:
        """Only those whose span has arrived too: until then, their time does not count as watched."""
        since, until = closed_range(since_ms, until_ms)
        spans = self._in_steady_order([span for span in self._span_rows(since, until, run) if span.poses])
        by_run = defaultdict(list)
        for s in spans:
            by_run[s.run].append((s.first_seq, s.first_seq + s.poses, s.elapsed_ms - s.start_ms, s.retimed))
        ranges = (
            Seqs(self.device, span.run, span.first_seq, span.first_seq + span.poses - 1) for span in spans
        )
        indexes = {name: np.array(sorted(rows)).T for name, rows in by_run.items()}
        for name, columns in self._read(ranges):
            first, end, shift, retimed = indexes[name]
            seq, time_ms, _, _, version = columns[:5]
            span = np.asarray(np.searchsorted(first, seq, side="right")) - 1
            keep = (seq < end[span]) & (version == retimed[span]) & (since <= time_ms) & (time_ms < until)
            if keep.any():
                yield _as_poses(self._runs[name], columns[:, keep], shift[span[keep]])

    def csv_chunks(self, since_ms: int | None, until_ms: int | None) -> Iterator[str]:
        """What `crowdgaze log --format csv` prints, with the device as a last column."""
        since, until = closed_range(since_ms, until_ms)
        yield csv_header("device")
        out = io.StringIO()
        for name, columns in self._read(self._seqs_that_may_lie_within(since, until)):
            columns = columns[:, (since <= columns[1]) & (columns[1] < until)]
            # Each time is shown with the UTC offset that the device sent it with.
            for part in _split_where_changes(columns, 2):
                zone = timezone(timedelta(minutes=int(part[2, 0])))
                write_csv(_as_poses(_as_run(self._rows[name]), part, 0), zone, out, self.device)
            if out.tell() > 2**16:
                yield out.getvalue()
                out = io.StringIO()
        yield out.getvalue()

    def _page_edges(self, until: int) -> Iterator[int]:
        count = _FIRST_SPANS
        where = "device = ? AND start_ms + length_ms < ? ORDER BY start_ms + length_ms LIMIT ?, 1"
        while found := self.shard.select(SpanRow, "start_ms + length_ms", where, (self.device, until, count)):
            yield found[0][0]
            count *= 3

    def _spans_within(self, since: int, until: int) -> list[SpanRow]:
        """It reads a day at least, since each hour of a report asks several times."""
        first, end, rows = self._held
        if since >= self.shared.recent_ms:
            rows = self.shared.recent_spans(self.device)
        elif since < first or until > end:
            first, end = since - HOUR_MS, max(until, since + 25 * HOUR_MS)
            where = "device = ? AND start_ms + length_ms >= ? AND start_ms + length_ms <= ? AND start_ms < ?"
            rows = read(self.shard, SpanRow, where, self.device, first, end + _LONGEST_SPAN_MS, end)
            self._held = first, end, rows
        return [row for row in rows if row.start_ms + row.length_ms >= since and row.start_ms < until]

    def _span_rows(self, since: int, until: int, run: str | None) -> list[SpanRow]:
        rows = self._spans_within(since, until)
        counted = (row for row in rows if row.run in self._runs and run in (None, row.run))
        return sorted(counted, key=lambda row: (row.start_ms, row.span))

    def _in_steady_order(self, spans: list[SpanRow]) -> list[SpanRow]:
        wholes: dict[str, list[SpanRow]] = defaultdict(list)
        for span in spans:
            wholes[self._runs[span.run].whole].append(span)
        for whole in wholes.values():
            if not self._runs[whole[0].run].recording:  # its clock may have jumped
                whole.sort(key=lambda span: span.first_seq)
        return [span for whole in wholes.values() for span in whole]

    def _seqs_that_may_lie_within(self, since: int, until: int) -> Iterator[Seqs]:
        """Spans serve as the index by time: all seqs, less those of the spans outside the period."""
        spans = defaultdict(list)
        columns = "run, first_seq, poses, start_ms, length_ms"
        for run, *span in self.shard.select(SpanRow, columns, "device = ?", (self.device,)):
            spans[run].append(span)
        for run in sorted(
            self._rows, key=lambda run: (min((s[2] for s in spans[run]), default=FOREVER), run)
        ):
            done = 0
            for first, count, start_ms, length_ms in sorted(spans[run]):
                if first > done:
                    yield Seqs(self.device, run, done, first - 1)
                first, done = max(first, done), max(first + count, done)
                if done > first and start_ms + length_ms >= since and start_ms < until:
                    yield Seqs(self.device, run, first, done - 1)
            yield Seqs(self.device, run, done, FOREVER)

    def _read(self, ranges: Iterable[Seqs]) -> Iterator[tuple[str, np.ndarray]]:
        """Pieces of one run each, as the columns POSE_NUMBERS. Many small runs share a query."""
        for wanted in _pages(ranges):
            while wanted:
                columns = self.shared.poses(wanted)
                for part in _split_where_changes(columns, 0):
                    yield wanted[part[0, 0]].run, part[1:]
                if columns.shape[1] < PAGE_ROWS:
                    break
                place, seq = columns[:2, -1].tolist()
                run = wanted[place].run
                rest = (
                    s._replace(first=max(s.first, seq + 1)) if s.run == run else s for s in wanted[place:]
                )
                wanted = [seqs for seqs in rest if seqs.first <= seqs.last]


def _pages(ranges: Iterable[Seqs]) -> Iterator[list[Seqs]]:
    """ClickHouse sorts all that it is asked for, so a page is planned to hold little more than it gives."""
    page: list[Seqs] = []
    runs: set[str] = set()
    count = 0
    for seqs in ranges:
        size = seqs.last - seqs.first + 1
        size = size if size < PAGE_ROWS else 0  # most likely a gap, with nothing in it
        follows = bool(page) and page[-1].run == seqs.run and page[-1].last < seqs.first
        if count + size >= PAGE_ROWS or len(page) == _RANGES_A_PAGE or (seqs.run in runs and not follows):
            yield page
            page, runs, count, follows = [], set(), 0, False
        if follows and page[-1].last + 1 == seqs.first:
            seqs = seqs._replace(first=page.pop().first)
        page.append(seqs)
        runs.add(seqs.run)
        count += size
    yield page


def _split_where_changes(columns: np.ndarray, row: int) -> list[np.ndarray]:
    return np.split(columns, np.flatnonzero(np.diff(columns[row])) + 1, axis=1) if columns.size else []


def _outside(span: Span, periods: Sequence[tuple[int, int]]) -> Iterator[Span]:
    def part(start: int, end: int) -> Span:
        frames = round(span.frames * (end - start) / span.length_ms)
        elapsed_ms = span.elapsed_ms + start - span.start_ms
        return replace(span, start_ms=start, elapsed_ms=elapsed_ms, length_ms=end - start, frames=frames)

    start = span.start_ms
    for since, until in periods:
        if since < span.end_ms and start < until:
            if start < since:
                yield part(start, since)
            start = until
    if start == span.start_ms:
        yield span
    elif start < span.end_ms:
        yield part(start, span.end_ms)


def _as_poses(run: Run, columns: np.ndarray, to_elapsed_ms: np.ndarray | int) -> Poses:
    column = dict(zip(POSE_NUMBERS, np.ascontiguousarray(columns), strict=True))
    return Poses(
        run=run,
        elapsed_ms=column["time_ms"] + to_elapsed_ms,
        synced=column["synced"].astype(bool),
        confidence=column["confidence"] / 100,
        **{name: column[name] for name in ("seq", "time_ms", "frame", "track")},
        **{name: column[name] / 10 for name in ("x", "y", "size", "frame_angle", "angle")},
    )


def _as_run(row: RunRow) -> Run:
    described = (row.source, bool(row.live), row.width, row.height, row.model, bool(row.every_frame))
    state = RunState(RUN_STATES[row.state]) if row.state else RunState.OPEN
    return Run(row.run, *described, state, view=row.view, recording=row.recording)


def _as_span(row: SpanRow) -> Span:
    measures = (row.start_ms, row.elapsed_ms, row.length_ms, row.frames, row.first_seq, row.poses)
    return Span(row.span, row.run, *measures, synced=bool(row.synced), retimed=row.retimed, blind=row.blind)
