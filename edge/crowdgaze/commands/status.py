"""`crowdgaze status`: shows the service's health."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crowdgaze.commands import add_config_argument
from crowdgaze.config import load_config
from crowdgaze.service.status import read_status
from crowdgaze.upload.state import upload_status
from crowdgaze.vision.visibility import REASONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--log", type=Path, metavar="FILE", help="the log of the process to ask about")
    parser.add_argument("--format", type=str.lower, choices=("table", "json"), default="table")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="--format json")
    parser.add_argument(
        "--check", action="store_true", help="exit with 1 unless poses can be seen and logged"
    )


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config).overridden(log=args.log)
    path = config.log.path
    status = read_status(config)
    status["upload"] = upload_status(path) if config.upload.url and status["poses"] is not None else None
    if args.format == "json":
        print(json.dumps(status, indent=1))
    else:
        for label, text in _rows(status):
            print(f"{label:<12} {text}")
    return int(
        args.check and bool(status["camera"] != "watching" or status["blind"] or status["log_problem"])
    )


def _rows(status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if status["pid"]:
        yield "Service", f"running since {_seconds(status['started'])}"
        size = " at {}x{}".format(*status["frame_size"]) if status["frame_size"] else ""
        yield "Camera", f"{status['camera']}: {status['camera_problem'] or status['source'] + size}"
        if status["blind"]:
            yield "Blind", f"{REASONS.get(status['blind'], status['blind'])}; this time counts as missing"
        if status["view_changed"]:
            yield "View", f"the camera moved at {_seconds(status['view_changed'])}: check masks and targets"
        yield "Frames", f"{status['fps']} a second taken, {status['dropped_fps']} dropped"
        yield "Model", status["model"]
        yield "Memory", f"{status['memory_mib']:.0f} MiB" if status["memory_mib"] else "unknown"
    else:
        yield "Service", "running, but it does not answer" if status["running"] else "stopped"
        yield "Camera", f"{status['camera']}; last watched: {_seconds(status['last_watched'])}"
    yield "Last pose", _seconds(status["last_pose"])
    if status["log_problem"]:
        yield "Log problem", f"{status['log_problem']} ({status['frames_not_logged']:,} frames not logged)"
    if status["poses"] is not None:
        yield "Log", f"{status['log']}: {status['poses']:,} poses in {_size(status['log_bytes'])}"
        yield "Room", _room(status)
    yield "Clock", "set" if status["clock_synced"] else "not set: poses are marked, and corrected once it is"
    yield "Temperature", "unknown" if status["temperature_c"] is None else f"{status['temperature_c']} °C"
    yield (
        "Throttling",
        "unknown" if status["throttling"] is None else ", ".join(status["throttling"]) or "none",
    )
    if upload := status["upload"]:
        yield (
            "Upload",
            f"{upload['waiting']:,} poses waiting; last success: {_seconds(upload['last_success'])}",
        )
        if upload["rejected"]:
            yield "", f"{upload['rejected']:,} lines refused by the server, and kept"
        if upload["forced_out"]:
            yield "", f"{upload['forced_out']:,} poses deleted unsent, to keep the log within its share"
        if upload["unreadable"]:
            yield "", f"{upload['unreadable']:,} poses lost unsent, in a damaged log"
        if upload["problem"]:
            yield "", upload["problem"]


def _room(status: dict[str, Any]) -> str:
    room = f"{_size(status['log_limit_bytes'])}, {100 * status['disk_share']:g}% of the disk"
    days = status["days_that_fit"]
    if days is None:
        return f"{room}; the days that fit show once a camera has watched"
    return f"{room}: about {days:,.{int(days < 10)}f} days fit at the recent rate"


def _seconds(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]}" if time else "none"


def _size(size: int) -> str:
    unit, name = (2**30, "GiB") if size >= 2**30 else (2**20, "MiB") if size >= 2**20 else (2**10, "KiB")
    return f"{size / unit:.1f} {name}"
