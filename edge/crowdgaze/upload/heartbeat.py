"""The line that tells a server that this device is alive, how it is, and what it is looking for."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfoNotFoundError

from crowdgaze import __version__
from crowdgaze.config import Config, load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.protocol import HeartbeatLine, encode
from crowdgaze.times import format_time, now_ms

HEARTBEAT_SECONDS = 60

StatusReader = Callable[[Config], dict[str, Any]]


class Heartbeat:
    def __init__(self, config: Config, read_status: StatusReader, *, in_service: bool = False) -> None:
        self._in_service = in_service
        self._config = config
        self._read_status = read_status
        self._period = max(HEARTBEAT_SECONDS, config.upload.interval)
        self._due_at = -math.inf
        self._told_backlog = 0

    def is_due(self, *, caught_up: bool) -> bool:
        return time.monotonic() >= self._due_at or (caught_up and self._told_backlog > 0)

    def was_sent(self, backlog: int) -> None:
        # The first leaves before the camera has started, so the second follows sooner.
        self._due_at = time.monotonic() + HEARTBEAT_SECONDS / (6 if math.isinf(self._due_at) else 1)
        self._told_backlog = backlog

    def line(self, upload: dict[str, Any], backlog: int) -> bytes:
        config = self._newest_config()
        health = self._read_status(config)
        if self._in_service and not health["running"]:  # it is starting or stopping, or reads a file
            health |= {"running": True, "camera": "unknown"}
        line = HeartbeatLine(
            time=format_time(now_ms(), config.timezone),
            version=__version__,
            period=self._period,
            site=config.upload.site,
            timezone=config.timezone.key if config.timezone else _system_zone_name(),
            scene=config.as_config(),
            backlog=backlog,
            rejected=upload["rejected"],
            forced_out=upload["forced_out"],
            health=health,
        )
        return encode(line)

    def _newest_config(self) -> Config:
        """Targets are drawn while the service runs. A config caught in mid-edit changes nothing."""
        if self._config.path:
            with suppress(CrowdgazeError):
                self._config = load_config(self._config.path).overridden(log=self._config.log.path)
        return self._config


def _system_zone_name() -> str:
    import tzlocal  # here, to spare memory

    try:
        return tzlocal.get_localzone_name() or "UTC"
    except ZoneInfoNotFoundError:
        return "UTC"
