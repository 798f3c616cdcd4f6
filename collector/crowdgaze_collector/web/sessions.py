"""Signing in and out. Sessions are in the store, so any collector honours them."""

import asyncio
import hmac
import re
import secrets
from urllib.parse import parse_qsl

from aiohttp import web

from crowdgaze.times import now_ms
from crowdgaze_collector.intake import find_token
from crowdgaze_collector.store import READER, revoke, token_hash
from crowdgaze_collector.tables import SessionRow
from crowdgaze_collector.uploads import Refusal
from crowdgaze_collector.web.backend import SESSION_COOKIE, Backend
from crowdgaze_collector.web.receiving import MOST_FORM_BYTES, read_body
from crowdgaze_collector.web.templating import html_response, proof_of

FORM_COOKIE = "crowdgaze_form"
SESSION_DAYS = 14


class Sessions:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def form(self, request: web.Request, then: str, problem: str = "", status: int = 200) -> web.Response:
        """`then` is the page to go on to, relative to the collector's root."""
        cookie = request.cookies.get(FORM_COOKIE, "")
        cookie = cookie if re.fullmatch(r"[\w-]{22}", cookie, re.ASCII) else secrets.token_urlsafe(16)
        response = html_response(
            request, "sign_in.html", status, then=then, problem=problem, form_proof=proof_of(cookie)
        )
        self._set_cookie(request, response, FORM_COOKIE, cookie, None)
        return response

    async def show_form(self, request: web.Request) -> web.Response:
        return self.form(request, "")

    async def sign_in(self, request: web.Request) -> web.Response:
        backend, address, fields = self._backend, self._backend.address_of(request), await _fields(request)
        then = fields.get("then", "")
        then = then if re.fullmatch(r"[a-z]*(\?[!-~]*)?", then) else ""  # never another site
        try:
            _check_origin(request, fields, FORM_COOKIE)
            await backend.throttle.wait_turn(address)
            found = await find_token(backend.intakes, token_hash(fields.get("token", "").strip()))
            if found is None:
                backend.throttle.note_mistake(address)
                raise Refusal(401, "that token is not known here: it is mistyped, or has been revoked")
            if found[1].role != READER:
                raise Refusal(403, "that is a device's token, which can only upload: use a reader's")
        except Refusal as refusal:
            return self.form(request, then, str(refusal), refusal.status)
        cookie = secrets.token_urlsafe(32)
        row = SessionRow(token_hash(cookie), found[1].hash, now_ms() + SESSION_DAYS * 86_400_000)
        await asyncio.to_thread(backend.store.shard_for(row.hash).write, {SessionRow: [row]})
        response = web.Response(status=303, headers={"Location": f"./{then}"})
        self._set_cookie(request, response, SESSION_COOKIE, cookie, SESSION_DAYS * 86_400)
        return response

    async def sign_out(self, request: web.Request) -> web.Response:
        response = web.Response(status=303, headers={"Location": "./sign-in"})
        if cookie := request.cookies.get(SESSION_COOKIE):
            _check_origin(request, await _fields(request), SESSION_COOKIE)
            await asyncio.to_thread(self._end, cookie)
            response.del_cookie(SESSION_COOKIE)
        return response

    def _end(self, cookie: str) -> None:
        for shard, session in self._backend.store.find(SessionRow, "hash = ?", token_hash(cookie)):
            revoke(shard, session)

    def _set_cookie(
        self, request: web.Request, response: web.Response, name: str, value: str, seconds: int | None
    ) -> None:
        is_secure = request.secure or self._backend.behind_proxy
        response.set_cookie(name, value, max_age=seconds, secure=is_secure, httponly=True, samesite="Lax")


async def _fields(request: web.Request) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request, MOST_FORM_BYTES)).decode(errors="replace")))


def _check_origin(request: web.Request, fields: dict[str, str], cookie: str) -> None:
    """A neighbouring host or port can set our cookies, so the browser's own word counts too."""
    expected = proof_of(request.cookies.get(cookie))
    is_ours = request.headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none")
    if not (
        is_ours and expected and hmac.compare_digest(expected.encode(), fields.get("proof", "").encode())
    ):
        raise Refusal(403, "that form is out of date or from another site, or cookies are off: try again")
