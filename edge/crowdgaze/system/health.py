"""Readings of this machine. Each is None where the machine does not offer it."""

import os
import subprocess
from pathlib import Path

THROTTLE_FLAGS = ("under-voltage", "frequency capped", "throttled", "at the soft temperature limit")
SINCE_BOOT_SHIFT = 16


def read_text(path: str | Path) -> str | None:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return None


def command_output(*command: str) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=2, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


def temperature_c() -> float | None:
    text = read_text("/sys/class/thermal/thermal_zone0/temp")
    return round(int(text) / 1000, 1) if text else None


def throttling() -> list[str] | None:
    """What a Pi's firmware reports: an empty list if all is well."""
    text = read_text("/sys/devices/platform/soc/soc:firmware/get_throttled")
    text = text or command_output("vcgencmd", "get_throttled")
    try:
        return throttle_names(int((text or "").rpartition("=")[2], 16))
    except ValueError:
        return None


def throttle_names(bits: int) -> list[str]:
    return [
        f"{name} {'now' if bits >> bit & 1 else 'earlier'}"
        for bit, name in enumerate(THROTTLE_FLAGS)
        if (bits | bits >> SINCE_BOOT_SHIFT) >> bit & 1
    ]


def memory_mib() -> float | None:
    """This process's resident memory."""
    text = read_text("/proc/self/statm")
    return round(int(text.split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20, 1) if text else None
