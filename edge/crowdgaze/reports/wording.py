"""Figures, dates and warnings in the words and units that every format shares."""

import math

from crowdgaze.attention.compare import Difference
from crowdgaze.attention.passages import SLOWEST_RATE, SMALLEST_HEAD
from crowdgaze.attention.report import Report
from crowdgaze.attention.totals import HOUR, Totals

UNKNOWN = "-"
FLAG_WORDS = {
    "small_heads": "heads too small",
    "unsure": "directions unsure",
    "slow": "camera too slow",
}
FLAG_ADVICE = {
    "small_heads": (
        f"heads were too small to tell who looked (under {SMALLEST_HEAD} pixels)",
        "Passers are still counted. Move the camera closer, raise its resolution or narrow the zone.",
    ),
    "unsure": (
        "directions were too unsure to tell who looked",
        "Check the light and the focus, or adapt the model to this site.",
    ),
    "slow": (
        f"the camera ran too slowly to catch short looks (under {SLOWEST_RATE:g} frames a second)",
        "`crowdgaze doctor` measures the device's speed.",
    ),
}


def duration(seconds: float) -> str:
    if seconds < 600:
        return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 2 * HOUR else f"{seconds / HOUR:,.1f} h"


def figure_cells(totals: Totals, target: int) -> tuple[str, ...]:
    """Passers, watchers, conversion, attention and dwell. The whole frame has passers alone."""
    if totals.missing:
        return (UNKNOWN,) * 5
    sums = totals.sums(target)
    if target < 0:
        return (f"{sums.passers:,.0f}", *[UNKNOWN] * 4)
    share = f"{sums.watchers / sums.passers:.1%}" if sums.passers else UNKNOWN
    return (
        f"{sums.passers:,.0f}",
        f"{sums.watchers:,.0f}",
        share,
        duration(sums.attention),
        duration(sums.dwell),
    )


def remarks(totals: Totals, target: int) -> str:
    coverage = {
        "complete": "",
        "partial": f"watched for {duration(totals.watched)}",
        "missing": "missing: not watching",
        "expired": "missing: poses expired",
    }
    return ", ".join(
        filter(None, (coverage[totals.status], *(FLAG_WORDS[flag] for flag in totals.flags(target))))
    )


def change_cells(measure: str, change: Difference) -> tuple[str, ...]:
    """Before, after, the change, its range and the verdict."""
    scale, unit, step = (100, "%", " points") if measure == "conversion" else (1, "", "")
    before, after = (UNKNOWN if value is None else f"{value * scale:,.1f}{unit}" for value in change[:2])
    amount = UNKNOWN if change.change is None else f"{change.change * scale:+,.1f}{step}"
    if change.low is None or change.high is None:
        return before, after, amount, UNKNOWN, "too few to tell"
    return before, after, amount, f"{change.low * scale:+,.1f} to {change.high * scale:+,.1f}", change.verdict


def label(report: Report, totals: Totals, unit: str) -> str:
    start = report.local(totals.start)
    if totals.end - totals.start > 25 * HOUR:
        return f"{start:%Y-%m-%d} to {report.local(totals.end - 1):%Y-%m-%d}"
    return f"{start:%a %Y-%m-%d}" if unit == "day" else f"{start:%a %Y-%m-%d %H:%M}"


def dates(report: Report) -> str:
    if not report.hours:
        return "no dated poses"
    start, end = report.local(report.total.start), report.local(report.total.end)
    end_day = "" if start.date() == end.date() else f"{end:%a} {end.day} {end:%b %Y} "
    return f"{start:%a} {start.day} {start:%b %Y %H:%M} to {end_day}{end:%H:%M %Z}"


def notes(report: Report) -> list[str]:
    """What a reader must know about the period as a whole."""
    lines = []
    if report.total.missing:
        lines.append("No figures for this period: the camera was not watching, or its poses have expired.")
    else:
        for status, cause in (
            ("missing", "the camera was not watching"),
            ("expired", "their poses have expired"),
        ):
            if seconds := sum(hour.end - hour.start for hour in report.hours if hour.status == status):
                lines.append(f"Hours missing because {cause}: {math.ceil(seconds / HOUR):,}.")
    if report.undated.watched:
        where = "in the totals, but in no hour or day" if report.period.is_open else "left out"
        lines.append(
            f"The device's clock was not set for {duration(report.undated.watched)}. That time is {where}."
        )
    if report.baseline:
        lines += [f"In the earlier period: {note[0].lower()}{note[1:]}" for note in notes(report.baseline)]
    return lines


def warnings(report: Report, target: int) -> list[str]:
    """Why a target's looks may be wrong."""
    lines = []
    for flag, (fault, advice) in FLAG_ADVICE.items():
        hours = sum(flag in hour.flags(target) for hour in report.hours)
        if flag in report.total.flags(target):
            lines.append(f"{fault.capitalize()}. {advice}")
        elif hours:
            lines.append(f"In {hours:,} hour{'s' * (hours > 1)}, {fault}.")
        elif report.baseline and flag in report.baseline.total.flags(target):
            lines.append(f"In the earlier period, {fault}.")
    return lines
