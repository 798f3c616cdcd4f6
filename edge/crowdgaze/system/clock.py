"""Ties the time since boot, which never jumps, to a wall clock that may start wrong and jump."""

import os
import time
from pathlib import Path

from crowdgaze.system.health import command_output, read_text
from crowdgaze.times import now_ms

EARLIEST_MS = 1_735_689_600_000  # 2025: a clock that says less has not been set
STEP_MS = 500
VERIFY_SECONDS = 30
TIMESYNC = Path("/run/systemd/timesync")


def uptime() -> float:
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def clock_is_verified() -> bool:
    """Whether a time server or a battery-backed clock vouches for the time."""
    if (TIMESYNC / "synchronized").exists():
        return True
    battery_clock = read_text("/sys/class/rtc/rtc0/since_epoch")
    if battery_clock and abs(int(battery_clock) - now_ms() / 1000) < 120:
        return True
    # With chrony or ntpd only the kernel knows, and a hardened service may not ask it directly.
    other_daemon = Path("/run/systemd/system").exists() and not TIMESYNC.exists()
    return other_daemon and command_output("timedatectl", "show", "--value", "-p", "NTPSynchronized") == "yes"


def keeps_time_when_off() -> bool:
    """PCs and virtual machines do. Boards such as the Pi, which have a device tree, do not."""
    return not Path("/sys/firmware/devicetree").exists()


def clock_is_set() -> bool:
    return now_ms() >= EARLIEST_MS and (keeps_time_when_off() or clock_is_verified())


def _boot_ms() -> int:
    while True:
        before, wall_ms, after = uptime(), now_ms(), uptime()
        if after - before < 0.01:  # else the process was held up between the readings
            return wall_ms - round(before * 1000)


class Clock:
    def __init__(self) -> None:
        self.boot = read_text("/proc/sys/kernel/random/boot_id") or os.urandom(16).hex()
        self.boot_ms = _boot_ms()  # when the wall clock says that this boot began
        self.synced = clock_is_set()
        self.verified = self.synced and clock_is_verified()
        self._earliest_boot_ms = self.boot_ms if self.synced else None
        self._verified_at = uptime()

    def resume(self, boot_ms: int, synced: bool) -> None:
        """Takes what an earlier process saw in this boot, as a clock set by hand leaves no other trace."""
        if (synced or abs(boot_ms - self.boot_ms) > STEP_MS) and now_ms() >= EARLIEST_MS:
            self._accept()

    def check(self) -> bool:
        """Whether the clock has stepped, or been set or verified, since the last call."""
        boot_ms = _boot_ms()
        if abs(boot_ms - self.boot_ms) > STEP_MS:
            self.boot_ms, self.synced, self.verified = boot_ms, False, False
            if now_ms() >= EARLIEST_MS:
                self._accept()
                self.verified = clock_is_verified()
            return True
        if not self.verified and uptime() - self._verified_at > VERIFY_SECONDS:
            self._verified_at = uptime()
            if now_ms() >= EARLIEST_MS and clock_is_verified():
                self._accept()
                self.verified = True
                return True
        return False

    def cautious_now_ms(self) -> int | None:
        """The earliest time that it may be. A wild step forward must not age every pose in the log."""
        return None if self._earliest_boot_ms is None else self._earliest_boot_ms + round(uptime() * 1000)

    def _accept(self) -> None:
        self.synced = True
        self._earliest_boot_ms = min(self.boot_ms, self._earliest_boot_ms or self.boot_ms)
