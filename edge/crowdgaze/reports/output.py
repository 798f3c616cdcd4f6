"""Writes reports as JSON or CSV, under their published names, and hands tables and pages to their modules."""

import argparse
import csv
import json
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from crowdgaze.attention.aim import runs_in, survey_scene
from crowdgaze.attention.occupancy import COLUMNS, ROWS
from crowdgaze.attention.passages import find_passages, raised_flags
from crowdgaze.attention.periods import Period, PeriodChoice
from crowdgaze.attention.report import WHOLE_FRAME, WHOLE_FRAME_NAME, Report
from crowdgaze.attention.totals import Totals
from crowdgaze.config.site import Site
from crowdgaze.poses import History
from crowdgaze.reports.table import write_table
from crowdgaze.reports.wording import notes, warnings
from crowdgaze.times import TIME_FORMS, format_time

FORMATS = ("table", "json", "csv", "html")
FIGURES = ("passers", "watchers", "attention_seconds", "dwell_seconds", "conversion", "looks")
ROW_COLUMNS = ("name", *FIGURES, "start", "end", "status", "watched_seconds", "flags")
CHANGE_COLUMNS = ("conversion_change", "conversion_change_low", "conversion_change_high")
PASSER_COLUMNS = (
    *("name", "run", "track", "entered", "zone_seconds"),
    *("watcher", "looks", "attention_seconds", "flags"),
)


def format_of(path: Path | None) -> str | None:
    """The format that an output file's name asks for, if any."""
    ending = path.suffix.lower()[1:] if path else ""
    return ending if ending in FORMATS else None


def open_output(path: Path | None) -> AbstractContextManager[TextIO]:
    return path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout)


def write_reports(reports: Sequence[Report], form: str, out: TextIO, by: str | None = None) -> None:
    """Several reports are set side by side. `by` (total, day or hour) picks a table's or a CSV's rows."""
    if form == "html":
        from crowdgaze.reports.page import write_html

        write_html(reports, out)
    elif form == "json":
        documents = [document(report) for report in reports]
        content = documents[0] if len(documents) == 1 else {"sites": documents}
        json.dump(content, out, indent=1, default=lambda rows: rows())
        out.write("\n")
    elif form == "csv":
        _write_csv(reports, by or "total", out)
    else:
        write_table(reports, by, out)


def spreadsheet_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text that begins like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _write_csv(reports: Sequence[Report], by: str, out: TextIO) -> None:
    compared = any(report.baseline for report in reports)
    columns = ("site",) * (len(reports) > 1) + ROW_COLUMNS + (("period", *CHANGE_COLUMNS) if compared else ())
    writer = csv.DictWriter(out, columns, extrasaction="ignore")
    writer.writeheader()
    for report in reports:
        for target, name in report.subjects():
            names = {"site": spreadsheet_text(report.site.name), "name": spreadsheet_text(name)}
            for label, part in (("before", report.baseline), ("after", report)):
                if part is None:
                    continue
                change = part.comparison(target).get("conversion") if by == "total" else None
                bounds = [None if value is None else round(value, 4) for value in (change or ())[2:]]
                shared = names | {"period": label} | dict(zip(CHANGE_COLUMNS, bounds, strict=False))
                for totals in part.totals_by(by):
                    values = row_values(part, totals, target)
                    writer.writerow(shared | values | {"flags": " ".join(values["flags"])})


def write_passers(history: History, site: Site, period: Period, out: TextIO) -> None:
    """CSV with a row for each passer of each target, or of the whole frame if there are no targets."""
    writer = csv.writer(out)
    writer.writerow(PASSER_COLUMNS)
    survey = survey_scene(history, site, period)
    names = [spreadsheet_text(target.name) for target in site.targets] or [WHOLE_FRAME_NAME]
    for run in runs_in(history, period):
        for target, passages in find_passages(history, run, period, site, survey):
            if target >= len(names):
                continue
            for row in zip(*(column.tolist() for column in passages), strict=True):
                track, entered, _, seconds, attention, looks, small, doubt, slow = row
                time = "" if math.isnan(entered) else format_time(round(entered * 1000), site.timezone)
                looked = (int(looks > 0), int(looks), round(attention, 2)) if site.targets else ("",) * 3
                flags = " ".join(raised_flags(small / seconds, doubt / seconds, slow / seconds))
                writer.writerow(
                    [names[target], spreadsheet_text(run.id), track, time, round(seconds, 2), *looked, flags]
                )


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


def figures(totals: Totals, target: int) -> dict[str, Any]:
    """Each is None where nothing is known. The whole frame has passers alone."""
    sums = totals.sums(target)
    values = (
        *(int(sums.passers), int(sums.watchers), round(sums.attention, 2), round(sums.dwell, 2)),
        *(round(sums.watchers / sums.passers, 4) if sums.passers else 0.0, int(sums.looks)),
    )
    names = FIGURES[:1] if target == WHOLE_FRAME else FIGURES
    return {name: None if totals.missing else value for name, value in zip(names, values, strict=False)}


def row_values(report: Report, totals: Totals, target: int) -> dict[str, Any]:
    start, end = (
        report.local(moment).isoformat(timespec="seconds") if report.hours else None
        for moment in (totals.start, totals.end)
    )
    return {
        **figures(totals, target),
        "start": start,
        "end": end,
        "status": totals.status,
        "watched_seconds": round(totals.watched, 1),
        "flags": totals.flags(target),
    }


def document(report: Report) -> dict[str, Any]:
    """A year's hours take much memory, so each row is a function that gives it: see `json.dump(default=)`."""

    def rows(periods: list[Totals], target: int) -> Callable[[], list[object]]:
        return lambda: [partial(row_values, report, totals, target) for totals in periods]

    def subject(target: int) -> dict[str, Any]:
        values = row_values(report, report.total, target) | {"warnings": warnings(report, target)}
        if report.baseline:
            values["baseline"] = row_values(report.baseline, report.baseline.total, target)
            values["comparison"] = {
                name: {
                    key: None if value is None else round(value, 4) for key, value in change._asdict().items()
                }
                | {"verdict": change.verdict}
                for name, change in report.comparison(target).items()
            }
        return values | {"by_day": rows(report.days, target), "by_hour": rows(report.hours, target)}

    site = report.site
    return {
        "site": site.name or None,
        "timezone": str(report.local(report.total.start).tzinfo),
        "notes": notes(report),
        "targets": [{"name": target.name} | subject(index) for index, target in enumerate(site.targets)],
        "people": figures(report.total, WHOLE_FRAME)["passers"],
        "whole_frame": subject(WHOLE_FRAME),
        "rose": report.occupancy.directions(),
        "map": {"columns": COLUMNS, "rows": ROWS, "cells": report.occupancy.cells()},
    }
