"""Builds the attention report of one site from any record of poses."""

import math
from dataclasses import dataclass, replace
from datetime import datetime

from crowdgaze.attention import trust
from crowdgaze.attention.aim import Survey, survey_scene
from crowdgaze.attention.compare import MEASURES, Difference, difference, estimate
from crowdgaze.attention.passages import find_passages
from crowdgaze.attention.record import ALL_TIME, Period, Record
from crowdgaze.attention.scene import Scene
from crowdgaze.attention.site import Site
from crowdgaze.attention.slots import HOUR, Slot, Tally
from crowdgaze.attention.wording import duration

# As a target's index: everyone in the picture.
WHOLE_FRAME = -1
WHOLE_FRAME_NAME = "whole frame"


@dataclass(frozen=True)
class Report:
    site: Site
    period: Period
    survey: Survey
    total: Slot
    days: list[Slot]
    hours: list[Slot]
    undated: Slot
    scene: Scene
    baseline: "Report | None" = None

    def subjects(self) -> list[tuple[int, str]]:
        """Each target's index and name, or the whole frame's if there are none."""
        return list(enumerate(target.name for target in self.site.targets)) or [
            (WHOLE_FRAME, WHOLE_FRAME_NAME)
        ]

    def slots(self, by: str) -> list[Slot]:
        return {"total": [self.total], "day": self.days, "hour": self.hours}[by]

    def label(self, slot: Slot, unit: str) -> str:
        start = self.local(slot.start)
        if slot.end - slot.start > 25 * HOUR:
            return f"{start:%Y-%m-%d} to {self.local(slot.end - 1):%Y-%m-%d}"
        return f"{start:%a %Y-%m-%d}" if unit == "day" else f"{start:%a %Y-%m-%d %H:%M}"

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, self.site.timezone).astimezone(self.site.timezone)

    @property
    def span(self) -> str:
        if not self.hours:
            return "no dated poses"
        start, end = self.local(self.total.start), self.local(self.total.end)
        end_day = "" if start.date() == end.date() else f"{end:%a} {end.day} {end:%b %Y} "
        return f"{start:%a} {start.day} {start:%b %Y %H:%M} to {end_day}{end:%H:%M %Z}"

    def comparison(self, target: int) -> dict[str, Difference]:
        if self.baseline is None:
            return {}
        periods = (self.baseline, self)
        return {
            key: difference(*(estimate(measure, target, report.hours, report.days) for report in periods))
            for key, measure in MEASURES.items()
            if target != WHOLE_FRAME or key == "passers_per_hour"
        }

    def notes(self) -> list[str]:
        """What a reader must know about the record as a whole."""
        notes = []
        if self.total.missing:
            notes.append(
                "No figures for this period: the camera was not watching, or its poses have expired."
            )
        else:
            for status, cause in (
                ("missing", "the camera was not watching"),
                ("expired", "their poses have expired"),
            ):
                if seconds := sum(hour.end - hour.start for hour in self.hours if hour.status == status):
                    notes.append(f"Hours missing because {cause}: {math.ceil(seconds / HOUR):,}.")
        if self.undated.watched:
            where = "in the totals, but in no hour or day" if self.period.is_open else "left out"
            notes.append(
                f"The device's clock was not set for {duration(self.undated.watched)}. That time is {where}."
            )
        if self.baseline:
            notes += [f"In the earlier period: {note[0].lower()}{note[1:]}" for note in self.baseline.notes()]
        return notes

    def warnings(self, target: int) -> list[str]:
        """Why a target's looks may be wrong."""
        warnings = []
        for flag, (fault, advice) in trust.FLAG_ADVICE.items():
            hours = sum(flag in hour.flags(target) for hour in self.hours)
            if flag in self.total.flags(target):
                warnings.append(f"{fault.capitalize()}. {advice}")
            elif hours:
                warnings.append(f"In {hours:,} hour{'s' * (hours > 1)}, {fault}.")
            elif self.baseline and flag in self.baseline.total.flags(target):
                warnings.append(f"In the earlier period, {fault}.")
        return warnings


def build_report(
    record: Record, site: Site, period: Period = ALL_TIME, baseline: Period | None = None
) -> Report:
    """With a `baseline`, the report also compares `period` against it."""
    # One survey serves both periods, so that a difference between them never comes from the geometry.
    whole = (
        Period(min(period.since, baseline.since), max(period.until, baseline.until)) if baseline else period
    )
    survey = survey_scene(record, site, whole)
    report = _build(record, site, period, survey)
    return replace(report, baseline=_build(record, site, baseline, survey)) if baseline else report


def _build(record: Record, site: Site, period: Period, survey: Survey) -> Report:
    tally, scene = Tally(len(site.targets), period, site.timezone), Scene()
    for run in record(period):
        for watch in run.watches:
            tally.add_watch(watch)
        for target, passages in find_passages(run, period, site, survey, scene):
            scene.aspect = run.width / run.height
            tally.add_passages(target, passages)
    hours = tally.hours()
    days = tally.days(hours)
    start, end = (hours[0].start, hours[-1].end) if hours else (0, 0)
    total = tally.combine([*days, tally.undated] if period.is_open else days, start, end)
    return Report(site, period, survey, total, days, hours, tally.undated, scene)
