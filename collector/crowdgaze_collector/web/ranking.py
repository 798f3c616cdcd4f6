"""Sites in order, each with its trend, its dates and its caveats."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from crowdgaze.attention.periods import QUARTER, Period, PeriodChoice
from crowdgaze.attention.report import Report
from crowdgaze.attention.subjects import WHOLE_FRAME
from crowdgaze.attention.totals import ABSENCES
from crowdgaze.attention.trust import MOST_LOST
from crowdgaze.reports import wording
from crowdgaze_collector.devices import Device, state_of
from crowdgaze_collector.sites import SiteRecord, each_report
from crowdgaze_collector.web.dates import Gap, days_of, days_with_data
from crowdgaze_collector.web.questions import DAY, Question

ORDERS = ("share", "passers", "change", "name")
TREND_WIDTH, TREND_HEIGHT = 128, 32
FEW_PEOPLE = 30  # a share of fewer can be out by 17 points or more
LAG_SECONDS = 120  # what a working device may not have sent yet


class Entry(NamedTuple):
    device: str
    site: str
    target: str
    state: str
    summary: wording.Summary
    days: tuple[date, date] | None  # the first and last that it has figures for
    against: tuple[date, date] | None
    trend: str  # an SVG path
    gap: Gap | None
    keys: dict[str, float | None]  # to sort by


def rank(
    records: Sequence[SiteRecord], question: Question, order: str, devices: dict[str, Device]
) -> list[Entry]:
    """An entry for each target. Those with no figure to sort by come last."""
    entries = []
    for record, report in each_report(records, _with_baseline(question), with_map=False):
        entries += _entries(record, report, question, state_of(devices[record.device]))
    entries.sort(key=lambda entry: entry.site.casefold())
    return sorted(entries, key=lambda entry: math.inf if (key := entry.keys.get(order)) is None else -key)


def _entries(record: SiteRecord, report: Report, question: Question, state: str) -> list[Entry]:
    entries = []
    gap = days_with_data(record, question) if report.total.sums(WHOLE_FRAME).missing else None
    subjects = report.subjects()
    in_force = [pair for pair in subjects if report.total.sums(pair[0]).in_force]
    for target, name in in_force or subjects[:1]:
        summary = wording.summary(report, target)._replace(caveats=_caveats(report, target))
        dates = _days_watched(record, report, target), _days_watched(record, report.baseline, target)
        if report.baseline and not dates[1] and not summary.reason:
            summary = summary._replace(verdict="no verdict", reason="nothing earlier to compare with")
        change = report.comparison(target).get("conversion")
        keys = {
            "share": summary.value,
            "passers": None if gap else report.total.sums(target).passers,
            "change": change.change if change else None,
        }
        names = (record.device, record.name, name, state)
        entries.append(Entry(*names, summary, *dates, _trend(report, target), gap, keys))
    return entries


def _with_baseline(question: Question) -> PeriodChoice:
    """With no comparison chosen, the same weekdays before."""
    choice, first, last = question.periods(), question.day("from"), question.day("to")
    if choice.split or choice.compare or choice.week_on_week or not (first and last):
        return choice
    back = math.ceil(((last - first).days + 1) / 7) * 7 * DAY
    if back.days > (first - date(1901, 1, 1)).days:
        return choice
    return replace(choice, compare=(str(first - back), str(last + DAY - back)))


def _caveats(report: Report, target: int) -> list[str]:
    sums = report.total.sums(target)
    least = max(min(QUARTER, MOST_LOST * sums.due), 1)
    lost = sums.lost
    if lost[ABSENCES["pending"]] < LAG_SECONDS:
        del lost[ABSENCES["pending"]]
    return [
        *(wording.FLAG_WORDS[flag] for flag in sums.flags),
        *["too few people for a firm rank"] * (target != WHOLE_FRAME and 0 < sums.judged < FEW_PEOPLE),
        *(f"the {kind} changed" for kind in report.changes()),
        *(f"{why}: {wording.duration(seconds)}" for why, seconds in lost.items() if seconds >= least),
    ]


def _days_watched(record: SiteRecord, report: Report | None, target: int) -> tuple[date, date] | None:
    days = [day for day in report.days if not day.sums(target).missing] if report else []
    return days_of(record, Period(days[0].start, days[-1].end)) if days else None


def _trend(report: Report, target: int) -> str:
    """The share who looked, or passers an hour if there is no target. A day with no figure is a break."""
    values = []
    for totals in report.days if len(report.days) > 2 else report.hours:
        sums = totals.sums(target)
        if target == WHOLE_FRAME:
            values.append(sums.passers / sums.watched if sums.watched else None)
        else:
            values.append(sums.conversion if sums.judged and not sums.faults else None)
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return ""
    top, steps = max(known) or 1, []
    for index, (before, value) in enumerate(pairwise([None, *values])):
        if value is not None:
            point = f"{index * TREND_WIDTH / (len(values) - 1):.1f} {TREND_HEIGHT * (1 - value / top):.1f}"
            steps.append(f"M{point}h0" if before is None else f"L{point}")
    return "".join(steps)
