"""crowdgaze log"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crowdgaze.commands import add_config_argument
from crowdgaze.config import load_config
from crowdgaze.log.reader import LogReader
from crowdgaze.poses import Poses
from crowdgaze.reports.poses import POSE_FORMATS, write_poses
from crowdgaze.times import TIME_FORMS, parse_range

POLL_SECONDS = 0.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="default: the config's, or poses.db"
    )
    add_config_argument(parser)
    parser.add_argument("--format", type=str.lower, choices=POSE_FORMATS, default="table")
    parser.add_argument("--since", metavar="T", help=f"from this time on: {TIME_FORMS}")
    parser.add_argument("--until", metavar="T", help="before this time")
    parser.add_argument(
        "--track", type=int, nargs="+", action="extend", metavar="N", help="only these tracks"
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on to print poses as they are logged")


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    since, until = parse_range(args.since, args.until, config.timezone)
    path = args.file or config.log.path
    LogReader(path).close()  # fail before the header is printed
    batches = _batches(path, since, until, args.follow)
    if args.track:
        batches = (poses[np.isin(poses.track, args.track)] for poses in batches)
    write_poses(batches, args.format, config.timezone, sys.stdout)
    return 0


def _batches(path: Path, since: int | None, until: int | None, follow: bool) -> Iterator[Poses]:
    seen, inode = 0, None
    while True:
        # Between polls the log is closed, which lets the service leave WAL mode or set it aside.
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
