"""Stores uploaded rows: less what was erased, and with a note of all that they change."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from crowdgaze.attention.periods import QUARTER
from crowdgaze_collector.erasing import Erasures, delete_older_versions
from crowdgaze_collector.setups import follow_heartbeats
from crowdgaze_collector.shared_reads import closed_until
from crowdgaze_collector.tables import (
    LINGER_MS,
    REPLACED,
    HeartbeatRow,
    PoseRow,
    Row,
    Rows,
    RunRow,
    SetupRow,
    Shard,
    SpanRow,
    TouchRow,
    marks,
    quarters_of,
)

_RUNS_A_QUERY = 50  # each device is tried with each run

RunKey = tuple[str, str]


class Admitted(NamedTuple):
    erased: Counter[str]  # how many of each device's poses were left out
    outdated: set[str]  # the devices whose past has changed


def admit(shard: Shard, uploaded: Rows) -> Admitted:
    """Returns once they are stored."""
    rows = cast(dict[type[Row], Sequence[Any]], {RunRow: [], PoseRow: [], SpanRow: []} | dict(uploaded))
    erased = _drop_erased(shard, rows)
    rows[SetupRow], rows[HeartbeatRow] = follow_heartbeats(shard, rows.get(HeartbeatRow, ()))
    rows[RunRow], altered = _news_of_runs(shard, rows[RunRow])
    touched = set(_quarters_of_altered_spans(shard, altered, rows[SpanRow]))
    if touched:  # before as well: after a crash, a repeat of this upload would find nothing altered
        shard.write({TouchRow: _touches(touched)})
    times = {(pose.device, pose.time_ms // LINGER_MS * LINGER_MS, 0) for pose in rows[PoseRow]}
    times |= {(span.device, span.start_ms, span.length_ms) for span in rows[SpanRow]}
    touched |= {(device, quarter) for device, *time in times for quarter in quarters_of(*time)}
    shard.write({**rows, TouchRow: _touches(touched)})
    recent = closed_until() // QUARTER
    late = {device for device, quarter in touched if quarter < recent}
    return Admitted(erased, late | {setup.device for setup in rows[SetupRow]})


def stored_runs(shard: Shard, keys: set[RunKey]) -> dict[RunKey, RunRow]:
    found = _select_runs(shard, RunRow, ", ".join(RunRow.__struct_fields__), keys)
    return {(row[0], row[1]): RunRow(*row) for row in found}


def _touches(touched: set[tuple[str, int]]) -> list[TouchRow]:
    stamp = time.time_ns()
    return [TouchRow(device, quarter, stamp) for device, quarter in touched]


def _drop_erased(shard: Shard, rows: dict[type[Row], Sequence[Any]]) -> Counter[str]:
    erasures = Erasures(shard)
    dropped: list[PoseRow | SpanRow] = []
    for table in (PoseRow, SpanRow) if erasures else ():
        kept: list[Any] = []
        for row in rows[table]:
            (dropped if erasures.covers(row) else kept).append(row)
        rows[table] = kept
    if dropped:
        delete_older_versions(shard, dropped)
        emptied = {(row.device, row.run) for row in dropped}
        emptied -= {(row.device, row.run) for row in (*rows[PoseRow], *rows[SpanRow])}
        rows[RunRow] = [r for r in rows[RunRow] if (r.device, r.run) not in emptied or r.state == REPLACED]
    return Counter(row.device for row in dropped if isinstance(row, PoseRow))


def _news_of_runs(shard: Shard, runs: Sequence[RunRow]) -> tuple[list[RunRow], set[RunKey]]:
    """Those that differ from what is stored, and of them, the ones whose stored poses now count otherwise."""
    known = stored_runs(shard, {(run.device, run.run) for run in runs})
    news, altered = {}, set()
    for run in runs:
        key = run.device, run.run
        if old := known.get(key):
            # A line from before the device had learnt these can come again.
            run = replace(run, view=run.view or old.view, recording=run.recording or old.recording)
            if run == old or run.state < old.state:
                continue
            if not old.state or run.state == REPLACED or replace(run, state=old.state) != old:
                altered.add(key)
        known[key] = news[key] = run
    return [*news.values()], altered


def _quarters_of_altered_spans(
    shard: Shard, altered: set[RunKey], spans: Sequence[SpanRow]
) -> Iterator[tuple[str, int]]:
    """Where the stored spans of those runs lie, and any that a corrected clock moves elsewhere."""
    retimed = {(span.device, span.run, span.span): span.retimed for span in spans if span.retimed}
    for device, run, span, version, *times in _select_runs(
        shard, SpanRow, "device, run, span, retimed, start_ms, length_ms", altered | {k[:2] for k in retimed}
    ):
        if (device, run) in altered or retimed.get((device, run, span), 0) > version:
            yield from ((device, quarter) for quarter in quarters_of(*times))


def _select_runs(shard: Shard, table: type[Row], columns: str, keys: set[RunKey]) -> Iterator[Sequence[Any]]:
    """It may give the rows of some other runs too."""
    listed = sorted(keys)
    for start in range(0, len(listed), _RUNS_A_QUERY):
        devices, runs = (sorted({*side}) for side in zip(*listed[start : start + _RUNS_A_QUERY], strict=True))
        where = f"device IN {marks(devices)} AND run IN {marks(runs)}"
        yield from shard.select(table, columns, where, (*devices, *runs))
