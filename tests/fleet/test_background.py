"""Uploads from the real service, and from its thread."""

import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

import crowdgaze
from crowdgaze.config import load_config
from crowdgaze.log.writer import LogWriter
from crowdgaze.service.status import read_status
from crowdgaze.upload import outbox
from crowdgaze.upload.state import upload_status
from crowdgaze.upload.uploader import BackgroundUpload
from harness.fleet import START_MS, Device, crowd, log_run, logged
from harness.processes import Process, wait_for

DEMO_CLIP = Path(crowdgaze.__file__).parent / "assets" / "demo.mp4"


@contextmanager
def uploading(device):
    upload = BackgroundUpload(load_config(device.config), read_status)
    upload.start()
    try:
        yield
    finally:
        upload.stop()


@pytest.mark.slow
def test_the_service_logs_on_while_the_server_hangs_and_then_catches_up(tmp_path, receiver):
    released = threading.Event()
    receiver.answer = lambda lines: released.wait(200) and 204
    device = Device(tmp_path, receiver.url, interval=0.2, timeout=300)
    log_run(device.log, 10)
    command = [
        sys.executable,
        "-m",
        "crowdgaze",
        "run",
        "--config",
        device.config,
        "--source",
        f"loop:{DEMO_CLIP}",
    ]
    with Process(command, tmp_path / "output") as service:
        wait_for(lambda: receiver.requests)
        waiting = upload_status(device.log)["waiting"]
        wait_for(lambda: upload_status(device.log)["waiting"] > waiting + 10)
        released.set()
        wait_for(lambda: len(receiver.seqs()) > waiting + 10)
        service.popen.terminate()
        assert service.popen.wait(60) == 0
    seqs = receiver.seqs()
    assert seqs == [pose["seq"] for pose in logged(device.log)][: len(seqs)]
    assert receiver.of_kind("heartbeat")[0]["health"]["running"]


def test_an_outage_shows_in_the_status_and_then_clears(tmp_path, receiver):
    receiver.answer = lambda lines: 401
    device = Device(tmp_path, receiver.url, interval=0.05)
    log_run(device.log, 10)
    with uploading(device):
        assert "401" in wait_for(lambda: upload_status(device.log)["problem"])
        receiver.answer = lambda lines: 204
        wait_for(lambda: upload_status(device.log)["last_success"])
    assert upload_status(device.log).items() >= {"waiting": 0, "problem": None}.items()
    assert receiver.seqs() == list(range(1, 41))


def test_heartbeats_go_on_with_no_poses_and_carry_a_new_target(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "HEARTBEAT_SECONDS", 0.1)
    device = Device(tmp_path, receiver.url, interval=0.05)
    with LogWriter(device.log), uploading(device):
        wait_for(lambda: len(receiver.of_kind("heartbeat")) > 1)
        Device(tmp_path, receiver.url, extra="targets: [{name: sign}]")
        wait_for(lambda: receiver.of_kind("heartbeat")[-1]["scene"]["targets"])


@pytest.mark.slow
def test_a_growing_span_always_follows_its_poses(tmp_path, receiver):
    device = Device(tmp_path, receiver.url, interval=0.05)
    with LogWriter(device.log) as writer, uploading(device):
        writer.begin_run("camera", (640, 480), START_MS, live=True)
        for sighting in crowd(3000):
            writer.add(sighting)
            if sighting.index % 500 == 499:
                writer.commit()
                wait_for(lambda: upload_status(device.log)["waiting"] == 0)
    seen = 0
    for line in receiver.lines:
        seen += line["kind"] == "pose"
        assert line["kind"] != "span" or line["first_seq"] + line["poses"] - 1 == seen
    assert receiver.seqs() == list(range(1, 12001))
