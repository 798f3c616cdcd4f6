"""Comparisons, and the statement of trust."""

import dataclasses
import io
import re
import time

import numpy as np
import pytest
from msgspec.structs import replace

from crowdgaze.attention.compare import difference, share
from crowdgaze.attention.periods import Period
from crowdgaze.attention.report import build_report
from crowdgaze.attention.subjects import subjects_of
from crowdgaze.attention.tally import Tally
from crowdgaze.attention.totals import as_sums
from crowdgaze.config.site import Target
from crowdgaze.reports.output import write_reports
from crowdgaze.reports.wording import notes, trust, warnings
from harness.history import MemoryHistory
from tests.attention.crowds import NOON, RUN, SIGN, column, history, in_order, person, watched

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
MONDAY = NOON - 12 * HOUR
BEFORE, AFTER = Period(MONDAY, MONDAY + WEEK), Period(MONDAY + WEEK, MONDAY + 2 * WEEK)
CLOCK, WEEKDAY = np.arange(168) % 24, np.arange(168) // 24
FOOTFALL = (2 + 60 * np.exp(-(((CLOCK - 14) / 4) ** 2))) * np.where(WEEKDAY == 5, 2, 1)


def simulated(rng, period, uptime, appeal=0.2, spread=0.0):
    """A week's tally. Evenings draw more looks, and with `spread` each day has a mood of its own."""
    busy, keen = rng.lognormal(0, spread, (2, 7))[:, WEEKDAY]
    passers = rng.poisson(FOOTFALL * busy * uptime)
    watchers = rng.binomial(passers, np.minimum(appeal * keen * np.where(CLOCK > 17, 1.5, 1), 1))
    seconds = [rng.lognormal(0.5, 0.8, (2, count)) for count in watchers]
    attention, dwell = np.transpose([each.sum(axis=1) for each in seconds])
    squares = np.transpose([(each**2).sum(axis=1) for each in seconds])
    sums = as_sums(
        passers=passers, watchers=watchers, watched=HOUR * uptime, attention=attention, dwell=dwell,
        attention_squared=squares[0], dwell_squared=squares[1],
    )  # fmt: skip
    starts = period.since + HOUR * np.arange(168.0)
    return Tally(subjects_of(SIGN, period), starts, np.stack([sums, sums], axis=1), {}, {}, period, None)


def verdicts(before, after):
    report = build_report(None, SIGN, AFTER, BEFORE, tallied={BEFORE: before, AFTER: after}.get)
    return {key: change.verdict for key, change in report.comparison(0).items()}


def outages(rng):
    choices = [
        np.ones(168),
        1.0 * ((CLOCK >= 8) & (CLOCK < 20)),
        1.0 * ((WEEKDAY == 2) & (CLOCK > 9) & (CLOCK < 15)),
        1.0 * (WEEKDAY != 5),
        np.where(rng.random(168) < 0.4, rng.random(168), 1),
    ]
    return choices[rng.integers(len(choices))]


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0, 0.1])
def test_with_no_change_at_most_one_report_in_15_gives_any_verdict(spread):
    rng = np.random.default_rng(1)
    trials = [
        verdicts(
            simulated(rng, BEFORE, np.ones(168), spread=spread), simulated(rng, AFTER, uptime, spread=spread)
        )
        for uptime in (outages(rng) for _ in range(300))
        if not (spread and uptime.sum() < 24)  # one day's mood is a true difference
    ]
    assert np.mean([bool({"higher", "lower"} & set(trial.values())) for trial in trials]) <= 1 / 15


def test_a_true_change_is_found_through_outages():
    rng, days = np.random.default_rng(2), 1.0 * ((CLOCK >= 8) & (CLOCK < 20))
    trials = [
        verdicts(simulated(rng, BEFORE, np.ones(168)), simulated(rng, AFTER, days, 0.28)) for _ in range(20)
    ]
    assert sum(trial["conversion"] == "higher" for trial in trials) >= 18
    assert sum(trial["passers_per_hour"] == "no clear change" for trial in trials) >= 19


