"""The HTTP interface: uploads, the fleet page and the API."""

import asyncio
import base64
import io
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import jinja2
import msgspec
from aiohttp import web

from crowdgaze.attention.periods import PeriodChoice
from crowdgaze.errors import CrowdgazeError, brief, suggestion
from crowdgaze.reports.output import FORMATS, write_reports
from crowdgaze.times import now_ms
from crowdgaze_collector import fleet
from crowdgaze_collector.intake import Intake, find_token
from crowdgaze_collector.store import DEVICE, READER, Store, UnknownName
from crowdgaze_collector.tables import StoreError
from crowdgaze_collector.uploads import MOST_BODY_BYTES, Refusal, expand, read_rows

BODY_SECONDS = 60
MOST_UPLOADS_OF_A_DEVICE = 4  # at one time
_COMPLAINT_SECONDS = 10
_CONTENT_TYPES = {"table": "text/plain", "json": "application/json", "csv": "text/csv", "html": "text/html"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Server": "crowdgaze-collector",
}

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Collector:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._intakes = [Intake(shard) for shard in store.shards]
        self._readers = ThreadPoolExecutor(2)  # few, so that reports leave room for uploads
        self._uploading: Counter[str] = Counter()
        self._quiet_until = 0.0
        loaders = [jinja2.PackageLoader(package) for package in ("crowdgaze_collector", "crowdgaze.reports")]
        templates = jinja2.Environment(loader=jinja2.ChoiceLoader(loaders), autoescape=True, trim_blocks=True)
        templates.filters["ago"] = _ago
        self._page = templates.get_template("fleet.html")

    def application(self) -> web.Application:
        # aiohttp would expand a body with no regard to our limit.
        app = web.Application(middlewares=[self._explain], handler_args={"auto_decompress": False})
        app.add_routes(
            [
                web.post("/poses", self.upload),
                web.get("/", self.page),
                web.get("/report", self.report),
                web.get("/api/report", self.report),
                web.get("/api/devices", self.devices),
                web.get("/api/devices/{device}/poses.csv", self.poses, allow_head=False),
                web.get("/healthz", _alive),
            ]
        )
        app.on_response_prepare.append(_add_headers)
        app.on_cleanup.append(self._close)
        return app

    async def upload(self, request: web.Request) -> web.Response:
        intake, device = await self._authorise(request, DEVICE)
        if self._uploading[device] >= MOST_UPLOADS_OF_A_DEVICE:
            raise Refusal(429, f"this device has {MOST_UPLOADS_OF_A_DEVICE} uploads under way already")
        self._uploading[device] += 1
        try:
            body = await _body(request)
            if intake.is_full:
                raise Refusal(429, "the store is busy")
            is_gzip = request.headers.get("Content-Encoding", "").lower() == "gzip"
            await intake.store(read_rows(expand(body) if is_gzip else body, device, now_ms()))
        finally:
            self._uploading[device] -= 1
        return web.Response(status=204)

    async def page(self, request: web.Request) -> web.Response:
        await self._authorise(request, READER)

        def render() -> str:
            devices = fleet.list_devices(self._store)
            return self._page.render(devices=devices, counts=Counter(d["state"] for d in devices))

        return web.Response(text=await self._in_thread(render), content_type="text/html")

    async def devices(self, request: web.Request) -> web.Response:
        await self._authorise(request, READER)
        body = await self._in_thread(
            lambda: msgspec.json.encode({"devices": fleet.list_devices(self._store)})
        )
        return web.Response(body=body, content_type="application/json")

    async def report(self, request: web.Request) -> web.Response:
        await self._authorise(request, READER)
        query = _query(request, "device", "format", "by", "since", "until", "split", "week_on_week")
        form = _choice(query, "format", FORMATS) or ("html" if request.path == "/report" else "json")
        by = _choice(query, "by", ("total", "day", "hour"))
        periods = PeriodChoice(
            query.get("since"),
            query.get("until"),
            query.get("split"),
            week_on_week=_choice(query, "week_on_week", ("1", "true", "0", "false")) in ("1", "true"),
        )

        def render() -> str:
            out = io.StringIO()
            write_reports(
                fleet.build_reports(self._store, request.query.getall("device", []), periods), form, out, by
            )
            return out.getvalue()

        return web.Response(text=await self._in_thread(render), content_type=_CONTENT_TYPES[form])

    async def poses(self, request: web.Request) -> web.StreamResponse:
        await self._authorise(request, READER)
        query, device = _query(request, "since", "until"), request.match_info["device"]
        chunks = await self._in_thread(
            lambda: fleet.poses_as_csv(self._store, device, query.get("since"), query.get("until"))
        )
        response = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="{device}.csv"'})
        response.content_type = "text/csv"
        await response.prepare(request)
        try:
            while (chunk := await self._in_thread(lambda: next(chunks, None))) is not None:
                await response.write(chunk.encode())
        except StoreError as error:
            self._complain(error)
            if request.transport:  # so that half a file is not taken for a whole one
                request.transport.abort()
        except ConnectionError:
            pass  # the reader has left
        return response

    async def _authorise(self, request: web.Request, role: str) -> tuple[Intake, str]:
        token = _offered_token(request)
        found = await find_token(self._intakes, token) if token else None
        if found is None:
            raise Refusal(
                401, f"this needs a {role}'s token" + ", and that one is unknown or revoked" * bool(token)
            )
        intake, row = found
        if row.role != role:
            raise Refusal(403, f"this needs a {role}'s token, not a {row.role}'s")
        return intake, row.name

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._readers.submit(work))

    @web.middleware
    async def _explain(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        try:
            return await handler(request)
        except Refusal as error:
            refusal = error
        except StoreError as error:
            self._complain(error)
            refusal = Refusal(503, "the store is unavailable: the collector's log says why")
        except CrowdgazeError as error:
            refusal = Refusal(404 if isinstance(error, UnknownName) else 400, str(error))
        response = web.json_response({"error": str(refusal)}, status=refusal.status)
        if request.path in ("/", "/report"):  # a person reads these
            response = web.Response(text=f"{refusal}\n", status=refusal.status)
        if refusal.status == 401:
            scheme = "Bearer" if request.method == "POST" else "Basic"
            response.headers["WWW-Authenticate"] = f'{scheme} realm="crowdgaze"'
        elif refusal.status in (429, 503):
            response.headers["Retry-After"] = "1"
        return response

    def _complain(self, error: StoreError) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _COMPLAINT_SECONDS
            logger.error("%s", error)

    async def _close(self, _: web.Application) -> None:
        self._readers.shutdown(wait=False, cancel_futures=True)
        for intake in self._intakes:
            intake.close()


async def _body(request: web.Request) -> bytes:
    too_large = f"the body is over {MOST_BODY_BYTES} bytes"
    if request.headers.get("Content-Encoding", "identity").lower() not in ("gzip", "identity"):
        raise Refusal(415, "Content-Encoding must be gzip, or absent")
    if (request.content_length or 0) > MOST_BODY_BYTES:
        raise Refusal(413, too_large)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            await request.content.readexactly(MOST_BODY_BYTES + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    except (TimeoutError, ConnectionError):
        raise Refusal(408, f"the body did not arrive within {BODY_SECONDS} s") from None
    raise Refusal(413, too_large)


def _offered_token(request: web.Request) -> str:
    """A browser sends it as the password of Basic authentication."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    with suppress(ValueError):
        return base64.b64decode(token).decode().partition(":")[2].strip()
    return ""


def _query(request: web.Request, *allowed: str) -> dict[str, str]:
    """A misspelt `since` must not quietly give all time. A form's empty fields count as absent."""
    for key in request.query:
        if key not in allowed:
            raise CrowdgazeError(f"{brief(key)} is not a parameter: {suggestion(key[:60], allowed)}")
    return {key: value for key, value in request.query.items() if value}


def _choice(query: dict[str, str], key: str, choices: tuple[str, ...]) -> str | None:
    value = query.get(key, "").lower()
    if value and value not in choices:
        raise CrowdgazeError(f"{key} must be one of {', '.join(choices)}")
    return value or None


def _ago(seconds: int) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    return next(
        (f"{seconds // size} {unit} ago" for unit, size in units if seconds >= 2 * size), f"{seconds} s ago"
    )


async def _alive(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
