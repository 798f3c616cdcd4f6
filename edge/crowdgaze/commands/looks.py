"""`crowdgaze looks`: a row for each look, from the log or as they happen."""

import argparse
import json
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from crowdgaze.attention.periods import PeriodChoice
from crowdgaze.commands import add_config_argument, add_log_argument, add_period_arguments, add_source_choice
from crowdgaze.config import load_config
from crowdgaze.errors import CrowdgazeError, SourceError
from crowdgaze.log.reader import LogReader
from crowdgaze.reports.output import open_output
from crowdgaze.reports.rows import LOOK_COLUMNS, look_rows, write_rows
from crowdgaze.service.control import PoseUpdate, follow_poses
from crowdgaze.service.look_events import look_events

POLL_SECONDS = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_argument(parser)
    add_config_argument(parser)
    add_source_choice(parser)
    parser.add_argument("--format", type=str.lower, choices=("csv", "jsonl", "json"), default="csv")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="default: standard output")
    add_period_arguments(parser)
    parser.add_argument(
        "-f",
        "--follow",
        action="store_true",
        help="from now on, print a row as each look begins, and one as it ends",
    )


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    site, log = config.site, args.log or config.log.path
    if not site.targets:
        raise CrowdgazeError("there is nothing to look at: give --config with a target, as `preview` draws")
    if args.follow:
        if args.since or args.until or args.output or args.source:
            raise CrowdgazeError(
                "--follow prints looks from now on: leave out --since, --until, --source and -o"
            )
        if not log.absolute().parent.is_dir():
            raise CrowdgazeError(f"there is no log at {log}")
        rows = _flushed(look_events(_updates(log), site, log))
        _write(
            rows, (*LOOK_COLUMNS, "event", "watching"), "csv" if args.format == "csv" else "jsonl", sys.stdout
        )
        return 0
    period, _ = PeriodChoice(args.since, args.until).periods(site.timezone)
    with LogReader(log) as reader, open_output(args.output, (log, config.path)) as out:
        reader.choose(args.source)
        _write(look_rows(reader, site, period), LOOK_COLUMNS, args.format, out)
    return 0


def _write(rows: Iterable[dict[str, Any]], columns: tuple[str, ...], form: str, out: TextIO) -> None:
    if form == "csv":
        write_rows(rows, columns, out)
    elif form == "json":
        out.write("[")
        out.writelines(f"{',' * bool(number)}\n{json.dumps(row)}" for number, row in enumerate(rows))
        out.write("\n]\n")
    else:
        out.writelines(f"{json.dumps(row)}\n" for row in rows)


def _flushed(rows: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    sys.stdout.flush()
    for row in rows:
        yield row
        sys.stdout.flush()


def _updates(log: Path) -> Iterator[PoseUpdate | None]:
    """From the service, which is a second ahead of its log. While none runs, from the log."""
    seen = None if log.exists() else 0
    while True:
        with suppress(SourceError):  # it has stopped, and may start again
            for update in follow_poses(log):
                seen = None
                yield update
        updates: list[PoseUpdate | None] = []
        if log.exists():
            # Between polls the log is closed, which lets its writer leave WAL mode or set it aside.
            with LogReader(log) as reader:
                last_seq = reader.last_seq()
                if seen is not None and last_seq > seen:
                    batches = list(reader.poses(after_seq=seen, batch=50))
                    updates = [PoseUpdate(poses, int(poses.elapsed_ms[-1])) for poses in batches]
                    last_seq = max([last_seq, *(int(poses.seq[-1]) for poses in batches)])
                seen = last_seq
        yield from updates or [None]
        time.sleep(POLL_SECONDS)
