"""Two devices upload through a faulty proxy, while they, the collector and a shard are killed at random."""

import random
import sqlite3
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC
from pathlib import Path

from crowdgaze.log import files
from crowdgaze.log.reader import LogReader
from crowdgaze.upload.state import UploadState
from tests.fleet.processes import Process
from tests.fleet.proxy import FaultyProxy
from tests.fleet.support import Collector

NAMES = ("pi-1", "pi-4")  # which fall on different shards
TIMEOUT_SECONDS = 1.5
REPO = Path(__file__).parents[2]


class BusyDevice(Process):
    """Its log is copied a third of the way through, and put back once later poses have been uploaded."""

    def __init__(self, device, poses, rate):
        self.name, self.log, self.poses = device.name, device.log, poses
        self.copy, self.copied_seq, self.restored = device.log.with_name("copy.db"), None, False
        self.promised, self.logged = set(), set()  # what must arrive, and what may
        files.create(self.log)
        command = [sys.executable, "-m", "tests.fleet.busy_device", device.config, poses, rate]
        super().__init__(command, device.log.with_name("output"), folder=REPO)

    def tend(self):
        """Whether it has finished."""
        assert self.popen.poll() is None, self.output.read_text()
        with LogReader(self.log) as log:
            last_seq, sent = log.last_seq(), UploadState(log).cursor().seq
            if self.copied_seq is None and last_seq > self.poses / 3:
                with closing(sqlite3.connect(self.copy)) as copy:
                    log.connection.backup(copy)
                    self.copied_seq = copy.execute("SELECT max(seq) FROM pose").fetchone()[0]
        if (
            not self.restored
            and self.copied_seq
            and sent >= min(self.copied_seq + self.poses / 10, self.poses)
        ):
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
                for pose in poses.records(UTC):
                    self.logged.add(row := ",".join(map(str, (*pose.values(), self.name))))
                    if pose["seq"] <= sent:
                        self.promised.add(row)


def run_chaos(folder, shards, poses, seconds_between_kills, most_seconds, seed=0):
    """Gives what happened. `missing`, `repeated` and `unknown` count rows of the collector's CSV."""
    chance, kills = random.Random(seed), Counter()
    started = time.monotonic()
    with ExitStack() as stack:
        collector = stack.enter_context(Collector(folder, shards))
        proxy = stack.enter_context(FaultyProxy(collector.port, TIMEOUT_SECONDS * 1.5, seed))
        devices = [
            stack.enter_context(
                BusyDevice(
                    collector.enrol(name, proxy.url, interval=0.05, timeout=TIMEOUT_SECONDS),
                    poses // 2,
                    min(poses // 10, 5000),
                )
            )
            for name in NAMES
        ]
        victims, kill_at = [], time.monotonic() + seconds_between_kills
        while not all([device.tend() for device in devices]) or not {"BusyDevice", "Collector"} <= set(kills):  # noqa: C419 (tend each one)
            assert time.monotonic() < started + most_seconds, f"not done in time: {proxy.counts}"
            time.sleep(0.05)
            if time.monotonic() > kill_at:
                victims = victims or chance.sample(
                    everyone := [*devices, collector, *shards[:1]], len(everyone)
                )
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
