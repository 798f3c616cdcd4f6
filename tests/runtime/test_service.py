import json
import socket
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from crowdgaze.config import Config, load_config, parse_config
from crowdgaze.log.reader import LogReader
from crowdgaze.log.upkeep import DAY_MS
from crowdgaze.log.writer import LogWriter
from crowdgaze.service.feed import Feed
from crowdgaze.service.live_view import live_view
from crowdgaze.sources import make_source
from crowdgaze.system.health import throttle_names
from crowdgaze.times import now_ms
from harness.processes import wait_for
from tests.runtime.support import demo_frames, read_poses, read_spans, write_run


@pytest.mark.slow
def test_status_has_the_same_keys_running_and_stopped(start_service, crowdgaze):
    assert "does not exist" in crowdgaze("status")[2]
    service = start_service()
    service.wait_for_poses()
    running = wait_for(
        lambda: (found := json.loads(crowdgaze("status", "--json")[1]))["days_that_fit"] and found
    )
    assert running["running"] and running["frame_size"] == [640, 480] and running["last_pose"]
    assert 0 < running["fps"] <= 10.5 and running["memory_mib"] > 30 and running["log_bytes"] > 0
    wait_for(lambda: "watching: fake camera at 640x480" in crowdgaze("status")[1])
    service.stop()
    stopped = json.loads(crowdgaze("status", "--format", "json")[1])
    assert stopped.keys() == running.keys() and (stopped["running"], stopped["camera"]) == (False, "off")
    status, out, _ = crowdgaze("status", "--check")
    assert status == 1 and "stopped" in out and "days fit" in out


def test_the_firmware_bits_are_named():
    assert throttle_names(0) == []
    assert throttle_names(0x50001) == ["under-voltage now", "throttled earlier"]


@pytest.mark.slow
def test_the_control_socket_gives_each_frame_with_its_own_heads_and_nothing_else_listens(start_service):
    service = start_service("--every-frame")
    service.wait_for_poses()
    assert (service.folder / "poses.db-tap").stat().st_mode & 0o007 == 0
    with live_view(load_config(Path("config.yaml"))) as frames:
        seen = list(islice((pair for pair in frames if len(pair[1])), 3))
    sockets = {
        link.readlink().name[8:-1]
        for link in Path(f"/proc/{service.popen.pid}/fd").iterdir()
        if link.exists()
    }
    for table in ("tcp", "udp"):
        assert not sockets & {
            line.split()[9] for line in Path("/proc/net", table).read_text().splitlines()[1:]
        }
    service.stop()
    film, poses = demo_frames(130), read_poses(service.log)
    for frame, heads in seen:
        assert any(np.array_equal(frame.image, original) for original in film)
        logged = {pose["track"]: pose["x"] for pose in poses if pose["frame"] == frame.index}
        assert logged == pytest.approx(dict(zip(heads.track, heads.x, strict=True)), abs=0.06)
    assert {file.suffix for file in service.folder.iterdir()} <= {"", ".db", ".db-lock", ".txt", ".yaml"}


@pytest.mark.slow
def test_with_no_service_the_view_opens_the_source_itself(clip):
    with live_view(parse_config(b"source: clip.avi")) as frames:
        frame, heads = next(pair for pair in frames if len(pair[1]))
    assert frame.image.shape == (480, 640, 3) and heads.size.min() > 5


@pytest.mark.slow
def test_new_masks_apply_without_a_restart_and_a_bad_config_is_passed_over(start_service):
    service = start_service()
    service.wait_for_poses()
    Path("config.yaml").write_text("masks: [[")
    wait_for(lambda: "Going on with the old settings" in service.errors)
    Path("config.yaml").write_text("masks: [[[0, 0], [1, 0], [1, 1], [0, 1]]]")
    wait_for(lambda: "masks have changed" in service.errors)
    frames = service.health()["frames"]
    wait_for(lambda: service.health()["frames"] > frames + 20)
    service.stop()
    first, second = read_spans(service.log)[0], read_spans(service.log)[-1]
    assert first.run != second.run and first.poses > 0 == second.poses


@pytest.mark.slow
def test_only_the_frame_loop_feeds_the_watchdog(start_service, tmp_path_factory):
    address = str(tmp_path_factory.mktemp("n") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)
        systemd.settimeout(90)
        Path("unplugged").touch()
        service = start_service(environment={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"})
        assert systemd.recv(200) == b"READY=1"
        wait_for(lambda: systemd.recv(200) == b"STATUS=the fake camera is not plugged in")
        wait_for(lambda: systemd.recv(200) == b"WATCHDOG=1")
        Path("frozen").touch()
        Path("unplugged").unlink()
        wait_for(lambda: service.health().get("dropped_frames", 0) > 0)
        systemd.settimeout(1.5)
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                systemd.recv(200)
                time.sleep(0.001)
        Path("frozen").unlink()
        systemd.settimeout(90)
        wait_for(lambda: systemd.recv(200) == b"WATCHDOG=1")


def test_the_service_applies_the_age_limit(start_service):
    with LogWriter(Path("poses.db")) as writer:
        for days in (40, 20):
            write_run(writer, 10, start_ms=now_ms() - days * DAY_MS, live=True)
    service = start_service(config="log: {max_age_days: 30}")
    wait_for(lambda: read_spans(service.log)[0].expired)
    service.stop()
    assert read_poses(service.log)[0]["seq"] == 51


@pytest.mark.slow
def test_a_second_process_is_refused_and_the_first_goes_on(start_service, clip):
    service = start_service()
    service.wait_for_poses()
    for source in (clip, f"loop:{clip}"):
        command = [sys.executable, "-m", "crowdgaze", "run", "--source", source]
        second = subprocess.run(command, capture_output=True, text=True, timeout=90)
        assert (
            second.returncode == 1 and second.stderr.count("\n") == 1 and "another crowdgaze" in second.stderr
        )
    service.wait_for_poses()
    service.wait_for_camera("watching")
    with LogReader(service.log) as log:
        assert len(log.runs()) == 1


def test_a_missing_camera_is_tried_at_growing_intervals(monkeypatch):
    feed, waits = Feed(make_source("/dev/no-such-camera", Config())), []

    def note_wait(seconds):
        waits.append(seconds)
        feed.ended = len(waits) == 6

    monkeypatch.setattr(feed._stopping, "wait", note_wait)
    feed.start()
    wait_for(lambda: feed.ended)
    assert waits == [0.5, 1, 2, 4, 5, 5] and "not plugged in" in feed.problem
