"""What readers ask of the collector: its pages, downloads and API."""

import asyncio
import io
import math
from collections import Counter
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import msgspec
from aiohttp import web
from markupsafe import Markup

from crowdgaze.attention.subjects import WHOLE_FRAME
from crowdgaze.reports.output import FORMATS, write_reports
from crowdgaze.times import parse_range
from crowdgaze_collector import metrics
from crowdgaze_collector.devices import Device, list_devices, state_of
from crowdgaze_collector.sites import SiteRecord, open_sites, reports_of
from crowdgaze_collector.web import downloads, ranking
from crowdgaze_collector.web.backend import Backend
from crowdgaze_collector.web.dates import days_with_data, lacking, whole_period
from crowdgaze_collector.web.questions import DAY, DAY_KEYS, FORM_KEYS, TIME_KEYS, Question
from crowdgaze_collector.web.receiving import Receiving
from crowdgaze_collector.web.templating import html_response, render

USUAL_DAYS = 30
_KEYS = ("device", "setup", "range", *DAY_KEYS, *TIME_KEYS)
_CONTENT_TYPES = {"table": "text/plain", "json": "application/json", "csv": "text/csv", "html": "text/html"}


class Reading:
    def __init__(self, backend: Backend, receiving: Receiving) -> None:
        self._backend, self._store, self._receiving = backend, backend.store, receiving

    async def fleet(self, request: web.Request) -> web.Response:
        devices = await self._devices(request)
        question = Question.of(request, "device", *FORM_KEYS)
        today = _today(devices)
        if not question.has_dates:
            question = question.on_days(today - (USUAL_DAYS - 1) * DAY, today)
        counts = Counter(map(state_of, devices))
        return html_response(request, "fleet.html", devices=devices, counts=counts, question=question)

    async def devices(self, request: web.Request) -> web.Response:
        body = msgspec.json.encode({"devices": await self._devices(request)})
        return web.Response(body=body, content_type="application/json")

    async def metrics(self, request: web.Request) -> web.Response:
        lines = metrics.lines(await self._devices(request), self._receiving.answers, self._receiving.poses)
        return web.Response(body="".join(lines).encode(), headers={"Content-Type": metrics.CONTENT_TYPE})

    async def ranking(self, request: web.Request) -> web.Response:
        devices = await self._devices(request)
        today = _today(devices)
        question = Question.of(request, *_KEYS, "sort").with_range(today)
        if not question.has_dates:
            question = question.on_days(today - (USUAL_DAYS - 1) * DAY, today)
        order = question.choice("sort", ranking.ORDERS) or "share"

        def page() -> web.Response:
            records = self._chosen_or_all(question, devices)
            rows = ranking.rank(records, question, order, {d["device"]: d for d in devices})
            return html_response(
                request, "ranking.html", rows=rows, order=order, orders=ranking.ORDERS, question=question
            )

        return await self._backend.in_thread(page)

    async def report(self, request: web.Request) -> web.Response:
        await self._backend.authorise(request)
        question = Question.of(request, *_KEYS, "format", "by")
        form = question.choice("format", FORMATS) or ("html" if request.path == "/report" else "json")
        by = question.choice("by", ("total", "day", "hour"))

        def text() -> str:
            records = open_sites(self._store, question.devices, question.fields.get("setup"))
            dated = question.with_range(datetime.now(records[0].zone).date()).changed(format=None, by=None)
            reports = reports_of(records, dated.periods())
            nav = ""
            if request.path == "/report" and form == "html":
                empty = [
                    r
                    for r, report in zip(records, reports, strict=True)
                    if report.total.sums(WHOLE_FRAME).missing
                ]
                gaps = [days_with_data(record, dated) for record in empty]
                nav = render(request, "report_nav.html", records=records, question=dated, gaps=gaps)
            write_reports(reports, form, out := io.StringIO(), by, nav=Markup(nav))
            return out.getvalue()

        return web.Response(text=await self._backend.in_thread(text), content_type=_CONTENT_TYPES[form])

    async def download(self, request: web.Request) -> web.StreamResponse:
        devices = await self._devices(request)
        question = Question.of(request, *_KEYS, "by").with_range(_today(devices))
        by = question.choice("by", downloads.KINDS) or "day"
        question = question.changed(by=None)

        def prepare() -> downloads.Download | web.Response:
            records = self._chosen_or_all(question, devices)
            if gaps := lacking(records, question):
                problem = "there is nothing to download for these dates"
                return html_response(request, "error.html", 404, problem=problem, gaps=gaps)
            name = downloads.file_name(records, whole_period(records[0], question), by)
            return downloads.Download(name, downloads.chunks(records, question, by))

        result = await self._backend.in_thread(prepare)
        return result if isinstance(result, web.Response) else await result.send(request, self._backend)

    async def poses(self, request: web.Request) -> web.StreamResponse:
        await self._backend.authorise(request)
        fields, device = Question.of(request, "since", "until").fields, request.match_info["device"]

        def prepare() -> downloads.Download:
            (record,) = open_sites(self._store, [device])
            since, until = parse_range(fields.get("since"), fields.get("until"), record.zone)
            name = downloads.file_name([record], downloads.period_of(since, until), "pose")
            return downloads.Download(name, record.history.csv_chunks(since, until))

        return await (await self._backend.in_thread(prepare)).send(request, self._backend)

    async def _devices(self, request: web.Request) -> list[Device]:
        await self._backend.authorise(request)
        return await asyncio.to_thread(list_devices, self._store)  # not behind a long report

    def _chosen_or_all(self, question: Question, devices: list[Device]) -> list[SiteRecord]:
        names = question.devices or [d["device"] for d in devices if d["state"] != "revoked"]
        return open_sites(self._store, names, question.fields.get("setup"), math.inf)


def _today(devices: list[Device]) -> date:
    """In the time zone that most of them have."""
    zones = Counter(device["timezone"] for device in devices if device["timezone"])
    return datetime.now(ZoneInfo(zones.most_common(1)[0][0]) if zones else UTC).date()
