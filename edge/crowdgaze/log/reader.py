"""Reads a log of any size, live or not, in short transactions and bounded memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from crowdgaze.log.database import DamagedLogError, connect, explained
from crowdgaze.poses import Poses, Run, RunState, Span

FOREVER = 2**62
PAGE_ROWS = 500

RUN_COLUMNS = "id, source, live, width, height, model, every_frame, state, revision"
SPAN_QUERY = """SELECT span.id, run.id, start_ms, elapsed_ms, length_ms, frames, first_seq, poses, synced,
    expired, span.revision, retimed, first_frame, last_track
    FROM span CROSS JOIN run ON run.number = span.run WHERE state != 'replaced'"""
POSE_COLUMNS = ("seq", "ms", "frame", "track", "x", "y", "size", "gaze")
# Parsing a column's text in numpy is twice as fast as making a Python object of every value.
POSE_TEXTS = ", ".join(f"group_concat({name})" for name in POSE_COLUMNS)


class LogReader:
    """For one thread at a time. With `writable` it may make short transactions beside the service."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self.path = path
        self.connection = connect(path, "rw" if writable else "ro")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with explained(self.path):
            return self.connection.execute(sql, parameters).fetchall()

    def revision(self) -> int:
        """Grows with each commit. Read it before `runs`, and pass it to that next time."""
        return self.query("SELECT revision FROM log")[0][0]

    def runs(self, *, changed_after: int = -1) -> list[Run]:
        """Oldest first, replaced ones included."""
        sql = f"SELECT {RUN_COLUMNS} FROM run WHERE revision > ? ORDER BY number"
        return [self._run(row) for row in self.query(sql, changed_after)]

    def run(self, run_id: str) -> Run:
        return self._run(self.query(f"SELECT {RUN_COLUMNS} FROM run WHERE id = ?", run_id)[0])

    def spans(
        self,
        since_ms: int | None = None,
        until_ms: int | None = None,
        *,
        run: str | None = None,
        from_id: int = 0,
    ) -> Iterator[Span]:
        """Those that touch the period, in the order logged, expired ones included."""
        return self._spans(since_ms, until_ms, run, from_id, "1")

    def last_span(self) -> Span | None:
        rows = self.query(f"{SPAN_QUERY} ORDER BY span.id DESC LIMIT 1")
        return self._span(rows[0]) if rows else None

    def last_seq(self) -> int:
        """The highest seq that was ever given, or 0."""
        rows = self.query("SELECT first_seq + poses - 1 FROM span ORDER BY id DESC LIMIT 1")
        return rows[0][0] if rows else 0

    def count(self, after_seq: int = 0) -> int:
        """How many poses are held after that one."""
        sql = """SELECT total(min(poses, first_seq + poses - 1 - ?2)) FROM span
            WHERE id >= ?1 AND NOT expired AND first_seq + poses - 1 > ?2"""
        return int(self.query(sql, self.span_holding(after_seq), after_seq)[0][0])

    def poses(
        self,
        since_ms: int | None = None,
        until_ms: int | None = None,
        *,
        run: str | None = None,
        after_seq: int = 0,
        batch: int = 20_000,
    ) -> Iterator[Poses]:
        """Poses with since <= time < until, in the order logged, in batches that are never empty."""
        held = self._spans(since_ms, until_ms, run, self.span_holding(after_seq), "poses AND NOT expired")
        for spans in self._span_groups(held, batch):
            for poses in self._read_group(self.run(spans[0].run), spans, after_seq, batch):
                if since_ms is not None:
                    poses = poses[poses.time_ms >= since_ms]
                if until_ms is not None:
                    poses = poses[poses.time_ms < until_ms]
                if len(poses):
                    yield poses

    def span_holding(self, seq: int) -> int:
        """The id of the last span that starts at or before `seq`."""
        return self._last_span_up_to("first_seq", seq)

    def _last_span_up_to(self, column: str, value: int) -> int:
        """Bisects, which needs no index: span ids have no gaps, and their runs and seqs never fall."""
        low, high = 0, self.query("SELECT coalesce(max(id), 0) FROM span")[0][0]
        while low < high:
            middle = (low + high + 1) // 2
            if self.query(f"SELECT 1 FROM span WHERE id = ? AND {column} <= ?", middle, value):
                low = middle
            else:
                high = middle - 1
        return low

    def _spans(
        self, since_ms: int | None, until_ms: int | None, run: str | None, first: int, test: str
    ) -> Iterator[Span]:
        last = FOREVER
        if run is not None:
            number = self.query("SELECT coalesce(max(number), 0) FROM run WHERE id = ?", run)[0][0]
            first = max(first, self._last_span_up_to("run", number - 1) + 1)
            last = self._last_span_up_to("run", number)
        sql = f"""{SPAN_QUERY} AND span.id BETWEEN ? AND ? AND start_ms + length_ms >= ? AND start_ms < ?
            AND {test} ORDER BY span.id LIMIT {PAGE_ROWS}"""
        period = (-FOREVER if since_ms is None else since_ms, FOREVER if until_ms is None else until_ms)
        while True:
            rows = self.query(sql, first, last, *period)
            yield from map(self._span, rows)
            # After a short page, the newest span may have grown: going on would skip its new poses.
            if len(rows) < PAGE_ROWS:
                return
            first = rows[-1][0] + 1

    def _span_groups(self, spans: Iterator[Span], batch: int) -> Iterator[list[Span]]:
        """Neighbouring spans of one run, so that a quiet site's poses also come in large batches."""
        group: list[Span] = []
        for span in spans:
            if group and (
                span.run != group[0].run
                or span.first_seq != group[-1].first_seq + group[-1].poses
                or span.first_seq + span.poses - group[0].first_seq > batch
            ):
                yield group
                group = []
            group.append(span)
        if group:
            yield group

    def _read_group(self, run: Run, spans: list[Span], after_seq: int, batch: int) -> Iterator[Poses]:
        start_ms, elapsed_ms, first_seq, synced, first_frame = np.array(
            [(s.start_ms, s.elapsed_ms, s.first_seq, s.synced, s.first_frame) for s in spans], np.int64
        ).T
        end = spans[-1].first_seq + spans[-1].poses
        for first in range(max(int(first_seq[0]), after_seq + 1), end, batch):
            rows = self._read_columns(first, min(first + batch, end))
            span = np.searchsorted(first_seq, rows["seq"], side="right") - 1
            yield Poses(
                run=run,
                seq=rows["seq"],
                time_ms=start_ms[span] + rows["ms"],
                elapsed_ms=elapsed_ms[span] + rows["ms"],
                synced=synced[span].astype(bool),
                frame=first_frame[span] + rows["frame"],
                track=rows["track"],
                x=rows["x"] / 10,
                y=rows["y"] / 10,
                size=rows["size"] / 10,
                frame_angle=(rows["gaze"] >> 19) / 10,
                angle=(rows["gaze"] >> 7 & 4095) / 10,
                confidence=(rows["gaze"] & 127) / 100,
            )

    def _read_columns(self, first: int, end: int) -> dict[str, np.ndarray]:
        texts = self.query(f"SELECT {POSE_TEXTS} FROM pose WHERE seq >= ? AND seq < ?", first, end)[0]
        try:
            table = np.array([np.fromstring(text or "", np.int64, sep=",") for text in texts])
        except ValueError:
            raise DamagedLogError(f"the log {self.path} is damaged (a pose is garbled)") from None
        return dict(zip(POSE_COLUMNS, table, strict=True))

    @staticmethod
    def _run(row: Any) -> Run:
        run_id, source, live, width, height, model, every_frame, state, revision = row
        return Run(
            run_id, source, bool(live), width, height, model, bool(every_frame), RunState(state), revision
        )

    @staticmethod
    def _span(row: Any) -> Span:
        values: list[Any] = [*row[:8], bool(row[8]), bool(row[9]), *row[10:]]
        return Span(*values)
