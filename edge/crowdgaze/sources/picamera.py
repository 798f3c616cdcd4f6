"""A Raspberry Pi camera, through picamera2: its sensor mode, picture size and controls, and its frames."""

import gc
import importlib
import os
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from crowdgaze.addresses import PI_CAMERA
from crowdgaze.config import Config
from crowdgaze.config.camera import CameraSettings, Profile, mains_frequency, profile_for
from crowdgaze.errors import CrowdgazeError, SourceError
from crowdgaze.system.supervision import Systemd

DEVICES = Path("/dev")
CAMERA_DEVICES = ("dma_heap/vidbuf_cached", "dma_heap/linux,cma", "media[0-9]*", "v4l-subdev*", "video[0-9]*")
TUNING_FOLDER = Path("/usr/share/libcamera/ipa/rpi")

BUFFERS = 3  # one being filled, one waiting and one being copied
STALL_SECONDS = 3.0
STARTUP_FRAMES = 10  # libcamera marks up to 8 frames as unfit, and picamera2 drops them
MOST_STALLS = 5  # in a row, before the service tries a new process
SETTLE_SECONDS = 2.0
EXPOSURE_CONVERGED = 2  # libcamera's AeStateConverged
AMPLE_LIGHT_GAIN = 1.25  # the least is about 1.1, and then only a shorter time can darken the picture

BUSY = "another program is using the Pi camera: close it (for the service: sudo systemctl stop crowdgaze)"

DEFAULT_WIDTH = 832
DEFAULT_FOCUS = 4.0
FULL_VIEW = 0.95  # binned modes lose a few rows at the sensor's edge

# The values of libcamera's enumerations.
FOCUS_MANUAL = 0
FLICKER_MANUAL = 1
EXPOSURE_SHORT = 1


def make_camera(config: Config) -> "PiCamera":
    settings = config.camera
    local_mains = mains_frequency(config.timezone.key if config.timezone else None)
    camera = PiCamera(settings, local_mains if settings.mains is None else settings.mains)
    # Without picamera2 a command ends here. The service stays up, so that `status` can say what is wrong.
    if not Systemd():
        _import_picamera2()
    return camera


def camera_devices() -> list[Path]:
    return [device for pattern in CAMERA_DEVICES for device in sorted(DEVICES.glob(pattern))]


def check_device_access() -> None:
    """libcamera lists no camera, and gives no reason, if it may not open one of these."""
    for device in camera_devices():
        try:
            # Only opening shows a refusal by the unit's device list.
            os.close(os.open(device, os.O_RDWR | os.O_NONBLOCK))
        except PermissionError:
            raise SourceError(
                f"no permission to open {device}: it must belong to the group video with mode 660, and "
                "this user must be in that group (sudo usermod -aG video $USER, then log in again)"
            ) from None
        except OSError:
            continue  # it may be another driver's, and picamera2 reports on the ones that it needs


