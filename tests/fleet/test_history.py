"""Set-ups over time, why time is missing, and stored totals."""

import io
import json
import math
import random
from datetime import UTC
from types import SimpleNamespace

import pytest

from crowdgaze.attention import survey
from crowdgaze.attention.periods import ALL_TIME, Period, PeriodChoice
from crowdgaze.attention.subjects import eras
from crowdgaze.attention.tally import tally
from crowdgaze.reports.output import write_reports
from crowdgaze.times import format_time, now_ms, parse_time
from crowdgaze_collector import catch_up, shared_reads, tallies
from crowdgaze_collector.admission import admit
from crowdgaze_collector.setups import setup_of, site_over_time
from crowdgaze_collector.sites import SiteRecord, open_sites, reports_of
from crowdgaze_collector.store import DEVICE, Store
from crowdgaze_collector.tables import SurveyRow, TallyRow
from crowdgaze_collector.uploads import read_rows
from harness.clickhouse import PASSWORD
from harness.fleet import START_MS, Collector, Device, log_run, pose_line

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


def store_lines(shard, lines):
    return admit(shard, read_rows("\n".join(map(json.dumps, lines)).encode(), lines[0]["device"], now_ms()))


def figures(collector, name, query, *keys):
    report = json.loads(collector.get(f"/api/report?device={name}&{query}"))
    return {
        target["name"]: [target[key] for key in keys] for target in report["targets"] if target["passers"]
    }


def test_the_past_is_judged_by_the_set_up_then_in_force(collector, name, crowdgaze, admin):
    def draw(targets):
        Device(device.config.parent, collector.url, token, name, f"timezone: UTC\ntargets: {targets}\n")
        assert crowdgaze("upload", device)[0] == 0

    token = collector.add(DEVICE, name)[name]
    device, past = Device(collector.folder / name, None, name=name), "since=2026-05-28&until=2026-05-30"
    for day in (0, 1):
        log_run(device.log, 200, start_ms=START_MS + day * DAY_MS)
    draw("[{name: window}]")
    before = figures(collector, name, past, "passers", "watchers")
    assert before["window"][1] > 0

    draw("[{name: sign, facing: 180}]")
    log_run(device.log, 200, start_ms=now_ms() + HOUR_MS)
    crowdgaze("upload", device)
    assert figures(collector, name, past, "passers", "watchers") == before
    assert figures(collector, name, "since=2026-05-30", "watchers") == {"sign": [0]}
    assert figures(collector, name, f"{past}&setup=latest", "watchers") == {"sign": [0]}
    assert list(figures(collector, name, "since=2026-05-30&setup=1", "watchers")) == ["window"]
    assert admin("setups", name, *collector.store_options)[1].count("\n") == 2

    draw("[{name: window, facing: 180, since: 2026-05-29}]")
    assert figures(collector, name, past, "passers", "watchers") == {
        "window": [before["window"][0], before["window"][1] / 2]
    }


def test_a_change_holds_from_the_edit_and_a_late_heartbeat_does_not_undo_it(tmp_path):
    def beat(target, day, edited):
        times = {"time": f"2026-05-{day}T00:00:00Z", "scene_since": f"2026-05-{edited}T00:00:00Z"}
        line = {"kind": "heartbeat", "device": "pi", "scene": {"targets": [{"name": target}]}, **times}
        store_lines(shard, [line])

    with Store.open([str(tmp_path / "store.db")], create=True) as store:
        (shard,) = store.shards
        for arguments in (("a", 11, 10), ("b", 15, 12), ("a", 11, 10), ("b", 16, 12), ("c", 18, 10)):
            beat(*arguments)
        setups = SiteRecord(shard, "pi").setups
    held = [(setup.targets[0].name, format_time(int(since * 1000), UTC)[:10]) for since, setup in setups[1:]]
    assert held == [("b", "2026-05-12"), ("c", "2026-05-16")]


