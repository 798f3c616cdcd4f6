"""Checks on the machine: its disk, clock, power and heat, and the kernel's safety nets."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from crowdgaze.config import SYSTEM_CONFIG, Config
from crowdgaze.doctor import Finding, fault, note, ok
from crowdgaze.doctor.service import nearest_existing
from crowdgaze.service.control import fetch_health
from crowdgaze.system import clock, health
from crowdgaze.times import format_time, now_ms

LEAST_FREE_MIB, LOW_FREE_MIB = 100, 1000
HOT_CELSIUS = 80  # where a Pi begins to slow itself
CONTROLLERS = Path("/sys/fs/cgroup/cgroup.controllers")
PROC = Path("/proc")
WATCHDOG_STATE = Path("/sys/class/watchdog/watchdog0/state")


def check_disk(config: Config) -> Iterator[Finding]:
    free = shutil.disk_usage(nearest_existing(config.log.path)).free >> 20
    if free >= LOW_FREE_MIB:
        yield ok(f"{free / 1024:.1f} GiB free")
    else:
        finding = fault if free < LEAST_FREE_MIB else note
        yield finding(
            f"only {free} MiB free", "delete recordings, run `sudo apt clean`, or use a larger card"
        )


def check_clock(config: Config) -> Iterator[Finding]:
    now = format_time(now_ms(), config.timezone)
    if clock.clock_is_set():
        yield ok(now)
    else:
        yield fault(
            f"nothing vouches for the time ({now}), so poses may be left out of figures by hour",
            "connect to a network and run `sudo timedatectl set-ntp true`; offline, fit a real-time clock",
        )


def check_power(config: Config) -> Iterator[Finding]:
    celsius, flags = health.temperature_c(), health.throttling() or []
    low_voltage = [flag for flag in flags if flag.startswith("under-voltage")]
    if low_voltage:
        yield fault(
            low_voltage[0], "use the official power supply and a short cable; low voltage damages cards"
        )
    elif flags or (celsius or 0) >= HOT_CELSIUS:
        yield note(
            ", ".join([f"{celsius} °C", *flags]), "fit a heat sink, open the case, keep it out of the sun"
        )
    elif celsius is not None:
        yield ok(f"{celsius} °C")


def check_safety_nets(config: Config) -> Iterator[Finding]:
    if config.path != SYSTEM_CONFIG:
        return
    fix = "in the clone, run `sudo systemd/install.sh --boot-files`, then reboot"
    if "memory" not in (health.read_text(CONTROLLERS) or "memory").split():
        yield note("the kernel's memory controller is off, so the service's memory is not capped", fix)
    if health.read_text(WATCHDOG_STATE) == "inactive":
        yield note(
            "the hardware watchdog is off, so a hung kernel would stay hung",
            "sudo reboot; if it stays off, the kernel is too old to count a minute: sudo apt full-upgrade",
        )


def check_swap(config: Config) -> Iterator[Finding]:
    service = fetch_health(config.log.path)
    if not service or not health.kibibytes(PROC / "meminfo", "SwapTotal"):
        return
    if health.kibibytes(PROC / str(service["pid"]) / "status", "VmLck") == 0:
        yield note(
            "the service's memory is not locked, so frames may be swapped to the disk",
            "run it from systemd/install.sh, or after `ulimit -l unlimited`, or turn swap off",
        )
