"""Serves the set-up page on loopback, to whoever holds the link that was printed.

The link's token works once, and is exchanged for a key that the page sends in a header. A cookie would
not do: browsers send it to every port of localhost, so to other users' servers too.
"""

import base64
import json
import re
import secrets
import shlex
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import msgspec

from crowdgaze.addresses import is_url
from crowdgaze.config import parse_config
from crowdgaze.config.editing import read_content
from crowdgaze.errors import CrowdgazeError
from crowdgaze.preview.drawing import load_drawing, save_drawing
from crowdgaze.preview.marks import Seen
from crowdgaze.preview.scene import save_empty_scene
from crowdgaze.preview.viewfinder import Viewfinder

# Any port, since a tunnel's near end may have another than ours.
LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?", re.IGNORECASE)
MAX_BODY = 512 * 1024
ASSETS = {"/page.css": "text/css"} | dict.fromkeys(("/page.js", "/editor.js", "/draft.js"), "text/javascript")
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class PreviewServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int, viewfinder: Viewfinder, file: Path, tell: Callable[[str], None]) -> None:
        self.viewfinder, self.file, self.tell = viewfinder, file, tell
        self.asked_at = time.monotonic()
        self._scene: Path | None = None
        self.key = secrets.token_urlsafe(32)
        self._token = secrets.token_urlsafe(24)
        self._lock = threading.Lock()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise CrowdgazeError(
                f"cannot use port {port} ({error.strerror}): choose another with --port"
            ) from None

    @property
    def link(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/?token={self._token}"

    def redeem(self, token: str) -> bool:
        with self._lock:
            if not _same(token, self._token):
                return False
            self._token = secrets.token_urlsafe(24)
            self.tell(f"The page is open. For another window: {self.link}")
            return True

    def answer(self, action: str, request: dict[str, Any]) -> dict[str, Any] | None:
        self.asked_at = time.monotonic()
        now = datetime.now(self.viewfinder.config.timezone)
        answer = self._answer(action, request, now)
        return answer and answer | {"today": now.date().isoformat()}

    def _answer(self, action: str, request: dict[str, Any], now: datetime) -> dict[str, Any] | None:
        if action == "/frame":
            return self.viewfinder.look(request.get("after"), request.get("draft"))
        if action == "/marks":
            with suppress(msgspec.ValidationError):
                seen = msgspec.convert(request.get("seen"), Seen)
                return self.viewfinder.marker.marked(seen, request.get("draft"))
        if action == "/scene":
            file = Path(f"scene-{now:%Y%m%d-%H%M%S}.jpg").absolute()
            picture = base64.b64encode(save_empty_scene(self.viewfinder.frames(), file)).decode()
            self._scene = file
            self.tell(f"Saved the empty scene to {file}")
            return {"picture": picture, "file": str(file), "next": self._next_steps()}
        with self._lock:
            if action == "/load":
                drawing = load_drawing(self.file)
            elif action == "/save" and "drawing" in request:
                drawing = save_drawing(
                    self.file, request["drawing"], request.get("based_on"), request.get("origins")
                )
                self.tell("\n  ".join(["Saved. Next:", *(command for _, command in self._next_steps())]))
            else:
                return None
        uploads = bool(self.viewfinder.config.upload.url)
        return {
            "drawing": drawing,
            "file": str(self.file.absolute()),
            "uploads": uploads,
            "next": self._next_steps(),
        }

    def _next_steps(self) -> list[tuple[str, str]]:
        """The commands that lead from a saved drawing to figures, each with its purpose."""
        config, file = self.viewfinder.config, self.file
        log, with_file, steps = str(config.log.path), ["--config", str(file)], []
        if not self.viewfinder.has_service:
            source = []
            if config.sources != parse_config(read_content(file), file).sources:  # given by --source
                # An address may hold a password, which stays out of the page and the terminal.
                source = ["--source", *("ADDRESS" if is_url(name) else name for name in config.sources)]
            steps.append(("Log who passes", ["run", *with_file, *source, "--log", log]))
        backdrop = ["--backdrop", str(self._scene)] if self._scene else []
        steps.append(("See the figures", ["report", log, *with_file, *backdrop, "-o", "report.html"]))
        return [(purpose, shlex.join(["crowdgaze", *words])) for purpose, words in steps]


class _Handler(BaseHTTPRequestHandler):
    server: PreviewServer
    timeout = 20

    def handle(self) -> None:
        with suppress(ConnectionError):  # the page was closed
            super().handle()

    def log_message(self, *_: object) -> None:
        """Prints nothing: a request's line may hold the token, or text chosen by a stranger."""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not self._is_own_page():
            self._refuse(HTTPStatus.FORBIDDEN, "this page answers only to itself, on localhost")
        elif path == "/":
            # Without a token the page comes with no key, so that it works only as a reload of its own tab.
            granted = self.server.redeem(parse_qs(query).get("token", [""])[0])
            page = _asset("page.html").replace(b"{key}", self.server.key.encode() if granted else b"")
            self._send(HTTPStatus.OK if granted else HTTPStatus.FORBIDDEN, "text/html", page)
        elif path in ASSETS:
            self._send(HTTPStatus.OK, ASSETS[path], _asset(path[1:]))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "no such page")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not self._is_own_page() or not _same(
            self.headers.get("Authorization", ""), f"Bearer {self.server.key}"
        ):
            self._refuse(HTTPStatus.FORBIDDEN, "this link has been used: open the newest one in the terminal")
        elif not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > MAX_BODY:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request may have {MAX_BODY} bytes at most")
        else:
            self._act(self.rfile.read(int(length)))

    def _act(self, body: bytes) -> None:
        request = None
        with suppress(ValueError, RecursionError):
            request = json.loads(body)
        try:
            answer = self.server.answer(self.path, request) if isinstance(request, dict) else None
        except CrowdgazeError as error:
            return self._refuse(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        if answer is None:
            return self._refuse(HTTPStatus.BAD_REQUEST, "not a request that the page makes")
        self._send(HTTPStatus.OK, "application/json", json.dumps(answer).encode())

    def _is_own_page(self) -> bool:
        """The Host check stops a site that points its own name at 127.0.0.1; Origin stops any other."""
        host = self.headers.get("Host", "")
        origin = self.headers.get("Origin", f"http://{host}" if self.command == "GET" else "")
        return LOOPBACK_HOST.fullmatch(host) is not None and origin == f"http://{host}"

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, "application/json", json.dumps({"error": reason}).encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        for name, value in {
            **HEADERS,
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": len(body),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def _asset(name: str) -> bytes:
    return files("crowdgaze.preview").joinpath("static", name).read_bytes()
