"""Time and peak memory of `crowdgaze report` over a simulated shop's log, at several sizes.

python -m benchmarks.report_scale [--millions 1 10] [--keep DIR]
"""

import argparse
import math
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from crowdgaze.heads import Heads, Sighting
from crowdgaze.log.reader import LogReader
from crowdgaze.log.writer import LogWriter

CONFIG = """timezone: Europe/London
masks: [[[0, 0], [0.2, 0], [0, 0.2]]]
doors: [{name: Entrance, line: [[0.9, 0.5], [0.9, 0.9]], inside: [1, 0.7]}]
name: High Street
targets:
  - {name: Window display, zone: [[0.15, 0.3], [0.85, 0.3], [0.85, 1], [0.15, 1]], door: Entrance}
  - {name: Sign, facing: 180, tolerance: 30}
  - {name: Side window, line: [[0.02, 0.95], [0.12, 0.6]]}
"""
START_MS = int(datetime(2026, 3, 2, tzinfo=UTC).timestamp() * 1000)
SPAN_MS, STEP_MS, WIDTH, HEIGHT = 300_000, 200, 1152, 648
LIMIT_SECONDS, LIMIT_MIB = 30, 150
DAY_PIECES = 8640
# A child's ru_maxrss begins at its parent's, so it reads its own peak.
MEASURED = """import sys, time
from crowdgaze.cli import main
from harness.processes import memory_mib
assert main(sys.argv[1:]) == 0
print(time.process_time(), memory_mib("self", "VmHWM"))"""


