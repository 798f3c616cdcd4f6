"""Runs `crowdgaze` with a fake Pi camera and a settable clock. Files in the current folder control both.

unplugged   the camera is missing          hung       its reads never return
small       it gives half-size frames      fast       it gives 200 frames a second
clock       seconds added to the clock     pi         the machine keeps no time while off
ntp         a time server has answered     frozen     the frame loop hangs
impatient   a hung camera is given up on sooner          knocked    it has been turned a little
"""

import json
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

import crowdgaze
from crowdgaze.cli import main
from crowdgaze.errors import SourceError
from crowdgaze.pipeline import Pipeline
from crowdgaze.service import feed
from crowdgaze.sources import picamera
from crowdgaze.system import clock

DEMO_CLIP = Path(crowdgaze.__file__).parent / "assets" / "demo.mp4"


def is_set(switch):
    return Path(switch).exists()


def film():
    capture = cv2.VideoCapture(str(DEMO_CLIP))
    capture.set(cv2.CAP_PROP_POS_FRAMES, 50)  # by now the street has people in it
    for _ in range(80):
        yield capture.read()[1]


class FakeCamera:
    name = "fake camera"

    def __init__(self, config):
        self.frames = cycle(film())

    def open(self):
        if is_set("unplugged"):
            raise SourceError("the fake camera is not plugged in")

    def read(self):
        time.sleep(0.005 if is_set("fast") else 0.1)
        while is_set("hung"):
            time.sleep(0.1)
        if is_set("unplugged"):
            raise SourceError("the fake camera stopped giving frames")
        frame = np.roll(next(self.frames), 40 * is_set("knocked"), axis=1)
        return frame[::2, ::2].copy() if is_set("small") else frame

    def close(self):
        pass


def shifted_time_ns(true_time_ns=time.time_ns):
    with suppress(FileNotFoundError):
        return true_time_ns() + int(Path("clock").read_text()) * 10**9
    return true_time_ns()


def process_with_faults(self, frame, process=Pipeline.process):
    while is_set("frozen"):
        time.sleep(0.1)
    if is_set("fast"):
        time.sleep(0.1)
    return note(frame.index, process(self, frame))


def note(index, sightings):
    """Keeps a record, outside the log, of what the log ought to hold."""
    with Path("ledger").open("a") as ledger:
        print(
            json.dumps([index, time.time(), [(seen.index, len(seen.heads)) for seen in sightings]]),
            file=ledger,
        )
    return sightings


picamera.make_camera = FakeCamera
Pipeline.process = process_with_faults
Pipeline.flush = lambda self, flush=Pipeline.flush: note(None, flush(self))
time.time_ns = shifted_time_ns
clock.keeps_time_when_off = lambda: not is_set("pi")
clock.clock_is_verified = lambda: is_set("ntp")
clock.VERIFY_SECONDS = 0.5
if is_set("impatient"):
    feed.STUCK_SECONDS = 3
raise SystemExit(main())
