"""The part of the config that says what can be looked at, and how the camera sees it."""

import re
from datetime import tzinfo
from typing import Annotated, Any

from msgspec import Meta, field
from msgspec.structs import asdict, force_setattr, replace

from crowdgaze.angles import CLASS_NAMES, CLASS_STEP
from crowdgaze.config.schema import SettingError, Settings, parsed_by
from crowdgaze.errors import brief
from crowdgaze.polygons import has_area

MAX_TARGETS = 32
MAX_NAME_LENGTH = 200
MAX_LINE_POINTS = 16
USUAL_FIELD_OF_VIEW = 66  # Camera Module 3's


def _points(least: int, most: int | None = None) -> Meta:
    rule = f"a list of [x, y] points (at least {least} points, in fractions of the frame from 0 to 1)"
    return Meta(min_length=least, max_length=most, extra={"rule": rule})


def _degrees(facing: object) -> object:
    word = re.sub("[_ ]", "-", facing.strip().lower()) if isinstance(facing, str) else None
    return CLASS_NAMES.index(word) * CLASS_STEP if word in CLASS_NAMES else facing


Fraction = Annotated[float, Meta(ge=0, le=1)]
Area = Annotated[tuple[tuple[Fraction, Fraction], ...], _points(3)]
Line = Annotated[tuple[tuple[Fraction, Fraction], ...], _points(2, MAX_LINE_POINTS)]


class Target(Settings, frozen=True):
    name: str = ""
    zone: Area | None = None  # None: everywhere
    facing: Annotated[float, Meta(ge=-360, le=360), parsed_by(_degrees)] | None = (
        None  # 0 unless there is a line
    )
    tolerance: Annotated[float, Meta(ge=1, le=180)] = 45
    wide: bool = False  # `facing` holds in the middle of the picture, and turns with the lens elsewhere
    line: Line | None = None  # on the floor, under the target

    def __post_init__(self) -> None:
        force_setattr(self, "name", self.name.strip())
        if len(self.name) > MAX_NAME_LENGTH:
            raise SettingError("name", f"is over {MAX_NAME_LENGTH} characters long")
        if any("\ud800" <= character <= "\udfff" for character in self.name):
            raise SettingError("name", "holds half of a surrogate pair: type the character itself")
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

    targets: Annotated[tuple[Target, ...], Meta(max_length=MAX_TARGETS)] = ()
    view: View = View()
    masks: tuple[Area, ...] = ()

    def __post_init__(self) -> None:
        named: dict[str, Target] = {}
        for number, target in enumerate(self.targets, 1):
            name = target.name or f"target {number}"
            if name in named:
                raise SettingError(
                    f"targets[{number}].name", f"is {brief(name)}, which an earlier target has too"
                )
            named[name] = replace(target, name=name)
        force_setattr(self, "targets", tuple(named.values()))

    def as_config(self) -> dict[str, Any]:
        """Plain lists and dicts, with the defaults filled in, which read back as the same set-up."""
        view = {"field_of_view": self.view.field_of_view, "tilt": self.view.tilt}
        return _plain({"targets": tuple(map(asdict, self.targets)), "view": view, "masks": self.masks})

    def at(self, name: str = "", timezone: tzinfo | None = None) -> "Site":
        return Site(name, timezone, targets=self.targets, view=self.view, masks=self.masks)


class Site(Setup, frozen=True):
    """What a report needs to know of a place."""

    name: str = ""
    timezone: tzinfo | None = None  # None: the system's


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None and item is not False}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