def test_the_interval_of_a_difference_is_newcombes():
    change = difference(share(48, 80), share(56, 70))
    assert (change.change, change.low, change.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def two_mondays(later=WEEK, size=24.0, site=SIGN, **run):
    """Nobody looks on the first, and everyone on the second."""
    second = dataclasses.replace(RUN, **{"id": "second", "view": "a", "model": "m", **run})
    batches = [
        dataclasses.replace(
            in_order([person(letter * 10, n, start + 5 * n, size=pixels) for n in range(30)]), run=each
        )
        for letter, start, pixels, each in (
            (".", 0, size, dataclasses.replace(RUN, view="a", model="m")),
            ("L", later, 24.0, second),
        )
    ]
    spans = [
        watched(NOON, NOON + HOUR, 10),
        dataclasses.replace(watched(NOON + later, NOON + later + HOUR, 10), run="second"),
    ]
    return build_report(
        MemoryHistory(batches, spans), site, Period(NOON + DAY / 2), Period(until=NOON + DAY / 2)
    )


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, None),
        ({"view": "b"}, "view"),
        ({"width": 640}, "view"),
        ({"model": "other"}, "model"),
        ({"size": 9.0}, "small_heads"),
        ({"later": DAY}, "unmatched"),
        (
            {
                "site": replace(
                    SIGN,
                    targets=(Target("a", until="2026-05-06"), Target("a", tolerance=20, since="2026-05-06")),
                )
            },
            "target",
        ),
        ({"site": replace(SIGN, targets=(Target("a", since="2026-05-06"),))}, "not_in_force"),
    ],
)
def test_a_verdict_is_withheld_with_its_reason(options, reason):
    change = two_mondays(**options).comparison(0)["conversion"]
    assert (change.reason, change.verdict) == (reason, "withheld" if reason else "higher")
    assert (change.low is None) == bool(reason)


@pytest.mark.parametrize("form", ["table", "html"])
def test_a_share_that_cannot_be_trusted_is_not_shown(form):
    people = [person("L" * 10 if n < 11 else "." * 10, n, n, size=10.0) for n in range(100)]
    report = build_report(history(people), SIGN)
    write_reports([report], form, out := io.StringIO())
    assert trust(report).level == "poor"
    assert "too small to tell" in out.getvalue()
    assert not re.search(r"11(\.0%|%</b>| of)", out.getvalue())


def test_trust_goes_by_the_people_and_the_time_affected():
    people = [person("L" * 10, n, n) for n in range(200)]
    people += [person("?" * 3000, 200 + n, n * HOUR) for n in range(1, 6)]
    report = build_report(history(people, [watched(NOON, NOON + 6 * HOUR, 10)]), SIGN)
    assert (trust(report).level, warnings(report, 0), notes(report)) == ("good", [], [])

    halves = [watched(NOON + n * HOUR, NOON + (n + 0.5) * HOUR, 10) for n in range(6)]
    report = build_report(history(people, halves), SIGN, Period(NOON, NOON + 6 * HOUR))
    assert trust(report).level == "caution" and "50% of the time" in trust(report).statement
    assert notes(report) == ["Missing because the camera was not watching: 3.0 h."]


def test_time_that_has_not_come_is_not_missing():
    now = time.time()
    held = history([person("L" * 10, start=now - 100 - NOON)], [watched(now - 2 * HOUR, now, 10)])
    report = build_report(held, SIGN, Period(now - 2 * HOUR, now + 30 * DAY))
    assert (trust(report).level, notes(report)) == ("good", [])
    assert report.total.end <= now + HOUR + 60


def test_blind_time_is_missing_and_is_told_from_other_silences():
    spans = [watched(NOON, NOON + HOUR, 10), watched(NOON + HOUR, NOON + 2 * HOUR, 10, blind="covered")]
    absences = [(Period(NOON + 3 * HOUR), "pending")]
    report = build_report(
        history([person("L" * 10)], spans), SIGN, Period(NOON, NOON + 4 * HOUR), absences=absences
    )
    assert column(report, "status") == ["complete", "missing", "missing", "missing"]
    assert column(report, "why_missing") == [None, "blind", "not watching", "not received yet"]
    assert (column(report, "passers")[1], column(report, "watched_seconds", "total")) == (None, [HOUR])


@pytest.mark.parametrize(("overlap", "clashes"), [(2, False), (60, True)])
def test_footage_that_claims_the_same_time_is_kept_and_named(overlap, clashes):
    other = dataclasses.replace(RUN, id="other")
    batches = [person("L" * 10), dataclasses.replace(person("L" * 10, start=60 - overlap), run=other)]
    spans = [
        watched(NOON, NOON + 60, 10),
        dataclasses.replace(watched(NOON + 60 - overlap, NOON + 120 - overlap, 10), run="other"),
    ]
    report = build_report(MemoryHistory(batches, spans), SIGN)
    assert (report.total.sums(0).passers, report.total.sums(0).flags) == (2, ["overlap"] * clashes)
    assert any("--redo" in note for note in notes(report)) == clashes


def test_a_track_that_goes_on_into_the_next_file_is_one_person():
    whole = person("." * 8 + "L" * 4 + "." * 8)
    files = [dataclasses.replace(RUN, id=name, recording="reel") for name in ("run", "next")]
    parts = [
        dataclasses.replace(part, run=run, elapsed_ms=part.elapsed_ms - part.elapsed_ms[0])
        for part, run in zip((whole[:10], whole[10:]), files, strict=True)
    ]
    sums = build_report(MemoryHistory(parts, [watched(NOON, NOON + 4, 10)]), SIGN).total.sums(0)
    assert (sums.passers, sums.looks, sums.attention) == pytest.approx((1, 1, 0.8))
