"""`crowdgaze report` over real logs."""

import csv
import io
import json
import re
import shlex
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from crowdgaze.attention.report import build_report
from crowdgaze.cli import main
from crowdgaze.config import parse_config
from crowdgaze.config.schema import read_settings
from crowdgaze.config.site import Setup
from crowdgaze.heads import Heads, Sighting
from crowdgaze.log.writer import LogWriter
from crowdgaze.reports.output import write_reports
from tests.attention.crowds import NOON, SIGN, history, log_run, person

HOSTILE = '=HYPERLINK("x"),<img src=x onerror="document.title=1">\x1b[31m\n窓'


@pytest.fixture
def log(tmp_path):
    """At noon one of two looks, at one the camera is down, and at two both look."""
    path = log_run(tmp_path / "poses.db", [person("....." + "L" * 10 + "....."), person("." * 20, 2, 10)])
    return log_run(path, [person("L" * 10), person("L" * 15, 2, 10)], NOON + 7200)


@pytest.fixture
def report(tmp_path, capsys):
    def run(*arguments, targets=({"name": "sign"},), fails=False, **setup):
        config = tmp_path / "config.yaml"
        config.write_text(json.dumps({"timezone": "UTC", "targets": targets, **setup}))
        status = main(["report", "--config", str(config), *map(str, arguments)])
        out, err = capsys.readouterr()
        assert (status, len(err.splitlines())) == ((1, 1) if fails else (0, 0))
        return err if fails else out

    return run


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_json_has_the_totals_and_each_hour(report, log):
    document = json.loads(report(log, "--format", "json"))
    (target,) = document["targets"]
    expected = {
        "name": "sign",
        "passers": 4,
        "watchers": 3,
        "attention_seconds": 7,
        "dwell_seconds": 9,
        "conversion": 0.75,
    }
    assert target.items() >= expected.items()
    assert [hour["watchers"] for hour in target["by_hour"]] == [1, None, 2]
    assert target["by_hour"][1]["start"] == "2026-05-04T13:00:00+00:00"
    assert [day["passers"] for day in target["by_day"]] == [4]


def test_with_no_targets_there_are_people_a_rose_and_a_map(report, log):
    document = json.loads(report(log, "--format", "json", targets=[]))
    assert (document["targets"], document["people"]) == ([], 4)
    assert {name: seconds for name, seconds in document["rose"].items() if seconds} == {
        "front": 7,
        "right": 6,
    }
    assert document["map"]["cells"] == [{"column": 8, "row": 6, "seconds": 13, "angles": [0, 90]}]
    table = report(log, targets=[])
    assert "4 people" in table and "54%" in table and "missing" in table


def test_since_and_until(report, log):
    assert rows(report(log, "--format", "csv", "--since", "2026-05-04 13:00"))[0]["passers"] == "2"
    assert rows(report(log, "--format", "csv", "--until", "2026-05-04 12:00:08"))[0]["passers"] == "1"
    assert rows(report(log, "--format", "csv", "--until", "2020-01-01"))[0]["passers"] == ""


def test_a_camera_that_died_is_missing_up_to_now(report, tmp_path):
    log = log_run(tmp_path / "poses.db", [person("L" * 10)], time.time() - 4 * 3600)
    hours = rows(report(log, "--since", "5h", "--format", "csv", "--by", "hour"))
    assert [hour["status"] for hour in hours[-3:]] == ["missing"] * 3
    assert "1" in [hour["passers"] for hour in hours]


def test_csv_by_hour_and_by_passer(report, log):
    assert [row["watchers"] for row in rows(report(log, "--format", "csv", "--by", "hour"))] == ["1", "", "2"]
    passers = rows(report(log, "--by", "passer"))
    assert [(row["track"], row["watcher"], row["attention_seconds"]) for row in passers] == [
        *[("1", "1", "2.0"), ("2", "0", "0.0"), ("3", "1", "2.0"), ("4", "1", "3.0")]
    ]
    assert passers[1]["entered"] == "2026-05-04T12:00:10.000+00:00"


@pytest.mark.parametrize(
    "flags", [["--split", "2026-05-04 13:00"], ["--compare", "2026-05-04", "2026-05-04 13:00"]]
)
def test_two_periods_compared(report, log, flags):
    flags = [flag.replace("13:00", "12:30") for flag in flags]
    log_run(log, [person("L" * 10), person("L" * 15, 2, 10)], NOON + 1800)
    change = json.loads(report(log, "--format", "json", *flags))["targets"][0]["comparison"]["conversion"]
    assert (change["before"], change["after"], change["verdict"]) == (0.5, 1, "no clear change")
    assert change["low"] < 0 < change["change"] < change["high"]
    before, after = rows(report(log, "--format", "csv", *flags))
    assert (before["conversion"], float(after["conversion_change_low"])) == ("0.5", change["low"])
    assert "+50.0 points" in report(log, *flags)


