"""Builds the attention report of one site from its history of poses."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import cached_property
from itertools import pairwise

import msgspec
import numpy as np

from crowdgaze.attention.clock import hour_starts, midnight, on_the_wall
from crowdgaze.attention.compare import (
    MEASURED,
    MEASURES,
    WEEK_HOURS,
    Difference,
    Hours,
    by_slot,
    change_in,
    like_for_like,
)
from crowdgaze.attention.occupancy import Occupancy
from crowdgaze.attention.periods import ALL_TIME, DAY, HOUR, QUARTER, Period
from crowdgaze.attention.schedule import Airtime, Schedule
from crowdgaze.attention.subjects import WHOLE_FRAME, WHOLE_FRAME_NAME, Subject, eras, subjects_of, versions
from crowdgaze.attention.survey import Surveys
from crowdgaze.attention.tally import UNDATED, Conditions, Tally, tally
from crowdgaze.attention.totals import COLUMN, Sums, Totals
from crowdgaze.attention.watching import seconds_within
from crowdgaze.config.site import Site
from crowdgaze.poses import History

# A longer silence, such as between two old videos, is one missing row and not thousands.
LONGEST_LISTED_GAP = 35 * DAY

Absences = Sequence[tuple[Period, str]]


class Report:
    """Subjects are known by their index in `names`. The last is the whole frame."""

    def __init__(self, site: Site, period: Period, tallied: Tally, absences: Absences = ()) -> None:
        self.site, self.period, self.names = site, period, tallied.subjects
        self.views, self.occupancy = tallied.views, tallied.occupancy or Occupancy()
        self.baseline: Report | None = None
        self.airtime: Airtime | None = None
        self._absences, self._conditions = absences, tallied.conditions
        self._comparisons: dict[int, dict[str, Difference]] = {}

        undated = int(UNDATED in tallied.starts[:1])
        starts = tallied.starts[undated:]
        # Time that has not come yet is not missing.
        self._now = max(time.time(), tallied.extent.until) if math.isfinite(period.until) else math.inf
        self._extent = Period(
            period.since if math.isfinite(period.since) else tallied.extent.since,
            min(period.until, self._now) if math.isfinite(period.until) else tallied.extent.until,
        )
        edges = _hour_edges(starts, self._extent, site.timezone)
        self._hour_starts = edges[:-1]
        self._edges = np.clip(edges, *self.period)
        self._table = np.zeros((len(self._hour_starts), *tallied.table.shape[1:]))
        self._table[np.searchsorted(self._hour_starts, starts)] = tallied.table[undated:]
        # Rounded, so that the order in which tallies were added leaves no trace.
        self._table.round(6, out=self._table)
        self.occupancy.seconds = self.occupancy.seconds.round(5)
        self._add_due(self._table, self._edges)

        self.undated = Totals(0, 0, tallied.table[:undated].sum(axis=0))
        start, end = self._edges[[0, -1]].tolist() if len(self._table) else (0, 0)
        self.total = Totals(start, end, self._table.sum(axis=0) + self.undated.table * period.is_open)

    @cached_property
    def hours(self) -> list[Totals]:
        """Every hour from the period's start to its end; an open end stops where the record does."""
        return [
            Totals(*ends, rows)
            for ends, rows in zip(pairwise(self._edges.tolist()), self._table, strict=True)
        ]

    @cached_property
    def days(self) -> list[Totals]:
        if not len(self._table):
            return []
        zone, day = self.site.timezone, on_the_wall(self._hour_starts, self.site.timezone) // DAY
        firsts = np.flatnonzero(np.diff(day, prepend=-math.inf))
        edges = [
            midnight(self._edges[0], zone),
            *self._edges[firsts[1:]],
            midnight(self._edges[-1] - 1e-3, zone, 1),
        ]
        table, edges = np.add.reduceat(self._table, firsts), np.clip(edges, *self.period).tolist()
        self._add_due(table, np.array(edges))
        return [Totals(*ends, rows) for ends, rows in zip(pairwise(edges), table, strict=True)]

    @cached_property
    def covered(self) -> Sums:
        """The whole frame's. At an open end, no time is due beyond the record's first or last moment."""
        table = self._table.copy()
        self._add_due(table, np.clip(self._edges, *self._extent))
        return Sums(*table[:, WHOLE_FRAME].sum(axis=0).tolist())

    def subjects(self) -> list[tuple[int, str]]:
        """Each target's index and name, or the whole frame's if there are none."""
        return self.of_kind("target") or [(WHOLE_FRAME, WHOLE_FRAME_NAME)]

    def of_kind(self, kind: str) -> list[tuple[int, str]]:
        return [(index, subject.name) for index, subject in enumerate(self.names) if subject.kind == kind]

    def door_of(self, subject: int) -> str | None:
        return self._doors.get(self.names[subject])

    def totals_by(self, by: str) -> list[Totals]:
        return [self.total] if by == "total" else self.days if by == "day" else self.hours

    def hours_of_day(self, subject: int) -> list[Sums]:
        """The 24 hours of the clock, each added up over all the days."""
        hour = self._slots % 24
        return [Sums(*self._table[hour == number, subject].sum(axis=0).tolist()) for number in range(24)]

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, self.site.timezone).astimezone(self.site.timezone)

    def changes(self) -> list[str]:
        """Which of `view` and `model` did not stay the same."""
        return _changed(list(self._conditions))

    def comparison(self, subject: int) -> dict[str, Difference]:
        if self.baseline and subject not in self._comparisons:
            self._comparisons[subject] = self._compared(self.baseline, subject)
        return self._comparisons.get(subject, {})

    @cached_property
    def _doors(self) -> dict[Subject, str]:
        targets = (target for _, setup in eras(self.site, self.period) for target in setup.targets)
        return {Subject("target", target.name): target.door for target in targets if target.door}

    @cached_property
    def _slots(self) -> np.ndarray:
        return (on_the_wall(self._hour_starts, self.site.timezone) // HOUR % WEEK_HOURS).astype(int)

    def _compared(self, baseline: "Report", subject: int) -> dict[str, Difference]:
        reports, kind = (baseline, self), self.names[subject].kind
        hours = [Hours(report._slots, report._table[:, subject]) for report in reports]
        weights = like_for_like(*hours)
        matched = bool(weights[0].any())
        if not matched:
            weights = (hours[0].table[:, COLUMN["watched"]] > 0, hours[1].table[:, COLUMN["watched"]] > 0)
        sides = [by_slot(*side) for side in zip(hours, weights, strict=True)]
        sums = [Sums(*side.sum(axis=0).tolist()) for side in sides]

        conditions, shapes = [], set()
        for report, weight in zip(reports, weights, strict=True):
            used = set(report._hour_starts[weight > 0].tolist())
            conditions += [key for key, starts in report._conditions.items() if not used.isdisjoint(starts)]
            shapes |= set(report._shapes(subject, weight > 0))
        reasons = [*_changed(conditions), *[kind if kind != "frame" else "setup"] * (len(shapes) > 1)]
        if any(
            report.total.sums(subject).why_missing == "not in force" for report in reports if report.hours
        ):
            reasons.append("not_in_force")
        reasons += ["overlap"] * any(side.clashes for side in sums)
        faults = [fault for side in sums for fault in side.faults]
        unmatched = ["unmatched"] * (not matched and all(side.watched for side in sums))

        results = {}
        for key in MEASURED[kind]:
            change, measure = change_in(MEASURES[key], *sides), MEASURES[key]
            if measure.of_looks:
                before, after = (
                    None if side.faults else value for side, value in zip(sums, change[:2], strict=True)
                )
                change = Difference(before, after) if faults else change
            why = [*reasons, *faults * measure.of_looks, *unmatched]
            results[key] = Difference(change.before, change.after, reason=why[0]) if why else change
        return results

    def _shapes(self, subject: int, hours: np.ndarray) -> Iterator[object]:
        """What was drawn and bears on the subject's figures, in each form that it had in those hours."""
        start, end = self._edges[:-1][hours], self._edges[1:][hours]
        for part, setup in eras(self.site, self.period):
            for name, shape, held in versions(setup, self.site):
                since, until = part.within(held)
                if name == self.names[subject] and (np.minimum(end, until) > np.maximum(start, since)).any():
                    drawn = msgspec.structs.asdict(shape) if shape else {}
                    kept = (value for key, value in drawn.items() if key not in ("since", "until", "door"))
                    lens = (setup.view.field_of_view, setup.view.tilt) if name.kind == "target" else None
                    yield (*kept, lens, setup.masks, setup.staff)

    def _add_due(self, table: np.ndarray, edges: np.ndarray) -> None:
        start, end, zone = edges[:-1], np.minimum(edges[1:], self._now), self.site.timezone
        table[..., [COLUMN[name] for name in ("due", "closed", "pending", "erased")]] = 0
        for part, setup in eras(self.site, self.period):
            for subject, _, held in versions(setup, self.site):
                rows, held = table[:, self.names.index(subject)], part.within(held)
                rows[:, COLUMN["closed"]] += seconds_within(start, end, held, (), zone)
                for within, name in ((ALL_TIME, "due"), *self._absences):
                    rows[:, COLUMN[name]] += seconds_within(
                        start, end, held.within(within), setup.opening_hours, zone
                    )
        table[..., COLUMN["not_in_force"]] = (
            np.maximum(end - start, 0)[:, None] - table[..., COLUMN["closed"]]
        )
        table[..., COLUMN["closed"]] -= table[..., COLUMN["due"]]
        left = table[..., COLUMN["due"]] - sum(
            table[..., COLUMN[name]] for name in ("watched", "blind", "expired")
        )
        for name in ("erased", "pending"):
            table[..., COLUMN[name]] = np.clip(left, 0, table[..., COLUMN[name]])
            left -= table[..., COLUMN[name]]


def build_report(
    history: History,
    site: Site,
    period: Period = ALL_TIME,
    baseline: Period | None = None,
    *,
    schedule: Schedule | None = None,
    tallied: Callable[[Period], Tally] | None = None,
    absences: Absences = (),
) -> Report:
    """With a `baseline`, the report also compares `period` against it.

    `tallied` gives stored tallies in place of the history's. `absences` says why some time that was not
    watched is missing: `pending` or `erased`.
    """
    periods = [period, *filter(None, [baseline])]
    subjects = subjects_of(
        site, Period(min(part.since for part in periods), max(part.until for part in periods))
    )
    surveys = Surveys(history, site)
    airtime = Airtime(schedule, subjects_of(site, period)) if schedule else None

    def report_on(part: Period, airtime: Airtime | None) -> Report:
        found = tallied(part) if tallied else tally(history, site, part, surveys, airtime)
        return Report(
            site, part, found if found.subjects == subjects else Tally.join([found], subjects), absences
        )

    report = report_on(period, airtime)
    report.airtime, report.baseline = airtime, baseline and report_on(baseline, None)
    return report


def _changed(conditions: list[Conditions]) -> list[str]:
    sizes, views, models = ({key[index] for key in conditions} - {""} for index in range(3))
    return ["view"] * (len(sizes) > 1 or len(views) > 1) + ["model"] * (len(models) > 1)


def _hour_edges(held: np.ndarray, extent: Period, zone: tzinfo | None) -> np.ndarray:
    """The starts of the local hours that cover the extent and those `held`, and the last one's end."""
    ends = [] if extent.is_empty else [extent.since, extent.until - 1e-3]
    marks = np.unique(np.concatenate([held, ends]))
    if not len(marks):
        return marks
    gaps = np.flatnonzero(np.diff(marks) > LONGEST_LISTED_GAP)
    firsts = [marks[0], *(midnight(moment, zone) for moment in marks[gaps + 1])]
    lasts = [*(midnight(moment, zone, 1) for moment in marks[gaps]), marks[-1] + HOUR]
    quarters = [
        np.arange(first // QUARTER, last // QUARTER + 1) for first, last in zip(firsts, lasts, strict=True)
    ]
    edges = np.unique(hour_starts(np.concatenate(quarters) * QUARTER, zone))
    return edges[: np.searchsorted(edges, marks[-1], "right") + 1]
