"""Sample logs and videos, and real `crowdgaze` processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

import crowdgaze
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Heads, Sighting
from crowdgaze.log.reader import LogReader
from crowdgaze.service.control import fetch_health
from harness.processes import wait_for

DEMO_CLIP = Path(crowdgaze.__file__).parent / "assets" / "demo.mp4"
START_MS = 1_780_000_000_000  # 2026-05-28T20:26:40Z


def sighting(index, seconds, tracks=(1,), angle=90.0, confidence=0.9):
    values = np.array([100.0 + index % 500, 50.0, 12.0, angle, angle, confidence])
    return Sighting(index, seconds, Heads(np.array(tracks, int), *np.outer(values, np.ones(len(tracks)))))


def write_run(writer, seconds, tracks=(1,), fps=5, start_ms=START_MS, **options):
    run = writer.begin_run("test", (640, 480), start_ms, **options)
    for index in range(round(seconds * fps)):
        writer.add(sighting(index, index / fps, tracks))
    writer.end_run(seconds=seconds)
    writer.commit()
    return run


def read_poses(path, **options):
    with LogReader(path) as log:
        return [record for poses in log.poses(**options) for record in poses.as_dicts()]


def read_spans(path):
    with LogReader(path) as log:
        return list(log.spans())


def demo_frames(count):
    capture = cv2.VideoCapture(str(DEMO_CLIP))
    return [capture.read()[1] for _ in range(count)]


def write_video(path, frames, fps=10, codec="MJPG"):
    height, width = frames[0].shape[:2]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), fps, (width, height))
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def ffmpeg(arguments, source=DEMO_CLIP):
    """Gives the last argument, which is the output's name."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    words = arguments.replace("X264", "-c:v libx264 -preset veryfast -threads 1").split()
    before = words[:2] if words[0] == "-ss" else []
    subprocess.run(["ffmpeg", "-v", "error", "-y", *before, "-i", source, *words[len(before) :]], check=True)
    return words[-1]


class Process:
    """`crowdgaze run` with the camera and clock of rigged.py, which files in `folder` control."""

    def __init__(self, folder, *arguments, source="picamera", config="", environment=()):
        self.folder, self.log = folder, folder / "poses.db"
        self._errors = folder / f"stderr-{time.monotonic_ns()}.txt"
        (folder / "config.yaml").write_text(f"source: {json.dumps(source)}\n{config}")
        if "--log" in arguments:
            self.log = Path(arguments[arguments.index("--log") + 1])
        command = [sys.executable, Path(__file__).with_name("rigged.py"), "run", "--config", "config.yaml"]
        (folder / "ledger").write_text("")
        with self._errors.open("w") as errors:
            self.popen = subprocess.Popen(
                [*command, *arguments], cwd=folder, stderr=errors, env=os.environ | dict(environment)
            )

    @property
    def errors(self):
        return self._errors.read_text()

    def ledger(self):
        """For each call of the pipeline: the frame given, when, and the (frame, heads) that came back."""
        return [json.loads(line) for line in (self.folder / "ledger").read_text().split("\n")[:-1]]

    def health(self):
        assert self.popen.poll() is None, self.errors
        try:
            health = fetch_health(self.log) or {}
        except CrowdgazeError:
            return {}
        return health if health.get("pid") == self.popen.pid else {}

    def wait_for_camera(self, *states):
        return wait_for(lambda: (health := self.health()).get("camera") in states and health)

    def last_seq(self):
        assert self.popen.poll() is None, self.errors
        try:
            with LogReader(self.log) as log:
                return log.last_seq()
        except CrowdgazeError:
            return 0

    def wait_for_poses(self):
        before = self.last_seq()
        wait_for(lambda: self.last_seq() > before)

    def stop(self):
        self.popen.send_signal(signal.SIGTERM)
        assert self.popen.wait(60) == 0, self.errors
        assert "Traceback" not in self.errors

    def kill(self):
        self.popen.kill()
        self.popen.wait()
