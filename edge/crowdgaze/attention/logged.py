"""A device's own log, as a record for reports."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from crowdgaze.attention.formats import write_reports
from crowdgaze.attention.record import Period, Poses, Record, Run, Watch
from crowdgaze.attention.report import Report, build_report
from crowdgaze.attention.site import Site
from crowdgaze.log import records
from crowdgaze.log.reader import LogReader


class Log(Protocol):
    """The part of LogReader that a report uses. The collector offers it for each device."""

    def runs(self) -> Iterable[records.Run]: ...
    def spans(
        self, since_ms: int | None, until_ms: int | None, *, run: str | None = None
    ) -> Iterable[records.Span]: ...
    def poses(self, since_ms: int | None, until_ms: int | None, *, run: str) -> Iterable[records.Poses]: ...


def log_record(reader: Log) -> Record:
    def runs(period: Period) -> Iterator[Run]:
        since, until = (None if math.isinf(end) else round(end * 1000) for end in period)
        watching = {span.run for span in reader.spans(since, until)}
        for run in reader.runs():
            if run.id in watching and run.state != records.RunState.REPLACED:
                yield Run(
                    run.id, run.width, run.height, watches(since, until, run.id), poses(since, until, run.id)
                )

    def watches(since: int | None, until: int | None, run: str) -> Iterator[Watch]:
        for span in reader.spans(since, until, run=run):
            yield Watch(span.start_ms / 1000, span.end_ms / 1000, span.fps, span.expired, span.synced)

    def poses(since: int | None, until: int | None, run: str) -> Iterator[Poses]:
        for batch in reader.poses(since, until, run=run):
            time = np.where(batch.synced, batch.time_ms / 1000, np.nan)
            measured = (batch.x, batch.y, batch.size, batch.angle, batch.confidence)
            yield Poses(batch.track, time, batch.elapsed_ms / 1000, *measured)

    return runs


def write_page(log: Path, page: Path, site: Site) -> Report:
    """Writes the HTML report of a whole log."""
    with LogReader(log) as reader:
        report = build_report(log_record(reader), site)
    with page.open("w", encoding="utf-8") as out:
        write_reports([report], "html", out)
    return report
