"""A report as plain values under their published names, for JSON and CSV."""

from collections.abc import Callable
from functools import partial
from typing import Any

from crowdgaze.attention.occupancy import COLUMNS, ROWS
from crowdgaze.attention.report import WHOLE_FRAME, Report
from crowdgaze.attention.totals import Totals
from crowdgaze.reports.wording import notes, warnings

FIGURES = ("passers", "watchers", "attention_seconds", "dwell_seconds", "conversion", "looks")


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
