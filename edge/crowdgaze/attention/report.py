"""Builds the attention report of one site from its history of poses."""

from dataclasses import dataclass, replace
from datetime import datetime

from crowdgaze.attention.aim import Survey, runs_in, survey_scene
from crowdgaze.attention.compare import MEASURES, Difference, difference, estimate
from crowdgaze.attention.occupancy import Occupancy
from crowdgaze.attention.passages import find_passages
from crowdgaze.attention.periods import ALL_TIME, Period
from crowdgaze.attention.totals import Tally, Totals
from crowdgaze.config.site import Site
from crowdgaze.poses import History

# As a target's index: everyone in the picture.
WHOLE_FRAME = -1
WHOLE_FRAME_NAME = "whole frame"


@dataclass(frozen=True)
class Report:
    site: Site
    period: Period
    survey: Survey
    total: Totals
    days: list[Totals]
    hours: list[Totals]
    undated: Totals
    occupancy: Occupancy
    baseline: "Report | None" = None

    def subjects(self) -> list[tuple[int, str]]:
        """Each target's index and name, or the whole frame's if there are none."""
        return list(enumerate(target.name for target in self.site.targets)) or [
            (WHOLE_FRAME, WHOLE_FRAME_NAME)
        ]

    def totals_by(self, by: str) -> list[Totals]:
        return {"total": [self.total], "day": self.days, "hour": self.hours}[by]

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, self.site.timezone).astimezone(self.site.timezone)

    def comparison(self, target: int) -> dict[str, Difference]:
        if self.baseline is None:
            return {}
        periods = (self.baseline, self)
        return {
            key: difference(*(estimate(measure, target, report.hours, report.days) for report in periods))
            for key, measure in MEASURES.items()
            if target != WHOLE_FRAME or key == "passers_per_hour"
        }


def build_report(
    history: History, site: Site, period: Period = ALL_TIME, baseline: Period | None = None
) -> Report:
    """With a `baseline`, the report also compares `period` against it."""
    # One survey serves both periods, so that a difference between them never comes from the geometry.
    whole = (
        Period(min(period.since, baseline.since), max(period.until, baseline.until)) if baseline else period
    )
    survey = survey_scene(history, site, whole)
    report = _build(history, site, period, survey)
    return replace(report, baseline=_build(history, site, baseline, survey)) if baseline else report


def _build(history: History, site: Site, period: Period, survey: Survey) -> Report:
    tally, occupancy = Tally(len(site.targets), period, site.timezone), Occupancy()
    for run in runs_in(history, period):
        for span in history.spans(*period.milliseconds, run=run.id):
            tally.add_span(span)
        for target, passages in find_passages(history, run, period, site, survey, occupancy):
            tally.add_passages(target, passages)
    hours = tally.hours()
    days = tally.days(hours)
    start, end = (hours[0].start, hours[-1].end) if hours else (0, 0)
    total = tally.combine([*days, tally.undated] if period.is_open else days, start, end)
    return Report(site, period, survey, total, days, hours, tally.undated, occupancy)
