"""Play logs, as players and spreadsheets save them, and the figures for each name."""

from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdgaze.attention.findings import best_hours, did_best, showings
from crowdgaze.attention.report import build_report
from crowdgaze.attention.schedule import Schedule
from crowdgaze.errors import CrowdgazeError
from crowdgaze.reports.playlog import read_schedule
from crowdgaze.reports.wording import about_best_hour
from tests.attention.crowds import NOON, SIGN, history, person, watched

START = NOON + 10 * 86400 + 3600  # 14 May 2026, 15:00 in Paris
PLAIN = "name,start,end\ncafé,2026-05-14 15:00:00,2026-05-14 15:00:15\n"


def read(tmp_path, content, zone="Europe/Paris"):
    (path := tmp_path / "plays.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_schedule(path, ZoneInfo(zone))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        PLAIN.replace("\n", "\r"),
        PLAIN + PLAIN + ",,\n\n",
        PLAIN.split("\n")[1],
        'sep=;\n"End Time";Screen; Name ;Start Time\n14.05.2026 15:00:15;1;"café";14.05.2026 15:00\n',
        "name,start,end\ncafé , 5/14/26 3:00 PM, 5/14/26 3:00:15 pm\n",
        "name,start,end\ncafé,14/05/2026 15:00,14/05/2026 15:00:15,\n",
        "name,start,end\ncafé,2026-05-14T13:00:00.000Z,2026-05-14T14:00:15+01:00\n",
        f"name,start,end\ncafé,{START:.0f},{START + 15:.0f}000\n",
        'Proof of play,,\n,,\nname,start,end\ncafé,14 May 2026 15:00,"May 14, 2026 3:00:15 PM"\n',
        "name;start;end\ncafé;46156,625;46156,62517361\n",
        "media,started,duration\ncafé,2026/05/14 15:00,0:15\n",
    ],
)
def test_a_schedule_as_it_is_really_saved(tmp_path, content):
    schedule = read(tmp_path, content)
    _, _, seconds = schedule.overlaps(np.array([0, START]), np.array([2 * START, START + 15]))
    assert (schedule.names, seconds.tolist()) == (["café"], [15, 15])


def test_a_play_with_no_end_lasts_until_the_next_and_one_may_span_a_change_of_clocks(tmp_path):
    schedule = read(tmp_path, "name,start,end\na,2026-10-24,\nb,2026-10-25 02:59:50,2026-10-25 02:00:05\n")
    assert (schedule.end[1], schedule.end[0] - schedule.start[0]) == (schedule.start[0], 15)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "name,start,end"),
        ("name,start,end\n", "no rows"),
        ("what,when\n", "name,start,end"),
        ("name,start,end\na,soon,later\n", "line 2: 'soon' is not a time"),
        ("name,start,end\na,15:00,16:00\n", "line 2"),
        ("name,start,end\na,2026-05-14,2026-05-13\n", "ends before"),
        ("name,start,end\n,2026-05-14,2026-05-15\n", "no name"),
        ("name,start,end\na,b,2026-05-14,2026-05-15\n", "in quotes"),
        ("name,start,end\na,04/05/2026,05/05/2026\n", "day or the month"),
        ("name,start,end\na,2026-05-14 15:00,2026-05-14 15:00\n", "dropped the seconds"),
        (b"PK\3\4", "workbook"),
        (bytes(range(256)), "schedule"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(CrowdgazeError, match=cause):
        read(tmp_path, content)


def test_each_name_gets_the_people_and_the_looks_of_its_own_time():
    starts = NOON + 10.0 * np.arange(80)
    schedule = Schedule(["dull", "bright"], np.arange(80) % 2, starts.copy(), starts + 10)
    # Each is there for 2 s of the dull one and 3 s of the bright one, and most look at that.
    people = [person("." * 12 + ("L" if n % 4 else ".") * 10 + "...", n, 20 * n + 8) for n in range(40)]
    report = build_report(history(people, [watched(NOON, NOON + 600, 10)]), SIGN, schedule=schedule)
    ranked = showings(report, 0)
    assert [(name, sums.passers, sums.watchers) for name, sums in ranked] == [
        ("bright", 40, 30),
        ("dull", 40, 0),
    ]
    assert (ranked[0].sums.attention, ranked[0].sums.watched) == pytest.approx((60, 300))
    assert did_best(ranked)
    later = Schedule(["late"], np.zeros(1, int), np.array([NOON + 900]), np.array([NOON + 990]))
    ((_, sums),) = showings(build_report(history(people), SIGN, schedule=later), 0)
    assert sums.why_missing == "not watching"


stretches = st.lists(
    st.tuples(st.integers(0, 300), st.integers(1, 200), st.integers(0, 2)), min_size=1, max_size=12
)


@settings(max_examples=50, derandomize=True)
@given(stretches, stretches)
def test_overlaps_agree_with_counting_seconds(plays, stays):
    start, length, name = np.transpose(plays)
    schedule = Schedule(list("abc"), name, 1.0 * start, 1.0 * (start + length))
    showing = np.zeros((3, 500), bool)
    for first, seconds, index in plays:
        showing[index, first : first + seconds] = True
    start, length, _ = np.transpose(stays)
    stay, name, seconds = schedule.overlaps(1.0 * start, 1.0 * (start + length))
    np.add.at(shared := np.zeros((len(stays), 3)), (stay, name), seconds)
    assert shared.tolist() == [
        showing[:, first : first + count].sum(axis=1).tolist() for first, count, _ in stays
    ]


def test_the_best_hours_are_those_with_most_watchers():
    crowd = [(0, "."), (0, "."), (0, "."), (0, "L"), (1, "L"), (1, "L"), (1, ".")]
    people = [person(letter * 10, n, 3600 * hour + 5 * n) for n, (hour, letter) in enumerate(crowd)]
    report = build_report(history(people, [watched(NOON, NOON + 3 * 3600, 10)]), SIGN.at("", UTC))
    best = best_hours(report, 0)
    assert [hour.hour for hour in best] == [13, 12]
    assert (
        about_best_hour(report, 0, best[0])
        == "Most people look from 13:00 to 14:00: 2 in that hour, or 67% of passers."
    )
