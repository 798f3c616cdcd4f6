"""The config's `camera` section, and the profiles of the Raspberry Pi cameras."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from crowdgaze.config.schema import Settings, choice, parsed_by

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


@cache
def profiles() -> dict[str, Profile]:
    import yaml  # here, to spare memory where there is no Pi camera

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


def _profile(name: object) -> Profile | None:
    return profiles().get(choice(name, ["auto", *profiles()]))


def _mains(value: object) -> int | None:
    hertz = {"auto": None, "50": 50, "60": 60, "off": 0}
    return hertz[choice("off" if value is False else value, hertz)]  # YAML reads `off` as false


class CameraSettings(Settings, frozen=True):
    number: Annotated[int, Meta(ge=0, le=15)] = 0
    profile: Annotated[Profile, parsed_by(_profile)] | None = None  # None: chosen by the sensor
    width: Annotated[float, Meta(ge=160, le=3840)] | None = None  # None: the profile's
    height: Annotated[float, Meta(ge=120, le=2160)] | None = None  # only a USB camera's
    fps: Annotated[float, Meta(ge=1, le=30)] = 10
    longest_exposure: Annotated[float, Meta(ge=1, le=100)] = 20  # ms, an eighth of a walker's head
    focus: Annotated[float, Meta(ge=0.1, le=1000)] | None = None  # metres; None: the profile's
    mains: Annotated[int, parsed_by(_mains)] | None = None  # Hz; 0: no flicker; None: from the time zone
    upside_down: bool = False
