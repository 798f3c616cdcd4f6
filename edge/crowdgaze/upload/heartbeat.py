"""The line that tells a server that this device is alive, how it is, and what it is looking for."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfoNotFoundError

from crowdgaze import __version__
from crowdgaze.attention.site import read_site
from crowdgaze.config import Config, load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.service.status import read_status
from crowdgaze.times import format_time, now_ms
from crowdgaze.upload.outbox import encode

HEARTBEAT_SECONDS = 60


class Heartbeat:
    def __init__(self, config: Config, log_path: Path, *, in_service: bool = False) -> None:
        self._in_service = in_service
        self._config = config
        self._log_path = log_path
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
        health = read_status(self._log_path, config.log.disk_share, config.timezone)
        if self._in_service and not health["running"]:  # it is starting or stopping, or reads a file
            health |= {"running": True, "camera": "unknown"}
        fields = {
            "time": format_time(now_ms(), config.timezone),
            "version": __version__,
            "period": self._period,
            "site": config.upload.site,
            "timezone": config.timezone.key if config.timezone else _system_zone_name(),
            "scene": read_site(config.root, config.timezone).as_config(),
            "backlog": backlog,
            "rejected": upload["rejected"],
            "forced_out": upload["forced_out"],
            "health": health,
        }
        return encode("heartbeat", fields)

    def _newest_config(self) -> Config:
        """Targets are drawn while the service runs. A config caught in mid-edit changes nothing."""
        if self._config.path:
            with suppress(CrowdgazeError):
                self._config = load_config(self._config.path)
        return self._config


def _system_zone_name() -> str:
    import tzlocal

    try:
        return tzlocal.get_localzone_name() or "UTC"
    except ZoneInfoNotFoundError:
        return "UTC"
