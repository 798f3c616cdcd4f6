"""`crowdgaze report`: who looked at what, and for how long."""

import argparse
from pathlib import Path

from crowdgaze.attention.formats import FORMATS, format_of, open_output, write_passers, write_reports
from crowdgaze.attention.logged import log_record
from crowdgaze.attention.periods import add_period_arguments, chosen_periods
from crowdgaze.attention.report import build_report
from crowdgaze.attention.site import read_site
from crowdgaze.config import add_config_argument, load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.database import sidecar
from crowdgaze.log.reader import LogReader


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log", nargs="?", type=Path, metavar="LOG", help="the pose log (default: the config's)"
    )
    add_config_argument(parser)
    parser.add_argument(
        "--format", type=str.lower, choices=FORMATS, help="default: as OUT's name ends, else table"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="default: standard output")
    parser.add_argument(
        "--by",
        type=str.lower,
        choices=("total", "day", "hour", "passer"),
        help="the rows of a table or CSV; passer is for CSV alone. JSON and HTML hold totals, days and hours",
    )
    add_period_arguments(parser)


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    site = read_site(config.root, config.timezone)
    period, baseline = chosen_periods(args, site.timezone)
    form = args.format or format_of(args.output) or ("csv" if args.by == "passer" else "table")
    if args.by == "passer" and (form != "csv" or baseline):
        raise CrowdgazeError("--by passer gives CSV for one period: use --format csv, and no comparison")
    log = args.log or config.log.path
    with LogReader(log) as reader:
        _refuse_to_overwrite(args.output, log, config.path)
        record = log_record(reader)
        if args.by == "passer":
            with open_output(args.output) as out:
                write_passers(record, site, period, out)
            return 0
        report = build_report(record, site, period, baseline)
    with open_output(args.output) as out:
        write_reports([report], form, out, args.by)
    return 0


def _refuse_to_overwrite(output: Path | None, *inputs: Path | None) -> None:
    if output and output.is_file():
        for path in filter(None, inputs):
            if output.samefile(path) or output.resolve() in (sidecar(path, "wal"), sidecar(path, "shm")):
                raise CrowdgazeError(f"-o {output} would overwrite {path}, which the report reads")
