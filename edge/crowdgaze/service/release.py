"""The installer's tests of a new version: `python -m crowdgaze.service.release check|start`."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from crowdgaze.config import SYSTEM_CONFIG, Config, load_config
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame
from crowdgaze.log.database import DamagedLogError
from crowdgaze.log.reader import LogReader
from crowdgaze.pipeline import Pipeline
from crowdgaze.service import unit

SYSTEM_PYTHON = "/usr/bin/python3"


def check(config: Config) -> None:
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
            check(installed)
        else:
            unit.restart(installed.log.path)
    except CrowdgazeError as error:
        sys.exit(f"crowdgaze: {error}")
