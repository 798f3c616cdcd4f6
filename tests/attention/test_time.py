"""Hours, days, missing time and flags."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from crowdgaze.attention.periods import Period, week_on_week
from crowdgaze.attention.report import build_report
from crowdgaze.reports.document import figures
from crowdgaze.reports.wording import notes, warnings
from tests.attention.crowds import NOON, SIGN, column, history, person, watched

HOUR, DAY = 3600, 86400
LONDON = ZoneInfo("Europe/London")


def test_down_and_expired_hours_are_missing_and_a_quiet_hour_is_zero():
    spans = [
        watched(NOON - HOUR, NOON, 10, expired=True),
        watched(NOON, NOON + 2 * HOUR, 10),
        watched(NOON + 3.5 * HOUR, NOON + 4 * HOUR, 10),
    ]
    report = build_report(history([person("L" * 10)], spans), SIGN)
    assert list(zip(column(report, "status"), column(report, "passers"), strict=True)) == [
        *[("expired", None), ("complete", 1), ("complete", 0), ("missing", None), ("partial", 0)]
    ]
    assert len(notes(report)) == 2


def test_a_period_is_listed_to_its_ends_and_is_missing_if_never_watched():
    report = build_report(history([person("L" * 10)]), SIGN, Period(NOON + DAY, NOON + DAY + 3 * HOUR))
    assert column(report, "status") == ["missing"] * 3
    assert set(figures(report, 0, report.total.sums(0)).values()) == {None}


def test_years_of_silence_take_few_rows_and_leave_no_hole():
    report = build_report(history([person("L" * 10)]), SIGN, Period(0, NOON + 900 * DAY))
    assert len(report.hours) < 100
    for slots in (report.hours, report.days):
        assert [slot.start for slot in slots[1:]] == [slot.end for slot in slots[:-1]]


def test_slow_hours_and_small_heads_are_flagged_where_they_happened():
    people = [
        person("L" * 10),
        person("L" * 10, 2, HOUR, size=11),
        person("L" * 10, 3, 3 * HOUR, fps=1),
        person("?" * 10, 4, 4 * HOUR),
    ]
    spans = [watched(NOON + n * HOUR, NOON + (n + 1) * HOUR, fps) for n, fps in enumerate([3, 10, 2, 10, 10])]
    report = build_report(history(people, spans), SIGN)
    assert column(report, "flags") == [[], ["small_heads"], ["slow"], ["slow"], ["unsure"]]
    assert warnings(report, 0) == []


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [("Europe/London", (3, 29), 23), ("Europe/London", (10, 25), 25), ("Asia/Kathmandu", (5, 1), 24)],
)
def test_days_and_hours_follow_the_sites_clock(zone, day, hours):
    site = replace(SIGN, timezone=ZoneInfo(zone))
    midnight = datetime(2026, *day, tzinfo=site.timezone).timestamp()
    people = [person("L" * 10, n, midnight - NOON + n * HOUR + 3590) for n in range(hours + 1)]
    report = build_report(history(people, [watched(midnight, midnight + (hours + 1) * HOUR, 10)]), site)
    assert column(report, "passers", "day") == [hours, 1]
    assert column(report, "status", "day")[0] == "complete"
    assert {(hour.sums(0).passers, report.local(hour.start).minute) for hour in report.hours} == {(1, 0)}


def test_someone_who_stays_over_the_hour_counts_once():
    report = build_report(history([person("L" * 100, start=HOUR - 10)]), SIGN)
    assert column(report, "attention_seconds") == [20, 0]


def test_a_week_ends_at_the_same_local_time_across_a_change_of_clocks():
    period, baseline = week_on_week(datetime(2026, 3, 30, tzinfo=LONDON).timestamp(), LONDON)
    assert (period.until - period.since) / HOUR == 167
    assert baseline == (datetime(2026, 3, 16, tzinfo=UTC).timestamp(), period.since)
