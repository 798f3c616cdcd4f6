import csv
import io
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Heads, Sighting
from crowdgaze.log.database import DamagedLogError, LogError
from crowdgaze.log.reader import LogReader
from crowdgaze.log.writer import MAX_WAITING, LogWriter
from crowdgaze.times import parse_time
from crowdgaze.upload.state import upload_status
from tests.runtime.support import START_MS, read_poses, read_spans, sighting, write_run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "poses.db"


@pytest.fixture
def filled(path):
    with LogWriter(path) as writer:
        write_run(writer, 700, tracks=(1, 2))
    return path


def test_a_pose_reads_back_the_same_by_command_and_by_sql(path, crowdgaze):
    heads = Heads(np.array([1]), *np.array([[3839.94], [-2.26], [11.52], [359.97], [314.04], [0.876]]))
    with LogWriter(path) as writer:
        run = writer.begin_run("test", (3840, 2160), START_MS)
        writer.add(Sighting(7, 0.2336, heads))
    Path("site.yaml").write_text("timezone: Asia/Tokyo")
    expected = {
        **{"time": "2026-05-29T05:26:40.234+09:00", "run": run.id, "frame": 7, "track": 1},
        **{"x": 3839.9, "y": -2.3, "size": 11.5, "frame_angle": 0.0, "angle": 314.0},
        **{"direction": "front-left", "confidence": 0.88, "seq": 1, "clock": "synced", "source": "test"},
    }
    assert json.loads(crowdgaze("log", "--format", "jsonl", "--config", "site.yaml")[1]) == expected
    rows = csv.DictReader(io.StringIO(crowdgaze("log", "--format", "CSV", "--config", "site.yaml")[1]))
    assert list(rows) == [{key: str(value) for key, value in expected.items()}]
    assert crowdgaze("log")[1].splitlines()[1].split()[-3:] == ["314.0", "front-left", "0.88"]
    with closing(sqlite3.connect(path)) as connection:
        row = connection.execute("SELECT * FROM poses").fetchone()
    assert row == ("2026-05-28T20:26:40.234Z", run.id, 7, 1, 3839.9, -2.3, 11.5, 0, 314, 0.88, 1, 1)


def test_mot_counts_frames_from_one_and_gives_the_heads_square(path, crowdgaze):
    with LogWriter(path) as writer:
        write_run(writer, 0.4)
    assert crowdgaze("log", "--format", "mot")[1].splitlines() == [
        "1,1,94.00,44.00,12.00,12.00,0.90,-1,-1,-1",
        "2,1,95.00,44.00,12.00,12.00,0.90,-1,-1,-1",
    ]


def test_mot_refuses_to_mix_the_frames_of_two_runs(path, crowdgaze):
    with LogWriter(path) as writer:
        write_run(writer, 1)
        write_run(writer, 1, start_ms=START_MS + 60_000)
    status, out, errors = crowdgaze("log", "--format", "mot")
    assert (status, out) == (1, "") and "2 runs" in errors
    assert len(crowdgaze("log", "--format", "mot", "--since", "2026-05-28T20:27Z")[1].splitlines()) == 5


def test_the_command_filters_by_time_and_track(filled, crowdgaze):
    period = ("--since", "2026-05-28T20:31:39Z", "--until", "2026-05-28T20:31:41Z")  # across two spans
    lines = crowdgaze("log", "--format", "jsonl", *period, "--track", "2")[1].splitlines()
    assert [(pose["frame"], pose["track"]) for pose in map(json.loads, lines)] == [
        (frame, 2) for frame in range(1495, 1505)
    ]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(st.tuples(st.floats(0.001, 200), st.integers(0, 3), st.booleans()), max_size=40),
    st.integers(0, 60),
    st.integers(1, 9),
)
def test_every_pose_is_read_once_whatever_the_spans_and_batches(steps, after_seq, batch):
    expected, seconds = [], 0
    with tempfile.TemporaryDirectory() as folder, LogWriter(Path(folder, "poses.db")) as writer:
        writer.begin_run("test", (640, 480), START_MS, every_frame=True)
        for index, (step, heads, pause) in enumerate(steps):
            seconds += step
            writer.add(sighting(index, seconds, range(1, heads + 1)))
            expected += [(index, track + 1, START_MS + round(seconds * 1000)) for track in range(heads)]
            if pause:
                writer.pause()
        writer.commit()
        poses = read_poses(writer.path, after_seq=after_seq, batch=batch)
        assert writer.reader.count(after_seq) == len(poses)
    assert [(pose["frame"], pose["track"], parse_time(pose["time"])) for pose in poses] == expected[
        after_seq:
    ]


