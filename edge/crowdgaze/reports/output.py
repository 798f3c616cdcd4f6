"""Chooses a report's format, and holds the flags that the device's and the collector's commands share."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from crowdgaze.attention.periods import PeriodChoice
from crowdgaze.attention.report import Report
from crowdgaze.reports.document import document
from crowdgaze.reports.rows import write_csv
from crowdgaze.reports.table import write_table
from crowdgaze.system.outputs import replacing
from crowdgaze.times import TIME_FORMS

FORMATS = ("table", "json", "csv", "html")


def format_of(path: Path | None) -> str | None:
    """The format that an output file's name asks for, if any."""
    ending = path.suffix.lower()[1:] if path else ""
    return ending if ending in FORMATS else None


@contextmanager
def open_output(
    path: Path | None, inputs: Iterable[Path | None] = (), *, private: bool = False
) -> Iterator[TextIO]:
    """With no path, standard output. See `replacing`."""
    if path is None:
        yield sys.stdout
        return
    with (
        replacing(path, inputs, private=private) as draft,
        draft.open("w", encoding="utf-8", newline="") as out,
    ):
        yield out


def write_reports(
    reports: Sequence[Report],
    form: str,
    out: TextIO,
    by: str | None = None,
    nav: str = "",
    backdrop: bytes = b"",
) -> None:
    """Several reports are set side by side. `by` (total, day or hour) picks a table's or a CSV's rows.

    A page begins with `nav`, if that is Markup, and draws its map over `backdrop`, a JPEG.
    """
    if form == "html":
        from crowdgaze.reports.page import write_html  # here, to spare the memory of jinja2

        write_html(reports, out, nav, backdrop)
    elif form == "json":
        documents = [document(report) for report in reports]
        content = documents[0] if len(documents) == 1 else {"sites": documents}
        out.writelines(_json(content))
        out.write("\n")
    elif form == "csv":
        write_csv(reports, by or "total", out)
    else:
        write_table(reports, by, out)


def _json(value: object, indent: str = "") -> Iterator[str]:
    """An iterator's items get a line each, and are never all held: a year has many hours."""
    if not value or not isinstance(value, dict | list | Iterator):
        yield json.dumps(value)
        return
    is_dict, inner = isinstance(value, dict), f"{indent} "
    yield "{" if is_dict else "["
    for number, item in enumerate(value):
        yield f"{',' * bool(number)}\n{inner}"
        if isinstance(value, dict):
            yield f"{json.dumps(item)}: "
            yield from _json(value[item], inner)
        else:
            yield from _json(item, inner) if isinstance(value, list) else [json.dumps(item)]
    yield f"\n{indent}{'}' if is_dict else ']'}"


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that the device's and the collector's `report` commands share."""
    parser.add_argument(
        "--format", type=str.lower, choices=FORMATS, help="default: as OUT's name ends, else table"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="default: standard output")
    parser.add_argument("--since", metavar="T", help=f"leave out earlier poses: {TIME_FORMS}")
    parser.add_argument("--until", metavar="T", help="leave out poses from this time on")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--split", metavar="T", help="compare the time after T with the time before it")
    group.add_argument(
        "--compare", nargs=2, metavar=("SINCE", "UNTIL"), help="compare the period with this earlier one"
    )
    group.add_argument(
        "--week-on-week",
        action="store_true",
        help="compare the 7 days before --until (default: today) with the 7 before them",
    )


def period_choice(args: argparse.Namespace) -> PeriodChoice:
    return PeriodChoice(args.since, args.until, args.split, args.compare, args.week_on_week)
