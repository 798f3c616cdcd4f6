"""Listens until it is told to stop."""

import asyncio
import asyncio.sslproto
import logging
import resource
import signal
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from crowdgaze.config.upload import is_loopback
from crowdgaze.errors import CrowdgazeError
from crowdgaze.system.supervision import Systemd
from crowdgaze_collector.store import Store
from crowdgaze_collector.web import Collector

logger = logging.getLogger(__name__)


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


async def serve(store: Store, host: str, port: int, tls: ssl.SSLContext | None) -> None:
    # The usual 1,024 descriptors are too few for a fleet that returns all at once.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    # Each TLS connection would otherwise hold a buffer of 256 KiB.
    asyncio.sslproto.SSLProtocol.max_size = 32 * 1024
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    runner = web.AppRunner(
        Collector(store).application(), access_log=None, keepalive_timeout=75, shutdown_timeout=3
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls, backlog=2048).start()
        except OSError as error:
            raise CrowdgazeError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        for shard in store.shards:
            if shard.warning:
                logger.warning("%s", shard.warning)
        place = f"[{host}]" if ":" in host else host
        names = ", ".join(shard.name for shard in store.shards)
        logger.info(
            "taking uploads at %s://%s:%d/poses into %s",
            "https" if tls else "http",
            place,
            runner.addresses[0][1],
            names,
        )
        Systemd().notify("READY=1")
        await stop.wait()
    finally:
        await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp's record of a malformed request quotes it, token and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
