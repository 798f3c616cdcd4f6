"""Readings of this machine. Each is None where the machine does not offer it."""

import re
import subprocess
from functools import reduce
from operator import or_
from pathlib import Path

THROTTLE_FLAGS = ("under-voltage", "frequency capped", "throttled", "at the soft temperature limit")
SINCE_BOOT_SHIFT = 16
SYS = Path("/sys")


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
    # The firmware's device has another name on a Pi 5, and newer kernels have only the voltage alarm.
    # vcgencmd tells the rest there, but the service's sandbox denies it its device.
    words = [read_text(file) for file in SYS.glob("bus/platform/devices/*firmware*/get_throttled")]
    words = words or [command_output("vcgencmd", "get_throttled")]
    sensors = (name.parent for name in SYS.glob("class/hwmon/*/name") if read_text(name) == "rpi_volt")
    words += [read_text(sensor / "in0_lcrit_alarm") for sensor in sensors]  # 1, as is under-voltage's bit
    numbers = [re.fullmatch(r"(?:throttled=)?((?:0x)?[0-9a-f]+)", word or "") for word in words]
    bits = [int(number[1], 16) for number in numbers if number]
    return throttle_names(reduce(or_, bits)) if bits else None


def throttle_names(bits: int) -> list[str]:
    return [
        f"{name} {'now' if bits >> bit & 1 else 'earlier'}"
        for bit, name in enumerate(THROTTLE_FLAGS)
        if (bits | bits >> SINCE_BOOT_SHIFT) >> bit & 1
    ]


def kibibytes(file: Path, key: str) -> int | None:
    """From a table in /proc."""
    row = re.search(rf"^{key}:\s+(\d+) kB", read_text(file) or "", re.MULTILINE)
    return int(row[1]) if row else None


def memory_mib() -> float | None:
    """This process's resident memory."""
    resident = kibibytes(Path("/proc/self/status"), "VmRSS")
    return resident and round(resident / 1024, 1)
