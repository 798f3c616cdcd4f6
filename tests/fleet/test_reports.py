"""From a device's log, through an upload, to the collector's exports and reports."""

import json
import shutil
import subprocess

import pytest

from crowdgaze.log.files import FileIndex, FileRow
from crowdgaze.log.writer import LogWriter
from crowdgaze_collector.sites import MOST_SITES
from harness.fleet import START_MS, crowd, log_run
from tests.fleet.test_background import DEMO_CLIP

WEEK_MS = 7 * 86_400_000
SCENE = """timezone: Asia/Kolkata
masks: [[[0, 0], [0.1, 0], [0.1, 1], [0, 1]]]
targets:
  - {name: window, facing: 0, zone: [[0.1, 0], [0.9, 0], [0.9, 1], [0.1, 1]]}
  - {name: sign, facing: 270}
"""


def assert_same_as_on_the_device(collector, device, crowdgaze, **period):
    flags = [word for key, value in period.items() for word in (f"--{key}", value)]
    query = "&".join(f"{key}={value}" for key, value in period.items())
    rows = crowdgaze("log", device, "--format", "csv", *flags)[1].splitlines()[1:]
    rows = [f"{row.rpartition(',')[0]},{device.name}" for row in rows]  # in place of the source
    assert rows and sorted(collector.poses(device.name, f"?{query}")) == sorted(rows)
    local = json.loads(crowdgaze("report", device, "--format", "json", *flags)[1])
    remote = json.loads(collector.get(f"/api/report?device={device.name}&{query}"))
    assert local["targets"][0]["watchers"] > 0
    assert remote == local | {"site": device.name}


def test_poses_and_report_are_those_of_the_device(collector, name, crowdgaze):
    device = collector.enrol(name, extra=SCENE)
    log_run(device.log, 2300, people=9)
    log_run(device.log, 300, start_ms=START_MS + 7_200_000)
    assert crowdgaze("upload", device)[0] == 0
    assert_same_as_on_the_device(collector, device, crowdgaze)
    assert_same_as_on_the_device(
        collector, device, crowdgaze, since="2026-05-29T02:01", until="2026-05-29T02:04"
    )


@pytest.mark.parametrize("synced", [False, True])
def test_corrected_times_arrive_and_a_restored_log_cannot_undo_them(collector, name, crowdgaze, synced):
    device = collector.enrol(name, extra=SCENE)
    log_run(
        device.log,
        1600,
        people=1,
        start_ms=START_MS - WEEK_MS,
        live=True,
        synced=synced,
        boot="b",
        uptime_ms=0,
    )
    older = shutil.copy(device.log, device.log.with_name("older"))
    crowdgaze("upload", device)
    assert_same_as_on_the_device(collector, device, crowdgaze)

    with LogWriter(device.log) as writer:
        writer.correct_times("b", START_MS, 0)
    crowdgaze("upload", device)
    assert_same_as_on_the_device(collector, device, crowdgaze)
    corrected = collector.poses(name)
    assert corrected[0].startswith("2026-05-29T01:56:40")

    shutil.copy(older, device.log)
    assert crowdgaze("upload", device)[0] == 0
    assert collector.poses(name) == corrected


def test_a_run_that_was_done_again_counts_once(collector, name, crowdgaze):
    device = collector.enrol(name, extra=SCENE)
    with LogWriter(device.log) as writer:
        writer.begin_run("clip.mp4", (640, 480), START_MS, file=FileRow("clip:1"))
        for sighting in crowd(100):
            writer.add(sighting)
    crowdgaze("upload", device)
    collector.get(f"/api/report?device={name}")  # which stores totals
    with LogWriter(device.log) as writer:
        files = FileIndex(writer.reader)
        files.discard(files.find("clip:1"))
    log_run(device.log, 200, start_ms=START_MS + WEEK_MS, file=FileRow("clip:1"))
    crowdgaze("upload", device)
    assert_same_as_on_the_device(collector, device, crowdgaze)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_consecutive_files_count_as_on_the_device(collector, name, crowdgaze, tmp_path):
    device = collector.enrol(name, extra=SCENE)
    cuts = "-t 9 -g 10 -preset ultrafast -f segment -segment_time 3 -reset_timestamps 1"
    subprocess.run(["ffmpeg", "-v", "error", "-i", DEMO_CLIP, *cuts.split(), tmp_path / "%d.mp4"], check=True)
    for number in range(3):
        start = f"2026-05-29T02:59:{54 + 3 * number}" if number < 2 else "2026-05-29T03:00"
        assert crowdgaze("run", device, "--source", tmp_path / f"{number}.mp4", "--start", start)[0] == 0
        crowdgaze("upload", device)
        collector.get(f"/api/report?device={name}")
    assert_same_as_on_the_device(collector, device, crowdgaze)


@pytest.mark.slow
def test_what_can_be_read_of_a_damaged_log_arrives_and_the_rest_is_counted(collector, name, crowdgaze):
    device = collector.enrol(name, extra=SCENE)
    log_run(device.log, 500)
    with device.log.open("r+b") as file:
        file.seek(device.log.stat().st_size // 2048 * 1024)
        file.write(b"\xff" * 1024)
    assert crowdgaze("upload", device)[0] == 0
    lost = collector.device(name)["unreadable"]
    assert 0 < lost < 200 and len(collector.poses(name)) == 2000 - lost
    assert len(list(device.log.parent.glob("*.damaged-*.db"))) == 1
    assert_same_as_on_the_device(collector, device, crowdgaze)


@pytest.mark.slow
def test_sites_stand_side_by_side_week_on_week(collector, name, crowdgaze, admin, tmp_path):
    devices = [
        collector.enrol(f"{name}-{letter}", extra=SCENE, site=site) for letter, site in ("aN", "bS", "cS")
    ]
    for people, device in enumerate(devices, 1):
        log_run(device.log, 200, people, START_MS - WEEK_MS)
        log_run(device.log, 200, 2 * people, live=True)
        crowdgaze("upload", device)
    names = [device.name for device in devices]
    query = f"/api/report?device={'&device='.join(names)}&week_on_week=1&until=2026-05-30"
    sites = json.loads(collector.get(query))["sites"]
    assert [site["site"] for site in sites] == ["N", f"S ({names[1]})", f"S ({names[2]})"]
    for site, device in zip(sites, devices, strict=True):
        local = crowdgaze("report", device, "--format", "json", "--week-on-week", "--until", "2026-05-30")[1]
        assert site == json.loads(local) | {"site": site["site"]}

    arguments = ("report", *names, "--week-on-week", "--until", "2026-05-30", *collector.store_options)
    for form in ("table", "json", "csv"):
        assert admin(*arguments, "--format", form)[1] == collector.get(f"{query}&format={form}")
    assert admin(*arguments, "-o", tmp_path / "sites.html")[0] == 0
    assert f"S ({names[2]})" in (tmp_path / "sites.html").read_text()
    assert names[0] in admin("devices", *collector.store_options)[1]
    assert admin("poses", names[0], *collector.store_options)[1].splitlines()[1:] == collector.poses(names[0])
    assert admin("report", *map(str, range(MOST_SITES + 1)), *collector.store_options)[0] == 1
