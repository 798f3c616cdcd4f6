"""Consecutive, overlapping and repeated files, cut from the demo clip, in which seven people pass."""

import os
import shutil
from pathlib import Path

import pytest

from crowdgaze.log.reader import LogReader
from crowdgaze.times import format_time
from tests.runtime.support import DEMO_CLIP, START_MS, ffmpeg, read_poses, read_spans

pytestmark = pytest.mark.slow

PEOPLE = 7
# The seconds of the whole that each holds, and how it is made from it.
CUTS = {
    "whole.mp4": (0, 20, "-c copy"),
    "remux.ts": (0, 20, "-c copy"),
    "bare.h264": (0, 20, "-c copy"),
    "head.mkv": (0, 12, "-frames 120 -c copy"),
    "tail.mp4": (8, 20, "-ss 8 -c copy"),
    "middle.mp4": (6, 14, "-ss 6 -frames 80 -c copy"),
    "encoded-head.mp4": (0, 13, "-t 13 X264"),
    "encoded-tail.mp4": (7, 20, "-ss 7 X264"),
}


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    whole = ffmpeg(f"X264 -crf 18 -g 20 -sc_threshold 0 {folder}/source.mp4")
    ffmpeg(f"-c copy -f segment -segment_time 4 -reset_timestamps 1 {folder}/part%d.mp4", whole)
    for name, (_, end, how) in CUTS.items():
        os.utime(ffmpeg(f"{how} {folder / name}", whole), (0, START_MS / 1000 + end))
    for number in range(5):  # a recorder's clock is good to a second
        os.utime(folder / f"part{number}.mp4", (0, START_MS / 1000 + 4 * (number + 1) + 0.6 * (number % 2)))
    return folder


@pytest.fixture(autouse=True)
def files(footage, tmp_path):
    shutil.copytree(footage, tmp_path, dirs_exist_ok=True)


def at(seconds):
    return format_time(START_MS + 1000 * seconds)


def assert_counted_once(spare=0):
    spans = sorted(read_spans(Path("poses.db")), key=lambda span: span.start_ms)
    assert spans[0].start_ms == pytest.approx(START_MS, abs=150)
    assert [span.start_ms for span in spans[1:]] == pytest.approx(
        [span.end_ms for span in spans[:-1]], abs=60
    )
    assert sum(span.frames for span in spans) == 200
    with LogReader(Path("poses.db")) as log:
        people = {(poses.run.whole, track) for poses in log.poses() for track in poses.track}
    assert PEOPLE <= len(people) <= PEOPLE + spare


def test_consecutive_files_give_the_poses_of_the_whole(crowdgaze):
    assert crowdgaze("run", "--source", *(f"part{n}.mp4" for n in range(5)), "--start", at(0))[0] == 0
    assert_counted_once()
    crowdgaze("run", "--source", "whole.mp4", "--log", "whole.db")
    cut, whole = (
        {(pose["time"], pose["track"]): pose["x"] for pose in read_poses(Path(log))}
        for log in ("poses.db", "whole.db")
    )
    shared = cut.keys() & whole.keys()
    assert len(shared) > 50 and all(cut[key] == whole[key] for key in shared)
    assert "Skipped whole.mp4" in crowdgaze("run", "--source", "whole.mp4")[2]
    assert "in place of" in crowdgaze("run", "--source", "part2.mp4", "--redo")[2]
    assert_counted_once()


@pytest.mark.parametrize(("order", "deleted"), [("01234", False), ("01234", True), ("43210", False)])
def test_a_later_command_adds_the_next_file(crowdgaze, order, deleted):
    for number in order:
        status, _, errors = crowdgaze(
            "run", "--source", f"part{number}.mp4", *["--start", at(4 * int(number))] * (order[0] == "4")
        )
        assert status == 0 and "cannot be trusted" not in errors
        if deleted:
            os.remove(f"part{number}.mp4")
    # With no earlier file to lead in, each begins with no background, and two who cross may be confused.
    assert_counted_once(spare=deleted or order[0] == "4")


