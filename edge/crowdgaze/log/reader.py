"""Reads a log of any size, live or not, in short transactions and bounded memory."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, pairwise
from pathlib import Path, PurePath
from typing import Any, Self

import numpy as np

from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.database import FORMAT_VERSION, UPGRADE, DamagedLogError, connect, explained
from crowdgaze.poses import Poses, Run, RunState, Span
from crowdgaze.times import FOREVER, closed_range

PAGE_ROWS = 500
RUNS_REMEMBERED = 100_000

RUN_COLUMNS = (
    "number, id, source, live, width, height, model, every_frame, state, revision, {view}, {recording}"
)
SPAN_COLUMNS = """span.id, run.id, start_ms, elapsed_ms, length_ms, frames, first_seq, poses, synced,
    expired, span.revision, retimed, first_frame, last_track, {blind}, number"""
SPANS = "FROM span CROSS JOIN run ON run.number = span.run WHERE state != 'replaced'"
IN_PERIOD = "start_ms + length_ms >= ? AND start_ms < ?"
HOLDS_POSES = "poses AND NOT expired"
POSE_COLUMNS = ("seq", "ms", "frame", "track", "x", "y", "size", "gaze")
# Parsing a column's text in numpy is twice as fast as making a Python object of every value.
POSE_TEXTS = ", ".join(f"group_concat({name})" for name in POSE_COLUMNS)


class LogReader:
    """For one thread at a time. With `writable` it may make short transactions beside the service."""

    def __init__(self, path: Path, *, writable: bool = False, alone: bool = False) -> None:
        self.path = path
        self.connection = connect(path, "rw" if writable else "ro", alone=alone)
        self._chosen: set[int] | None = None
        self._numbers: dict[str, int] = {}  # of runs, whose ids have no index
        self._learn_format()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with explained(self.path):
            return self.connection.execute(sql, parameters).fetchall()

    def upgrade(self) -> None:
        """To today's format. Only for the log's writer: a reader takes either."""
        if self._format < FORMAT_VERSION:
            with explained(self.path), self.connection:
                self.connection.executescript(UPGRADE)
            self._learn_format()

    def choose(self, names: Sequence[str] | None) -> None:
        """Leaves out the runs that none of these names: a source, its folder, a pattern or a run's id."""
        if not names:
            return
        runs, self._chosen = self.query("SELECT number, id, source FROM run WHERE state != 'replaced'"), set()
        for name in names:
            plain = str(PurePath(name))
            patterns = (name, f"*/{plain}", f"{plain}/*", f"*/{plain}/*")
            found = {
                number
                for number, run_id, source in runs
                if source in (name, plain)
                or source.endswith(f"/{plain}")
                or plain.endswith(f"/{source}")
                or (len(name) >= 8 and run_id.startswith(name))
                or any(fnmatchcase(source, pattern) for pattern in patterns)
            }
            if not found:
                sources = list(dict.fromkeys(source for *_, source in runs))
                listed = ", ".join(sources[:8]) + (", ..." if sources[8:] else "")
                raise CrowdgazeError(f"{self.path} has no such source: it holds {listed or 'none'}")
            self._chosen |= found

    def revision(self) -> int:
        """Grows with each commit. Read it before `runs`, and pass it to that next time."""
        return self.query("SELECT revision FROM log")[0][0]

    def runs(self, *, changed_after: int = -1) -> list[Run]:
        """Oldest first, replaced ones included."""
        rows = self.query(f"{self._select_runs} WHERE revision > ? ORDER BY number", changed_after)
        return [self._run(row) for row in rows if self._chosen is None or row[0] in self._chosen]

    def run(self, run_id: str) -> Run:
        return self.run_numbered(self._number(run_id))

    def run_numbered(self, number: int) -> Run:
        return self._run(self.query(f"{self._select_runs} WHERE number = ?", number)[0])

    def spans(
        self,
        since_ms: int | None = None,
        until_ms: int | None = None,
        *,
        run: str | None = None,
        from_id: int = 0,
    ) -> Iterator[Span]:
        """Those that touch the period, in the order logged, expired ones included."""
        return self._spans(since_ms, until_ms, *self._span_ids(run, from_id), "1")

    def last_span(self, *, watched: bool = False) -> Span | None:
        test = "blind = ''" if watched and self._format > 1 else "1"
        rows = self.query(f"{self._select_spans} AND {test} ORDER BY span.id DESC LIMIT 1")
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
        after_seq: int | None = None,
        batch: int = 20_000,
    ) -> Iterator[Poses]:
        """Poses with since <= time < until, in batches that are of one run and never empty.

        They come as `History` wants them, or with `after_seq` in the order logged.
        """
        if after_seq is None and run is None and self._format > 1:
            stretches = self._span_ids_by_recording(since_ms, until_ms)
        else:
            stretches = [self._span_ids(run, self.span_holding(after_seq) if after_seq else 0)]
        held = chain.from_iterable(self._spans(since_ms, until_ms, *ids, HOLDS_POSES) for ids in stretches)
        for spans in self._span_groups(held, batch):
            yield from self._read_group(spans, since_ms, until_ms, after_seq or 0, batch)

    def span_holding(self, seq: int) -> int:
        """The id of the last span that starts at or before `seq`."""
        return self._last_span_up_to("first_seq", seq)

    def _learn_format(self) -> None:
        self._format = self.query("PRAGMA user_version")[0][0]
        added = {name: name if self._format > 1 else "''" for name in ("view", "recording", "blind")}
        self._select_runs = f"SELECT {RUN_COLUMNS.format_map(added)} FROM run"
        self._select_spans = f"SELECT {SPAN_COLUMNS.format_map(added)} {SPANS}"

    def _number(self, run_id: str) -> int:
        sql = "SELECT coalesce(max(number), 0) FROM run WHERE id = ?"
        return self._numbers.get(run_id) or self.query(sql, run_id)[0][0]

    def _last_span_up_to(self, column: str, value: int) -> int:
        """Bisects, which needs no index: from span to span, runs and seqs never fall."""
        low, high = 0, self.query("SELECT coalesce(max(id), 0) FROM span")[0][0]
        while low < high:
            middle = (low + high + 1) // 2
            if self.query(f"SELECT {column} FROM span WHERE id >= ? LIMIT 1", middle)[0][0] <= value:
                low = middle
            else:
                high = middle - 1
        return low

    def _span_ids(self, run: str | None, first: int) -> tuple[int, int]:
        """The first and the last that are worth looking at."""
        if run is None:
            return first, FOREVER
        number = self._number(run)
        return max(first, self._last_span_up_to("run", number - 1) + 1), self._last_span_up_to("run", number)

    def _span_ids_by_recording(self, since_ms: int | None, until_ms: int | None) -> list[tuple[int, int]]:
        """Ranges of ids. There is only one, unless files were read out of their order."""
        sql = f"""SELECT span.id {SPANS} AND {IN_PERIOD} AND {HOLDS_POSES} ORDER BY
            min(number) OVER (PARTITION BY iif(recording = '', number, recording)),
            iif(recording = '', span.id, start_ms), span.id"""
        with explained(self.path):
            ids = np.fromiter(
                (row[0] for row in self.connection.execute(sql, closed_range(since_ms, until_ms))), int
            )
        if not len(ids):
            return []
        breaks = np.flatnonzero(np.diff(np.sort(ids).searchsorted(ids)) != 1) + 1
        return [(int(part[0]), int(part[-1])) for part in np.split(ids, breaks)]

    def _spans(
        self, since_ms: int | None, until_ms: int | None, first: int, last: int, test: str
    ) -> Iterator[Span]:
        sql = f"""{self._select_spans} AND span.id BETWEEN ? AND ? AND {IN_PERIOD} AND {test}
            ORDER BY span.id LIMIT {PAGE_ROWS}"""
        while True:
            rows = self.query(sql, first, last, *closed_range(since_ms, until_ms))
            if len(self._numbers) > RUNS_REMEMBERED:
                self._numbers.clear()
            self._numbers.update((row[1], row[-1]) for row in rows)
            yield from (self._span(row) for row in rows if self._chosen is None or row[-1] in self._chosen)
            # After a short page, the newest span may have grown: going on would skip its new poses.
            if len(rows) < PAGE_ROWS:
                return
            first = rows[-1][0] + 1

    def _span_groups(self, spans: Iterator[Span], batch: int) -> Iterator[list[Span]]:
        """Neighbouring spans, so that short runs and a quiet site's poses are also read in large batches."""
        group: list[Span] = []
        for span in spans:
            if group and (
                span.first_seq != group[-1].first_seq + group[-1].poses
                or span.first_seq + span.poses - group[0].first_seq > batch
            ):
                yield group
                group = []
            group.append(span)
        if group:
            yield group

    def _read_group(
        self, spans: list[Span], since_ms: int | None, until_ms: int | None, after_seq: int, batch: int
    ) -> Iterator[Poses]:
        start_ms, elapsed_ms, first_seq, synced, first_frame, numbers = np.array(
            [
                (s.start_ms, s.elapsed_ms, s.first_seq, s.synced, s.first_frame, self._number(s.run))
                for s in spans
            ],
            np.int64,
        ).T
        sql = f"{self._select_runs} WHERE number BETWEEN ? AND ?"
        runs = {row[0]: self._run(row) for row in self.query(sql, int(numbers[0]), int(numbers[-1]))}
        since, until = closed_range(since_ms, until_ms)
        end = spans[-1].first_seq + spans[-1].poses
        for first in range(max(int(first_seq[0]), after_seq + 1), end, batch):
            rows = self._read_columns(first, min(first + batch, end))
            span = np.searchsorted(first_seq, rows["seq"], side="right") - 1
            time_ms = start_ms[span] + rows["ms"]
            if not (wanted := (time_ms >= since) & (time_ms < until)).all():
                rows = {name: column[wanted] for name, column in rows.items()}
                span, time_ms = span[wanted], time_ms[wanted]
            poses = Poses(
                run=runs[numbers[0]],
                seq=rows["seq"],
                time_ms=time_ms,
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
            number = numbers[span]
            firsts = np.flatnonzero(np.diff(number, prepend=0))
            for (start, stop), each in zip(
                pairwise([*firsts.tolist(), len(span)]), number[firsts].tolist(), strict=True
            ):
                yield poses.part(runs[each], start, stop)

    def _read_columns(self, first: int, end: int) -> dict[str, np.ndarray]:
        texts = self.query(f"SELECT {POSE_TEXTS} FROM pose WHERE seq >= ? AND seq < ?", first, end)[0]
        try:
            table = np.array([np.fromstring(text or "", np.int64, sep=",") for text in texts])
        except ValueError:
            raise DamagedLogError(f"the log {self.path} is damaged (a pose is garbled)") from None
        return dict(zip(POSE_COLUMNS, table, strict=True))

    def _run(self, row: Any) -> Run:
        number, run_id, source, live, width, height, model, every_frame, state, *rest = row
        self._numbers[run_id] = number
        return Run(
            run_id, source, bool(live), width, height, model, bool(every_frame), RunState(state), *rest
        )

    @staticmethod
    def _span(row: Any) -> Span:
        values: list[Any] = [*row[:8], bool(row[8]), bool(row[9]), *row[10:-1]]
        return Span(*values)