@pytest.mark.parametrize(
    ("new", "on_the_5th", "on_the_15th"),
    [
        ([{"name": "a", "facing": 9}], {"a": 0}, {"a": 0}),
        ([{"name": "a", "facing": 9, "since": "2026-05-10"}], {"a": 0}, {"a": 9}),
        ([{"name": "b", "since": "2026-05-10", "door": "in"}], {"a": 0}, {"a": 0, "b": 0}),
        ([{"name": "a", "facing": 9, "until": "2026-05-10"}], {"a": 0}, {}),
        ([{"name": "a", "facing": 9, "since": "2026-05-01", "until": "2026-05-10"}], {"a": 9}, {}),
    ],
)
def test_only_a_targets_own_dates_reach_the_past(new, on_the_5th, on_the_15th):
    door = {"name": "in", "line": [[0.5, 0], [0.5, 1]], "inside": [1, 0.5]}
    scenes = {"targets": [{"name": "a"}]}, {"targets": new, "doors": [door]}
    setups = zip((-math.inf, parse_time("2026-05-20T00:00Z") / 1000), map(setup_of, scenes), strict=True)
    site = site_over_time(list(setups), "", UTC)
    for day, expected in (("05", on_the_5th), ("15", on_the_15th)):
        moment = parse_time(f"2026-05-{day}", UTC) / 1000
        _, setup = next(eras(site, Period(moment)))
        held = [t for t in setup.targets if t.holds(UTC)[0] <= moment < t.holds(UTC)[1]]
        assert sorted((t.name, t.facing) for t in held) == sorted(expected.items())


def test_not_watching_blind_and_not_received_are_told_apart(collector, name):
    def why():
        report = collector.get(f"/api/report?device={name}&since=2026-05-28T10:00&until=2026-05-28T14:00")
        return [hour["why_missing"] for hour in json.loads(report)["whole_frame"]["by_hour"]]

    def span(number, hour, blind):
        line = {
            "kind": "span",
            "device": name,
            "run": "r",
            "span": number,
            "start": f"2026-05-28T{hour}:00:00Z",
        }
        counts = {"elapsed_ms": 0, "length_ms": HOUR_MS, "frames": 36_000, "first_seq": 1, "poses": 0}
        return line | counts | {"blind": blind}

    token, heartbeat = collector.add(DEVICE, name)[name], {"kind": "heartbeat", "device": name}
    assert why() == ["not received yet"] * 4
    run = {"kind": "run", "device": name, "run": "r", "live": True, "width": 640, "height": 480}
    collector.post(token, [run, span(1, 10, ""), span(2, 12, "covered"), heartbeat | {"backlog": 5}])
    assert why() == [None, "not watching", "blind", "not received yet"]
    page = collector.get(f"/report?device={name}&since=2026-05-28T10:00&until=2026-05-28T14:00")
    assert all(words in page for words in ("not watching", "blind", "not received yet"))
    collector.post(token, [heartbeat])
    assert why() == [None, "not watching", "blind", "not watching"]


@pytest.mark.parametrize("zone", ["Asia/Kathmandu", "Australia/Lord_Howe"])
@pytest.mark.slow
def test_stored_totals_always_equal_fresh_ones(tmp_path, shards, receiver, crowdgaze, monkeypatch, zone):
    scene = f"timezone: {zone}\ntargets: [{{name: window}}, {{name: wall, line: [[0, 1], [1, 1]]}}]\n"
    name, device, chance = "pi-1", Device(tmp_path, receiver.url, extra=scene), random.Random(zone)
    change = parse_time("2026-04-04T15:00Z")  # Lord Howe's clocks go back by half an hour
    made = []
    monkeypatch.setattr(survey, "ENOUGH_PEOPLE", 30)  # so that a survey is stored, and then outdated
    monkeypatch.setattr(tallies, "tally", lambda *arguments: made.append(arguments[2]) or tally(*arguments))
    with Store.open(
        Collector(tmp_path, shards[:1]).places, PASSWORD
    ) as store:  # with nothing else at work on it
        store.add_tokens(DEVICE, [name])
        receiver.answer = lambda lines: store_lines(store.shards[0], lines) and 204
        for quarter in (100, 0, 2, -6, 1):  # some are late, and each lies across the end of a quarter
            log_run(device.log, 100, start_ms=change + quarter * 900_000 - 10_000, seed=abs(quarter))
            crowdgaze("upload", device)
            ends = [change / 1000 + chance.choice([900, 1]) * chance.randrange(*r) for r in ((-9, 0), (1, 9))]
            for period in (ALL_TIME, Period(*ends)):
                record = SiteRecord(store.shard_of(name), name)
                stored, fresh = (
                    record.tallies(with_map=True)(period),
                    tally(record.history, record.site, period),
                )
                assert stored.starts.tolist() == fresh.starts.tolist() and stored.views == fresh.views
                assert stored.table == pytest.approx(fresh.table)
                assert stored.occupancy.seconds == pytest.approx(fresh.occupancy.seconds)

        assert store.find(SurveyRow)
        made.clear()
        log_run(device.log, 100, start_ms=change + 10 * DAY_MS)
        device.config.write_text(device.config.read_text().replace("window", "sign"))
        crowdgaze("upload", device)
        SiteRecord(store.shard_of(name), name).tallies(with_map=False)(Period(0, change / 1000 + 5 * 86_400))
        assert made == []