def span_of_poses(rng: np.random.Generator, hour: float, first_track: int, appeal: float) -> np.ndarray:
    """Five minutes of people crossing the picture, as the columns of the log's pose table after seq."""
    busy = 0.02 + math.exp(-(((hour - 12.8) / 2.6) ** 2)) + 0.8 * math.exp(-(((hour - 17.6) / 1.6) ** 2))
    passers = [np.empty((0, 7), np.int64)]
    for track in range(first_track, first_track + rng.poisson(17 * busy)):
        look = round(3 + rng.lognormal(1.6, 1.1)) % 150 if rng.random() < appeal else 0
        count, row = rng.integers(30, 45) + look, rng.uniform(0.25, 0.8)
        step, walking = np.arange(count), np.ones(count)
        walking[(count - look) // 2 :][:look] = look < 12  # a long look is made standing
        x = np.cumsum(walking) / walking.sum()
        rightwards = rng.random() < 0.55
        angle = np.full(count, 90.0 if rightwards else 270.0)
        angle[(count - look) // 2 :][:look] = 0 if rng.random() < 0.8 else 180
        angle = (angle + rng.normal(0, 12, count)) % 360
        frame = step + rng.integers(SPAN_MS // STEP_MS - count)
        place = [(x if rightwards else 1 - x) * WIDTH * 10, row * HEIGHT * 10, 100 + 350 * row]
        tenths = (angle * 10).astype(np.int64)
        gaze = tenths << 19 | tenths << 7 | (100 * rng.beta(6, 0.7, count)).astype(np.int64)
        columns = [frame * STEP_MS, frame * 2, track, *place, gaze]
        passers.append(np.column_stack(np.broadcast_arrays(*columns)).astype(np.int64))
    poses = np.concatenate(passers)
    return poses[np.argsort(poses[:, 0], kind="stable")]


def simulate(path: Path, wanted: int) -> int:
    """Fills the tables directly, which is many times faster than logging frame by frame."""
    with LogWriter(path) as writer:
        writer.begin_run("simulation", (WIDTH, HEIGHT), START_MS, live=True)
    rng, written, tracks, span = np.random.default_rng(0), 0, 0, 0
    with closing(sqlite3.connect(path)) as database, database:
        for elapsed in range(0, 2**62, SPAN_MS):
            day, hour = divmod(elapsed / 3_600_000, 24)
            if written >= wanted and hour == 0:
                return written
            if day == 9 and 10 <= hour < 15:  # a power cut
                continue
            poses = span_of_poses(rng, hour, tracks + 1, appeal=0.15 if day < 7 else 0.22)
            span, tracks = span + 1, max(tracks, int(poses[:, 2].max(initial=0)))
            database.execute(
                """INSERT INTO span (id, run, start_ms, elapsed_ms, length_ms, frames, first_seq, poses,
                synced, expired, revision, first_frame, last_track, retimed)
                VALUES (?, 1, ?, ?, ?, 3000, ?, ?, 1, 0, 1, ?, ?, 0)""",
                (span, START_MS + elapsed, elapsed, SPAN_MS, written + 1, len(poses), elapsed // 100, tracks),
            )
            database.executemany(f"INSERT INTO pose VALUES (NULL{', ?' * 7})", poses.tolist())
            written += len(poses)
    return written


def a_day_in_pieces(path: Path, runs: int) -> None:
    """Someone crosses every ten seconds, whatever the number of runs."""
    path.unlink(missing_ok=True)
    with LogWriter(path) as writer:
        for piece in range(DAY_PIECES):
            number, since = divmod(piece, DAY_PIECES // runs)
            if not since:
                writer.begin_run(f"{number}.mp4", (WIDTH, HEIGHT), START_MS + 10_000 * piece)
            for frame in range(25):
                heads = Heads(np.array([since + 1]), *np.c_[[45 * frame, 400, 24, 90, 90, 0.9]])
                writer.add(Sighting(50 * since + frame, 10 * since + frame / 5, heads))
            if since + 1 == DAY_PIECES // runs:
                writer.end_run(seconds=10 * (since + 1))
                writer.commit()


def write_schedule(path: Path, log: Path) -> int:
    """Six adverts in turn, 15 s each, for as long as the log lasts."""
    with LogReader(log) as reader:
        edges = range(START_MS, reader.last_span().end_ms + 1, 15_000)
    times = (f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}" for ms in edges)
    with path.open("w") as file:
        file.write("name,start,end\n")
        file.writelines(
            f"advert {n % 6 + 1},{start},{end}\n" for n, (start, end) in enumerate(pairwise(times))
        )
    return len(edges) - 1


def measure(*arguments: object) -> tuple[float, float]:
    """CPU seconds and peak MiB of one report, in a process of its own."""
    command = [sys.executable, "-c", MEASURED, "report", *map(str, arguments)]
    seconds, mib = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
    return float(seconds), float(mib)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--millions", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the logs and reports here")
    args = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        config = folder / "shop.yaml"
        config.write_text(CONFIG)
        for runs in (1, DAY_PIECES):
            a_day_in_pieces(log := folder / f"runs-{runs}.db", runs)
            seconds, mib = measure(log, "--config", config, "-o", log.with_suffix(".json"))
            print(f"a day in {runs:,} runs: {seconds:.1f} s, {mib:.0f} MiB", flush=True)
        print("     poses  format  CPU s  s a million  peak MiB")
        for millions in args.millions:
            log = folder / f"shop-{millions:g}.db"
            log.unlink(missing_ok=True)
            poses = simulate(log, int(millions * 1e6))
            plays = log.with_suffix(".plays")
            print(f"with a schedule of {write_schedule(plays, log):,} plays, except for CSV by passer")
            for form in ("json", "html", "csv"):
                rows = ("--by", "passer") if form == "csv" else ("--schedule", plays)
                seconds, mib = measure(log, "--config", config, "-o", log.with_suffix(f".{form}"), *rows)
                print(
                    f"{poses:10,}  {form:6}  {seconds:5.1f}  {seconds / poses * 1e6:11.2f}  {mib:8.0f}",
                    flush=True,
                )
                missed |= mib > LIMIT_MIB or (millions <= 10 and seconds > LIMIT_SECONDS)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
