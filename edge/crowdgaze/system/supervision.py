"""What passes between the process and whoever started it: stop signals, and systemd's notifications."""

import os
import signal
import socket
import time
from contextlib import suppress
from typing import Self


class StopRequest:
    """Within `with`, SIGTERM, SIGHUP and Ctrl-C only set a flag, so that the loop can finish its frame."""

    def __init__(self) -> None:
        self.signal: int | None = None

    def __bool__(self) -> bool:
        return self.signal is not None

    def __enter__(self) -> Self:
        numbers = [signal.SIGTERM, signal.SIGINT]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        self._handlers = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        self.signal = number


class Systemd:
    """Speaks sd_notify. Outside systemd it does nothing."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._interval = min(int(os.environ.get("WATCHDOG_USEC", 10**7)) / 4e6, 1.0)
        self._fed = 0.0

    def __bool__(self) -> bool:
        return bool(self._address)

    def notify(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self) -> None:
        """Only the frame loop may call this: a timer's thread would outlive a hang."""
        if time.monotonic() - self._fed >= self._interval:
            self._fed = time.monotonic()
            self.notify("WATCHDOG=1")
