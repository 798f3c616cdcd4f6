"""The part of the config that says what can be looked at, and how the camera sees it."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, tzinfo
from typing import Annotated, Any, TypeVar

from msgspec import Meta, field
from msgspec.structs import asdict, force_setattr, replace

from crowdgaze.angles import CLASS_NAMES, CLASS_STEP
from crowdgaze.config.opening import opening_lines
from crowdgaze.config.schema import OptionalText, SettingError, Settings, parsed_by, text
from crowdgaze.config.upload import split_url
from crowdgaze.errors import CrowdgazeError, brief, suggestion
from crowdgaze.polygons import has_area, side_of
from crowdgaze.times import parse_time

MAX_TARGETS = 32
MAX_DOORS = 32
MAX_VERSIONS = 256  # of targets, or of doors: each change from a date adds one
MAX_NAME_LENGTH = 200
MAX_LINE_POINTS = 16
USUAL_FIELD_OF_VIEW = 66  # Camera Module 3's


def _points(least: int, most: int | None = None) -> Meta:
    rule = f"a list of [x, y] points (at least {least} points, in fractions of the frame from 0 to 1)"
    return Meta(min_length=least, max_length=most, extra={"rule": rule})


def _degrees(facing: object) -> object:
    word = re.sub("[_ ]", "-", facing.strip().lower()) if isinstance(facing, str) else None
    return CLASS_NAMES.index(word) * CLASS_STEP if word in CLASS_NAMES else facing


def _date(value: object) -> str | None:
    """`today` and `7d` are refused: their meaning moves, and past figures would change with it."""
    if not (given := text(value).strip()):
        return None
    try:
        if re.match(r"\d{4}-?\d\d", given):
            parse_time(given, UTC)
            return given
    except CrowdgazeError:
        pass
    raise SettingError("", f"must be a date such as 2026-05-11 or '2026-05-11 14:30', not {brief(given)}")


def _webhook(value: object) -> str | None:
    """No message quotes the URL, which may hold a secret."""
    if not (address := text(value).strip()):
        return None
    url = split_url(address, "http", "https")
    if url and "@" not in url.netloc and re.fullmatch(r"[!-~]+", address):
        return address
    raise SettingError("", "must look like http://sign.local:8000/looks, with no user name or spaces")


Fraction = Annotated[float, Meta(ge=0, le=1)]
Place = Annotated[
    tuple[Fraction, Fraction], Meta(extra={"rule": "one [x, y] point, in fractions of the frame from 0 to 1"})
]
Area = Annotated[tuple[tuple[Fraction, Fraction], ...], _points(3)]
Line = Annotated[tuple[tuple[Fraction, Fraction], ...], _points(2, MAX_LINE_POINTS)]
Date = Annotated[str, parsed_by(_date)]
WebhookUrl = Annotated[str, parsed_by(_webhook)]


class Dated(Settings, frozen=True, kw_only=True):
    """A target or a door. Those that share a name are versions of one, and hold at different times."""

    name: str = ""
    since: Date | None = None  # on the site's clock
    until: Date | None = None  # not included

    def __post_init__(self) -> None:
        force_setattr(self, "name", self.name.strip())
        if len(self.name) > MAX_NAME_LENGTH:
            raise SettingError("name", f"is over {MAX_NAME_LENGTH} characters long")
        if any("\ud800" <= character <= "\udfff" for character in self.name):
            raise SettingError("name", "holds half of a surrogate pair: type the character itself")
        since, until = self.holds(UTC)
        if since >= until:
            raise SettingError("until", "must be later than `since`")

    def holds(self, zone: tzinfo | None) -> tuple[float, float]:
        """From when and until when, in Unix seconds. An open end is infinite."""
        since = parse_time(self.since, zone) / 1000 if self.since else -math.inf
        return since, parse_time(self.until, zone) / 1000 if self.until else math.inf


class Door(Dated, frozen=True):
    name: str = ""
    line: Line = ()  # in the picture, across the path of heads
    inside: Place | None = None  # any point on the inner side

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.line)) < 2:
            raise SettingError("line", "needs two different points, across the path of heads")
        if self.inside is None:
            raise SettingError("inside", "is missing: give any [x, y] point on the inner side of the line")
        if not side_of(self.line, self.inside):
            raise SettingError("inside", "is in line with the door: move it to the inner side")


class Target(Dated, frozen=True):
    name: str = ""
    zone: Area | None = None  # None: everywhere
    facing: Annotated[float, Meta(ge=-360, le=360), parsed_by(_degrees)] | None = None  # 0, if no line
    tolerance: Annotated[float, Meta(ge=1, le=180)] = 45
    wide: bool = False  # `facing` holds in the middle of the picture, and turns with the lens elsewhere
    line: Line | None = None  # on the floor, under the target
    door: OptionalText | None = None  # its name

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.zone and not has_area(self.zone):
            raise SettingError("zone", "has no area: its points lie on one line")
        if self.line is None:
            force_setattr(self, "facing", (self.facing or 0) % 360)
        elif self.facing is not None or self.wide:
            raise SettingError("", "has both `line` and `facing` or `wide`: keep one")
        elif len(set(self.line)) < 2:
            raise SettingError("line", "has no length: its points are the same")


class View(Settings, frozen=True):
    # Degrees across the picture, and down from level. A tilt of None is estimated from the heads.
    stated_field_of_view: Annotated[float, Meta(ge=1, le=160)] | None = field(
        default=None, name="field_of_view"
    )
    tilt: Annotated[float, Meta(ge=-30, le=80)] | None = None

    @property
    def field_of_view(self) -> float:
        return self.stated_field_of_view or USUAL_FIELD_OF_VIEW


class Setup(Settings, frozen=True, kw_only=True):
    """What is drawn on the set-up page, and sent in each heartbeat."""

    targets: Annotated[tuple[Target, ...], Meta(max_length=MAX_VERSIONS)] = ()
    view: View = View()
    masks: tuple[Area, ...] = ()
    doors: Annotated[tuple[Door, ...], Meta(max_length=MAX_VERSIONS)] = ()
    staff: tuple[Area, ...] = ()  # where only the heads of staff go
    opening_hours: Annotated[tuple[str, ...], parsed_by(opening_lines)] = ()  # none: always open

    def __post_init__(self) -> None:
        force_setattr(self, "targets", _named(self.targets, "target", MAX_TARGETS))
        force_setattr(self, "doors", _named(self.doors, "door", MAX_DOORS))
        doors = dict.fromkeys(door.name for door in self.doors)
        for number, target in enumerate(self.targets, 1):
            if target.door and target.door not in doors:
                hint = suggestion(target.door, doors) if doors else "add it under `doors`"
                raise SettingError(f"targets[{number}].door", f"is {brief(target.door)}, not a door: {hint}")
        for number, area in enumerate(self.staff, 1):
            if not has_area(area):
                raise SettingError(f"staff[{number}]", "has no area: its points lie on one line")

    def as_config(self) -> dict[str, Any]:
        """Plain lists and dicts, with the defaults filled in, which read back as the same set-up."""
        view = {"field_of_view": self.view.field_of_view, "tilt": self.view.tilt}
        config = {"targets": tuple(map(asdict, self.targets)), "view": view, "masks": self.masks}
        # Left out when empty, since a collector refuses keys that it does not know.
        newer = {
            "doors": tuple(map(asdict, self.doors)),
            "staff": self.staff,
            "opening_hours": self.opening_hours,
        }
        return _plain({**config, **{key: value for key, value in newer.items() if value}})

    def at(self, name: str = "", timezone: tzinfo | None = None) -> "Site":
        return Site(name, timezone, **{key: getattr(self, key) for key in Setup.__struct_fields__})


class Site(Setup, frozen=True):
    """What a report needs to know of a place."""

    name: str = ""
    timezone: tzinfo | None = None  # None: the system's
    # Set-ups that this one replaced, oldest first, each with the Unix time until which it held.
    earlier: tuple[tuple[float, Setup], ...] = ()


D = TypeVar("D", bound=Dated)


def _named(items: Sequence[D], kind: str, most: int) -> tuple[D, ...]:
    named = tuple(replace(item, name=item.name or f"{kind} {n}") for n, item in enumerate(items, 1))
    periods: dict[str, list[tuple[float, float]]] = {}
    for number, item in enumerate(named, 1):
        since, until = item.holds(UTC)
        if any(since < end and start < until for start, end in periods.setdefault(item.name, [])):
            problem = f"is {brief(item.name)}, which an earlier {kind} has too at the same time"
            raise SettingError(f"{kind}s[{number}].name", problem)
        periods[item.name].append((since, until))
    if len(periods) > most:
        raise SettingError(f"{kind}s", f"has more than {most} items")
    return named


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None and item is not False}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
