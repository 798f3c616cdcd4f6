"""What the handlers share: the store, the threads that read it, and the check of who is asking."""

import asyncio
import base64
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from aiohttp import web

from crowdgaze.times import now_ms
from crowdgaze_collector.intake import Intake, find_token
from crowdgaze_collector.store import READER, Store, token_hash
from crowdgaze_collector.tables import SessionRow, StoreError
from crowdgaze_collector.uploads import Refusal
from crowdgaze_collector.web.throttle import Throttle

SESSION_COOKIE = "crowdgaze_session"
_COMPLAINT_SECONDS = 10

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Backend:
    def __init__(self, store: Store, certificates: str, *, behind_proxy: bool) -> None:
        self.store, self.certificates, self.behind_proxy = store, certificates, behind_proxy
        self.intakes = [Intake(shard) for shard in store.shards]
        self.throttle = Throttle()
        self._readers = ThreadPoolExecutor(2)  # few, so that reports leave room for uploads
        self._quiet_until = 0.0

    async def in_thread(self, work: Callable[[], T]) -> T:
        """For what may take long."""
        return await asyncio.wrap_future(self._readers.submit(work))

    async def authorise(self, request: web.Request, role: str = READER) -> tuple[Intake, str]:
        token = _offered_token(request)
        if token:
            found = await find_token(self.intakes, token_hash(token))
            if found is None:
                await self.throttle.wait_turn(self.address_of(request))
                self.throttle.note_mistake(self.address_of(request))
                raise Refusal(401, f"this needs a {role}'s token, and that one is unknown or revoked")
        elif role == READER and (cookie := request.cookies.get(SESSION_COOKIE)):
            live = "hash = ? AND revoked = 0 AND until_ms > ?"
            sessions = await asyncio.to_thread(
                self.store.find, SessionRow, live, token_hash(cookie), now_ms()
            )
            found = await find_token(self.intakes, sessions[0][1].token) if sessions else None
            if found is None:
                raise Refusal(401, "your session has ended, or its token was revoked")
        else:
            raise Refusal(401, f"this needs a {role}'s token")
        intake, row = found
        if row.role != role:
            raise Refusal(403, f"this needs a {role}'s token, not a {row.role}'s")
        return intake, row.name

    def address_of(self, request: web.Request) -> str:
        """Only the last forwarded address is the proxy's own word."""
        forwarded = request.headers.getall("X-Forwarded-For", [""])[-1] if self.behind_proxy else ""
        return forwarded.rpartition(",")[2].strip()[:64] or request.remote or ""

    def complain(self, error: StoreError) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _COMPLAINT_SECONDS
            logger.error("%s", error)

    def close(self) -> None:
        self._readers.shutdown(wait=False, cancel_futures=True)
        for intake in self.intakes:
            intake.close()


def _offered_token(request: web.Request) -> str:
    """It may also be the password of Basic authentication."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    with suppress(ValueError):
        return base64.b64decode(token).decode().partition(":")[2].strip()
    return ""
