import shutil
import signal
import socket
import subprocess
import time
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from crowdgaze.errors import SourceError
from crowdgaze.log.reader import LogReader
from crowdgaze.sources.stream import NetworkStream
from harness.processes import wait_for
from tests.runtime.support import DEMO_CLIP, read_poses, read_spans, write_video

pytestmark = pytest.mark.slow

PASSWORD = "hunter2secret"


def longest_downtime_ms(log):
    return max(after.start_ms - before.end_ms for before, after in pairwise(read_spans(log)))


def test_a_camera_that_is_missing_at_boot_then_unplugged_then_back_at_another_size(start_service):
    Path("unplugged").touch()
    service = start_service()
    assert "not plugged in" in service.wait_for_camera("down")["camera_problem"]
    Path("unplugged").unlink()
    service.wait_for_poses()
    Path("unplugged").touch()
    service.wait_for_camera("down")
    time.sleep(2)
    Path("small").touch()
    Path("unplugged").unlink()
    wait_for(lambda: service.health().get("frame_size") == [320, 240])
    service.stop()
    with LogReader(service.log) as log:
        assert [run.width for run in log.runs()] == [640, 320]
    assert longest_downtime_ms(service.log) >= 2000


def test_a_camera_that_hangs_shows_as_downtime_and_does_not_prevent_a_stop(start_service):
    service = start_service()
    service.wait_for_poses()
    Path("hung").touch()
    service.wait_for_camera("stalled")
    time.sleep(0.5)
    Path("hung").unlink()
    service.wait_for_camera("watching")
    service.wait_for_poses()
    Path("hung").touch()
    service.wait_for_camera("stalled")
    service.stop()
    assert longest_downtime_ms(service.log) >= 1500


def test_a_driver_that_never_returns_ends_the_process_so_that_it_can_be_restarted(start_service):
    Path("impatient").touch()
    service = start_service()
    service.wait_for_poses()
    Path("hung").touch()
    assert service.popen.wait(90) == 1 and "has hung" in service.errors
    assert read_poses(service.log)


def test_a_slow_device_drops_frames_and_never_falls_behind(start_service):
    Path("fast").touch()
    service = start_service()
    health = wait_for(lambda: (found := service.health()).get("frames", 0) >= 30 and found)
    service.stop()
    assert health["dropped_frames"] > health["frames"]
    # With a queue, the frames taken would be the first ones, not spread over all that the camera gave.
    newest = max(index for index, _, _ in service.ledger() if index is not None)
    assert newest > 0.8 * (health["frames"] + health["dropped_frames"])
    assert read_spans(service.log)[0].fps < 11


class RtspCamera:
    """mediamtx on loopback, fed with the demo clip. Reading needs a password."""

    def __init__(self, encode="-t 8 -c:v libx264 -preset ultrafast -g 5 stream.mp4"):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.processes = []
        Path("mediamtx.yml").write_text(
            f"""{{rtspAddress: "127.0.0.1:{self.port}", rtspTransports: [tcp], logLevel: error,
            rtmp: false, hls: false, webrtc: false, srt: false, paths: {{live: {{}}}},
            authInternalUsers: [{{user: any, permissions: [{{action: publish}}]}},
                {{user: me, pass: {PASSWORD}, permissions: [{{action: read}}]}}]}}"""
        )
        subprocess.run(["ffmpeg", "-v", "error", "-i", DEMO_CLIP, *encode.split()], check=True)

    def start(self):
        self.processes.append(subprocess.Popen(["mediamtx", "mediamtx.yml"], stdout=subprocess.DEVNULL))
        wait_for(self._is_listening)
        publish = "-v quiet -nostdin -re -stream_loop -1 -i stream.mp4 -c copy -rtsp_transport tcp -f rtsp"
        self.processes.append(
            subprocess.Popen(["ffmpeg", *publish.split(), f"rtsp://127.0.0.1:{self.port}/live"])
        )

    def freeze(self):
        self.processes[0].send_signal(signal.SIGSTOP)

    def kill(self):
        while self.processes:
            process = self.processes.pop()
            process.kill()
            process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def rtsp_camera(request):
    if not (shutil.which("mediamtx") and shutil.which("ffmpeg")):
        pytest.skip("needs mediamtx and ffmpeg")
    camera = RtspCamera(*getattr(request, "param", ()))
    yield camera
    camera.kill()


def test_an_rtsp_stream_that_freezes_and_restarts(start_service, rtsp_camera, crowdgaze):
    service = start_service(source=f"rtsp://me:{PASSWORD}@127.0.0.1:{rtsp_camera.port}/live")
    service.wait_for_camera("down")
    rtsp_camera.start()
    service.wait_for_poses()
    rtsp_camera.freeze()
    service.wait_for_camera("down")
    time.sleep(1)  # the service is now opening a server that accepts and never answers
    rtsp_camera.kill()
    rtsp_camera.start()
    service.wait_for_camera("watching")
    service.wait_for_poses()
    status = crowdgaze("status", "--json")[1]
    rtsp_camera.freeze()
    service.wait_for_camera("stalled", "down")
    service.stop()
    assert longest_downtime_ms(service.log) > 3000
    assert f"rtsp://127.0.0.1:{rtsp_camera.port}/live" in status
    assert PASSWORD not in service.errors + status and PASSWORD.encode() not in service.log.read_bytes()


@pytest.mark.parametrize(
    "rtsp_camera", [["-t 14 -c:v libx264 -preset ultrafast -g 999 stream.mp4"]], indirect=True
)
def test_a_stream_s_first_key_frame_is_waited_for(rtsp_camera):
    rtsp_camera.start()
    time.sleep(2)
    with closing(NetworkStream(f"rtsp://me:{PASSWORD}@127.0.0.1:{rtsp_camera.port}/live")) as stream:

        def opens():
            with suppress(SourceError):
                return stream.open() is None

        wait_for(opens, 5)
        assert np.asarray(stream.read()).std() > 20


def test_a_covered_lens_fails_the_check_and_is_not_watched(start_service, crowdgaze):
    write_video("black.avi", [np.zeros((48, 64, 3), np.uint8)] * 5)
    service = start_service(source="loop:black.avi")
    wait_for(lambda: service.health().get("frames", 0) > 1)
    assert crowdgaze("status", "--check")[0] == 1
    wait_for(lambda: service.health().get("blind"))
    status, out, _ = crowdgaze("status", "--check")
    assert status == 1 and "the lens is covered" in out
    service.stop()
    assert {span.blind for span in read_spans(service.log)} == {"dark"}


def test_a_knocked_camera_begins_a_run_with_another_view_which_outlasts_a_restart(start_service):
    service = start_service()
    before = wait_for(lambda: service.health().get("view"))
    Path("knocked").touch()
    wait_for(lambda: service.health().get("view") not in (None, before))
    assert service.health()["view_changed"]
    service.stop()
    service = start_service()
    after = wait_for(lambda: service.health().get("view"))
    service.stop()
    with LogReader(service.log) as log:
        assert [run.view for run in log.runs()] == [before, after, after]
