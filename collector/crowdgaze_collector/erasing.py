"""Deletes a period of a device's record, and remembers the period so that no upload brings it back."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from crowdgaze.times import FOREVER, now_ms
from crowdgaze_collector.tables import (
    QUARTER_MS,
    AlertRow,
    CameraRow,
    ContactRow,
    ErasureRow,
    HeartbeatRow,
    PoseRow,
    RunRow,
    SetupRow,
    Shard,
    SpanRow,
    SurveyRow,
    TallyRow,
    TouchRow,
    marks,
    read,
)

EVERY_DEVICE = ""
WRITE_SECONDS = 1.0  # for a collector to finish the write that it began before it could know
_RUNS_A_STATEMENT = 500


class Erasures:
    def __init__(self, shard: Shard) -> None:
        self._rows: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for row in read(shard, ErasureRow):
            self._rows[row.device].append((row.since_ms, row.until_ms))
        self._merged: dict[str, list[tuple[int, int]]] = {}

    def __bool__(self) -> bool:
        return bool(self._rows)

    def periods(self, device: str) -> list[tuple[int, int]]:
        """In order, and apart."""
        if device not in self._merged:
            merged = self._merged[device] = []
            for since, until in sorted([*self._rows.get(device, ()), *self._rows.get(EVERY_DEVICE, ())]):
                if merged and since <= merged[-1][1]:
                    merged[-1] = merged[-1][0], max(merged[-1][1], until)
                else:
                    merged.append((since, until))
        return self._merged[device]

    def covers(self, row: PoseRow | SpanRow) -> bool:
        start, end = (
            (row.time_ms, row.time_ms)
            if isinstance(row, PoseRow)
            else (row.start_ms, row.start_ms + row.length_ms)
        )
        return any(since <= start < until and end <= until for since, until in self.periods(row.device))


def erase(shard: Shard, device: str, since: int = -FOREVER, until: int = FOREVER) -> int:
    """Gives how many poses went. What the device sees from now on is taken as usual."""
    whose, name = ("1", ()) if device == EVERY_DEVICE else ("device = ?", (device,))
    poses = f"{whose} AND time_ms >= {since} AND time_ms < {until}"
    now = now_ms()
    periods = [(since, min(until, now))]
    if until > now:  # a clock that was ahead has put some in the future
        start = max(since, now)
        for table, begins, ends in (
            (PoseRow, "time_ms", "time_ms"),
            (SpanRow, "start_ms", "start_ms + length_ms"),
        ):
            ahead = f"{whose} AND {ends} >= {start} AND {begins} < {until} GROUP BY run"
            found = shard.select(table, f"min({begins}), max({ends}) + 1", ahead, name)
            periods += [(max(first, start), min(last, until)) for first, last in found]
    _remember(shard, device, periods)
    time.sleep(WRITE_SECONDS)

    # With its neighbours, since a span may lie across the end of an earlier erasure.
    wide = next(((a, b) for a, b in Erasures(shard).periods(device) if a <= since < b), (since, until))
    first, last = wide[0], max(wide[1], until)
    spans = f"{whose} AND start_ms >= {first} AND start_ms < {last} AND start_ms + length_ms <= {last}"
    count, runs = 0, set()
    for table, where, key in ((SpanRow, spans, "span"), (PoseRow, poses, "seq")):
        groups = shard.select(
            table,
            f"device, run, retimed, min({key}), max({key}), count(*)",
            f"{where} GROUP BY device, run, retimed",
            name,
        )
        _delete_older(shard, table, [group[:5] for group in groups if group[2]])
        shard.delete(table, where, name)
        runs |= {f"{group[0]}/{group[1]}" for group in groups}
        count = sum(group[5] for group in groups)
    _delete_empty_runs(shard, runs, whose, name)
    quarters = f"quarter >= {-(-first // QUARTER_MS)} AND quarter < {last // QUARTER_MS}"
    shard.delete(TouchRow, f"{whose} AND {quarters}", name)
    shard.delete(TallyRow, f"{whose} AND read_until_ms > {since} AND since_ms < {until}", name)
    shard.delete(SurveyRow, f"{whose} AND surveyed_until_ms > {since}", name)
    if (since, until) == (-FOREVER, FOREVER):
        for kind in (RunRow, SetupRow, HeartbeatRow, ContactRow, CameraRow, AlertRow):
            shard.delete(kind, whose, name)
    return count


def delete_older_versions(shard: Shard, rows: Iterable[PoseRow | SpanRow]) -> None:
    """For rows that a corrected clock has moved into an erased period."""
    keys = defaultdict(list)
    for row in rows:
        if row.retimed:
            key = row.seq if isinstance(row, PoseRow) else row.span
            keys[type(row), row.device, row.run, row.retimed].append(key)
    for (table, *version), numbers in keys.items():
        _delete_older(shard, table, [(*version, min(numbers), max(numbers))])


def _delete_older(shard: Shard, table: type[PoseRow | SpanRow], groups: Iterable[Sequence]) -> None:
    """They have other times, and ClickHouse would show them again once the newest had gone."""
    for group in groups:
        shard.delete(
            table, f"device = ? AND run = ? AND retimed < ? AND {table.key[2]} BETWEEN ? AND ?", group
        )


def _remember(shard: Shard, device: str, periods: list[tuple[int, int]]) -> None:
    ends = {row.since_ms: row.until_ms for row in read(shard, ErasureRow, "device = ?", device)}
    rows = [
        ErasureRow(device, since, until, time.time_ns())
        for since, until in sorted(periods)
        if until > ends.get(since, since)
    ]
    shard.write({ErasureRow: rows})


def _delete_empty_runs(shard: Shard, runs: set[str], whose: str, name: Sequence[str]) -> None:
    key = "device || '/' || run"
    for table in (SpanRow, PoseRow):
        if runs:
            runs -= {row[0] for row in shard.select(table, key, f"{whose} GROUP BY device, run", name)}
    empty = sorted(runs)
    for start in range(0, len(empty), _RUNS_A_STATEMENT):
        part = empty[start : start + _RUNS_A_STATEMENT]
        shard.delete(RunRow, f"{key} IN {marks(part)}", part)
