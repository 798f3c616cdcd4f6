"""Erasing, the age limit, metrics, the webhook and durability."""

import json
from pathlib import Path

import pytest

from crowdgaze.log.writer import LogWriter
from crowdgaze.times import now_ms
from crowdgaze_collector import erasing
from crowdgaze_collector.store import DEVICE, Store
from crowdgaze_collector.tables import TABLES, AlertRow
from harness.clickhouse import PASSWORD
from harness.fleet import START_MS, Collector, log_run, pose_line
from harness.processes import wait_for

DAY_MS = 86_400_000


@pytest.fixture
def erase(collector, admin, monkeypatch):
    monkeypatch.setattr(erasing, "WRITE_SECONDS", 0)  # nothing is uploading meanwhile
    return lambda *arguments: admin("erase", *arguments, *collector.store_options)


def tables_naming(collector, device):
    with Store.open(collector.places, PASSWORD) as store:
        shard = store.shard_of(device)
        tables = [table for table in TABLES if "device" in table.__struct_fields__]
        return {table.table for table in tables if shard.select(table, "device", "device = ?", (device,))}


@pytest.mark.slow
def test_an_erased_period_stays_gone(collector, name, crowdgaze, erase):
    device, neighbour = collector.enrol(name), collector.enrol(f"{name}-b")
    for each in (device, neighbour):
        log_run(each.log, 3000, people=1)  # 20:26:40 to 20:36:40, in two spans
        crowdgaze("upload", each)
    rows = collector.poses(name)
    collector.get(f"/api/report?device={name}")
    period = (name, "--since", "2026-05-28 20:30", "--until", "2026-05-28 20:33")
    status, _, message = erase(*period)
    assert status == 1 and "--yes" in message and collector.poses(name) == rows

    assert "900 poses" in erase(*period, "--yes")[2]
    kept = [row for row in rows if not "2026-05-28T20:30" <= row < "2026-05-28T20:33"]
    assert "left out 900" in crowdgaze("upload", device, "--again")[2]
    assert collector.poses(name) == kept and len(collector.poses(neighbour.name)) == 3000
    whole = json.loads(collector.get(f"/api/report?device={name}"))["whole_frame"]
    assert whole["watched_seconds"] == 420 and whole["passers"] == pytest.approx(420 / 8, abs=2)


def test_an_erased_device_leaves_nothing_and_may_go_on(collector, name, crowdgaze, erase, admin):
    site = f"Secret {name} Street"
    device = collector.enrol(name, site=site)
    runs = [log_run(device.log, 100, start_ms=start) for start in (START_MS, now_ms() + DAY_MS)]
    crowdgaze("upload", device)
    collector.get(f"/api/report?device={name}")
    assert erase(name, "--yes")[0] == 0
    assert tables_naming(collector, name) == {"erasure"}
    for file in Path(collector.folder).glob("collector.db*"):
        assert site.encode() not in file.read_bytes() and runs[0].id.encode() not in file.read_bytes()

    crowdgaze("upload", device, "--again")
    assert not tables_naming(collector, name) & {"pose", "span", "run"}
    log_run(device.log, 10, start_ms=now_ms())
    crowdgaze("upload", device)
    assert len(collector.poses(name)) == 40


@pytest.mark.parametrize("is_corrected_first", [False, True])
def test_poses_are_erased_by_their_corrected_time(collector, name, crowdgaze, erase, is_corrected_first):
    device = collector.enrol(name)
    log_run(device.log, 50, start_ms=START_MS - DAY_MS, live=True, synced=False, boot="b", uptime_ms=0)
    crowdgaze("upload", device)
    with LogWriter(device.log) as writer:
        writer.correct_times("b", START_MS, 0)
    if is_corrected_first:
        crowdgaze("upload", device)
    assert erase(name, "--since", "2026-05-28", "--until", "2026-05-29", "--yes")[0] == 0
    crowdgaze("upload", device)
    assert not tables_naming(collector, name) & {"pose", "span"}


@pytest.mark.slow
def test_the_age_limit_erases_what_is_older(tmp_path, shards, crowdgaze):
    with Collector(tmp_path, shards) as collector:
        device = collector.enrol("pi")
        for days in (40, 20):
            log_run(device.log, 10, start_ms=now_ms() - days * DAY_MS)
        crowdgaze("upload", device)
        recent = collector.poses("pi")[40:]
        collector.kill()
        collector.command += ["--max-age-days", "30"]
        collector.start()
        wait_for(lambda: collector.poses("pi") == recent)
        assert "left out 40" in crowdgaze("upload", device, "--again")[2]
        assert collector.poses("pi") == recent


def test_metrics_give_each_sites_health(collector, name):
    token = collector.add(DEVICE, name)[name]
    health = {"blind": "covered", "fps": 9.5, "temperature_c": "hot"}
    heartbeat = {"kind": "heartbeat", "device": name, "site": 'a "b"\\\nc', "backlog": 7, "health": health}
    collector.post(token, [pose_line(name), heartbeat])
    assert [collector.request("/metrics", wrong)[0] for wrong in (None, token)] == [401, 403]
    samples = dict(line.rsplit(" ", 1) for line in collector.get("/metrics").splitlines() if line[0] != "#")
    labels = rf'{{device="{name}",site="a \"b\"\\\nc"}}'
    for metric, value in (("up", 1), ("blind", 1), ("backlog_poses", 7), ("frames_per_second", 9.5)):
        assert float(samples[f"crowdgaze_device_{metric}{labels}"]) == value
    assert f"crowdgaze_device_temperature_celsius{labels}" not in samples
    assert int(samples['crowdgaze_uploads_total{status="204"}']) > 0
    assert collector.device(name).items() >= {"state": "problem", "problems": ["blind: covered"]}.items()


@pytest.mark.slow
def test_the_webhook_hears_of_each_change_once(tmp_path, shards, receiver):
    def beat(period=60, **health):
        collector.post(token, [{"kind": "heartbeat", "device": "pi", "period": period, "health": health}])

    def hears(event):
        expected.append(event)
        wait_for(lambda: len(receiver.lines) >= len(expected))

    expected = []
    with Collector(tmp_path, shards, "--webhook", f"{receiver.url}/s3cret") as collector:
        token = collector.add(DEVICE, "pi", "never-seen")["pi"]
        receiver.answer = lambda lines: 500
        beat(blind="covered")
        wait_for(lambda: receiver.requests)
        receiver.answer = lambda lines: 200
        hears("blind")
        beat(camera_problem="unplugged")
        hears("faulty")
        beat(period=0.01)
        hears("silent")
        with Store.open(collector.places, PASSWORD) as store:
            wait_for(lambda: store.find(AlertRow, "event = 'silent'"))
        collector.kill()
        collector.start()
        beat()
        hears("recovered")
    assert [line["event"] for line in receiver.lines] == expected
    assert receiver.lines[0]["text"] == "pi is blind: covered"
    assert "s3cret" not in collector.output.read_text()


@pytest.mark.slow
def test_a_clickhouse_that_cannot_sync_is_refused(tmp_path, two_shards, admin):
    if two_shards[0].query("SELECT name FROM system.merge_tree_settings WHERE name = 'fsync_after_insert'"):
        pytest.skip("this ClickHouse can sync")
    status, _, message = admin(
        "serve", "--listen", "127.0.0.1:0", *Collector(tmp_path, two_shards).store_options
    )
    assert status == 1 and "power cut" in message and "--accept-power-cut-risk" in message
