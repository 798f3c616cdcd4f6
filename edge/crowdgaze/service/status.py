"""The service's health, gathered from the process if it runs, the log and the machine."""

import shutil
from datetime import tzinfo
from typing import Any

from crowdgaze.config import Config
from crowdgaze.errors import SourceError
from crowdgaze.log.database import LogError, sidecar
from crowdgaze.log.reader import LogReader
from crowdgaze.log.upkeep import days_that_fit, size_limit
from crowdgaze.service.control import fetch_health
from crowdgaze.system import health
from crowdgaze.system.clock import clock_is_set
from crowdgaze.times import format_time

_FROM_THE_PROCESS = (
    *("pid", "started", "source", "model", "camera_problem", "frame_size", "fps", "dropped_fps", "frames"),
    *("dropped_frames", "last_frame_seconds_ago", "latency_ms", "memory_mib"),
    *("log_problem", "frames_not_logged", "blind", "view", "view_changed"),
)
_FROM_THE_LOG = (
    *("poses", "last_pose", "last_watched"),
    *("log_bytes", "log_limit_bytes", "days_that_fit", "disk_free_bytes"),
)


def read_status(config: Config) -> dict[str, Any]:
    """Always has the same keys. Raises LogError if there is neither a service nor a log to read."""
    log_path, disk_share, zone = config.log.path, config.log.disk_share, config.timezone
    status: dict[str, Any] = {"running": False, "camera": "off", **dict.fromkeys(_FROM_THE_PROCESS)}
    try:
        if answer := fetch_health(log_path):
            status |= {"running": True, **answer}
    except SourceError as error:
        status |= {"running": True, "camera": "unknown", "camera_problem": str(error)}
    if "clock_synced" not in status:
        status |= {"clock_synced": clock_is_set(), "disk_share": disk_share}
    status |= {
        "temperature_c": health.temperature_c(),
        "throttling": health.throttling(),
        "log": str(log_path),
    }
    status |= dict.fromkeys(_FROM_THE_LOG)
    try:
        with LogReader(log_path) as log:
            status |= _log_status(log, status["disk_share"], zone)
    except LogError as error:
        if not status["running"]:
            raise
        status["log_problem"] = status["log_problem"] or str(error)
    return status


def _log_status(log: LogReader, disk_share: float, zone: tzinfo | None) -> dict[str, Any]:
    last_seq = log.query("SELECT coalesce(max(seq), 1) FROM pose")[0][0]
    last_poses = next(log.poses(after_seq=last_seq - 1), None)
    span, wal = log.last_span(watched=True), sidecar(log.path, "wal")
    limit = size_limit(log.path, disk_share)
    days = days_that_fit(log, limit)
    return {
        "poses": log.count(),
        "last_pose": format_time(int(last_poses.time_ms[-1]), zone) if last_poses else None,
        "last_watched": format_time(span.end_ms, zone) if span else None,
        "log_bytes": log.path.stat().st_size + (wal.stat().st_size if wal.exists() else 0),
        "log_limit_bytes": limit,
        "days_that_fit": None if days is None else round(days, 1),
        "disk_free_bytes": shutil.disk_usage(log.path).free,
    }
