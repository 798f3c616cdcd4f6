"""CSV files of any size, named for their site and dates."""

import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO, cast
from urllib.parse import quote

from aiohttp import web

from crowdgaze.attention.periods import Period
from crowdgaze.errors import CrowdgazeError
from crowdgaze.reports.output import write_reports
from crowdgaze.reports.rows import write_looks, write_passers
from crowdgaze_collector.sites import SiteRecord, reports_of
from crowdgaze_collector.tables import StoreError
from crowdgaze_collector.web.backend import Backend
from crowdgaze_collector.web.dates import days_of, whole_period
from crowdgaze_collector.web.questions import Question

_ENDINGS = {
    "total": "totals",
    "day": "by-day",
    "hour": "by-hour",
    "passer": "passers",
    "look": "looks",
    "pose": "poses",
}
KINDS = tuple(_ENDINGS)
_CHUNK = 2**18


class Download(NamedTuple):
    name: str
    chunks: Iterator[str]

    async def send(self, request: web.Request, backend: Backend) -> web.StreamResponse:
        chunk = await backend.in_thread(lambda: next(self.chunks, None))  # while an error can still be told
        plain = self.name.encode("ascii", "replace").decode().replace("?", "_")
        disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(self.name)}"
        response = web.StreamResponse(headers={"Content-Disposition": disposition})
        response.content_type, response.charset = "text/csv", "utf-8"
        await response.prepare(request)
        try:
            while chunk is not None:
                await response.write(chunk.encode())
                chunk = await backend.in_thread(lambda: next(self.chunks, None))
        except StoreError as error:
            backend.complain(error)
            if request.transport:  # so that half a file is not taken for a whole one
                request.transport.abort()
        except ConnectionError:
            pass  # the reader has left
        return response


def period_of(since_ms: int | None, until_ms: int | None) -> Period:
    return Period(
        -math.inf if since_ms is None else since_ms / 1000, math.inf if until_ms is None else until_ms / 1000
    )


def file_name(records: Sequence[SiteRecord], period: Period, by: str) -> str:
    record = records[0]
    site = re.sub(r"\W+", "-", record.name).strip("-")[:50] or record.device
    if math.inf in map(abs, period) and (extent := record.extent(period)):
        period = Period(*(data if math.isinf(end) else end for end, data in zip(period, extent, strict=True)))
    days = () if math.inf in map(abs, period) else days_of(record, period)
    return (
        "_".join([site if len(records) == 1 else f"{len(records)}-sites", *map(str, days), _ENDINGS[by]])
        + ".csv"
    )


def chunks(records: Sequence[SiteRecord], question: Question, by: str) -> Iterator[str]:
    record, period = records[0], whole_period(records[0], question)
    if len(records) > 1 and by in ("passer", "look", "pose"):
        raise CrowdgazeError(f"{_ENDINGS[by]} are for one site at a time: open its report")
    if by == "pose":
        yield from record.history.csv_chunks(*period.milliseconds)
        return
    with tempfile.SpooledTemporaryFile(16 * _CHUNK, "w+", encoding="utf-8", newline="") as file:
        out = cast(TextIO, file)
        if write := {"passer": write_passers, "look": write_looks}.get(by):
            write(record.history, record.site, period, out)
        else:
            write_reports(reports_of(records, question.periods(), with_map=False), "csv", out, by)
        file.seek(0)
        yield from iter(lambda: file.read(_CHUNK), "")