@pytest.mark.parametrize(("fps", "poses"), [(30, 50), (29.97, 50), (12, 40), (10, 50), (3, 30)])
def test_a_track_is_logged_at_most_five_times_a_second(path, fps, poses):
    with LogWriter(path) as writer:
        write_run(writer, 10, fps=fps)
    times = [parse_time(pose["time"]) for pose in read_poses(path)]
    assert len(times) == poses and min(np.diff(times)) >= 200


def test_spans_cover_the_watching_and_leave_out_the_downtime(path):
    with LogWriter(path) as writer:
        writer.begin_run("test", (640, 480), START_MS, live=True)
        for index in [*range(2000), *range(3000, 3500)]:
            if index == 3000:
                writer.pause()
            writer.add(sighting(index, index / 5, tracks=()))
    spans = read_spans(path)
    assert [(span.start_ms - START_MS, span.length_ms) for span in spans] == [
        (0, 300_000),
        (300_000, 99_800),
        (600_000, 99_800),
    ]
    assert [span.fps for span in spans] == pytest.approx([5, 5, 5], abs=0.02)


def test_a_pose_takes_at_most_40_bytes_even_after_years(path):
    random = np.random.default_rng(0)
    with LogWriter(path) as writer:
        write_run(writer, 1, tracks=(5_000_000,))
        writer.reader.query("UPDATE span SET first_seq = 1000000000")
    with LogWriter(path) as writer:
        writer.begin_run("test", (3840, 2160), START_MS)
        for index in range(5000):
            places = random.uniform(0, 1, (6, 4)) * np.array([[3840], [2160], [200], [360], [360], [1]])
            writer.add(Sighting(10**9 + 6 * index, 3e7 + index / 5, Heads(np.arange(1, 5), *places)))
    assert path.stat().st_size / 20_000 <= 40


def test_commits_are_synced(path):
    with LogWriter(path) as writer:
        assert writer.reader.query("SELECT * FROM pragma_synchronous, pragma_journal_mode") == [(2, "wal")]


def test_a_restored_copy_names_no_pose_twice(filled):
    shutil.copy(filled, "backup.db")
    names = set()
    for _ in range(2):
        shutil.copy("backup.db", filled)
        with LogWriter(filled) as writer:
            write_run(writer, 2)
        new = read_poses(filled, after_seq=7000)
        assert {pose["track"] for pose in new} == {3}
        names |= {(pose["run"], pose["seq"]) for pose in new}
    assert len(names) == 20


def test_one_run_can_be_read_alone(path):
    with LogWriter(path) as writer:
        runs = [write_run(writer, seconds) for seconds in (400, 0, 1, 700)]
    assert [len(read_poses(path, run=run.id)) for run in runs] == [2000, 0, 5, 3500]


