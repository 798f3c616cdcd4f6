import math
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import pytest

from crowdgaze.config import Config, LogSettings
from crowdgaze.log import upkeep
from crowdgaze.log.reader import LogReader
from crowdgaze.log.upkeep import DAY_MS
from crowdgaze.log.writer import LogWriter
from crowdgaze.service import storage
from crowdgaze.system.clock import Clock
from harness.processes import wait_for
from tests.runtime.support import START_MS, read_poses, read_spans, sighting, write_run

pytestmark = pytest.mark.slow

FRAMES_IN_2_SECONDS = 20


def heads_found(service):
    return {index: heads for _, _, seen in service.ledger() for index, heads in seen if heads}


def frames_lost(service, poses):
    """How many frames were processed from the first one whose heads are missing. Load can't inflate this."""
    found, logged = heads_found(service), Counter(pose["frame"] for pose in poses)
    missing = [index for index in found if index not in logged]
    assert all(found[index] == count for index, count in logged.items())
    return (
        sum(index is not None and index >= min(missing) for index, _, _ in service.ledger()) if missing else 0
    )


def test_kill_9_at_any_moment(start_service):
    chance, earlier, worst = random.Random(1), [], 0
    for kill in range(int(os.environ.get("CROWDGAZE_KILLS", 5))):
        service = start_service("--every-frame")
        if kill % 4 == 0:
            wait_for(service.log.with_name("poses.db-lock").exists)
            time.sleep(chance.uniform(0, 0.8 if kill else 0.01))  # while it starts
        else:
            wait_for(service.ledger)
            time.sleep(chance.uniform(0, 3.5))
        service.kill()
        if not service.log.exists():
            continue
        with LogReader(service.log) as log:
            assert log.query("PRAGMA integrity_check") == [("ok",)]
        poses = read_poses(service.log)
        old, new = poses[: len(earlier)], poses[len(earlier) :]
        assert old == earlier
        for key in ("seq", "track"):
            assert min((pose[key] for pose in new), default=10**9) > max(
                (pose[key] for pose in old), default=0
            )
        worst, earlier = max(worst, frames_lost(service, new)), poses
        assert worst <= FRAMES_IN_2_SECONDS
    assert earlier and not list(Path().glob("*damaged*"))
    print(f"The worst kill lost {worst / 10} s, and {len(earlier)} poses were kept")


def test_sigterm_loses_nothing(start_service):
    service = start_service("--every-frame")
    service.wait_for_poses()
    service.stop()
    assert Counter(pose["frame"] for pose in read_poses(service.log)) == heads_found(service)
    assert sum(span.frames for span in read_spans(service.log)) == sum(
        len(seen) for *_, seen in service.ledger()
    )
    assert not list(Path().glob("poses.db-[wst]*"))


