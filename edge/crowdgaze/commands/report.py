"""`crowdgaze report`: who looked at what, and for how long."""

import argparse
from pathlib import Path

from crowdgaze.attention.report import build_report
from crowdgaze.commands import add_config_argument
from crowdgaze.config import load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.database import sidecar
from crowdgaze.log.reader import LogReader
from crowdgaze.reports.output import (
    add_report_arguments,
    format_of,
    open_output,
    period_choice,
    write_passers,
    write_reports,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log", nargs="?", type=Path, metavar="LOG", help="the pose log (default: the config's)"
    )
    add_config_argument(parser)
    parser.add_argument(
        "--by",
        type=str.lower,
        choices=("total", "day", "hour", "passer"),
        help="the rows of a table or CSV; passer is for CSV alone. JSON and HTML hold totals, days and hours",
    )
    add_report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    site = config.site
    period, baseline = period_choice(args).periods(site.timezone)
    form = args.format or format_of(args.output) or ("csv" if args.by == "passer" else "table")
    if args.by == "passer" and (form != "csv" or baseline):
        raise CrowdgazeError("--by passer gives CSV for one period: use --format csv, and no comparison")
    log = args.log or config.log.path
    with LogReader(log) as reader:
        _refuse_to_overwrite(args.output, log, config.path)
        if args.by == "passer":
            with open_output(args.output) as out:
                write_passers(reader, site, period, out)
            return 0
        report = build_report(reader, site, period, baseline)
    with open_output(args.output) as out:
        write_reports([report], form, out, args.by)
    return 0


def _refuse_to_overwrite(output: Path | None, *inputs: Path | None) -> None:
    if output and output.is_file():
        for path in filter(None, inputs):
            if output.samefile(path) or output.resolve() in (sidecar(path, "wal"), sidecar(path, "shm")):
                raise CrowdgazeError(f"-o {output} would overwrite {path}, which the report reads")
