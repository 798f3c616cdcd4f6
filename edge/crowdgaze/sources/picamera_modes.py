"""Decides what to ask of a Pi camera: the sensor mode, the picture size and the controls."""

from collections.abc import Collection, Sequence
from typing import Any

from crowdgaze.config.camera import CameraSettings, Profile

DEFAULT_WIDTH = 832
DEFAULT_FOCUS = 4.0
FULL_VIEW = 0.95  # binned modes lose a few rows at the sensor's edge

# The values of libcamera's enumerations.
FOCUS_MANUAL = 0
FLICKER_MANUAL = 1
EXPOSURE_SHORT = 1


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