# The imports come first, since Python itself may be in a folder that only root can read.
READ_AS_NOBODY = """import locale, os, shutil, sys, crowdgaze.cli, crowdgaze.commands.log
os.setgid(65534), os.setuid(65534)
sys.exit(crowdgaze.cli.main())"""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_a_user_who_cannot_write_can_read_the_log_however_the_service_was_left(start_service):
    def read():
        command = [sys.executable, "-c", READ_AS_NOBODY, "log", log]
        result = subprocess.run(command, capture_output=True, text=True)
        return result.stderr or len(result.stdout.splitlines()) > 1

    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 0, 65534)
        os.chmod(folder, 0o2750)
        log = Path(folder, "poses.db")
        for end in ("kill", "stop"):
            service = start_service("--log", log)
            service.wait_for_poses()
            assert read() is True
            getattr(service, end)()
            assert read() is True
        with closing(sqlite3.connect(log)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
        assert read() is True
        os.chown(log, 0, 0)
        assert "no permission" in read()


@contextmanager
def mounted(folder, *what):
    folder.mkdir()
    if not shutil.which("mount") or subprocess.run(["mount", *what, folder], capture_output=True).returncode:
        pytest.skip("needs the right to mount a file system")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_power_cut_loses_at_most_2_seconds(start_service, tmp_path):
    """A copy of the block device holds only what the service has had synced, as a card would."""
    if not shutil.which("mkfs.ext4"):
        pytest.skip("needs mkfs.ext4")
    subprocess.run(["mkfs.ext4", "-q", "card.img", "16M"], check=True, capture_output=True)
    with mounted(tmp_path / "card", "-o", "loop,commit=600", "card.img") as card:
        service = start_service("--every-frame", "--log", card / "poses.db")
        wait_for(lambda: len(heads_found(service)) > 35)
        service.popen.send_signal(signal.SIGSTOP)
        os.waitpid(service.popen.pid, os.WUNTRACED)
        shutil.copy("card.img", "after.img")
        service.kill()
    with (
        mounted(tmp_path / "after", "-o", "loop", "after.img") as card,
        LogWriter(card / "poses.db") as writer,
    ):
        assert frames_lost(service, read_poses(writer.path)) <= FRAMES_IN_2_SECONDS
        assert not list(card.glob("*damaged*"))


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def test_a_disk_that_is_full_at_boot_and_again_later(start_service, tmp_path):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=4m", "tmpfs") as disk, ExitStack() as stack:
        fill(disk)
        service = start_service("--every-frame", "--log", disk / "poses.db")
        stack.callback(service.kill)
        wait_for(lambda: "is full" in service.errors)
        (disk / "filler").unlink()
        service.wait_for_poses()
        fill(disk)
        assert "is full" in wait_for(lambda: service.health().get("log_problem"))
        (disk / "filler").unlink()
        service.wait_for_poses()
        service.stop()
        assert Counter(pose["frame"] for pose in read_poses(service.log)) == heads_found(service)
        assert not list(disk.glob("*damaged*"))


@pytest.mark.parametrize("when", ["at boot", "later"])
@pytest.mark.parametrize(
    "settings", [LogSettings(disk_share=0.9), LogSettings(disk_share=0.9, max_age_days=1)]
)
def test_a_disk_that_stays_full_gets_room_from_the_oldest_poses(tmp_path, monkeypatch, when, settings):
    monkeypatch.setattr(storage, "RETRY_SECONDS", 0)
    monkeypatch.setattr(upkeep, "PATIENCE_SECONDS", math.inf if settings.max_age_days else 0)
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=6m", "tmpfs") as disk:
        config = Config(log=settings).overridden(log=disk / "poses.db")
        with LogWriter(config.log.path) as writer:
            write_run(writer, 300, range(1, 51), live=True)
        clock = Clock()
        clock.cautious_now_ms = lambda: START_MS + 2 * DAY_MS * (disk / "filler").exists()
        if when == "at boot":
            fill(disk)
        with closing(storage.Storage(config, clock)) as log:
            wait_for(lambda: log.poll() or log.writer)
            log.writer.begin_run("new", (640, 480), START_MS + 2 * DAY_MS, live=True)
            for index in range(400):  # far more than the room that is left, or held in reserve
                log.writer.add(sighting(index, index / 5, range(1, 101)))
                if index % 5 == 4:
                    wait_for(lambda: log.poll(commit_now=True) or not (log.writer.waiting or log.problem), 10)
                if index == 10:
                    fill(disk)
            assert log.writer.lost_frames == 0
        spans = read_spans(config.log.path)
        assert spans[0].expired and not any(span.expired for span in spans[-4:])
        assert settings.max_age_days or not spans[-5].expired


def test_by_default_the_log_stays_within_a_quarter_of_the_disk(start_service, tmp_path):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=4m", "tmpfs") as disk:
        with LogWriter(disk / "poses.db") as writer:
            write_run(writer, 200, range(1, 51))
        assert writer.path.stat().st_size > 2**20
        service = start_service("--log", writer.path)
        wait_for(lambda: read_spans(service.log)[1].expired)
        service.wait_for_poses()
        service.wait_for_poses()
        service.stop()
        assert writer.path.stat().st_size <= 2**20
        assert [span.expired for span in read_spans(service.log)[:5]] == [True, True, False, False, False]


def test_damage_that_shows_only_later_is_set_aside_too(start_service):
    with LogWriter(Path("poses.db")) as writer:
        write_run(writer, 400, range(1, 6))
        writer.reader.query(
            "CREATE TABLE ballast AS SELECT zeroblob(17000000)"
        )  # too large to check at start
    with writer.path.open("r+b") as file:
        file.seek(40_960)
        file.write(b"\xff" * 8192)
    service = start_service()
    wait_for(lambda: "is damaged" in service.errors)
    service.wait_for_poses()
    service.wait_for_camera("watching")
    service.stop()
    (aside,) = Path().glob("poses.damaged-*.db")
    assert aside.stat().st_size > 17_000_000 > service.log.stat().st_size
    assert sum(pose["seq"] <= 10_000 for pose in read_poses(service.log)) > 9600


def test_a_log_that_is_deleted_in_mid_run_is_begun_again(start_service):
    service = start_service()
    service.wait_for_poses()
    service.log.unlink()
    wait_for(service.last_seq)
    service.stop()
    assert read_poses(service.log)[0]["seq"] == 1