@pytest.mark.parametrize("form", ["table", "json", "csv", "html"])
@pytest.mark.parametrize("flags", [[], ["--week-on-week"], ["--split", "2026-01-01"]])
@pytest.mark.parametrize("watched", [False, True])
def test_a_log_with_nobody_in_it(report, tmp_path, form, flags, watched):
    path = tmp_path / "empty.db"
    log_run(path, []) if watched else LogWriter(path).close()
    line = {"line": [[0, 1], [1, 1]]}
    text = report(path, "--format", form, *flags, targets=[line, {"wide": True}])
    assert "target 2" in text or "No figures for this period" in text
    assert "NaN" not in text and "1970" not in text


def test_an_unset_clock_counts_in_the_total_but_in_no_hour(report, log):
    log_run(log, [person("L" * 10)], start=1000, synced=False)
    document = json.loads(report(log, "--format", "json"))
    target = document["targets"][0]
    assert (target["passers"], [hour["passers"] for hour in target["by_hour"]]) == (5, [2, None, 2])
    assert "clock was not set" in document["notes"][-1]
    assert rows(report(log, "--format", "csv", "--until", "2030-01-01"))[0]["passers"] == "4"


@pytest.mark.parametrize("step", [-7200, 7200])
def test_a_clock_that_steps_in_mid_look_changes_no_duration(report, tmp_path, step):
    with LogWriter(tmp_path / "poses.db") as writer:
        writer.begin_run("test", (800, 600), round(NOON * 1000))
        for index in range(20):
            if index == 10:
                writer.set_clock(round((NOON + step) * 1000), True)
            writer.add(Sighting(index, index / 5, Heads(np.array([1]), *np.c_[[400, 300, 24, 0, 0, 0.9]])))
    (row,) = rows(report(tmp_path / "poses.db", "--format", "csv"))
    assert (row["passers"], row["looks"], row["attention_seconds"]) == ("1", "1", "4.0")


def test_doors_a_schedule_and_looks(report, tmp_path, capsys):
    crossing = person("....." + "L" * 10 + ".....", x=np.linspace(300, 500, 20))
    log = log_run(tmp_path / "poses.db", [crossing, person("." * 20, 2, 10)])
    door = {"name": "way in", "line": [[0.55, 0], [0.55, 1]], "inside": [1, 0.5]}
    setup = {"targets": [{"name": "sign", "door": "way in"}], "doors": [door], "name": "Leeds"}
    plays = tmp_path / "plays.csv"
    plays.write_text(
        "name,start,end\n=tea,2026-05-04 12:00:00,2026-05-04 12:00:09\nbun,2026-05-04 12:00:09,\n"
    )
    document = json.loads(report(log, "--format", "json", "--schedule", plays, **setup))
    assert [(each["name"], each["in"], each["out"]) for each in document["doors"]] == [("way in", 1, 0)]
    assert (document["targets"][0]["entered"], document["targets"][0]["watchers_entered"]) == (1, 1)
    assert [(row["name"], row["watchers"]) for row in document["schedule"][:2]] == [("=tea", 1), ("bun", 0)]
    assert [(row["name"], row["in"]) for row in document["schedule"][2:]] == [("=tea", 1), ("bun", 0)]
    assert [row["in"] for row in rows(report(log, "--format", "csv", **setup))] == ["", "1"]
    assert rows(report(log, "--format", "csv", "--schedule", plays, **setup))[0]["name"] == "'=tea"
    assert "<title>Leeds: what" in report(log, "--format", "html", "--schedule", plays, **setup)
    assert "1 looked, 0 stopped, 1 entered" in report(log, "--schedule", plays, **setup)

    assert main(["looks", str(log), "--config", str(tmp_path / "config.yaml")]) == 0
    (look,) = rows(capsys.readouterr().out)
    times = look["start"][11:], look["end"][11:]
    assert (look["target"], look["track"], *times) == (
        "sign",
        "1",
        "12:00:00.900+00:00",
        "12:00:02.900+00:00",
    )


def test_mixed_views_are_named_and_a_source_can_be_chosen(report, tmp_path):
    log = log_run(tmp_path / "poses.db", [person("L" * 10)], source="north.mp4", view="a")
    log_run(log, [person("." * 10)], NOON + 60, source="south.mp4", view="b")
    both = json.loads(report(log, "--format", "json"))
    assert (both["people"], both["trust"]["level"]) == (2, "caution")
    assert "north.mp4, south.mp4" in both["notes"][0] and "each source" in both["notes"][0]
    north = json.loads(report(log, "--format", "json", "--source", "north.mp4"))
    assert (north["people"], north["trust"]["level"]) == (1, "good")


