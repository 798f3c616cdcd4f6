import csv
import io
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from crowdgaze.annotate import BLUE, draw
from crowdgaze.log.reader import LogReader
from crowdgaze.log.writer import LogWriter
from crowdgaze.times import parse_time
from tests.runtime.support import (
    START_MS,
    demo_frames,
    read_poses,
    read_spans,
    sighting,
    write_run,
    write_video,
)

MEASURED = ("frame", "x", "y", "size", "frame_angle", "angle", "confidence")


def measured(path):
    return [[pose[key] for key in MEASURED] for pose in read_poses(Path(path))]


def test_a_file_is_timed_from_its_modification_and_gives_the_same_poses_each_time(crowdgaze, clip):
    os.utime(clip, (0, START_MS / 1000 + 5))
    status, out, errors = crowdgaze("run", "--source", clip)
    assert (status, out) == (0, "")
    assert "50 frames" in errors and "its modification time less its length" in errors
    poses = read_poses(Path("poses.db"))
    assert len(poses) > 20
    assert all(parse_time(pose["time"]) == START_MS + 100 * pose["frame"] for pose in poses)
    assert [(span.start_ms, span.length_ms, span.fps) for span in read_spans(Path("poses.db"))] == [
        (START_MS, 5000, 10)
    ]
    crowdgaze("run", "--source", clip, "--log", "again.db")
    assert measured("again.db") == measured("poses.db")


def test_files_follow_on_from_start_and_a_copy_is_skipped(crowdgaze, clip):
    write_video("other.avi", demo_frames(80)[50:])
    shutil.copy(clip, "copy.avi")
    status, _, errors = crowdgaze(
        "run", "--source", clip, "other.avi", "copy.avi", "--start", "2026-05-28T20:26:40Z"
    )
    assert status == 0 and "given by --start" in errors and "Skipped copy.avi" in errors
    assert [span.start_ms - START_MS for span in read_spans(Path("poses.db"))] == [0, 5000]


