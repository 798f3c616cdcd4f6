"""The service's log on a card whose syncs do not return."""

import threading
from contextlib import closing

import pytest

from crowdgaze.config import Config
from crowdgaze.log import writer as writer_module
from crowdgaze.log.pending import Changes
from crowdgaze.service import committer, storage
from crowdgaze.system.clock import Clock
from harness.processes import wait_for
from tests.runtime.support import START_MS, read_poses, read_spans, sighting


@pytest.fixture
def stalled(monkeypatch):
    """A storage whose first commit is under way, and the event that lets it finish."""
    entered, released, store = threading.Event(), threading.Event(), Changes.store

    def slow_store(*arguments):
        entered.set()
        assert released.wait(90)
        store(*arguments)

    monkeypatch.setattr(Changes, "store", slow_store)
    monkeypatch.setattr(storage, "RETRY_SECONDS", 0)
    with closing(storage.Storage(Config(), Clock())) as log:
        log.writer.begin_run("test", (640, 480), START_MS, live=True)
        log.writer.add(sighting(0, 0))
        log.poll(commit_now=True)
        assert entered.wait(90)
        yield log, released
        released.set()


def watch(log, frames):
    for index in frames:
        log.writer.add(sighting(index, index / 5))
        log.poll(commit_now=True)


def drain(log):
    wait_for(lambda: log.poll(commit_now=True) or not (log.writer.waiting or log.problem))


def test_frames_are_taken_during_a_commit_and_all_are_stored_after_it(stalled):
    log, released = stalled
    watch(log, range(1, 2000))
    assert (log.writer.written, log.writer.waiting) == (0, 2000)
    released.set()
    drain(log)
    assert [pose["frame"] for pose in read_poses(log.writer.path)] == list(range(2000))
    assert [span.poses for span in read_spans(log.writer.path)] == [1500, 500]


def test_a_disk_that_never_answers_is_reported_and_memory_stays_bounded(stalled, monkeypatch):
    log, released = stalled
    monkeypatch.setattr(committer, "STALL_SECONDS", 0)
    monkeypatch.setattr(writer_module, "MAX_WAITING", 100)
    watch(log, range(1, 300))
    assert "is not answering" in log.problem and log.writer.waiting <= 100
    released.set()
    drain(log)
    assert len(read_poses(log.writer.path)) == 300 - log.writer.lost_frames


def test_a_corrected_time_outlasts_later_commits_of_the_same_span(tmp_path):
    with writer_module.LogWriter(tmp_path / "poses.db") as writer:
        writer.begin_run("test", (640, 480), 5000, live=True, synced=False, boot="b", uptime_ms=0)
        writer.add(sighting(0, 0))
        writer.commit()
        writer.add(sighting(1, 1))
        writer.correct_times("b", START_MS, 0)
    assert [(span.start_ms, span.synced, span.poses) for span in read_spans(writer.path)] == [
        (START_MS, True, 2)
    ]
