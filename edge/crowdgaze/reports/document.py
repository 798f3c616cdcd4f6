"""A report's figures under their published names, for JSON and CSV."""

from collections.abc import Iterator
from typing import Any

from crowdgaze.attention.compare import Difference, share
from crowdgaze.attention.findings import best_hours, entry_lift, showings
from crowdgaze.attention.occupancy import COLUMNS, ROWS
from crowdgaze.attention.report import Report
from crowdgaze.attention.subjects import WHOLE_FRAME
from crowdgaze.attention.totals import Sums, Totals
from crowdgaze.reports import wording


def figures(report: Report, subject: int, sums: Sums) -> dict[str, Any]:
    """Each is None where nothing is known."""
    kind = report.names[subject].kind
    values: dict[str, Any] = {"passers": round(sums.passers)}
    if kind == "door":
        values = {"in": round(sums.went_in), "out": round(sums.went_out)}
    elif kind == "target":
        looked, has_door = share(sums.watchers, sums.judged), report.door_of(subject)
        values |= {
            "watchers": round(sums.watchers),
            "attention_seconds": round(sums.attention, 2),
            "dwell_seconds": round(sums.dwell, 2),
            "conversion": round(sums.conversion, 4),
            "looks": round(sums.looks),
            "conversion_low": looked and round(looked.low, 4),
            "conversion_high": looked and round(looked.high, 4),
            "head_on": round(sums.head_on),
            "stopped": round(sums.stopped),
            "entered": round(sums.entered) if has_door else None,
            "watchers_entered": round(sums.watchers_entered) if has_door else None,
        }
    return dict.fromkeys(values) if sums.missing else values


def coverage(sums: Sums) -> dict[str, Any]:
    return {
        "status": sums.status,
        "watched_seconds": round(sums.watched, 1),
        "flags": sums.flags,
        "why_missing": sums.why_missing,
        "blind_seconds": round(sums.blind, 1),
    }


def row_values(report: Report, subject: int, totals: Totals) -> dict[str, Any]:
    start, end = (
        report.local(moment).isoformat(timespec="seconds") if totals.end else None
        for moment in (totals.start, totals.end)
    )
    sums = totals.sums(subject)
    return figures(report, subject, sums) | {"start": start, "end": end} | coverage(sums)


def schedule_rows(report: Report) -> list[dict[str, Any]]:
    """For each target and door, the names from best to worst."""
    return [
        {"name": name, "target": target} | figures(report, subject, sums) | coverage(sums)
        for subject, target in (*report.subjects(), *report.of_kind("door"))
        for name, sums in showings(report, subject)
    ]


def change_values(change: Difference) -> dict[str, Any]:
    numbers = zip(change._fields[:5], change[:5], strict=True)
    values = {key: None if value is None else round(value, 4) for key, value in numbers}
    return values | {"verdict": change.verdict, "reason": change.reason and wording.REASONS[change.reason]}


def document(report: Report) -> dict[str, Any]:
    def rows(periods: list[Totals], subject: int) -> Iterator[dict[str, Any]]:
        return (row_values(report, subject, totals) for totals in periods)

    def described(subject: int) -> dict[str, Any]:
        values = row_values(report, subject, report.total) | {"warnings": wording.warnings(report, subject)}
        if door := report.door_of(subject):
            others, watchers, *rest = change_values(entry_lift(report.total.sums(subject))).items()
            values |= {"door": door, "entering": {"others": others[1], "watchers": watchers[1], **dict(rest)}}
        if report.baseline:
            values["baseline"] = row_values(report.baseline, subject, report.baseline.total)
            values["comparison"] = {
                name: change_values(change) for name, change in report.comparison(subject).items()
            }
        values["best_hours"] = [
            {"hour": hour} | figures(report, subject, sums) | coverage(sums)
            for hour, sums in best_hours(report, subject)
        ]
        return values | {"by_day": rows(report.days, subject), "by_hour": rows(report.hours, subject)}

    whole = report.total.sums(WHOLE_FRAME)
    return {
        "site": report.site.name or None,
        "timezone": str(report.local(report.total.start).tzinfo),
        "trust": wording.trust(report)._asdict(),
        "notes": wording.notes(report),
        "targets": [{"name": name} | described(index) for index, name in report.of_kind("target")],
        "doors": [{"name": name} | described(index) for index, name in report.of_kind("door")],
        **({"schedule": schedule_rows(report)} if report.airtime else {}),
        "people": figures(report, WHOLE_FRAME, whole)["passers"],
        "staff": round(whole.staff),
        "whole_frame": described(WHOLE_FRAME),
        "views": [view._asdict() for view in report.views.values()],
        "rose": report.occupancy.directions(),
        "map": {"columns": COLUMNS, "rows": ROWS, "cells": report.occupancy.cells()},
    }
