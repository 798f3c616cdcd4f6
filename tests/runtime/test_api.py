import csv
import io
import json
import subprocess
import sys
from datetime import UTC, date, datetime
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import crowdgaze as library
from crowdgaze.log.writer import LogWriter
from tests.runtime.support import START_MS, demo_frames, read_poses, write_run

EVERYWHERE = [[(0, 0), (1, 0), (1, 1), (0, 1)]]


@pytest.fixture
def log(tmp_path):
    with LogWriter(tmp_path / "poses.db") as writer:
        write_run(writer, 4, tracks=(1, 2))
        write_run(writer, 2, start_ms=START_MS + 60_000)
    return writer.path


def test_importing_the_package_loads_no_library():
    script = (
        "import sys, crowdgaze; print(sorted({'numpy', 'cv2', 'onnxruntime', 'msgspec'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
    assert set(library.__all__) <= set(dir(library)) and not hasattr(library, "trak")


def test_track_gives_every_frame_with_the_heads_that_run_logs(crowdgaze, clip):
    items = list(library.track(clip))
    assert [(item.index, item.seconds) for item in items] == [(n, pytest.approx(n / 10)) for n in range(50)]
    crowdgaze("run", "--source", clip, "--every-frame")
    logged = [(pose["frame"], pose["track"], pose["angle"]) for pose in read_poses(Path("poses.db"))]
    found = [
        (item.index, *head) for item in items for head in zip(item.heads.track, item.heads.angle, strict=True)
    ]
    assert len(found) > 20
    np.testing.assert_allclose(found, logged, atol=0.06)


def test_track_takes_pictures_and_masks():
    frames = demo_frames(30)
    assert any(len(item.heads) for item in library.track(frames, fps=10))
    masked = library.track(iter(frames), fps=10, masks=np.array(EVERYWHERE))
    assert [len(item.heads) for item in masked] == [0] * 30


def test_track_takes_a_stack_of_grey_pictures_and_numpys_numbers():
    items = library.track(np.zeros((3, 48, 64), np.uint8), fps=np.float32(4), rotate=np.int64(90))
    assert [item.seconds for item in items] == [0, 0.25, 0.5]


def test_track_takes_a_live_source(clip):
    first, second = islice(library.track(f"loop:{clip}"), 2)
    assert first.index < second.index and first.seconds < second.seconds


def test_track_gives_the_frames_before_a_break_and_then_the_error(clip):
    Path("part.avi").write_bytes(clip.read_bytes()[: clip.stat().st_size // 3])
    items = []
    with pytest.raises(library.CrowdgazeError, match="breaks off after") as error:
        items.extend(library.track("part.avi"))
    assert f"after {len(items)} " in str(error.value)


def test_read_log_has_the_columns_and_values_that_the_command_prints(crowdgaze, log):
    columns = library.read_log(str(log))
    rows = list(csv.DictReader(io.StringIO(crowdgaze("log", "--format", "csv")[1])))
    assert list(columns) == list(rows[0]) and len(set(columns["run"])) == 2
    assert columns.pop("time")[0] == np.datetime64("2026-05-28T20:26:40")
    for key, column in columns.items():
        assert list(map(str, column.tolist())) == [row[key] for row in rows]


@pytest.mark.parametrize(
    ("since", "poses"),
    [
        ("2026-05-28T20:27Z", 10),
        (datetime(2026, 5, 28, 20, 27, tzinfo=UTC), 10),
        (np.datetime64("2026-05-28T20:27"), 10),
        (date(2026, 5, 1), 50),
        ("2026-06-01", 0),
    ],
)
def test_read_log_takes_a_period(log, since, poses):
    assert {len(column) for column in library.read_log(log, since).values()} == {poses}
    assert len(library.read_log(log, until=since)["seq"]) == 50 - poses


def test_report_is_what_the_command_prints(crowdgaze, log):
    Path("shop.yaml").write_text("targets: [{name: sign, facing: right}]")
    figures = library.report(log, "shop.yaml")
    assert figures == json.loads(crowdgaze("report", log, "--config", "shop.yaml", "--format", "json")[1])
    assert figures["targets"][0]["watchers"] == 3
    assert library.report(log, since="2026-05-28T20:27Z")["people"] == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: library.track("missing.mp4"), "No such file"),
        (lambda: library.track(None), "must be a video's path"),
        (lambda: library.track([np.zeros((48, 64, 3), np.uint8)]), "fps=10"),
        (lambda: library.track([], fps=0), "fps must be from"),
        (lambda: library.track([], fps="fast"), "fps must be a number"),
        (lambda: library.track(np.zeros((48, 64, 3), np.uint8), fps=10), "use detect"),
        (lambda: library.track(np.zeros((48, 64), np.uint8), fps=10), "use detect"),
        (lambda: list(library.track(["a.mp4"], fps=10)), "expected one picture"),
        (lambda: library.track([], fps=10, masks=[[(0, 0), (640, 0), (0, 480)]]), "fractions of the frame"),
        (lambda: library.track([], fps=10, model="nowhere"), "does not exist"),
        (lambda: library.read_log("missing.db"), "does not exist"),
        (lambda: library.read_log("poses.db", since=5), "expected a datetime"),
        (lambda: library.read_log("poses.db", "2026-05-02", "2026-05-01"), "later than"),
        (lambda: library.report("poses.db", {"targets": []}), "expected a path"),
    ],
)
def test_wrong_input_gets_its_cause(call, cause):
    with pytest.raises(library.CrowdgazeError, match=cause):
        call()
