"""Asks systemd about the service, and restarts it."""

import subprocess
import time
from pathlib import Path
from typing import Any

from crowdgaze.errors import CrowdgazeError
from crowdgaze.service.control import fetch_health
from crowdgaze.system.health import command_output

UNIT = "crowdgaze.service"
JOURNAL_HINT = "see why with: journalctl -u crowdgaze -n 20"
STEADY_SECONDS = 5
STEADY_FRAMES = 10
CAMERA_SECONDS = 60


def unit_state() -> dict[str, str]:
    """Empty where there is no systemd."""
    properties = "LoadState,ActiveState,UnitFileState,MainPID,NRestarts"
    lines = command_output("systemctl", "show", UNIT, f"--property={properties}") or ""
    return dict(line.split("=", 1) for line in lines.splitlines())


def restart(log_path: Path) -> None:
    """Raises unless the service stays up and, if it had frames before, has them again."""
    had_frames = _health(log_path).get("camera") == "watching"
    if subprocess.run(["systemctl", "restart", UNIT], capture_output=True).returncode:
        raise CrowdgazeError("the service did not start")
    began = time.monotonic()
    while True:
        time.sleep(0.5)
        state, health, waited = unit_state(), _health(log_path), time.monotonic() - began
        if state.get("ActiveState") == "inactive" and not had_frames:
            return  # its source is a file, which it has finished
        if state and (state["ActiveState"] != "active" or state["NRestarts"] != "0"):
            raise CrowdgazeError("the service stopped just after it started")
        if waited > STEADY_SECONDS and (not had_frames or health.get("frames", 0) >= STEADY_FRAMES):
            return
        if waited > CAMERA_SECONDS:
            raise CrowdgazeError(
                f"the service lost its camera ({health.get('camera_problem') or 'no frames'})"
            )


def _health(log_path: Path) -> dict[str, Any]:
    try:
        return fetch_health(log_path) or {}
    except CrowdgazeError:
        return {}
