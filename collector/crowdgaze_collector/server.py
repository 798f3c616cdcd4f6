"""Listens until it is told to stop."""

import asyncio
import asyncio.sslproto
import logging
import resource
import signal
import ssl
import threading
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from crowdgaze.config.upload import is_loopback
from crowdgaze.errors import CrowdgazeError
from crowdgaze.system.supervision import Systemd
from crowdgaze_collector.enrolment import note_address, own_name
from crowdgaze_collector.store import Store
from crowdgaze_collector.upkeep import start_upkeep
from crowdgaze_collector.web.app import Collector
from crowdgaze_collector.web.backend import Backend

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    host: str
    port: int
    tls: ssl.SSLContext | None
    certificates: str  # those of `tls`, as PEM
    behind_proxy: bool
    url: str | None  # as devices reach it
    max_age_days: float | None
    webhook: str | None


def listening_address(text: str, *, is_protected: bool) -> tuple[str, int]:
    try:
        address = urlsplit(f"//127.0.0.1:{text}" if text.isdecimal() else f"//{text}")
        host, port = address.hostname, address.port
    except ValueError:
        host, port = None, None
    if host is None or port is None:
        raise CrowdgazeError("--listen takes HOST:PORT, such as 0.0.0.0:8750 or [::1]:8750")
    if not is_protected and not is_loopback(host):
        raise CrowdgazeError(
            f"tokens would reach {host} unencrypted: give --certificate and --key, or --behind-proxy "
            "if a proxy ends HTTPS"
        )
    return host, port


def tls_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.num_tickets = 0  # devices resume no sessions, and tickets add to each handshake
    try:
        context.load_cert_chain(certificate, key, password="")  # never a prompt
    except OSError as error:
        reason = (
            "they are not a PEM certificate and its unencrypted key"
            if isinstance(error, ssl.SSLError)
            else error.strerror
        )
        raise CrowdgazeError(f"cannot use {certificate} with {key or 'no --key'}: {reason}") from None
    return context


def require_durability(store: Store, *, accept_risk: bool) -> None:
    for shard in store.shards:
        if not shard.make_durable():
            risk = (
                f"ClickHouse at {shard.name} is too old to sync inserts to disk, so a power cut there can "
                "lose poses that were acknowledged"
            )
            if not accept_risk:
                raise CrowdgazeError(f"{risk}: upgrade it, or give --accept-power-cut-risk")
            logger.warning("%s", risk)


async def serve(store: Store, options: Options) -> None:
    host, port, tls = options.host, options.port, options.tls
    # The usual 1,024 descriptors are too few for a fleet that returns all at once.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    # Each TLS connection would otherwise hold a buffer of 256 KiB.
    asyncio.sslproto.SSLProtocol.max_size = 32 * 1024
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    backend = Backend(store, options.certificates, behind_proxy=options.behind_proxy)
    runner = web.AppRunner(
        Collector(backend).application(), access_log=None, keepalive_timeout=75, shutdown_timeout=3
    )
    stop_upkeep = threading.Event()
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls, backlog=2048).start()
        except OSError as error:
            raise CrowdgazeError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        here = _url(host, runner.addresses[0][1], tls)
        named = _url(own_name(options.certificates, host), runner.addresses[0][1], tls) if tls else here
        note_address(store, options.url or ("" if options.behind_proxy else named), options.certificates)
        start_upkeep(store, backend.intakes, options.max_age_days, options.webhook, stop_upkeep)
        logger.info("taking uploads at %s/poses into %s", here, ", ".join(s.name for s in store.shards))
        Systemd().notify("READY=1")
        await stop.wait()
    finally:
        stop_upkeep.set()
        await runner.cleanup()


def _url(host: str, port: int, tls: ssl.SSLContext | None) -> str:
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp's record of a malformed request quotes it, token and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
