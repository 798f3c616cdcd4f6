"""A camera with the habits of picamera2 0.3 that matter here. Files in $FAKE_PI steer it.

`sensor` names the sensor (absent: no camera), `stall` stops its frames, `busy` has it in use, and
`light` holds the exposure that the scene needs, in microseconds at a gain of 1.
"""

import os
import threading
import time
from enum import Enum
from pathlib import Path
from types import SimpleNamespace

import av  # as 0.3.31 does, for its encoders
import cv2
import numpy as np

import crowdgaze

CLIP = str(Path(crowdgaze.__file__).parent / "assets" / "demo.mp4")

# size, bit depth, and the part of the sensor that the mode sees
MODES = {
    "imx219": [
        ((640, 480), 8, (1000, 752, 1280, 960)),
        ((1640, 1232), 8, (0, 0, 3280, 2464)),
        ((640, 480), 10, (1000, 752, 1280, 960)),
        ((1640, 1232), 10, (0, 0, 3280, 2464)),
        ((1920, 1080), 10, (680, 692, 1920, 1080)),
        ((3280, 2464), 10, (0, 0, 3280, 2464)),
    ],
    "imx708": [
        ((1536, 864), 10, (768, 432, 3072, 1728)),
        ((2304, 1296), 10, (0, 0, 4608, 2592)),
        ((4608, 2592), 10, (0, 0, 4608, 2592)),
    ],
    "imx477": [
        ((1332, 990), 10, (696, 528, 2664, 1980)),
        ((2028, 1080), 12, (0, 440, 4056, 2160)),
        ((2028, 1520), 12, (0, 0, 4056, 3040)),
        ((4056, 3040), 12, (0, 0, 4056, 3040)),
    ],
}
STARTUP_FRAMES = 8
# The tuning files' "short" mode: the time at each total exposure.
SHORT = ([0, 5e3, 1e4, 2e4, 4e4, 8e4, 12e4, 4e5], [0, 5e3, 5e3, 1e4, 1e4, 2e4, 2e4, 66666])
opened = []
encoders = SimpleNamespace(av=av)


def switch(name):
    return Path(os.environ["FAKE_PI"], name)


class Picamera2:
    platform = Enum("Platform", "VC4").VC4

    @staticmethod
    def global_camera_info():
        return [{"Id": "/base/camera", "Num": 0}] if switch("sensor").exists() else []

    def __init__(self, camera_num=0, tuning=None):
        opened.append(self)
        self.global_camera_info()[camera_num]
        if switch("busy").exists():
            raise RuntimeError("Camera __init__ sequence did not complete.")
        model = switch("sensor").read_text()
        self.tuning = tuning
        self.modes = next(modes for sensor, modes in MODES.items() if sensor in model)
        self.camera_properties = {"Model": model, "ColorFilterArrangement": 0}
        self.camera_controls = ["FrameDurationLimits", "AeExposureMode", "AeFlickerMode", "AeFlickerPeriod"]
        if "imx708" in model:
            self.camera_controls += ["AfMode", "LensPosition"]
        self.probed = False
        self.frames = self.held = self.fixed_exposure = 0
        self._no_jobs = threading.Event()
        self._no_jobs.set()

    @property
    def sensor_modes(self):
        self.probed = True
        return [{"size": size, "bit_depth": depth, "crop_limits": crop} for size, depth, crop in self.modes]

    def create_video_configuration(self, **options):
        return options

    def configure(self, config):
        if unknown := set(config["controls"]) - set(self.camera_controls):
            raise RuntimeError(f"Control {unknown} is not advertised by libcamera")
        self.camera_config = config
        wanted = config["sensor"]["output_size"] if config["sensor"] else config["main"]["size"]
        self.crop = min(
            self.modes, key=lambda mode: abs(mode[0][0] - wanted[0]) + abs(mode[0][1] - wanted[1])
        )[2]

    def start(self):
        self._clip = cv2.VideoCapture(CLIP)

    def set_controls(self, controls):
        self.fixed_exposure = controls["ExposureTime"]

    def capture_request(self, wait):
        period = self.camera_config["controls"]["FrameDurationLimits"][0] / 1e6
        # The start-up frames count against the caller's patience, but not against the tests' time.
        too_soon = not self.frames and wait < (STARTUP_FRAMES + 1) * period
        if too_soon or switch("stall").exists() or self.held >= self.camera_config["buffer_count"]:
            self._no_jobs.clear()
            time.sleep(wait)
            raise TimeoutError
        time.sleep(min(period, 0.1))
        if not self._clip.grab():
            self.start()
            self._clip.grab()
        self.frames += 1
        self.held += 1
        return Request(self, self._clip.retrieve()[1])

    def cancel_all_and_flush(self):
        self._no_jobs.set()

    def stop(self):
        self._no_jobs.wait()

    def close(self):
        self.stop()


class Request:
    def __init__(self, camera, image):
        self._camera, self._image = camera, image
        self._needed = float(switch("light").read_text()) if switch("light").exists() else 2000
        camera.exposure = self._exposure = camera.fixed_exposure or round(np.interp(self._needed, *SHORT))

    def make_array(self, stream):
        return cv2.resize(self._image, self._camera.camera_config[stream]["size"])

    def get_metadata(self):
        return {
            "AeState": 2 if self._camera.frames >= 3 else 1,
            "ExposureTime": self._exposure,
            "AnalogueGain": max(self._needed / self._exposure, 1.12),
        }

    def release(self):
        self._camera.held -= 1
