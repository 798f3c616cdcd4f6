"""The service as `systemd/install.sh` sets it up: its unit, and the checks on an upgrade.

The installer runs `python -m crowdgaze.service.installed check|start`.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from crowdgaze.config import SYSTEM_CONFIG, Config, load_config
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame
from crowdgaze.log.database import DamagedLogError
from crowdgaze.log.reader import LogReader
from crowdgaze.pipeline import Pipeline
from crowdgaze.service.control import fetch_health
from crowdgaze.system.health import command_output

UNIT = "crowdgaze.service"
JOURNAL_HINT = "see why with: journalctl -u crowdgaze -n 20"
STEADY_SECONDS = 5
STEADY_FRAMES = 10
CAMERA_SECONDS = 60

SYSTEM_PYTHON = "/usr/bin/python3"


def unit_state() -> dict[str, str]:
    """Empty where there is no systemd."""
    properties = "LoadState,ActiveState,UnitFileState,MainPID,NRestarts"
    lines = command_output("systemctl", "show", UNIT, f"--property={properties}") or ""
    return dict(line.split("=", 1) for line in lines.splitlines())


def restart(log_path: Path, had_frames: bool = False) -> None:
    """Raises unless the service stays up and, if it had frames before, has them again."""
    had_frames = had_frames or _health(log_path).get("camera") == "watching"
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


def check_release(config: Config) -> None:
    if Path(np.__file__).is_relative_to(sys.prefix):
        raise CrowdgazeError(f"pip installed numpy {np.__version__} over apt's, which picamera2 needs")
    if not _imports(sys.executable, "cv2, picamera2") and _imports(SYSTEM_PYTHON, "picamera2"):
        raise CrowdgazeError("a package from pip keeps picamera2 from being imported")
    pipeline = Pipeline(DirectionModel.load(config.model), config.masks)
    pipeline.process(Frame(np.zeros((240, 320, 3), np.uint8), 0, 0.0))
    if config.log.path.exists():
        try:
            LogReader(config.log.path).close()
        except DamagedLogError as damage:
            print(f"{damage}: the service will set it aside", file=sys.stderr)


def _imports(python: str, modules: str) -> bool:
    return subprocess.run([python, "-I", "-c", f"import {modules}"], capture_output=True).returncode == 0


if __name__ == "__main__":
    try:
        installed = load_config(SYSTEM_CONFIG)
        if sys.argv[1] == "check":
            check_release(installed)
        else:
            restart(installed.log.path, had_frames="watching" in sys.argv)
    except CrowdgazeError as error:
        sys.exit(f"crowdgaze: {error}")