def test_a_recording_s_poses_come_together_and_in_order_of_time(path):
    with LogWriter(path) as writer:
        for recording, second in [("a", 10), ("", 5), ("b", 0), ("a", 0), ("", 1), ("a", 20)]:
            write_run(writer, 1, start_ms=START_MS + 1000 * second, recording=recording)
    with LogReader(path) as log:
        order = [(poses.run.recording, (poses.time_ms[0] - START_MS) // 1000) for poses in log.poses()]
        assert order == [("a", 0), ("a", 10), ("a", 20), ("", 5), ("b", 0), ("", 1)]
        assert [poses.seq[0] for poses in log.poses(after_seq=0)] == [1, 6, 11, 16, 21, 26]


def test_many_short_runs_take_no_more_queries_than_a_few(path):
    with LogWriter(path) as writer:
        for number in range(400):
            writer.begin_run(f"{number}.mp4", (640, 480), START_MS + 1000 * number)
            writer.add(sighting(0, 0))
    with LogReader(path) as log:
        log.connection.set_trace_callback((queries := []).append)
        assert [poses.run.source for poses in log.poses()] == [f"{number}.mp4" for number in range(400)]
    assert len(queries) < 10


@pytest.mark.parametrize(
    ("choice", "sources"),
    [
        ("=b.mp4", ["./=b.mp4"]),
        ("a[1].mp4", ["door/a[1].mp4"]),
        ("./door/", ["door/a[1].mp4", "door/c.mp4"]),
        ("*c.mp4", ["door/c.mp4"]),
        ("rtsp://camera/live", ["rtsp://camera/live"]),
    ],
)
def test_a_source_can_be_chosen_and_is_named_in_csv(path, crowdgaze, choice, sources):
    with LogWriter(path) as writer:
        for source in ("door/a[1].mp4", "=b.mp4", "door/c.mp4", "rtsp://camera/live"):
            writer.begin_run(source, (640, 480), START_MS)
            writer.add(sighting(0, 0))
    rows = csv.DictReader(io.StringIO(crowdgaze("log", "--format", "csv", "--source", choice)[1]))
    assert [row["source"] for row in rows] == sources
    status, out, errors = crowdgaze("log", "--source", "d.mp4")
    assert (status, out) == (1, "") and "it holds door/a[1].mp4, =b.mp4" in errors


def test_a_slow_reader_does_not_hold_the_wal(filled):
    with LogWriter(filled) as writer, LogReader(filled) as log:
        batches = log.poses(batch=100)
        next(batches)
        write_run(writer, 10)
        assert writer.reader.query("PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]


def test_a_closed_log_is_one_file_that_strangers_cannot_read(filled):
    assert sorted(file.name for file in filled.parent.iterdir()) == ["poses.db", "poses.db-lock"]
    assert filled.read_bytes()[18:20] == b"\1\1"  # not in WAL mode, so it opens in a read-only folder
    assert filled.stat().st_mode & 0o007 == 0


def foreign_database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE pose (x)")


@pytest.mark.parametrize("make", [lambda path: path.write_text("my notes\n" * 99), foreign_database])
@pytest.mark.parametrize("opener", [LogReader, LogWriter])
def test_a_file_that_is_not_a_log_is_left_untouched(path, make, opener):
    make(path)
    content = path.read_bytes()
    with pytest.raises(CrowdgazeError, match="is not a crowdgaze log"):
        opener(path)
    assert path.read_bytes() == content and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("opener", [LogReader, LogWriter])
def test_a_newer_log_is_refused(filled, opener):
    with closing(sqlite3.connect(filled)) as connection:
        connection.execute("PRAGMA user_version = 3")
    content = filled.read_bytes()
    with pytest.raises(CrowdgazeError, match=r"format 3.*upgrade"):
        opener(filled)
    assert filled.read_bytes() == content


@pytest.mark.parametrize(
    ("damage", "least_saved"),
    [
        (lambda content: content[: len(content) * 3 // 4], 4500),
        (lambda content: content[:50_000] + b"\xff" * 8192 + content[58_192:], 6600),
        (lambda content: content[:100] + bytes(4000) + content[4100:], 0),
        (lambda content: bytes(4096) + content[4096:], 0),
    ],
    ids=["cut", "middle", "schema", "header"],
)
def test_a_damaged_log_is_set_aside_whole_and_what_is_sound_goes_on(filled, damage, least_saved, crowdgaze):
    with LogWriter(filled) as writer:
        writer.reader.query("UPDATE upload SET sent_through = 100")
    before = {pose["seq"]: pose for pose in read_poses(filled)}
    content = damage(filled.read_bytes())
    filled.write_bytes(content)
    status, _, errors = crowdgaze("log")
    assert status == 1 and "is damaged" in errors and errors.count("\n") == 1
    with LogWriter(filled) as writer:
        saved = read_poses(filled)
        write_run(writer, 1)
    assert [aside.read_bytes() for aside in filled.parent.glob("poses.damaged-*.db")] == [content]
    assert len(read_poses(filled)) == len(saved) + 5
    assert len(saved) >= least_saved and all(before[pose["seq"]] == pose for pose in saved)
    if saved:
        assert upload_status(filled)["unreadable"] == len(before) - len(saved)


@pytest.mark.slow
def test_a_log_can_be_written_and_read_whichever_page_is_lost(path):
    with LogWriter(path) as writer:
        for number in range(30):
            write_run(writer, 2, start_ms=START_MS + 2000 * number)
    content, random = path.read_bytes(), np.random.default_rng(0)
    for page in range(len(content) // 1024):
        path.write_bytes(content[: 1024 * page] + random.bytes(1024) + content[1024 * (page + 1) :])
        with LogWriter(path) as writer:
            run = write_run(writer, 1)
        poses = read_poses(path)
        assert (
            [pose["run"] for pose in poses[-5:]]
            == [run.id] * 5
            == [pose["run"] for pose in read_poses(path, run=run.id)]
        )


@pytest.mark.parametrize("fault", ["SELECT no_such_function()", "SELECT RAISE(ABORT, 'no')"])
def test_an_sql_error_is_not_damage(filled, fault):
    with LogWriter(filled) as writer:
        writer.reader.query(f"CREATE TEMP TRIGGER fault AFTER UPDATE ON log BEGIN {fault}; END")
        with pytest.raises(LogError, match="cannot use the log") as raised:
            write_run(writer, 1)
        assert not isinstance(raised.value, DamagedLogError)
        writer.reader.query("DROP TRIGGER fault")
    assert len(read_poses(filled)) == 7005


def test_only_the_writer_checkpoints(filled):
    with LogWriter(filled) as writer, LogReader(filled, writable=True) as uploader:
        assert [log.query("PRAGMA wal_autocheckpoint") for log in (writer.reader, uploader)] == [
            [(1000,)],
            [(0,)],
        ]


def test_a_second_writer_is_refused_even_through_a_link(filled):
    Path("link.db").symlink_to(filled)
    with LogWriter(filled), pytest.raises(CrowdgazeError, match="another crowdgaze is writing"):
        LogWriter(Path("link.db"))


def test_what_a_full_disk_refuses_waits_within_bounds_and_the_loss_shows_as_downtime(path):
    with LogWriter(path) as writer:
        writer.begin_run("test", (640, 480), START_MS, live=True)
        writer.reader.query("PRAGMA max_page_count = 1")
        for index in range(1000):
            writer.add(sighting(index, index / 5, range(1, 51)))
            if index in (100, 500):
                with pytest.raises(LogError, match="is full"):
                    writer.commit()
        assert writer.waiting <= MAX_WAITING + 50
        writer.reader.query("PRAGMA max_page_count = 1000000")
        writer.commit()
        writer.add(sighting(1000, 200))
    spans = read_spans(path)
    assert sum(span.frames for span in spans) == 1001 - writer.lost_frames < 500
    assert sum(span.poses for span in spans) == len(read_poses(path)) > MAX_WAITING - 50
    assert max(after.start_ms - before.end_ms for before, after in pairwise(spans)) > 100_000
