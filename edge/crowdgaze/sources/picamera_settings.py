"""The config's `camera` section, and the profiles of the Raspberry Pi cameras."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from crowdgaze.settings import Section

PROFILE_FOLDER = Path(__file__).with_name("profiles")
SUBDEVICES = Path("/sys/class/video4linux")

# Time zones of the places with 60 Hz mains. Japan has both rates, so it is left at Tokyo's 50.
SIXTY_HERTZ = re.compile(
    r"America/(?!Argentina|Buenos_Aires|Asuncion|Barbados|Cayenne|Guadeloupe|Jamaica|La_Paz|Martinique"
    r"|Montevideo|Nuuk|Punta_Arenas|Santiago)|US/|Canada/|Mexico/|Brazil/"
    r"|Asia/(Manila|Riyadh|Seoul|Taipei)|Pacific/(Guam|Honolulu)|Atlantic/Bermuda"
)


@dataclass(frozen=True)
class Profile:
    name: str
    sensors: list[str]  # the models, as libcamera names them, that get this profile by default
    mode: list[int]  # the smallest sensor mode with the full view
    bit_depth: int
    width: int
    field_of_view: float | None = None
    focus: float | None = None
    tuning: str | None = None


@dataclass(frozen=True)
class CameraSettings:
    number: int = 0
    profile: Profile | None = None  # None: chosen by the sensor
    width: int | None = None  # None: the profile's
    fps: float = 10
    focus: float | None = None  # metres; None: the profile's
    mains: int | None = None  # Hz; 0: no flicker; None: from the time zone
    upside_down: bool = False


@cache
def profiles() -> dict[str, Profile]:
    files = sorted(PROFILE_FOLDER.glob("*.yaml"))
    return {file.stem: Profile(file.stem, **yaml.safe_load(file.read_bytes())) for file in files}


def profile_for(sensor: str) -> Profile | None:
    return next((profile for profile in profiles().values() if sensor in profile.sensors), None)


def attached_profile() -> Profile | None:
    """Asks the kernel, so it works while another process holds the camera."""
    sensors = (file.read_text().split()[0] for file in sorted(SUBDEVICES.glob("v4l-subdev*/name")))
    return next(filter(None, map(profile_for, sensors)), None)


def mains_frequency(timezone: str | None) -> int:
    zone = timezone or str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]
    return 60 if SIXTY_HERTZ.match(zone) else 50


def parse_camera(raw: Any) -> CameraSettings:
    section = Section(raw, name="camera")
    section.allow("number", "profile", "width", "fps", "focus", "mains", "upside_down")
    width = section.number("width", low=160, high=1920)
    number = section.number("number", 0, low=0, high=15)
    if number % 1:
        section.fail("number", "must be a whole number")
    return CameraSettings(
        number=int(number),
        profile=profiles().get(section.choice("profile", ["auto", *profiles()], "auto")),
        width=None if width is None else round(width),
        fps=section.number("fps", CameraSettings.fps, low=1, high=30),
        focus=section.number("focus", low=0.1, high=1000),
        mains=_mains(section),
        upside_down=section.flag("upside_down"),
    )


def _mains(section: Section) -> int | None:
    if section.values.get("mains") is False:  # how YAML reads `off`
        return 0
    choices = {"auto": None, "50": 50, "60": 60, "off": 0}
    return choices[section.choice("mains", list(choices), "auto")]