def test_a_name_stays_text(report, log):
    targets = [{"name": HOSTILE}]
    assert json.loads(report(log, "--format", "json", targets=targets))["targets"][0]["name"] == HOSTILE
    for by in ("total", "passer"):
        assert rows(report(log, "--format", "csv", "--by", by, targets=targets))[0]["name"] == f"'{HOSTILE}"
    table = report(log, targets=targets)
    assert "\x1b" not in table and "\\x1b[31m\\n窓" in table


def test_sites_side_by_side():
    reports = [
        build_report(history([person(script * 10)]), SIGN.at(name, SIGN.timezone))
        for name, script in (("north", "L"), ("south", "."))
    ]
    texts = {}
    for form in ("csv", "json", "table"):
        write_reports(reports, form, out := io.StringIO())
        texts[form] = out.getvalue()
    assert [(row["site"], row["watchers"]) for row in rows(texts["csv"])] == [("north", "1"), ("south", "0")]
    assert [site["targets"][0]["watchers"] for site in json.loads(texts["json"])["sites"]] == [1, 0]
    assert [line.split()[0] for line in texts["table"].splitlines()[1:3]] == ["north:", "south:"]


def test_the_output_never_replaces_the_log(report, log):
    before = log.read_bytes()
    other = log_run(log.with_name("other.db"), [])
    assert all("overwrite" in report(log, "-o", output, fails=True) for output in (log, other))
    assert "overwrite" in report(other, "-o", log, fails=True)
    assert log.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--since", "soon"], "not a time"),
        (["--since", "2026-05-05", "--until", "2026-05-04"], "before --until"),
        (["--since", "2026-05-05", "--split", "2026-05-04"], "must lie between"),
        (["--since", "2026-05-04", "--compare", "2026-05-01", "2026-05-05"], "must end before"),
        (["--by", "passer", "--format", "html"], "--format csv"),
        (["-o", "/nonexistent/report.html"], "No such file"),
    ],
)
def test_bad_flags(report, log, flags, cause):
    assert cause in report(log, *flags, fails=True)


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        ([{"facin": 0}], "did you mean 'facing'"),
        ([{"name": "a"}, {"name": "a"}], "targets[2].name"),
        ([{"zone": [[0, 0], [100, 0], [100, 100]]}], "fractions of the frame"),
        ([{"zone": [[0, 0], [0.5, 0.5], [1, 1]]}], "no area"),
        ([{"line": [[0, 1], [1, 1]], "facing": 0}], "keep one"),
        ([{"line": [[0, 1], [0, 1]]}], "no length"),
        ([{"tolerance": 0}], "from 1 to 180"),
        ([{"facing": "north"}], "must be a number"),
        ([{}] * 33, "more than 32"),
    ],
)
def test_bad_targets(report, log, targets, cause):
    assert cause in report(log, targets=targets, fails=True)


def test_a_site_survives_the_trip_through_json():
    text = b"""{masks: [[[0, 0], [1, 0], [1, 1]]], view: {tilt: 0}, targets: [{name: 7, facing: Front_Left},
        {facing: -90, wide: true}, {line: [[0, 1], [1, 1]], zone: [[0, 0], [1, 0], [1, 1]]}]}"""
    site = parse_config(text)
    assert [(target.name, target.facing) for target in site.targets] == [
        ("7", 315),
        ("target 2", 270),
        ("target 3", None),
    ]
    again = read_settings(Setup, json.loads(json.dumps(site.as_config())))
    assert (again.targets, again.masks, again.view.tilt) == (site.targets, site.masks, 0)


@pytest.mark.parametrize("name", ["recipes.md", "targets.md", "report.md"])
def test_the_docs_examples_work(name, log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
    configs = re.findall(r"```yaml\n(?!template:)(.*?)```", text, re.DOTALL)
    Path("plays.csv").write_text("name,start,end\ntea,2026-05-04 12:00,2026-05-04 13:00\n")
    cv2.imwrite("scene.jpg", np.zeros((6, 8), np.uint8))
    commands = re.findall(r"^crowdgaze (report.*)", text, re.MULTILINE)
    assert configs or commands
    for config in configs or [""]:
        Path("shop.yaml").write_text(config)
        for line in commands or ["report"]:
            assert main([*shlex.split(line, comments=True), "--config", "shop.yaml"]) == 0
