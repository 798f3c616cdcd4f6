"""Tells which way every head in a crowd is facing, and keeps no pictures. See docs/python.md."""

import os
from typing import TYPE_CHECKING

from crowdgaze.errors import CrowdgazeError

if TYPE_CHECKING:
    from crowdgaze.api import detect, read_log, report, track

__all__ = ["CrowdgazeError", "detect", "read_log", "report", "track"]
__version__ = "0.1.0"

# onnxruntime reports home as it is imported, so its API switch would come too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> object:
    """Loads the calls on first use, so that importing the package loads neither numpy nor OpenCV."""
    if name not in __all__:
        raise AttributeError(f"module 'crowdgaze' has no attribute {name!r}")
    from crowdgaze import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