class PiCamera:
    name = PI_CAMERA

    def __init__(self, settings: CameraSettings, mains: int) -> None:
        self.settings = settings
        self.mains = mains
        self._camera: Any = None
        self._was_refused = self._has_worked = False
        self._stalls = 0
        self._first_devices = set(camera_devices())
        self._longest_exposure = longest_exposure(settings, mains)

    def open(self) -> None:
        if self._has_worked and self._stalls >= MOST_STALLS and Systemd():
            raise CrowdgazeError("reopening has not revived the Pi camera: restarting, to reset libcamera")
        try:
            self._acquire()
            self._configure()
            self._camera.start()
            self._settle()
        except (SourceError, RuntimeError, OSError) as error:
            self.close()
            # picamera2 tells a Pi 5 from the others once, at import, by the devices that are there then.
            # systemd likewise fixes which devices the service may open when it starts it.
            if late := set(camera_devices()) - self._first_devices:
                raise CrowdgazeError(f"{min(late)} appeared late: only a restart can use it") from None
            if isinstance(error, SourceError):
                raise
            raise SourceError(f"the Pi camera did not start: {error}") from None

    def read(self) -> np.ndarray:
        with self._capture(STALL_SECONDS) as request:
            self._limit_exposure(request.get_metadata())
            stream = self._camera.camera_config["main"]
            if stream["format"] == "RGB888":  # blue first, as OpenCV has it
                return request.make_array("main")
            # Some cameras give NV12 whatever is asked, and older picamera2 cannot make an array of that.
            width, height = stream["size"]
            rows = request.make_buffer("main").reshape(-1, stream["stride"])
            return cv2.cvtColor(rows[: height * 3 // 2, :width], cv2.COLOR_YUV2BGR_NV12)

    def close(self) -> None:
        camera, self._camera = self._camera, None
        if camera is not None:
            camera.cancel_all_and_flush()  # or stop() would queue behind a capture that never ends
            for step in (camera.stop, camera.close):
                with suppress(RuntimeError, OSError):  # the camera may be gone
                    step()
            del camera, step
            gc.collect()  # it refers to itself, and holds file handles until it is collected

    def _acquire(self) -> None:
        # Each Picamera2() that fails leaks a pipe, and we may retry for months: rule out what we can first.
        picamera2 = _import_picamera2()
        check_device_access()
        options = {}
        if self.settings.profile and self.settings.profile.tuning:
            platform = picamera2.Picamera2.platform.name.lower()
            options["tuning"] = str(TUNING_FOLDER / platform / self.settings.profile.tuning)
            # libcamera reads it when the cameras are first listed.
            os.environ["LIBCAMERA_RPI_TUNING_FILE"] = options["tuning"]
        cameras = picamera2.Picamera2.global_camera_info()
        if not cameras:
            raise SourceError(
                "no Pi camera was found: with the power off, check both ends of its ribbon cable, "
                "and see that /boot/firmware/config.txt has camera_auto_detect=1"
            )
        if self.settings.number >= len(cameras):
            raise SourceError(
                f"camera.number is {self.settings.number}, but the Pi's cameras go up to {len(cameras) - 1}"
            )
        if self._was_refused:
            _check_free(cameras[self.settings.number]["Id"])
        try:
            self._camera = picamera2.Picamera2(self.settings.number, **options)
        except RuntimeError:
            self._was_refused = True
            _check_free(cameras[self.settings.number]["Id"])
            raise

    def _configure(self) -> None:
        camera, settings = self._camera, self.settings
        profile = settings.profile or profile_for(camera.camera_properties.get("Model", ""))
        width = round(settings.width or 0) or (profile.width if profile else DEFAULT_WIDTH)
        sensor: dict[str, Any] | None = None
        if profile and width <= profile.mode[0]:
            # Listing the modes would allocate buffers for the largest: 57 MiB on Module 3.
            sensor = {"output_size": tuple(profile.mode), "bit_depth": profile.bit_depth}
        elif profile or "ColorFilterArrangement" in camera.camera_properties:  # only a raw sensor has modes
            sensor = full_view_mode(camera.sensor_modes, width)
        size = picture_size(width, sensor["output_size"] if sensor else camera.sensor_resolution)
        turn = {}
        if settings.upside_down:
            import libcamera

            turn["transform"] = libcamera.Transform(hflip=True, vflip=True)
        configuration = camera.create_video_configuration(
            main={"size": size, "format": "RGB888"},
            raw=None,
            sensor=sensor,
            buffer_count=BUFFERS,
            queue=False,
            controls=controls(settings, profile, self.mains, camera.camera_controls),
            **turn,
        )
        camera.configure(configuration)
        if (given := camera.camera_config["main"]["format"]) not in ("RGB888", "NV12"):
            raise SourceError(f"the camera gives only {given}: if it is a USB camera, set `source: 0`")

    def _settle(self) -> None:
        """Skips the first frames, whose changing exposure would be taken for movement."""
        with self._capture(STALL_SECONDS + STARTUP_FRAMES / self.settings.fps) as request:
            metadata = request.get_metadata()
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline:
            converged = metadata.get("AeState") == EXPOSURE_CONVERGED or metadata.get("AeLocked")
            if not self._limit_exposure(metadata) and converged:
                return
            with self._capture(STALL_SECONDS) as request:
                metadata = request.get_metadata()

    def _limit_exposure(self, metadata: dict[str, Any]) -> bool:
        """Whether this frame's was too long. Even the "short" mode reaches 67 ms, and no control caps it.

        So the time is fixed while the light is dim, and only the gain follows the light.
        """
        share = metadata.get("ExposureTime", 0) / self._longest_exposure
        if share > 1.05:  # a sensor counts in whole rows, so it is never exact
            self._camera.set_controls({"ExposureTime": self._longest_exposure})
        elif share > 0.95 and metadata.get("AnalogueGain", 1) < AMPLE_LIGHT_GAIN:
            self._camera.set_controls({"ExposureTime": 0})  # automatic again
        return share > 1.05

    @contextmanager
    def _capture(self, seconds: float) -> Iterator[Any]:
        try:
            request = self._camera.capture_request(wait=seconds)
            self._has_worked, self._stalls = True, 0
            try:
                yield request
            finally:
                request.release()
        except TimeoutError:
            self._stalls += 1
            raise SourceError(
                f"the Pi camera gave no frame for {seconds:.0f} s: check its cable and the power supply"
            ) from None
        except (RuntimeError, OSError) as error:
            raise SourceError(f"the Pi camera failed: {error}") from None


def _import_picamera2() -> Any:
    os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "*:ERROR")
    try:
        with _deferred("av"):  # Bookworm's picamera2 imports it for its encoders, at a cost of 52 MiB
            import picamera2
    except ImportError as error:
        raise SourceError(
            f"picamera2 cannot be imported ({error}): on a Pi, run sudo systemd/install.sh; "
            "elsewhere, name a video, a stream or a USB camera's number as the source"
        ) from None
    except ValueError as error:  # "numpy.dtype size changed"
        raise SourceError(
            f"picamera2 needs apt's numpy, but {np.__file__} hides it ({str(error).partition(',')[0]}): "
            "remove that one with pip uninstall numpy"
        ) from None
    return picamera2


@contextmanager
def _deferred(name: str) -> Iterator[None]:
    """Whoever imports the module meanwhile gets a stand-in, which loads it on first use.

    importlib's LazyLoader would not do: the `import` statement itself counts as a use.
    """

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def load(attribute: str) -> object:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        withdraw()
        return getattr(importlib.import_module(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = load
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()


def _check_free(camera_id: str) -> None:
    import libcamera

    camera = libcamera.CameraManager.singleton().get(camera_id)
    if camera is not None:
        try:
            camera.acquire()
        except RuntimeError:
            raise SourceError(BUSY) from None
        camera.release()


def full_view_mode(modes: Sequence[dict[str, Any]], width: int) -> dict[str, Any] | None:
    """Of picamera2's `sensor_modes`, the smallest that sees the whole scene with `width` pixels or more."""

    def view(mode: dict[str, Any]) -> int:
        _, _, across, down = mode["crop_limits"]
        return across * down

    raw = [mode for mode in modes if "crop_limits" in mode]
    whole = [mode for mode in raw if view(mode) >= FULL_VIEW * max(map(view, raw))]
    whole.sort(key=lambda mode: (mode["size"][0], abs(mode["bit_depth"] - 10)))
    if not whole:
        return None
    mode = next((mode for mode in whole if mode["size"][0] >= width), whole[-1])
    return {"output_size": tuple(mode["size"]), "bit_depth": mode["bit_depth"]}


def picture_size(width: int, sensor_size: Sequence[int]) -> tuple[int, int]:
    """In the sensor's proportions, since libcamera crops the view to any other shape."""
    width = min(width, sensor_size[0]) // 2 * 2
    return width, round(width * sensor_size[1] / sensor_size[0] / 2) * 2


def longest_exposure(settings: CameraSettings, mains: int) -> int:
    """In microseconds. Whole pulses of the lamps, if one fits, so that they do not flicker."""
    longest = 1000 * settings.longest_exposure
    pulses = int(longest * 2 * mains / 1e6)
    return round(pulses * 1e6 / (2 * mains) if pulses else longest)


def controls(
    settings: CameraSettings, profile: Profile | None, mains: int, offered: Collection[str]
) -> dict[str, Any]:
    frame_microseconds = round(1e6 / settings.fps)
    wanted: dict[str, Any] = {
        "FrameDurationLimits": (frame_microseconds, frame_microseconds),
        "AeExposureMode": EXPOSURE_SHORT,  # in dim light, noise harms a walker's head less than blur does
        "AfMode": FOCUS_MANUAL,
        "LensPosition": 1 / (settings.focus or (profile and profile.focus) or DEFAULT_FOCUS),
    }
    if mains:
        # Lamps pulse twice in each cycle.
        wanted |= {"AeFlickerMode": FLICKER_MANUAL, "AeFlickerPeriod": round(1e6 / (2 * mains))}
    return {name: value for name, value in wanted.items() if name in offered}
