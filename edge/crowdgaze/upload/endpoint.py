"""One POST to the server, and what its answer means."""

import contextlib
import email.utils
import http.client
import os
import re
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote, urlsplit

from crowdgaze import __version__
from crowdgaze.config.upload import CREDENTIAL, NEEDS_HTTPS, UploadSettings, protects_token
from crowdgaze.errors import CrowdgazeError

LONGEST_RETRY_AFTER = 24 * 3600.0
_MOST_TOKEN_BYTES = 8192
_REPLY_BYTES = 16384  # room for a whole echoed token, so that it can be blanked
_ADVICE = {
    401: "check the token",
    403: "check that the token is this device's (crowdgaze upload --device-id)",
    404: "check upload.url",
    405: "check upload.url",
}


class Refused(CrowdgazeError):
    """Trying again will not help until somebody changes something."""


class BadContent(Refused):
    """The server objects to at least one of the lines."""


class TooLarge(BadContent):
    pass


class Unavailable(CrowdgazeError):
    """The network or the server may well work later."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class TimedOut(Unavailable):
    pass


class Endpoint:
    """Uses http.client, which follows no redirect and no proxy setting: the token has one way to go."""

    def __init__(self, settings: UploadSettings, config_folder: Path) -> None:
        self._settings, self._config_folder = settings, config_folder
        self._url = urlsplit(settings.url or "")
        self._tls: ssl.SSLContext | None = None

    def post(self, lines: Iterable[bytes]) -> None:
        """Returns only if the server acknowledged the lines."""
        token = self._token()
        host = self._url.netloc  # the path and query may hold a secret
        try:
            response, text = self._exchange(_gzipped(lines), token)
        except ssl.SSLCertVerificationError as error:
            self._tls = None  # so that a mended ca_file is read
            raise Refused(
                f"the certificate of {host} is not trusted ({error.verify_message}): "
                "check this device's clock, or set upload.ca_file for a private CA"
            ) from None
        except TimeoutError:
            raise TimedOut(f"{host} did not answer within {self._settings.timeout:g} s") from None
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(f"cannot reach {host}: {_one_line(str(error), token)}") from None

        status = response.status
        if 200 <= status < 300:
            return
        message = f"{host} answered {status}"
        if 300 <= status < 400:
            raise Refused(
                f"{message}, a redirect, which is not followed: a Wi-Fi sign-in page, or a wrong upload.url"
            )
        if text and "html" not in response.getheader("Content-Type", ""):
            message += f" ({_one_line(text, token)})"
        if status in (408, 425, 429) or status >= 500:
            raise Unavailable(message, _retry_after(response))
        if status == 413:
            raise TooLarge(message)
        if status in (400, 422):
            raise BadContent(message)
        raise Refused(f"{message}: {_ADVICE.get(status, 'check the server')}")

    def _exchange(self, body: bytes, token: str) -> tuple[http.client.HTTPResponse, str]:
        headers = {
            "Content-Type": "application/x-ndjson",
            "Content-Encoding": "gzip",
            "User-Agent": f"crowdgaze/{__version__}",
        }
        if token:
            headers["Authorization"] = f"Bearer {token}"
        target = (self._url.path or "/") + (f"?{self._url.query}" if self._url.query else "")
        with contextlib.closing(self._connect()) as connection, _deadline(connection, self._settings.timeout):
            # A server may answer, with 413 for one, and hang up before it has read the body.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                connection.request("POST", quote(target, safe="%/:?=&+@,;!$'()*[]"), body, headers)
            return _read_reply(connection)

    def _connect(self) -> http.client.HTTPConnection:
        host, timeout = self._url.netloc, self._settings.timeout
        connection = (
            http.client.HTTPSConnection(host, timeout=timeout, context=self._tls_context())
            if self._url.scheme == "https"
            else http.client.HTTPConnection(host, timeout=timeout)
        )
        connection.connect()
        return connection

    def _tls_context(self) -> ssl.SSLContext:
        if self._tls is None:
            ca_file = self._settings.ca_file
            try:
                self._tls = ssl.create_default_context(
                    cafile=ca_file, capath=None if ca_file else _hashed_authorities()
                )
            except OSError as error:
                raise Refused(f"upload.ca_file {ca_file} is not a readable PEM file: {error}") from None
        return self._tls

    def _token(self) -> str:
        """Read for each request, so that a new token needs no restart."""
        path = self._settings.token_file or self._installed_token()
        if path is None:
            return ""
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                token = file.read(_MOST_TOKEN_BYTES + 1).strip()
        except OSError as error:
            raise Refused(f"cannot read the token file {path}: {error.strerror}") from None
        if not token and not self._settings.token_file:
            return ""
        if not re.fullmatch(rf"[!-~]{{1,{_MOST_TOKEN_BYTES}}}", token):
            raise Refused(f"the token file {path} must hold the token alone, on one line")
        if not protects_token(self._url):
            raise Refused(f"upload.url {NEEDS_HTTPS}")
        return token

    def _installed_token(self) -> Path | None:
        folder = os.environ.get("CREDENTIALS_DIRECTORY") or self._config_folder
        return Path(folder, CREDENTIAL) if Path(folder, CREDENTIAL).exists() else None


def _gzipped(lines: Iterable[bytes]) -> bytes:
    packer = zlib.compressobj(wbits=16 + 14, memLevel=6)  # gzip, in a third of the usual memory
    return b"".join([*map(packer.compress, lines), packer.flush()])


def _hashed_authorities() -> str | None:
    """The system's authorities as a folder that is read on demand. Their bundle takes over 1 MiB."""
    paths = ssl.get_default_verify_paths()
    if paths.capath and paths.openssl_cafile_env not in os.environ and any(Path(paths.capath).glob("*.0")):
        return paths.capath
    return None


def _read_reply(connection: http.client.HTTPConnection) -> tuple[http.client.HTTPResponse, str]:
    with connection.getresponse() as response:
        text = b""
        if response.status >= 400:
            with contextlib.suppress(OSError, http.client.HTTPException):
                text = response.read(_REPLY_BYTES)
    return response, text.decode(errors="replace")


@contextlib.contextmanager
def _deadline(connection: http.client.HTTPConnection, seconds: float) -> Iterator[None]:
    """A socket's timeout starts anew with every byte, so a dripping reply would never meet it."""
    stream = connection.sock
    expired = threading.Event()

    def cut() -> None:
        expired.set()
        with contextlib.suppress(OSError):
            socket.socket.shutdown(stream, socket.SHUT_RDWR)

    timer = threading.Timer(seconds, cut)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if expired.is_set():
            raise TimeoutError


def _retry_after(response: http.client.HTTPResponse) -> float:
    value = response.getheader("Retry-After", "").strip()
    if value.isdecimal():
        return min(float(value), LONGEST_RETRY_AFTER)
    # A date is measured against the server's own clock, as a Pi's may be wrong.
    until, now = _http_date(value), _http_date(response.getheader("Date", "")) or time.time()
    return min(max(until - now, 0.0), LONGEST_RETRY_AFTER)


def _http_date(text: str) -> float:
    try:
        return email.utils.parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def _one_line(text: str, token: str) -> str:
    """The server's words, made safe for a terminal, and without the token should it echo that."""
    if token:
        text = text.replace(token, "[token]")
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:200]
