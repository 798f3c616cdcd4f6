"""Hours, days, missing time, flags and comparisons."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from msgspec.structs import replace

from crowdgaze.attention.compare import MEASURES, difference, estimate
from crowdgaze.attention.periods import Period, week_on_week
from crowdgaze.attention.report import build_report
from crowdgaze.attention.totals import Sums, Totals
from crowdgaze.reports.output import figures
from crowdgaze.reports.wording import notes, warnings
from tests.attention.crowds import NOON, SIGN, history, person, watched

HOUR, DAY = 3600, 86400
LONDON = ZoneInfo("Europe/London")


def test_down_and_expired_hours_are_missing_and_a_quiet_hour_is_zero():
    spans = [
        watched(NOON - HOUR, NOON, 10, expired=True),
        watched(NOON, NOON + 2 * HOUR, 10),
        watched(NOON + 3.5 * HOUR, NOON + 4 * HOUR, 10),
    ]
    report = build_report(history([person("L" * 10)], spans), SIGN)
    assert [(hour.status, figures(hour, 0)["passers"]) for hour in report.hours] == [
        *[("expired", None), ("complete", 1), ("complete", 0), ("missing", None), ("partial", 0)]
    ]
    assert len(notes(report)) == 2


def test_a_period_is_listed_to_its_ends_and_is_missing_if_never_watched():
    report = build_report(history([person("L" * 10)]), SIGN, Period(NOON + DAY, NOON + DAY + 3 * HOUR))
    assert [hour.status for hour in report.hours] == ["missing"] * 3
    assert set(figures(report.total, 0).values()) == {None}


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
    assert [hour.flags(0) for hour in report.hours] == [[], ["small_heads"], ["slow"], ["slow"], ["unsure"]]
    assert "too small to tell" in warnings(report, 0)[0]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [("Europe/London", (3, 29), 23), ("Europe/London", (10, 25), 25), ("Asia/Kathmandu", (5, 1), 24)],
)
def test_days_and_hours_follow_the_sites_clock(zone, day, hours):
    site = replace(SIGN, timezone=ZoneInfo(zone))
    midnight = datetime(2026, *day, tzinfo=site.timezone).timestamp()
    people = [person("L" * 10, n, midnight - NOON + n * HOUR + 3590) for n in range(hours + 1)]
    report = build_report(history(people, [watched(midnight, midnight + (hours + 1) * HOUR, 10)]), site)
    assert [figures(day, 0)["passers"] for day in report.days] == [hours, 1]
    assert report.days[0].status == "complete"
    assert {(figures(hour, 0)["passers"], report.local(hour.start).minute) for hour in report.hours} == {
        (1, 0)
    }


def test_someone_who_stays_over_the_hour_counts_once():
    report = build_report(history([person("L" * 100, start=HOUR - 10)]), SIGN)
    assert [figures(hour, 0)["attention_seconds"] for hour in report.hours] == [20, 0]


def test_a_week_ends_at_the_same_local_time_across_a_change_of_clocks():
    period, baseline = week_on_week(datetime(2026, 3, 30, tzinfo=LONDON).timestamp(), LONDON)
    assert (period.until - period.since) / HOUR == 167
    assert baseline == (datetime(2026, 3, 16, tzinfo=UTC).timestamp(), period.since)


def days_of(passers, watchers):
    rows = np.zeros((len(passers), 1, len(Sums._fields)))
    rows[:, 0, 0], rows[:, 0, 1] = passers, watchers
    return [Totals(0, DAY, table, watched=DAY) for table in rows]


def conversion_change(before, after):
    return difference(*(estimate(MEASURES["conversion"], 0, days, days) for days in (before, after)))


def test_the_interval_of_a_difference_is_newcombes():
    change = conversion_change(days_of([80], [48]), days_of([70], [56]))
    assert (change.change, change.low, change.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize("spread", [0, 0.03])
def test_a_change_is_seldom_claimed_by_chance_even_when_days_differ(spread):
    rng = np.random.default_rng(1)

    def week(share):
        passers = rng.poisson(2000, 7)
        return days_of(passers, rng.binomial(passers, rng.normal(share, spread, 7)))

    assert (
        np.mean([conversion_change(week(0.2), week(0.2)).verdict != "no clear change" for _ in range(300)])
        < 0.06
    )
    assert np.mean([conversion_change(week(0.2), week(0.28)).verdict == "higher" for _ in range(100)]) > 0.9
