"""The days that a question covers at a site, and the days on which the site has data."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from crowdgaze.attention.periods import ALL_TIME, Period
from crowdgaze_collector.sites import SiteRecord
from crowdgaze_collector.web.questions import Question


class Gap(NamedTuple):
    """For a site with nothing on the chosen dates."""

    site: str
    days: tuple[date, date] | None  # the first and last with data
    question: Question  # for those days


def days_of(record: SiteRecord, period: Period) -> tuple[date, date]:
    first, last = (period.since, max(period.until - 0.001, period.since))
    return datetime.fromtimestamp(first, record.zone).date(), datetime.fromtimestamp(last, record.zone).date()


def whole_period(record: SiteRecord, question: Question) -> Period:
    """Both sides of a date of change."""
    period, baseline = question.periods().periods(record.zone)
    return Period(baseline.since, period.until) if baseline and baseline.until == period.since else period


def days_with_data(record: SiteRecord, question: Question) -> Gap:
    if not (extent := record.extent(ALL_TIME)):
        return Gap(record.name, None, question)
    days = days_of(record, extent)
    return Gap(record.name, days, question.on_days(*days).changed(record.device, sort=None))


def lacking(records: Sequence[SiteRecord], question: Question) -> list[Gap]:
    """Empty if any of them has data on the chosen dates."""
    if any(record.extent(whole_period(record, question)) for record in records):
        return []
    return [days_with_data(record, question) for record in records]