def test_a_video_that_breaks_off_keeps_its_poses_until_the_whole_one_replaces_them(crowdgaze, clip):
    Path("part.avi").write_bytes(clip.read_bytes()[: clip.stat().st_size * 2 // 3])
    status, _, errors = crowdgaze("run", "--source", "part.avi")
    assert status == 1 and "breaks off after" in errors and "are kept" in errors
    partial = read_poses(Path("poses.db"))
    assert partial
    assert "again" in crowdgaze("run", "--source", clip)[2]
    crowdgaze("run", "--source", clip, "--log", "clean.db")
    assert measured("poses.db") == measured("clean.db")
    assert min(pose["track"] for pose in read_poses(Path("poses.db"))) > max(
        pose["track"] for pose in partial
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_run_that_was_cut_short_is_done_again(crowdgaze, clip, start_service, number):
    Path("fast").touch()  # slows the pipeline
    process = start_service(source=str(clip))
    process.wait_for_poses()
    process.popen.send_signal(number)
    assert process.popen.wait(60) != 0
    assert "cut short" in crowdgaze("run", "--source", clip)[2]
    crowdgaze("run", "--source", clip, "--log", "clean.db")
    assert measured("poses.db") == measured("clean.db")
    with LogReader(Path("poses.db")) as log:
        assert [run.state for run in log.runs()] == ["replaced", "finished"]


def test_a_folder_that_has_grown_is_counted_once(crowdgaze):
    Path("frames").mkdir()
    for number, frame in enumerate(demo_frames(30)):
        cv2.imwrite(f"frames/{number}.jpg", frame)
        if number in (19, 29):
            assert crowdgaze("run", "--source", "frames", "--fps", 10)[0] == 0
    assert [span.frames for span in read_spans(Path("poses.db"))] == [30]


def test_flags_override_the_config_and_masks_apply(crowdgaze, clip):
    Path("site.yaml").write_text("source: 7\nlog: {path: a.db}\nmasks: [[[0, 0], [1, 0], [1, 1], [0, 1]]]")
    assert crowdgaze("run", "--config", "site.yaml", "--source", clip, "--log", "b.db")[0] == 0
    assert not Path("a.db").exists() and read_poses(Path("b.db")) == []


def test_a_preset_is_used_and_named_in_the_log(crowdgaze):
    write_video("short.avi", demo_frames(8))
    assert crowdgaze("run", "--source", "short.avi", "--preset", "paper")[0] == 0
    with LogReader(Path("poses.db")) as log:
        assert log.runs()[0].model.endswith("(paper)") and log.last_span().frames == 8


def test_the_annotated_video_is_h264_with_every_frame_even_for_a_logged_file(crowdgaze):
    write_video("odd.avi", [frame[:479, :639] for frame in demo_frames(30)])
    for name in ("first.mp4", "second.mp4"):
        assert crowdgaze("run", "--source", "odd.avi", "--annotate", name, "--every-frame")[0] == 0
    assert Path("first.mp4").read_bytes() == Path("second.mp4").read_bytes()
    assert Path("first.mp4").stat().st_mode & 0o777 == 0o600
    assert len(read_spans(Path("poses.db"))) == 1
    with av.open("first.mp4") as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        frames = list(video.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 10)
    pose = read_poses(Path("poses.db"))[-1]
    image = frames[pose["frame"]].to_ndarray(format="bgr24").astype(int)
    blue, green, red = image[round(pose["y"] + pose["size"] / 2), round(pose["x"])]
    assert red > max(blue, green) + 30


def test_each_annotated_frame_shows_its_own_picture(crowdgaze):
    levels = range(40, 200, 10)
    write_video("fade.avi", [np.full((96, 128, 3), level, np.uint8) for level in levels])
    assert crowdgaze("run", "--source", "fade.avi", "--annotate", "out.mp4")[0] == 0
    with av.open("out.mp4") as video:
        shown = [np.median(frame.to_ndarray(format="bgr24")) for frame in video.decode(video=0)]
    assert shown == pytest.approx(list(levels), abs=4.5)


@pytest.mark.parametrize(("angle", "step"), [(0, (0, 1)), (90, (1, 0)), (180, (0, -1)), (270, (-1, 0))])
def test_the_dial_points_the_way_the_head_faces(angle, step):
    image = np.zeros((200, 200, 3), np.uint8)
    draw(image, sighting(0, 0, angle=angle).heads)
    rows, columns = np.nonzero((image == BLUE).all(axis=2))
    hand = np.hypot(columns - 100, rows - 31) < 7
    assert np.rint(np.array([columns[hand].mean() - 100, rows[hand].mean() - 31]) / 3).tolist() == list(step)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--source", "clip.avi", "missing.mp4"], "missing.mp4: No such file"),
        (["--source", "clip.avi", "--model", "."], "model"),
        (["--source", "clip.avi", "--log", "clip.avi"], "not a crowdgaze log"),
        (["--source", "clip.avi", "--log", "."], "not a file"),
        (["--source", "clip.avi", "--annotate", "clip.avi"], "would overwrite"),
        (["--source", "loop:clip.avi", "--annotate", "clip.avi"], "would overwrite"),
        (["--source", "clip.avi", "--log", "a.mp4", "--annotate", "a.mp4"], "would overwrite"),
        (["--source", "clip.avi", "--rotate", "45"], "rotate must be 0, 90, 180 or 270"),
        (["--source", "clip.avi", "--aspect", "4:0"], "such as 4:3"),
        (["--source", "0", "--redo"], "--redo is for files"),
        (["--source", "clip.avi", "--annotate", "out.gif"], ".mp4"),
        (["--source", "clip.avi", "--start", "soon"], "is not a time"),
        (["--source", "clip.avi", "--fps", "nan"], "--fps"),
        (["--source", "clip.avi", "0"], "only source"),
        (["--source", "/dev/no-such-camera"], "not plugged in"),
        (["--config", "missing.yaml"], "missing.yaml"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(crowdgaze, clip, clip_bytes, arguments, message):
    status, _, errors = crowdgaze("run", *arguments)
    assert status == 1 and message in errors and errors.count("\n") == 1
    assert list(Path().iterdir()) == [Path("clip.avi")] and clip.read_bytes() == clip_bytes


def test_a_misplaced_url_is_not_echoed_with_its_password(crowdgaze, capsys):
    with pytest.raises(SystemExit):
        crowdgaze("run", "rtsp://me:hunter2@127.0.0.1/live")
    assert "unrecognized arguments: rtsp://127.0.0.1/live (see" in capsys.readouterr().err


def test_a_terminal_gets_a_progress_bar_and_no_training_library_is_loaded(clip):
    primary, secondary = pty.openpty()
    script = "import sys, crowdgaze.cli; crowdgaze.cli.main(); print(*sys.modules)"
    subprocess.run(["stty", "cols", "100", "rows", "24"], stdin=secondary, check=True)
    command = [sys.executable, "-c", script, "run", "--source", clip]
    with subprocess.Popen(command, stderr=secondary, stdout=subprocess.PIPE, text=True) as process:
        modules = set(process.stdout.read().split())
        os.close(secondary)
        assert b"0/50" in os.read(primary, 4096)
    os.close(primary)
    assert "onnxruntime" in modules
    assert not modules & {"sklearn", "scipy", "torch", "matplotlib", "jinja2", "crowdgaze_export"}


def test_log_follows_a_live_log_and_ends_quietly_when_its_reader_does():
    command = [sys.executable, "-m", "crowdgaze", "log", "--follow", "--format", "csv"]
    with LogWriter(Path("poses.db")) as writer:
        write_run(writer, 1)
        follower = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        try:
            rows = csv.DictReader(follower.stdout)
            assert [next(rows)["seq"] for _ in range(5)] == list("12345")
            write_run(writer, 0.8)
            assert [next(rows)["seq"] for _ in range(4)] == list("6789")
            follower.stdout.close()
            write_run(writer, 1)
            assert (follower.wait(60), follower.stderr.read()) == (0, "")
        finally:
            follower.kill()


def test_the_demo_runs_twice_but_spares_a_log_of_your_own(crowdgaze):
    for _ in range(2):
        status, out, _ = crowdgaze("demo", "-o", "out")
        assert status == 0 and out.splitlines()[-1] == "Report: out/report.html"
    assert sorted(os.listdir("out")) == ["annotated.mp4", "poses.db", "report.html"]
    poses = list(csv.DictReader(io.StringIO(crowdgaze("log", "out/poses.db", "--format", "csv")[1])))
    assert len({pose["run"] for pose in poses}) == 1
    assert len({pose["track"] for pose in poses}) >= 3 and len({pose["direction"] for pose in poses}) >= 3
    with LogWriter(Path("poses.db")) as writer:
        write_run(writer, 1)
    assert crowdgaze("demo", "-o", ".")[0] == 1 and len(read_poses(Path("poses.db"))) == 5
