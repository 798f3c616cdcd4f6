"""One device's uploads, read back as its own log would give them."""

import io
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta, timezone
from itertools import groupby
from operator import itemgetter

import numpy as np

from crowdgaze.poses import Poses, Run, RunState, Span
from crowdgaze.reports.poses import csv_header, write_csv
from crowdgaze_collector.store import read
from crowdgaze_collector.tables import POSE_NUMBERS, RUN_STATES, RunRow, Shard, SpanRow

_FOREVER = 2**62


class DeviceHistory:
    """For one report or export: it remembers spans, so that each pass over them sees the same."""

    def __init__(self, shard: Shard, device: str) -> None:
        self._shard = shard
        self._device = device
        starts = shard.select(SpanRow, "run, min(start_ms)", "device = ? GROUP BY run", (device,))
        began = {row[0]: row[1] for row in starts}
        runs = read(shard, RunRow, "device = ?", device)
        self._rows = sorted(runs, key=lambda row: (began.get(row.run, _FOREVER), row.run))
        self._runs = {row.run: _as_run(row) for row in self._rows if RUN_STATES[row.state] != "unknown"}
        self._spans: dict[tuple[int, int], dict[str, list[Span]]] = {}

    def runs(self) -> list[Run]:
        return list(self._runs.values())

    def spans(self, since_ms: int | None, until_ms: int | None, *, run: str | None = None) -> list[Span]:
        period = _bounds(since_ms, until_ms)
        if period not in self._spans:
            where = "device = ? AND start_ms + length_ms >= ? AND start_ms < ? ORDER BY run, span"
            by_run = defaultdict(list)
            for row in read(self._shard, SpanRow, where, self._device, *period):
                by_run[row.run].append(_as_span(row))
            self._spans[period] = by_run
        if run is None:
            return [span for spans in self._spans[period].values() for span in spans]
        return self._spans[period][run]

    def poses(self, since_ms: int | None, until_ms: int | None, *, run: str) -> Iterator[Poses]:
        """Only those whose span has arrived too: until then, their time does not count as watched."""
        spans = sorted(
            (s for s in self.spans(since_ms, until_ms, run=run) if s.poses), key=lambda s: s.first_seq
        )
        if not spans:
            return
        since, until = _bounds(since_ms, until_ms)
        first, end, shift, retimed = np.array(
            [(s.first_seq, s.first_seq + s.poses, s.elapsed_ms - s.start_ms, s.retimed) for s in spans]
        ).T
        for page in self._shard.pose_pages(self._device, run, int(first[0]), int(end[-1]) - 1):
            table = np.array(page, np.int64)
            seq, time_ms, _, _, version = table.T[:5]
            span = np.searchsorted(first, seq, side="right") - 1
            keep = (seq < end[span]) & (version == retimed[span]) & (since <= time_ms) & (time_ms < until)
            if keep.any():
                yield _as_poses(self._runs[run], table[keep], shift[span[keep]])

    def csv_chunks(self, since_ms: int | None, until_ms: int | None) -> Iterator[str]:
        """What `crowdgaze log --format csv` prints, with the device as a last column."""
        since, until = _bounds(since_ms, until_ms)
        yield csv_header("device")
        for row in self._rows:
            if RUN_STATES[row.state] == "replaced":
                continue
            for first, last in self._seqs_that_may_lie_within(row.run, since, until):
                for page in self._shard.pose_pages(self._device, row.run, first, last):
                    out = io.StringIO()
                    # Each time is shown with the UTC offset that the device sent it with.
                    for minutes, rows in groupby(
                        (pose for pose in page if since <= pose[1] < until), itemgetter(2)
                    ):
                        poses = _as_poses(_as_run(row), np.array(list(rows), np.int64), 0)
                        write_csv(poses, timezone(timedelta(minutes=minutes)), out, self._device)
                    yield out.getvalue()

    def _seqs_that_may_lie_within(self, run: str, since: int, until: int) -> Iterator[tuple[int, int]]:
        """Spans serve as the index by time: all seqs, less those of the spans outside the period."""
        where = "device = ? AND run = ? AND (start_ms + length_ms < ? OR start_ms >= ?) ORDER BY first_seq"
        first = 0
        for start, count in self._shard.select(
            SpanRow, "first_seq, poses", where, (self._device, run, since, until)
        ):
            if start > first:
                yield first, start - 1
            first = max(first, start + count)
        yield first, _FOREVER


def _as_poses(run: Run, table: np.ndarray, to_elapsed_ms: np.ndarray | int) -> Poses:
    column = dict(zip(POSE_NUMBERS, table.T, strict=True))
    return Poses(
        run=run,
        elapsed_ms=column["time_ms"] + to_elapsed_ms,
        synced=column["synced"].astype(bool),
        confidence=column["confidence"] / 100,
        **{name: column[name] for name in ("seq", "time_ms", "frame", "track")},
        **{name: column[name] / 10 for name in ("x", "y", "size", "frame_angle", "angle")},
    )


def _bounds(since_ms: int | None, until_ms: int | None) -> tuple[int, int]:
    return -_FOREVER if since_ms is None else since_ms, _FOREVER if until_ms is None else until_ms


def _as_run(row: RunRow) -> Run:
    described = (row.source, bool(row.live), row.width, row.height, row.model, bool(row.every_frame))
    return Run(row.run, *described, RunState(RUN_STATES[row.state]) if row.state else RunState.OPEN)


def _as_span(row: SpanRow) -> Span:
    measures = (row.start_ms, row.elapsed_ms, row.length_ms, row.frames, row.first_seq, row.poses)
    return Span(row.span, row.run, *measures, synced=bool(row.synced), retimed=row.retimed)
