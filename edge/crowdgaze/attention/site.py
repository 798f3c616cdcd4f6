"""The part of the config that says what can be looked at, and how the camera sees it."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from crowdgaze.angles import CLASS_NAMES, CLASS_STEP
from crowdgaze.settings import Polygon, Section, brief

MAX_TARGETS = 32
MAX_NAME_LENGTH = 200
MAX_LINE_POINTS = 16


@dataclass(frozen=True)
class Target:
    name: str
    zone: Polygon | None = None  # None: everywhere
    facing: float | None = 0  # None with a line
    tolerance: float = 45
    wide: bool = False  # `facing` holds in the middle of the picture, and turns with the lens elsewhere
    line: Polygon | None = None  # on the floor, under the target


@dataclass(frozen=True)
class View:
    field_of_view: float = 66  # across the picture; the default is Camera Module 3's
    tilt: float | None = None  # down from level; None: estimated from the heads


@dataclass(frozen=True)
class Site:
    name: str = ""
    timezone: tzinfo | None = None  # None: the system's
    targets: tuple[Target, ...] = ()
    view: View = View()
    masks: tuple[Polygon, ...] = ()

    def as_config(self) -> dict[str, Any]:
        """Plain lists and dicts that `read_site` takes back."""
        return _plain({"targets": self.targets, "view": self.view, "masks": self.masks})


def read_site(root: Section, timezone: tzinfo | None = None, name: str = "") -> Site:
    sections = root.sections("targets")
    if len(sections) > MAX_TARGETS:
        root.fail("targets", f"has more than {MAX_TARGETS} items")
    targets: dict[str, Target] = {}
    for number, section in enumerate(sections, 1):
        target = _read_target(section, f"target {number}")
        if target.name in targets:
            section.fail("name", f"is {brief(target.name)}, which an earlier target has too")
        targets[target.name] = target
    view = root.section("view").allow("field_of_view", "tilt")
    return Site(
        name,
        timezone,
        tuple(targets.values()),
        View(
            view.number("field_of_view", View.field_of_view, low=1, high=160),
            view.number("tilt", low=-30, high=80),
        ),
        root.polygons("masks"),
    )


def _read_target(section: Section, default_name: str) -> Target:
    section.allow("name", "zone", "facing", "tolerance", "wide", "line")
    name = section.text("name", "").strip() or default_name
    if len(name) > MAX_NAME_LENGTH:
        section.fail("name", f"is over {MAX_NAME_LENGTH} characters long")
    if any("\ud800" <= character <= "\udfff" for character in name):
        section.fail("name", "holds half of a surrogate pair: type the character itself")
    zone = section.points("zone")
    if zone and not _has_area(zone):
        section.fail("zone", "has no area: its points lie on one line")
    line = section.points("line", at_least=2)
    if line and ("facing" in section or section.flag("wide")):
        section.fail("", "has both `line` and `facing` or `wide`: keep one")
    if line and len(set(line)) < 2:
        section.fail("line", "has no length: its points are the same")
    if line and len(line) > MAX_LINE_POINTS:
        section.fail("line", f"has more than {MAX_LINE_POINTS} points")
    tolerance = section.number("tolerance", Target.tolerance, low=1, high=180)
    return Target(name, zone, None if line else _read_facing(section), tolerance, section.flag("wide"), line)


def _read_facing(section: Section) -> float:
    word = section.text("facing", "").strip().lower().replace("_", "-").replace(" ", "-")
    if word in CLASS_NAMES:
        return CLASS_NAMES.index(word) * CLASS_STEP
    return section.number("facing", 0, low=-360, high=360) % 360


def _has_area(polygon: Polygon) -> bool:
    left, top = polygon[0]
    arms = [(x - left, y - top) for x, y in polygon]
    across, down = max(arms, key=lambda arm: abs(arm[0]) + abs(arm[1]))
    return any(abs(across * y - down * x) > 1e-9 for x, y in arms)


def _plain(value: Any) -> Any:
    if isinstance(value, Target | View):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None and item is not False}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
