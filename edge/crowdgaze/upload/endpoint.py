"""One POST to the server, and what its answer means."""

import base64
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
from urllib.parse import quote, unquote, urlsplit

from crowdgaze import __version__
from crowdgaze.config.upload import CREDENTIAL, NEEDS_HTTPS, UploadSettings, is_loopback, protects_token
from crowdgaze.errors import CrowdgazeError
from crowdgaze.protocol import ERASED_HEADER, LOG_HEADER, LogName

LONGEST_RETRY_AFTER = 24 * 3600.0
_MOST_TOKEN_BYTES = 8192
_REPLY_BYTES = 32768  # room for a chain of certificates, or a whole echoed token, so that it can be blanked
_ADVICE = {
    401: "check the token",
    403: "check that the token is this device's (crowdgaze upload --device-id)",
    404: "check upload.url",
    405: "check upload.url",
    407: "check the user name and password in upload.proxy",
    409: "a second camera needs `crowdgaze enrol`, or its own upload.device and token; "
    "if it is the same camera, run `crowdgaze upload --same-camera` once",
}
# By OpenSSL's X509_V_ERR numbers: not yet valid, expired, and the wrong name or address.
_CERTIFICATE_ADVICE = {
    **dict.fromkeys((9, 10), "check this device's clock, and the certificate's dates"),
    **dict.fromkeys((62, 64), "use an address that the certificate names"),
}


class Refused(CrowdgazeError):
    """Trying again will not help until somebody changes something."""


class Untrusted(Refused):
    pass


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


class Route:
    """Uses http.client, which follows no redirect and no proxy variable: a secret has one way to go."""

    def __init__(self, settings: UploadSettings) -> None:
        self.url = urlsplit(settings.url or "")
        self._proxy = urlsplit(settings.proxy) if settings.proxy else None
        self._timeout = settings.timeout

    @property
    def is_private(self) -> bool:
        proxy_sees_it = (
            self._proxy and self.url.scheme == "http" and not is_loopback(self._proxy.hostname or "")
        )
        return protects_token(self.url) and not proxy_sees_it

    def post(
        self, body: bytes, headers: dict[str, str], tls: ssl.SSLContext | None, secret: str
    ) -> tuple[http.client.HTTPResponse, str]:
        """The answer, and the start of its body. No error quotes `secret`."""
        target = (self.url.path or "/") + (f"?{self.url.query}" if self.url.query else "")
        target = quote(target, safe="%/:?=&+@,;!$'()*[]")
        headers = headers | {"User-Agent": f"crowdgaze/{__version__}"}
        if self._proxy and self.url.scheme == "http":
            target, headers = f"http://{self._ascii_host}{target}", headers | self._proxy_login()
        with self.connection(tls, secret) as connection, _deadline(connection, self._timeout):
            # A server may answer, with 413 for one, and hang up before it has read the body.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                connection.request("POST", target, body, headers)
            return _read_reply(connection)

    @contextlib.contextmanager
    def connection(
        self, tls: ssl.SSLContext | None, secret: str = ""
    ) -> Iterator[http.client.HTTPConnection]:
        host = self.url.netloc  # the path and query may hold a secret
        hop = self._proxy.netloc.rpartition("@")[2] if self._proxy else host
        connection = http.client.HTTPConnection(hop, timeout=self._timeout)
        if self.url.scheme == "https":
            port = (self._proxy.port or 80) if self._proxy else (self.url.port or 443)
            name = (self._proxy or self.url).hostname or ""
            connection = http.client.HTTPSConnection(name, port, timeout=self._timeout, context=tls)
            if self._proxy:
                connection.set_tunnel(
                    self._ascii_host, headers={"Host": self._ascii_host, **self._proxy_login()}
                )
        way = f"{host} through the proxy {hop}" if self._proxy else host
        try:
            with contextlib.closing(connection):
                connection.connect()
                yield connection
        except ssl.SSLCertVerificationError as error:
            advice = _CERTIFICATE_ADVICE.get(error.verify_code, "set upload.ca_file for a private CA")
            raise Untrusted(
                f"the certificate of {host} is not trusted ({error.verify_message}): {advice}"
            ) from None
        except TimeoutError:
            raise TimedOut(f"{way} did not answer within {self._timeout:g} s") from None
        except (OSError, http.client.HTTPException) as error:
            if str(error).startswith("Tunnel connection failed: 407"):
                raise Refused(f"the proxy {hop} answered 407: {_ADVICE[407]}") from None
            raise Unavailable(f"cannot reach {way}: {one_line(str(error), secret)}") from None

    @property
    def _ascii_host(self) -> str:
        return self.url.netloc if self.url.netloc.isascii() else self.url.netloc.encode("idna").decode()

    def _proxy_login(self) -> dict[str, str]:
        if not (self._proxy and self._proxy.username):
            return {}
        login = f"{unquote(self._proxy.username)}:{unquote(self._proxy.password or '')}"
        return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


def trusting(file: Path | None = None, certificate: bytes | None = None) -> ssl.SSLContext:
    """With neither, the system's authorities."""
    capath = None if file or certificate else _hashed_authorities()
    context = ssl.create_default_context(cafile=file, capath=capath, cadata=certificate)
    # The same on every Python. From 3.13 it is strict, and refuses a CA that `openssl req -x509` made.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


class Endpoint:
    def __init__(self, settings: UploadSettings, config_folder: Path) -> None:
        self._settings, self._config_folder = settings, config_folder
        self._route = Route(settings)
        self._tls: ssl.SSLContext | None = None

    def post(self, lines: Iterable[bytes], log: LogName) -> int:
        """Returns only if the server acknowledged the lines, with how many poses it left out as erased."""
        token = self._token()
        headers = {
            "Content-Type": "application/x-ndjson",
            "Content-Encoding": "gzip",
            LOG_HEADER: log.as_header(),
        }
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            response, text = self._route.post(_gzipped(lines), headers, self._tls_context(), token)
        except Untrusted:
            self._tls = None  # so that a mended ca_file is read
            raise

        status = response.status
        if 200 <= status < 300:
            erased = response.getheader(ERASED_HEADER, "")[:9]
            return int(erased) if erased.isdecimal() else 0
        message = f"{self._route.url.netloc} answered {status}"
        if 300 <= status < 400:
            raise Refused(
                f"{message}, a redirect, which is not followed: a Wi-Fi sign-in page, or a wrong upload.url"
            )
        if text and "html" not in response.getheader("Content-Type", ""):
            message += f" ({one_line(text, token)})"
        if status in (408, 425, 429) or status >= 500:
            raise Unavailable(message, _retry_after(response))
        if status == 413:
            raise TooLarge(message)
        if status in (400, 422):
            raise BadContent(message)
        raise Refused(f"{message}: {_ADVICE.get(status, 'check the server')}")

    def _tls_context(self) -> ssl.SSLContext | None:
        if self._tls is None and self._route.url.scheme == "https":
            try:
                self._tls = trusting(self._settings.ca_file)
            except OSError as error:
                raise Refused(
                    f"upload.ca_file {self._settings.ca_file} is not a readable PEM file: {error}"
                ) from None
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
        if not self._route.is_private:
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
        if response.status >= 400 or response.status == http.HTTPStatus.CREATED:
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


def one_line(text: str, token: str) -> str:
    """The server's words, made safe for a terminal, and without the token should it echo that."""
    if token:
        text = text.replace(token, "[token]")
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:200]
