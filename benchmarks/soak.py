"""Runs the real service over a million frames, and checks that memory, file handles and latency stay flat.

python -m benchmarks.soak [--frames 1000000] [--width 160] [--busy 0.05]

The camera plays the demo clip, reduced, with its empty street in between, as fast as the service takes it.
Each frame counts as a tenth of a second. The camera is unplugged now and then. The log is limited to
256 KiB, so with `--busy 1` old poses soon have to expire.
"""

import argparse
import os
import shutil
import signal
import tempfile
import threading
import time
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.commands.demo import ASSETS
from crowdgaze.config import Config, LogSettings
from crowdgaze.errors import SourceError
from crowdgaze.service import feed as feed_module
from crowdgaze.service.analysis import load_method
from crowdgaze.service.feed import Capture, Feed
from crowdgaze.service.live import Service
from crowdgaze.service.status import read_status
from crowdgaze.system.clock import uptime
from crowdgaze.system.resources import share_one_heap
from crowdgaze.system.supervision import StopRequest

ROWS = 10
OUTAGE_EVERY = 10_007
LOG_BYTES = 256 * 1024
MOST_MIB_GROWTH, MOST_SLOWDOWN = 2.0, 1.25


class HurriedCamera:
    name = "soak"

    def __init__(self, width: int, busy: float) -> None:
        capture = cv2.VideoCapture(str(ASSETS / "demo.mp4"))
        self.film = []
        while (frame := capture.read()[1]) is not None:
            self.film.append(cv2.resize(frame, (width, width * 3 // 4), interpolation=cv2.INTER_AREA))
        empty = np.median(self.film[::5], axis=0).astype(np.uint8)
        noisy = [
            empty ^ np.random.default_rng(seed).integers(0, 2, empty.shape, np.uint8) for seed in range(3)
        ]
        self.film += noisy * round(len(self.film) * (1 / busy - 1) / 3)  # with no noise it would be frozen
        self.reads, self.began = 0, uptime()
        self.wanted = threading.Semaphore()

    def open(self) -> None:
        pass

    def read(self) -> np.ndarray:
        self.reads += 1
        if self.reads % OUTAGE_EVERY == 0:
            raise SourceError("unplugged on purpose")
        self.wanted.acquire(timeout=1)
        return self.film[self.reads % len(self.film)]

    def close(self) -> None:
        pass

    def uptime(self) -> float:
        return self.began + self.reads / 10


class MeasuredFeed(Feed):
    """The frame loop calls `take` once a turn, so the CPU time between two calls is one frame's latency."""

    def __init__(self, camera: HurriedCamera, frames: int, log: Path) -> None:
        super().__init__(camera)
        self.camera, self.log = camera, log
        self.latencies = np.ones(frames // ROWS, np.float32)
        self.rows: list[tuple[float, int, float]] = []
        self.taken, self.taken_at = 0, 0.0

    def take(self, timeout: float) -> Capture | None:
        if self.taken_at:
            self.latencies[self.taken % len(self.latencies)] = 1000 * (time.thread_time() - self.taken_at)
            self.taken += 1
            if self.taken % len(self.latencies) == 0:
                self.report()
        capture = super().take(timeout)
        if capture:
            self.camera.wanted.release()
        self.taken_at = time.thread_time() if capture else 0
        return capture

    def report(self) -> None:
        handles = len(os.listdir("/proc/self/fd"))
        status = read_status(Config().overridden(log=self.log))
        mean, high = float(self.latencies.mean()), np.percentile(self.latencies, 99)
        self.rows.append((status["memory_mib"], handles, mean))
        print(
            f"{self.taken:9,} {status['memory_mib']:7.1f} {handles:8} {mean:10.2f} {high:7.2f}"
            f" {status['poses']:11,} {status['log_bytes'] / 1024:8.0f}",
            flush=True,
        )
        if len(self.rows) == ROWS:
            signal.raise_signal(signal.SIGTERM)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=160)
    parser.add_argument("--busy", type=float, default=0.05, help="the share of frames with people in them")
    args = parser.parse_args()
    camera = HurriedCamera(args.width, args.busy)
    share_one_heap()  # as the command does
    feed_module.uptime = camera.uptime
    feed_module.logger.disabled = True
    with tempfile.TemporaryDirectory() as folder, StopRequest() as stop:
        share = LOG_BYTES / shutil.disk_usage(folder).total
        config = Config(log=LogSettings(Path(folder, "poses.db"), share))
        feed = MeasuredFeed(camera, args.frames, config.log.path)
        print("   frames     MiB  handles    mean ms  99% ms  poses held  log KiB")
        Service(config, load_method(config), feed, stop).run()
    # The first row includes warming up.
    memory, handles, latency = np.array(feed.rows[1:]).T
    slowdown = np.median(latency[-3:]) / np.median(latency[:3])
    growth, opened = memory[-1] - memory[0], handles[-1] - handles[0]
    print(f"Memory {growth:+.1f} MiB, handles {opened:+.0f}, latency x{slowdown:.2f}")
    return int(growth > MOST_MIB_GROWTH or opened > 0 or slowdown > MOST_SLOWDOWN)


if __name__ == "__main__":
    raise SystemExit(main())
