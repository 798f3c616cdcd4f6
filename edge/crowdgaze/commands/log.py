"""`crowdgaze log`: prints the poses in a log."""

import argparse
import logging
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crowdgaze.commands import add_config_argument, add_log_argument, add_period_arguments, add_source_choice
from crowdgaze.config import load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.reader import LogReader
from crowdgaze.poses import Poses
from crowdgaze.reports.poses import POSE_FORMATS, write_poses
from crowdgaze.times import parse_range

POLL_SECONDS = 0.25

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_argument(parser)
    add_config_argument(parser)
    parser.add_argument("--format", type=str.lower, choices=POSE_FORMATS, default="table")
    add_period_arguments(parser)
    parser.add_argument(
        "--track", type=int, nargs="+", action="extend", metavar="N", help="only these tracks"
    )
    add_source_choice(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="go on to print poses as they are logged")


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    since, until = parse_range(args.since, args.until, config.timezone)
    path = args.log or config.log.path
    with LogReader(path) as log:  # also fails before the header is printed
        log.choose(args.source)
        if args.format == "mot":
            _check_for_mot(log, since, until)
    batches = _batches(path, since, until, args.source, args.follow)
    if args.track:
        batches = (poses[np.isin(poses.track, args.track)] for poses in batches)
    write_poses(batches, args.format, config.timezone, sys.stdout)
    return 0


def _check_for_mot(log: LogReader, since: int | None, until: int | None) -> None:
    runs = {span.run for span in log.spans(since, until) if span.poses and not span.expired}
    if len(runs) > 1:
        raise CrowdgazeError(
            f"a MOT file holds one video, and {log.path} has {len(runs)} runs: choose one with --source, or "
            "--since and --until"
        )
    if any(not log.run(run).every_frame for run in runs):
        logger.warning("Only five poses a second were logged. To score tracks, use `run --every-frame`.")


def _batches(
    path: Path, since: int | None, until: int | None, sources: list[str] | None, follow: bool
) -> Iterator[Poses]:
    seen, inode = 0, None
    while True:
        # Between polls the log is closed, which lets the service leave WAL mode or set it aside.
        if path.exists():
            with LogReader(path) as log:
                log.choose(sources)
                last_seq, now = log.last_seq(), path.stat().st_ino
                if now != inode or last_seq < seen:
                    seen, inode = 0, now
                for poses in log.poses(since, until, after_seq=seen):
                    seen = int(poses.seq[-1])
                    yield poses
                seen = max(seen, last_seq)
        if not follow:
            return
        yield Poses.empty()
        time.sleep(POLL_SECONDS)
