"""`crowdgaze report`: who looked at what, and for how long."""

import argparse
from pathlib import Path

from crowdgaze.attention.report import build_report
from crowdgaze.commands import add_config_argument, add_log_argument, add_source_choice
from crowdgaze.config import load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.reader import LogReader
from crowdgaze.reports.output import (
    add_report_arguments,
    format_of,
    open_output,
    period_choice,
    write_reports,
)
from crowdgaze.reports.playlog import read_schedule
from crowdgaze.reports.rows import write_passers
from crowdgaze.system.outputs import check_outputs

BACKDROP_WIDTH = 960


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_argument(parser)
    add_config_argument(parser)
    add_source_choice(parser)
    parser.add_argument(
        "--by",
        type=str.lower,
        choices=("total", "day", "hour", "passer"),
        help="the rows of a table or CSV; passer is for CSV alone. JSON and HTML hold totals, days and hours",
    )
    add_report_arguments(parser)
    parser.add_argument(
        "--schedule",
        type=Path,
        metavar="FILE",
        help="give figures for each name in this CSV of name,start,end",
    )
    parser.add_argument(
        "--backdrop",
        type=Path,
        metavar="PICTURE",
        help="draw the page's map over this picture of the empty scene",
    )


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    site, log = config.site, args.log or config.log.path
    period, baseline = period_choice(args).periods(site.timezone)
    form = args.format or format_of(args.output) or ("csv" if args.by == "passer" else "table")
    if args.by == "passer" and (form != "csv" or baseline):
        raise CrowdgazeError("--by passer gives CSV for one period: use --format csv, and no comparison")
    if args.schedule and form == "csv" and (baseline or args.by not in (None, "total")):
        raise CrowdgazeError(
            "as CSV, --schedule gives a row for each name: leave out --by and any comparison"
        )
    if args.backdrop and form != "html":
        raise CrowdgazeError("--backdrop is for the page: add -o report.html")
    inputs = (log, config.path, args.schedule, args.backdrop)
    check_outputs(filter(None, [args.output]), inputs)
    schedule = args.schedule and read_schedule(args.schedule, site.timezone)
    backdrop = _as_jpeg(args.backdrop) if args.backdrop else b""
    with LogReader(log) as reader:
        reader.choose(args.source)
        if args.by == "passer":
            with open_output(args.output, inputs) as out:
                write_passers(reader, site, period, out)
            return 0
        report = build_report(reader, site, period, baseline, schedule=schedule)
    with open_output(args.output, inputs, private=bool(backdrop)) as out:
        write_reports([report], form, out, args.by, backdrop=backdrop)
    return 0


def _as_jpeg(path: Path) -> bytes:
    """Encoded afresh, which keeps the page small and leaves a photo's place and time behind."""
    # Imported here, to spare memory.
    import cv2

    from crowdgaze.pictures import read_picture

    picture = read_picture(path)
    scale = min(1, BACKDROP_WIDTH / max(picture.shape))
    size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
    return cv2.imencode(".jpg", cv2.resize(picture, size, interpolation=cv2.INTER_AREA))[1].tobytes()
