import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from crowdgaze.log.reader import LogReader
from crowdgaze.log.writer import LogWriter
from crowdgaze.times import now_ms, parse_time
from harness.processes import wait_for
from tests.runtime.support import read_poses, read_spans, write_run

pytestmark = pytest.mark.slow

DAY = 86_400


def set_clock(error_seconds):
    Path("clock.new").write_text(str(round(error_seconds)))
    Path("clock.new").replace("clock")


def clocks(log):
    return {pose["clock"] for pose in read_poses(log)}


@pytest.mark.parametrize("error", ["1970", -3 * DAY, 3 * DAY])
def test_a_boot_s_poses_get_their_true_times_once_the_clock_is_set(start_service, error):
    with LogWriter(Path("poses.db")) as writer:
        write_run(writer, 1, live=True, synced=False, boot="an earlier boot", uptime_ms=9000)
    Path("pi").touch()
    set_clock(-time.time() if error == "1970" else error)
    began = now_ms()
    first = start_service()
    first.wait_for_poses()
    first.kill()
    service = start_service()
    service.wait_for_poses()
    assert clocks(service.log) == {"unsynced"} and not service.wait_for_camera("watching")["clock_synced"]
    set_clock(0)
    wait_for(lambda: "synced" in clocks(service.log))
    service.wait_for_poses()
    service.stop()
    poses = read_poses(service.log)
    assert [pose["clock"] for pose in poses] == ["unsynced"] * 5 + ["synced"] * (len(poses) - 5)
    times = [parse_time(pose["time"]) for pose in poses[5:]]
    assert times == sorted(times) and began < times[0] and times[-1] < now_ms()


def test_a_clock_that_was_right_all_along_is_trusted_once_a_server_says_so(start_service):
    Path("pi").touch()
    service = start_service()
    service.wait_for_poses()
    assert clocks(service.log) == {"unsynced"}
    Path("ntp").touch()
    wait_for(lambda: clocks(service.log) == {"synced"})


def test_a_clock_set_by_hand_while_the_service_is_stopped(start_service):
    Path("pi").touch()
    set_clock(-DAY)
    first = start_service()
    first.wait_for_poses()
    first.stop()
    set_clock(0)
    start_service()
    wait_for(lambda: clocks(first.log) == {"synced"})
    assert now_ms() - read_spans(first.log)[0].start_ms < 600_000


def test_steps_of_a_trusted_clock_change_no_earlier_time_no_duration_and_delete_nothing(start_service):
    Path("ntp").touch()
    began = now_ms()
    service = start_service(config="log: {max_age_days: 1}")
    for error in (400 * DAY, -30 * DAY, 0):
        service.wait_for_poses()
        set_clock(error)
        wait_for(
            lambda error=error: (
                round((read_spans(service.log)[-1].start_ms - began) / DAY / 1000) == error / DAY
            )
        )
    service.stop()
    spans = read_spans(service.log)
    days = [round((span.start_ms - began) / DAY / 1000) for span in spans]
    assert list(dict.fromkeys(days)) == [0, 400, -30] and not any(span.expired for span in spans)
    assert all(before.elapsed_ms + before.length_ms <= after.elapsed_ms for before, after in pairwise(spans))
    with LogReader(service.log) as log:
        elapsed = np.concatenate([poses.elapsed_ms for poses in log.poses()])
    assert (np.diff(elapsed) >= 0).all() and elapsed[-1] < now_ms() - began
