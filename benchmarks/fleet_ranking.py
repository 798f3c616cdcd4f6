"""How long a month's ranking takes to open, and whether its figures are those of the devices' own reports.

python -m benchmarks.fleet_ranking [--store sqlite|clickhouse] [--sites 20] [--millions 100] [--days 30]

One simulated shop's log is put in the store, and the other sites are copies made in SQL. The shop's busiest
hour is now. Once the collector has caught up, each site gets its poses up to the present, so that the ranking
has to add up the time that is still open. Each opening is timed by the wall clock, and in CPU time of the
collector and ClickHouse together, which is what the limit is held against. The first is on a new process.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count
from operator import attrgetter
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from benchmarks.report_scale import HEIGHT, SPAN_MS, WIDTH, span_of_poses
from crowdgaze.angles import direction_index
from crowdgaze.log.reader import LogReader
from crowdgaze.log.writer import LogWriter
from crowdgaze.times import format_time, now_ms
from crowdgaze_collector.admission import admit
from crowdgaze_collector.shared_reads import closed_until
from crowdgaze_collector.sites import SiteRecord
from crowdgaze_collector.store import Store
from crowdgaze_collector.tables import QUARTER_MS, PoseRow, RunRow, SpanRow, SurveyRow, TallyRow, TouchRow
from harness.clickhouse import PASSWORD, shards_for
from harness.fleet import Collector
from harness.processes import cpu_seconds, memory_mib, wait_for

CROWDGAZE = [sys.executable, "-m", "crowdgaze"]
TARGETS = (
    "{name: window, facing: 0}",
    "{name: sign, facing: 180}",
    "{name: shop front, line: [[0.3, 1], [0.7, 1]]}",
)
POSES_A_DAY = 58_000  # from one stream of `span_of_poses`
DAY_MS = 86_400_000
BUSIEST_HOUR = 12.8
LIMIT_SECONDS = 2


def simulate(path: Path, days: int, wanted: float) -> Iterator[int]:
    """At each step it brings the log up to now, and gives how many poses it holds."""
    now = now_ms()
    start = (now // DAY_MS - days + 1) * DAY_MS
    with LogWriter(path) as writer:
        writer.begin_run("simulation", (WIDTH, HEIGHT), start, live=True)
    rng, written, tracks = np.random.default_rng(0), 0, 0
    streams = wanted / ((now - start) / DAY_MS * POSES_A_DAY)
    with closing(sqlite3.connect(path)) as log:
        for span, elapsed in enumerate(count(0, SPAN_MS), 1):
            while start + elapsed + SPAN_MS / 2 > now_ms():
                log.commit()
                yield written
            poses, hour = np.empty((0, 7), np.int64), (BUSIEST_HOUR + (start + elapsed - now) / 3.6e6) % 24
            for _ in range(int(streams + rng.random())):
                poses = np.vstack([poses, span_of_poses(rng, hour, tracks + 1, 0.2)])
                tracks = int(poses[:, 2].max(initial=tracks))
            row = {"id": span, "run": 1, "start_ms": start + elapsed, "elapsed_ms": elapsed, "synced": 1}
            row |= {"length_ms": SPAN_MS, "frames": 3000, "first_seq": written + 1, "poses": len(poses)}
            row |= {"expired": 0, "revision": 1, "retimed": 0, "first_frame": 0, "last_track": tracks}
            log.execute(f"INSERT INTO span ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
            log.executemany(
                f"INSERT INTO pose VALUES (NULL{', ?' * 7})", poses[poses[:, 0].argsort()].tolist()
            )
            written += len(poses)


def store_site(collector: Collector, path: Path, device: str, after_seq: int = 0) -> None:
    """The rows that an upload would make, without its JSON."""
    with LogReader(path) as log, Store.open(collector.places, PASSWORD) as store:
        (run,), (shard,) = log.runs(), store.shards
        shard.write({RunRow: [RunRow(device, run.id, 1, run.source, 1, run.width, run.height)]})
        for poses in log.poses(after_seq=after_seq):
            measured = (poses.x, poses.y, poses.size, poses.frame_angle, poses.angle)
            tenths = [np.rint(10 * column) for column in measured]
            direction = direction_index(poses.angle, poses.confidence), np.rint(100 * poses.confidence)
            columns = (poses.seq, poses.time_ms, 0, 1, 0, poses.frame, poses.track, *tenths, *direction)
            table = np.column_stack(np.broadcast_arrays(*columns)).astype(np.int64)
            admit(shard, {PoseRow: [PoseRow(device, run.id, *row) for row in table.tolist()]})
        measures = attrgetter("id", "start_ms", "elapsed_ms", "length_ms", "frames", "first_seq", "poses")
        spans = (span for span in log.spans() if span.first_seq > after_seq)
        admit(shard, {SpanRow: [SpanRow(device, run.id, *measures(span), 1, 0, 1) for span in spans]})


def copy_rows(collector: Collector, shards: list, tables: tuple, first: str, others: list[str]) -> None:
    for device in others:
        for table in tables:
            columns = ", ".join(table.__struct_fields__[1:])
            select = f"SELECT '{device}' AS copy, {columns} FROM {{}}{table.table} WHERE device = '{first}'"
            if shards:
                database = f"{collector.database}."
                shards[0].query(f"INSERT INTO {database}{table.table} {select.format(database)}")
                continue
            sql = f"INSERT INTO {table.table} (device, {columns}) {select.format('')}"
            if table is PoseRow:
                number = "(SELECT number FROM run WHERE device = '{}')".format
                sql = f"""INSERT INTO packed_pose SELECT {number(device)}, {columns.removeprefix("run, ")}
                    FROM packed_pose WHERE number = {number(first)}"""
            with closing(sqlite3.connect(collector.places[0], timeout=60)) as store, store:
                store.execute("PRAGMA synchronous = OFF")
                store.execute(sql)


def is_caught_up(collector: Collector, sites: int, closed: int) -> bool:
    time.sleep(3)
    with Store.open(collector.places, PASSWORD) as store:
        recent = store.shards[0].select(TallyRow, "DISTINCT device", "until_ms >= ?", [closed * 1000])
    children = Path(f"/proc/{collector.popen.pid}/task").glob("*/children")
    return len(recent) == sites and not any(file.read_text() for file in children)


def children_cpu(collector: Collector) -> float:
    user, system = Path(f"/proc/{collector.popen.pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(folder: Path, args: argparse.Namespace) -> bool:
    with shards_for(args.store, folder) as shards, Collector(folder, shards := shards[:1]) as collector:
        scenes = [f"timezone: UTC\ntargets: [{target}]" for target in TARGETS]
        devices = [collector.enrol(f"pi-{n}", extra=scenes[n % len(scenes)]) for n in range(args.sites)]
        for device in devices:  # for its heartbeat
            LogWriter(device.log).close()
            subprocess.run([*CROWDGAZE, "upload", "--config", device.config], check=True, capture_output=True)
        shop = simulate(log := folder / "shop.db", args.days, args.millions * 1e6 / args.sites)
        closed, stored = int(closed_until()), next(shop)
        collector.kill()
        store_site(collector, log, "pi-0")
        names = [device.name for device in devices]
        copy_rows(collector, shards, (RunRow, PoseRow, SpanRow, TouchRow), "pi-0", names[1:])
        for number in range(len(scenes) * args.copy_totals):
            first, *others = names[number :: len(scenes)]
            with Store.open(collector.places, PASSWORD) as store:
                list(SiteRecord(store.shards[0], first).tallies(with_map=False).catch_up())
            copy_rows(collector, shards, (TallyRow, SurveyRow), first, others)
        started = time.monotonic()
        collector.start()
        wait_for(lambda: is_caught_up(collector, args.sites, closed), 7200)
        print(
            f"catching up: {time.monotonic() - started:.0f} s, {children_cpu(collector):.0f} s of CPU",
            flush=True,
        )
        collector.kill()
        print(f"poses: {next(shop) * args.sites:,}", flush=True)
        for device in devices:
            store_site(collector, log, device.name, stored)
        closed = int(closed_until())
        collector.start()
        wait_for(lambda: is_caught_up(collector, args.sites, closed), 600)
        print(f"still open: {(time.time() - closed) / 60:.0f} minutes", flush=True)

        today, slowest = datetime.now(UTC).date(), 0.0
        first, pids = today - timedelta(29), [process.popen.pid for process in (collector, *shards)]
        for words, last in (("up to now", today), ("up to last midnight", today - timedelta(1))):
            for _ in range(3):
                started, before = time.monotonic(), sum(map(cpu_seconds, pids))
                page = collector.get(f"/ranking?from={first}&to={last}")
                wall, cpu = time.monotonic() - started, sum(map(cpu_seconds, pids)) - before
                assert page.count(" passed<") == args.sites
                print(f"the ranking {words}: {wall:.2f} s, {cpu:.2f} s of CPU", flush=True)
                slowest = max(slowest, cpu)
        print(f"the collector's peak: {memory_mib(pids[0], 'VmHWM'):.0f} MiB")

        period = {"since": first, "until": format_time((now_ms() - SPAN_MS) // QUARTER_MS * QUARTER_MS, UTC)}
        flags = [word for key, day in period.items() for word in (f"--{key}", str(day))]
        reports = [
            json.loads(
                subprocess.check_output(
                    [*CROWDGAZE, "report", log, "--config", d.config, "--format", "json", *flags]
                )
            )
            for d in devices[: len(scenes)]
        ]
        unequal: Counter[str] = Counter()
        for number, device in enumerate(devices):
            ours = json.loads(collector.get(f"/api/report?device={device.name}&{urlencode(period)}"))
            own = reports[number % len(scenes)] | {"site": device.name}
            unequal.update(key for key in own if ours[key] != own[key])
        print(f"parts of reports that differ from the devices' own: {dict(unequal) or 'none'}")
    return not unequal and slowest < LIMIT_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", choices=("sqlite", "clickhouse"), default="sqlite")
    parser.add_argument("--sites", type=int, default=20)
    parser.add_argument("--millions", type=float, default=100)
    parser.add_argument("--days", type=int, default=30, help="that the poses are spread over")
    parser.add_argument("--copy-totals", action="store_true", help="add up only one site of each target")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the store here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := args.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        return int(not measure(folder, args))


if __name__ == "__main__":
    sys.exit(main())