@pytest.mark.parametrize(
    "names",
    [
        "whole.mp4 remux.ts bare.h264 tail.mp4 middle.mp4 encoded-tail.mp4",
        "middle.mp4 whole.mp4",
        "encoded-tail.mp4 whole.mp4",
        "head.mkv tail.mp4 middle.mp4",
        "tail.mp4 head.mkv",
        "encoded-head.mp4 encoded-tail.mp4",
    ],
)
def test_footage_that_overlaps_counts_once(crowdgaze, names):
    os.utime("remux.ts")  # the very same frames are known whatever time they claim
    os.utime("encoded-tail.mp4", (0, START_MS / 1000 + 20 + (not names.startswith("encoded-tail"))))
    for name in names.split():
        status, _, errors = crowdgaze("run", "--source", name)
        assert status == 0 and "cannot be trusted" not in errors
    assert_counted_once()


def test_other_footage_that_claims_the_same_time_is_kept_and_redo_mends_it(crowdgaze):
    for name in ("part1.mp4", "part3.mp4"):
        os.utime(name, (0, START_MS / 1000))
    errors = crowdgaze("run", "--source", "part1.mp4", "part3.mp4")[2]
    assert "cannot be trusted" in errors and "--redo" in errors
    assert [span.start_ms - START_MS for span in read_spans(Path("poses.db"))] == [-4000, -4000]
    errors = crowdgaze("run", "--source", "part1.mp4", "part3.mp4", "--redo", "--start", at(-2))[2]
    assert "cannot be trusted" not in errors
    assert [span.start_ms - START_MS for span in read_spans(Path("poses.db"))] == [-2000, 2000]


def test_a_skip_names_the_run_and_what_differs(crowdgaze):
    crowdgaze("run", "--source", "part1.mp4", "--start", at(0))
    run = read_poses(Path("poses.db"))[0]["run"]
    assert "differs" not in crowdgaze("run", "--source", "part1.mp4", "--start", at(0))[2]
    Path("site.yaml").write_text("masks: [[[0, 0], [1, 0], [1, 1], [0, 1]]]")
    again = ["run", "--source", "part1.mp4", "--start", at(60), "--config", "site.yaml"]
    errors = crowdgaze(*again)[2]
    assert all(word in errors for word in (run[:8], "its start", "its masks", "--redo"))
    assert crowdgaze(*again, "--redo")[0] == 0 and read_poses(Path("poses.db")) == []


def test_redo_of_a_part_leaves_the_whole_alone(crowdgaze):
    crowdgaze("run", "--source", "head.mkv")
    before = read_poses(Path("poses.db"))
    status, _, errors = crowdgaze("run", "--source", "part1.mp4", "--redo")
    assert status == 1 and "head.mkv" in errors and read_poses(Path("poses.db")) == before


def test_a_jump_of_the_clock_is_missing_time_and_splits_nobody(crowdgaze):
    ffmpeg("-vf setpts=PTS+gte(T\\,10)*3600/TB -fps_mode vfr X264 -crf 18 jump.mp4", DEMO_CLIP)
    assert crowdgaze("run", "--source", "jump.mp4", "--start", at(0))[0] == 0
    spans = read_spans(Path("poses.db"))
    assert [(span.start_ms - START_MS, span.length_ms) for span in spans] == [
        (0, 10_000),
        (3_610_000, 10_000),
    ]
    assert len({pose["track"] for pose in read_poses(Path("poses.db"))}) == PEOPLE


def test_the_next_file_of_another_view_is_another_recording(crowdgaze):
    ffmpeg("-vf crop=480:360:0:0,scale=640:480 X264 reframed.mp4", "part1.mp4")
    crowdgaze("run", "--source", "part0.mp4", "reframed.mp4", "part2.mp4", "--start", at(0))
    with LogReader(Path("poses.db")) as log:
        first, reframed, back = log.runs()
    assert first.view == back.view != reframed.view and len({first.whole, reframed.whole, back.whole}) == 3


def test_a_copy_that_breaks_off_does_not_replace_what_it_lacks(crowdgaze):
    whole = Path(ffmpeg("-c copy whole.mkv", "whole.mp4")).read_bytes()
    Path("cut.mkv").write_bytes(whole[: len(whole) // 3])
    crowdgaze("run", "--source", "head.mkv")
    before = read_poses(Path("poses.db"))
    assert "Skipped" in crowdgaze("run", "--source", "cut.mkv")[2] and read_poses(Path("poses.db")) == before
