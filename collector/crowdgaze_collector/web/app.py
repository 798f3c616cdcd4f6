"""Routes requests, and answers each failure with JSON for a program or a page for a person."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from crowdgaze.errors import CrowdgazeError
from crowdgaze_collector.store import UnknownName
from crowdgaze_collector.tables import StoreError
from crowdgaze_collector.uploads import Refusal
from crowdgaze_collector.web.backend import SESSION_COOKIE, Backend
from crowdgaze_collector.web.questions import without_flags
from crowdgaze_collector.web.reading import Reading
from crowdgaze_collector.web.receiving import Receiving
from crowdgaze_collector.web.sessions import Sessions
from crowdgaze_collector.web.templating import html_response

_FOR_PROGRAMS = ("/api/", "/poses", "/enrol", "/metrics")
_LONGEST_ADDRESS = 2**17  # room to tick a thousand sites
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Server": "crowdgaze-collector",
}


class Collector:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._receiving, self._sessions = Receiving(backend), Sessions(backend)
        self._reading = Reading(backend, self._receiving)

    def application(self) -> web.Application:
        # aiohttp would expand a body with no regard to our limit.
        handling = {"auto_decompress": False, "max_line_size": _LONGEST_ADDRESS}
        app = web.Application(middlewares=[self._explain], handler_args=handling)
        reading = self._reading
        app.add_routes(
            [
                web.post("/poses", self._receiving.upload),
                web.post("/enrol", self._receiving.enrol),
                web.get("/sign-in", self._sessions.show_form),
                web.post("/sign-in", self._sessions.sign_in),
                web.post("/sign-out", self._sessions.sign_out),
                web.get("/", reading.fleet),
                web.get("/ranking", reading.ranking),
                web.get("/report", reading.report),
                web.get("/download", reading.download, allow_head=False),
                web.get("/api/report", reading.report),
                web.get("/api/devices", reading.devices),
                web.get("/api/devices/{device}/poses.csv", reading.poses, allow_head=False),
                web.get("/metrics", reading.metrics),
                web.get("/healthz", _alive),
            ]
        )
        app.on_response_prepare.append(_add_headers)
        app.on_cleanup.append(self._close)
        return app

    @web.middleware
    async def _explain(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        is_page = not request.path.startswith(_FOR_PROGRAMS)
        try:
            response = await handler(request)
        except (CrowdgazeError, web.HTTPClientError) as error:
            refusal = self._refusal(error, is_page)
            response = self._answer(request, refusal, is_page)
        if response.status == 401:  # on a page, Basic would bring up the browser's own prompt
            scheme = "Bearer" if is_page or request.method == "POST" else "Basic"
            response.headers["WWW-Authenticate"] = f'{scheme} realm="crowdgaze"'
        elif response.status in (429, 503):
            response.headers["Retry-After"] = "1"
        if request.path == "/poses":
            self._receiving.answers[response.status] += 1
        return response

    def _refusal(self, error: CrowdgazeError | web.HTTPClientError, is_page: bool) -> Refusal:
        if isinstance(error, Refusal):
            return error
        if isinstance(error, web.HTTPClientError):
            return Refusal(error.status, "there is nothing to see at this address")
        if isinstance(error, StoreError):
            self._backend.complain(error)
            return Refusal(503, "the store is unavailable: the collector's log says why")
        status = 404 if isinstance(error, UnknownName) else 400
        return Refusal(status, without_flags(str(error), for_page=is_page))

    def _answer(self, request: web.Request, refusal: Refusal, is_page: bool) -> web.Response:
        if not is_page:
            return web.json_response({"error": str(refusal)}, status=refusal.status)
        if refusal.status in (401, 403) and request.method != "POST":
            has_tried = "Authorization" in request.headers or SESSION_COOKIE in request.cookies
            then = request.rel_url.raw_path_qs.removeprefix("/")
            return self._sessions.form(request, then, str(refusal) * has_tried, refusal.status)
        return html_response(request, "error.html", refusal.status, problem=str(refusal))

    async def _close(self, _: web.Application) -> None:
        self._backend.close()


async def _alive(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
