"""A log of format 1, with a file's run and a camera's, and its CSV, both as commit d42e552 wrote them."""

import gzip
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from crowdgaze.log.database import FORMAT_VERSION
from crowdgaze.log.writer import LogWriter
from tests.runtime.support import DEMO_CLIP, ffmpeg, read_spans

KILLED_IN_MID_UPGRADE = """
import os, pathlib, sqlite3, sys
from crowdgaze.log.writer import LogWriter
def connect(*arguments, connect=sqlite3.connect, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(lambda sql: sys.argv[1] in sql and os.kill(os.getpid(), 9))
    return connection
sqlite3.connect = connect
LogWriter(pathlib.Path("poses.db"))
"""


def released(name):
    return gzip.decompress((Path(__file__).with_name("released") / f"{name}.gz").read_bytes())


@pytest.fixture
def is_whole(crowdgaze):
    Path("poses.db").write_bytes(released("format1.db"))
    Path("utc.yaml").write_text("timezone: UTC")

    def check():
        lines = crowdgaze("log", "--format", "csv", "--config", "utc.yaml")[1].splitlines()
        return [line.rpartition(",")[0] for line in lines] == released("format1.csv").decode().splitlines()

    return check


def test_reading_changes_nothing(is_whole, crowdgaze):
    os.chmod("poses.db", 0o440)
    assert is_whole() and crowdgaze("report")[0] == crowdgaze("status")[0] == 0
    assert Path("poses.db").read_bytes() == released("format1.db")


def test_a_writer_upgrades_it_whole_and_still_knows_its_file(is_whole, crowdgaze):
    spans = read_spans(Path("poses.db"))
    assert "Skipped" in crowdgaze("run", "--source", DEMO_CLIP)[2]
    assert is_whole() and read_spans(Path("poses.db")) == spans
    with closing(sqlite3.connect("poses.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
        assert connection.execute("SELECT count(*) FROM poses").fetchone() == (sum(s.poses for s in spans),)


@pytest.mark.slow
def test_a_remux_of_its_file_is_known_by_its_poses(is_whole, crowdgaze):
    assert (
        "Skipped" in crowdgaze("run", "--source", ffmpeg("-c copy a.mkv"), "--start", "2026-05-01T10:00Z")[2]
    )


@pytest.mark.slow
@pytest.mark.parametrize("statement", ["ADD blind", "CREATE TABLE view", "COMMIT"])
def test_an_upgrade_that_is_killed_loses_nothing(is_whole, statement):
    assert (
        subprocess.run([sys.executable, "-c", KILLED_IN_MID_UPGRADE, statement]).returncode == -signal.SIGKILL
    )
    assert is_whole()
    LogWriter(Path("poses.db")).close()
    assert is_whole()
