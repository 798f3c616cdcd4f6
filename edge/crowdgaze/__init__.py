"""Tells which way every head in a crowd is facing, and keeps no pictures."""

import os

__version__ = "0.1.0"

# onnxruntime reports home as it is imported, so its API switch would come too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
