"""What devices ask of the collector: to upload, and to enrol."""

import asyncio
from collections import Counter

import msgspec
from aiohttp import web

from crowdgaze.protocol import ERASED_HEADER, LOG_HEADER, Application, LogName
from crowdgaze.times import now_ms
from crowdgaze_collector.enrolment import enrol
from crowdgaze_collector.store import DEVICE
from crowdgaze_collector.tables import PoseRow
from crowdgaze_collector.uploads import MOST_BODY_BYTES, Refusal, expand, read_rows
from crowdgaze_collector.web.backend import Backend

BODY_SECONDS = 60
MOST_UPLOADS_OF_A_DEVICE = 4  # at one time
MOST_FORM_BYTES = 16_384


class Receiving:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._uploading: Counter[str] = Counter()
        self._enrolling = asyncio.Lock()
        self.answers = Counter({204: 0})
        self.poses = 0

    async def upload(self, request: web.Request) -> web.Response:
        intake, device = await self._backend.authorise(request, DEVICE)
        if self._uploading[device] >= MOST_UPLOADS_OF_A_DEVICE:
            raise Refusal(429, f"this device has {MOST_UPLOADS_OF_A_DEVICE} uploads under way already")
        self._uploading[device] += 1
        try:
            body = await read_body(request, MOST_BODY_BYTES)
            if LOG_HEADER in request.headers:
                await intake.claim(device, LogName.from_header(request.headers[LOG_HEADER]))
            if intake.is_full:
                raise Refusal(429, "the store is busy")
            is_gzip = request.headers.get("Content-Encoding", "").lower() == "gzip"
            rows = read_rows(expand(body) if is_gzip else body, device, now_ms())
            if LOG_HEADER not in request.headers:
                await intake.check_unnamed(device, rows)
            erased = (await intake.store(rows))[device]
        finally:
            self._uploading[device] -= 1
        self.poses += len(rows.get(PoseRow, ()))
        return web.Response(status=204, headers={ERASED_HEADER: str(erased)} if erased else None)

    async def enrol(self, request: web.Request) -> web.Response:
        backend, address = self._backend, self._backend.address_of(request)
        try:
            application = msgspec.json.decode(await read_body(request, MOST_FORM_BYTES), type=Application)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal(400, str(error)[:200]) from None
        log = LogName.from_header(request.headers.get(LOG_HEADER, ""))
        await backend.throttle.wait_turn(address)
        try:
            async with self._enrolling:
                answer = await asyncio.to_thread(enrol, backend.store, application, log, backend.certificates)
                for intake in backend.intakes:
                    intake.forget(answer.device)
        except Refusal as refusal:
            if refusal.status == 401:
                backend.throttle.note_mistake(address)
            raise
        return web.Response(status=201, body=msgspec.json.encode(answer), content_type="application/json")


async def read_body(request: web.Request, most_bytes: int) -> bytes:
    too_large = f"the body is over {most_bytes} bytes"
    if request.headers.get("Content-Encoding", "identity").lower() not in ("gzip", "identity"):
        raise Refusal(415, "Content-Encoding must be gzip, or absent")
    if (request.content_length or 0) > most_bytes:
        raise Refusal(413, too_large)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            await request.content.readexactly(most_bytes + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    except (TimeoutError, ConnectionError):
        raise Refusal(408, f"the body did not arrive within {BODY_SECONDS} s") from None
    raise Refusal(413, too_large)
