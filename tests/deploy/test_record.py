import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import cv2
import pytest

from crowdgaze.cli import main
from harness.processes import wait_for


def record(*arguments):
    command = [sys.executable, "-m", "crowdgaze", "record", "-o", "site.mp4", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def frames_and_seconds():
    video, frames, seconds = cv2.VideoCapture("site.mp4"), 0, 0
    while (image := video.read()[1]) is not None:
        assert image.shape == (616, 820, 3)
        frames, seconds = frames + 1, video.get(cv2.CAP_PROP_POS_MSEC) / 1000
    return frames, seconds


@pytest.mark.slow
def test_it_records_through_the_service_and_keeps_the_clip_private(service, tmp_path):
    (tmp_path / "busy").touch()
    with record("--minutes", "0.07") as process:
        assert "stores PICTURES" in process.stderr.read()
    assert process.returncode == 0 and service.poll() is None
    frames, seconds = frames_and_seconds()
    assert frames >= 2 and 1 < seconds < 30
    assert (tmp_path / "site.mp4").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("ending", ["hang-up", "camera"])
@pytest.mark.slow
def test_a_recording_that_is_cut_short_can_be_played(fake_pi, tmp_path, ending):
    with record("--minutes", "5") as process:
        wait_for(lambda: any(tmp_path.glob("site.part-*.mp4")))
        if ending == "camera":
            (tmp_path / "stall").touch()
        else:
            process.send_signal(signal.SIGHUP)
        messages = process.stderr.read()
    assert process.returncode == (ending == "camera")
    frames, _ = frames_and_seconds()
    assert ("Saved 1 frame." if frames == 1 else f"Saved {frames:,} frames.") in messages
    assert "Traceback" not in messages


def test_it_leaves_room_on_the_disk(fake_pi, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    monkeypatch.setattr("os.umask", lambda _: 0)
    assert main(["record", "-o", "site.mp4"]) == 1
    assert "under 200 MiB free" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["-o", "old.mp4"], "exists already"), (["-o", "new.mp4", "--minutes", "nan"], "--minutes must be")],
)
def test_bad_arguments_lose_nothing(tmp_path, capsys, arguments, message):
    (tmp_path / "old.mp4").write_text("precious")
    assert main(["record", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
