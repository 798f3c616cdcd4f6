"""Devices upload through a faulty proxy, while they, the collector and its shards are killed at random."""

import random
import sqlite3
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC
from pathlib import Path

from crowdgaze.log import database
from crowdgaze.log.reader import LogReader
from crowdgaze.upload.state import UploadState
from harness.fleet import Collector
from harness.processes import Process
from harness.proxy import FaultyProxy

POSES_A_SECOND = 3000
TIMEOUT_SECONDS = 1.5
REPO = Path(__file__).parents[1]


class BusyDevice(Process):
    """Its log is copied a third of the way through, and put back once later poses have been uploaded."""

    def __init__(self, device, poses):
        self.name, self.log, self.poses = device.name, device.log, poses
        self.copy, self.restored = device.log.with_name("copy.db"), False
        self.promised, self.logged = set(), set()  # what must arrive, and what may
        database.create(self.log)
        command = [sys.executable, "-m", "harness.busy_device", device.config, poses // 3, POSES_A_SECOND]
        super().__init__(command, device.log.with_name("output"), folder=REPO)

    def tend(self):
        """Whether it has finished."""
        assert self.popen.poll() is None, self.output.read_text()
        with LogReader(self.log) as log:
            last_seq, sent = log.last_seq(), UploadState(log).cursor().seq
        if not self.copy.exists() and last_seq >= self.poses // 3:
            with LogReader(self.log) as log, closing(sqlite3.connect(self.copy)) as copy:
                log.connection.backup(copy)
            self.kill()
            self.command[-2] = str(self.poses)
            self.start()
        elif not self.restored and sent >= self.poses // 2:
            self.kill()
            self.take_stock()
            self.copy.replace(self.log)
            self.restored = True
            self.start()
            return False
        return self.restored and sent >= self.poses

    def take_stock(self):
        with LogReader(self.log, writable=True) as log:  # closing it also removes the -wal file
            state = UploadState(log)
            assert state.rejected_count() == 0
            sent = state.cursor().seq
            for poses in log.poses():
                for pose in poses.as_dicts(UTC):
                    self.logged.add(row := ",".join(map(str, (*pose.values(), self.name))))
                    if pose["seq"] <= sent:
                        self.promised.add(row)


def run_chaos(folder, shards, poses, device_count, seconds_between_kills, most_seconds, seed=0):
    """Gives what happened. `missing`, `repeated` and `unknown` count rows of the collector's CSV."""
    chance, kills = random.Random(seed), Counter()
    started = time.monotonic()
    with ExitStack() as stack:
        collector = stack.enter_context(Collector(folder, shards))
        proxy = stack.enter_context(FaultyProxy(collector.port, TIMEOUT_SECONDS * 1.5, seed))
        enrolled = [
            collector.enrol(f"pi-{number}", proxy.url, interval=0.05, timeout=TIMEOUT_SECONDS)
            for number in range(3, 3 + device_count)  # the first two fall on different shards
        ]
        devices = [stack.enter_context(BusyDevice(device, poses // device_count)) for device in enrolled]
        everyone = [*devices, *[collector] * (device_count // 2), *shards[: device_count // 2]]
        victims, kill_at = [], time.monotonic() + seconds_between_kills
        while sum(device.tend() for device in devices) < device_count or kills.total() < len(everyone):
            assert time.monotonic() < started + most_seconds, f"not done in time: {proxy.counts}"
            time.sleep(0.1)
            if time.monotonic() > kill_at:
                victims = victims or chance.sample(everyone, len(everyone))
                victim = victims.pop()
                victim.kill()
                victim.start()
                kills[type(victim).__name__] += 1
                kill_at = time.monotonic() + chance.uniform(0.5, 1.5) * seconds_between_kills
        seconds = time.monotonic() - started
        rows = Counter()
        for device in devices:
            device.kill()
            device.take_stock()
            arrived = collector.poses(device.name)
            distinct = set(arrived)
            rows.update(
                arrived=len(arrived),
                missing=len(device.promised - distinct),
                repeated=len(arrived) - len(distinct),
                unknown=len(distinct - device.logged),
                reused_seqs=len(distinct) - len({row.split(",")[11] for row in distinct}),
            )
        assert "Traceback" not in collector.output.read_text()
    return {**rows, "seconds": round(seconds), "kills": dict(kills), "requests": dict(proxy.counts)}
