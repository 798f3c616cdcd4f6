"""crowdgaze log"""

import argparse
import csv
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from crowdgaze.config import add_config_argument, load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.reader import LogReader
from crowdgaze.log.records import POSE_KEYS, Poses
from crowdgaze.times import TIME_FORMS, parse_time

POLL_SECONDS = 0.25
TABLE_HEADER = "{:<29}  {:<8} {:>8} {:>6} {:>7} {:>7} {:>6} {:>11} {:>6}  {:<11} {:>10}".format(*POSE_KEYS)
TABLE_ROW = (
    "{time}  {run:.8} {frame:8d} {track:6d} {x:7.1f} {y:7.1f} {size:6.1f} {frame_angle:11.1f} {angle:6.1f}"
    "  {direction:<11} {confidence:10.2f}"
)

Records = Iterable[dict[str, Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="default: the config's, or poses.db"
    )
    add_config_argument(parser)
    parser.add_argument("--format", type=str.lower, choices=FORMATS, default="table")
    parser.add_argument("--since", metavar="T", help=f"from this time on: {TIME_FORMS}")
    parser.add_argument("--until", metavar="T", help="before this time")
    parser.add_argument(
        "--track", type=int, nargs="+", action="extend", metavar="N", help="only these tracks"
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on to print poses as they are logged")


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    since, until = (
        None if text is None else parse_time(text, config.timezone) for text in (args.since, args.until)
    )
    if since is not None and until is not None and since > until:
        raise CrowdgazeError("--since is later than --until")
    path = args.file or config.log.path
    LogReader(path).close()  # fail before the header is printed
    write = FORMATS[args.format]()
    for poses in _batches(path, since, until, args.follow):
        write((poses[np.isin(poses.track, args.track)] if args.track else poses).records(config.timezone))
    return 0


def _batches(path: Path, since: int | None, until: int | None, follow: bool) -> Iterator[Poses]:
    seen, inode = 0, None
    while True:
        # Between looks the log is closed, which lets the service leave WAL mode or set it aside.
        if path.exists():
            with LogReader(path) as log:
                last_seq, now = log.last_seq(), path.stat().st_ino
                if now != inode or last_seq < seen:
                    seen, inode = 0, now
                for poses in log.poses(since, until, after_seq=seen):
                    seen = int(poses.seq[-1])
                    yield poses
                seen = max(seen, last_seq)
        if not follow:
            return
        sys.stdout.flush()
        time.sleep(POLL_SECONDS)


def _start_table() -> Callable[[Records], None]:
    def line(record: dict[str, Any]) -> str:
        return TABLE_ROW.format_map(record) + ("\n" if record["clock"] == "synced" else "  clock not set\n")

    print(TABLE_HEADER)
    return lambda records: sys.stdout.writelines(map(line, records))


def _start_csv() -> Callable[[Records], None]:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(POSE_KEYS)
    return lambda records: writer.writerows(record.values() for record in records)


def _start_jsonl() -> Callable[[Records], None]:
    return lambda records: sys.stdout.writelines(f"{json.dumps(record)}\n" for record in records)


FORMATS = {"table": _start_table, "csv": _start_csv, "jsonl": _start_jsonl}