@pytest.mark.slow
def test_sites_that_are_read_together_have_their_own_figures(
    tmp_path, shards, receiver, crowdgaze, monkeypatch
):
    def figures_of(report):
        write_reports([report], "json", out := io.StringIO())
        return [json.loads(out.getvalue())["targets"][0][key] for key in ("passers", "attention_seconds")]

    monkeypatch.setattr(shared_reads, "MOST_RECENT_POSES", 1500)
    own, start = {}, now_ms() - 500_000
    with Store.open(Collector(tmp_path, shards[:1]).places, PASSWORD) as store:
        receiver.answer = lambda lines: store_lines(store.shards[0], lines) and 204
        sites = (("z", "UTC", [0, 200_000], 2), ("a", "UTC", [-DAY_MS], 3), ("m", "UTC", [0], 20))
        sites += (("b", "UTC", [-HOUR_MS, 0], 4), ("k", "Asia/Tokyo", [0], 1))
        for name, zone, runs, people in sites:
            store.add_tokens(DEVICE, [name])
            device = Device(
                tmp_path / name, receiver.url, name=name, extra=f"timezone: {zone}\ntargets: [{{name: a}}]"
            )
            for later in runs:
                log_run(device.log, 150, people, start + later)
            crowdgaze("upload", device)
            (target,) = json.loads(crowdgaze("report", device, "--format", "json")[1])["targets"]
            own[name] = [target["passers"], target["attention_seconds"]]
        for _ in range(2):  # the second time, from stored totals
            reports = reports_of(open_sites(store, [*own]), PeriodChoice())
            assert [*map(figures_of, reports)] == [*own.values()]


def test_a_live_cameras_uploads_outdate_no_closed_totals_and_late_ones_do(tmp_path, monkeypatch):
    def upload(minute):
        """As far as that minute, with somebody in view all the time, in spans of 5 minutes."""
        monkeypatch.setattr(shared_reads, "now_ms", lambda: start + minute * 60_000 + 30_000)
        first = (minute - 3) // 5 * 5 + 2
        span = {"kind": "span", "device": "pi", "run": "r1", "span": first, "start": at(first * 60)}
        span |= {"elapsed_ms": first * 60_000, "length_ms": (minute - first) * 60_000, "frames": 3000}
        span |= {"first_seq": first * 60, "poses": (minute - first) * 60}
        seconds = range(minute * 60 - 60, minute * 60)
        poses = [pose_line("pi", second, time=at(second), track=second // 100 + 1) for second in seconds]
        run = {"kind": "run", "device": "pi", "run": "r1", "live": True, "width": 640, "height": 480}
        return store_lines(shard, [run, *poses, span]).outdated

    def at(second):
        return format_time(start + second * 1000, UTC)

    def made_anew():
        made.clear()
        list(SiteRecord(shard, "pi").tallies(with_map=False).catch_up())
        return len(made)

    start, made = parse_time("2026-05-28T10:00Z"), []
    monkeypatch.setattr(survey, "ENOUGH_PEOPLE", 2)
    monkeypatch.setattr(tallies, "tally", lambda *arguments: made.append(1) or tally(*arguments))
    with Store.open([str(tmp_path / "store.db")], create=True) as store:
        (shard,) = store.shards
        assert not any(upload(minute) for minute in range(53, 85))
        assert made_anew() == 2  # up to 11:00, and from then to 11:15
        for minute in range(85, 99):
            assert not upload(minute) and not made_anew()
        store_lines(shard, [pose_line("pi", 76 * 60, time=at(76 * 60))])
        assert made_anew() == 1


@pytest.mark.slow
def test_totals_are_stored_unasked_once_late_poses_have_stopped(
    tmp_path, shards, receiver, crowdgaze, monkeypatch
):
    device, intake = Device(tmp_path, receiver.url), SimpleNamespace(outdated=set())
    with Store.open(Collector(tmp_path, shards[:1]).places, PASSWORD) as store:
        store.add_tokens(DEVICE, [device.name])
        monkeypatch.setattr(catch_up, "closed_until", lambda: 0)  # so that no quarter ends meanwhile
        (job := catch_up.CatchUp(store, [intake]))()
        log_run(device.log, 100)
        crowdgaze("upload", device)
        intake.outdated |= store_lines(store.shards[0], receiver.lines).outdated
        job()
        assert not store.find(TallyRow)
        monkeypatch.setattr(catch_up, "SETTLE_SECONDS", 0)
        job()
        assert sorted(row.is_day for _, row in store.find(TallyRow)) == [0, 1]
