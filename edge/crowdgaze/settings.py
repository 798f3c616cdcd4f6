"""Reads typed values out of one mapping of a config file, and names the key when one is wrong."""

import difflib
import math
import reprlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self, overload

from crowdgaze.errors import CrowdgazeError

Point = tuple[float, float]
Polygon = tuple[Point, ...]

MAX_ITEMS = 1000


def suggestion(word: str, choices: Collection[str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"the choices are {', '.join(choices)}"


def brief(value: object) -> str:
    """A short repr, since YAML aliases can make a small file stand for a huge value."""
    shortener = reprlib.Repr()
    shortener.maxlevel = 2
    return shortener.repr(value)


class Section:
    """A mapping in the config. A key that is absent or empty gives the default."""

    def __init__(self, values: object, file: Path | None = None, name: str = "") -> None:
        self.file = file
        self.name = name
        if values is not None and not isinstance(values, dict):
            self.fail("", "must be a set of `key: value` pairs")
        self.values: dict[Any, Any] = values or {}

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def fail(self, key: str, problem: str) -> NoReturn:
        place = f"{self.file}: " if self.file else ""
        raise CrowdgazeError(f"{place}{self._full(key) or 'the config'} {problem}")

    def allow(self, *keys: str) -> Self:
        for key in self.values:
            if key not in keys:
                word = " ".join(str(key)[:60].split())
                self.fail(word, f"is not a known key: {suggestion(word, keys)}")
        return self

    def section(self, key: str) -> "Section":
        return Section(self.values.get(key), self.file, self._full(key))

    def sections(self, key: str) -> list["Section"]:
        items = enumerate(self._list(key, self.values.get(key)), 1)
        return [Section(item, self.file, f"{self._full(key)}[{number}]") for number, item in items]

    @overload
    def text(self, key: str) -> str | None: ...
    @overload
    def text(self, key: str, default: str) -> str: ...
    def text(self, key: str, default: str | None = None) -> str | None:
        if key not in self:
            return default
        value = self.values[key]
        if isinstance(value, bool | list | dict | set | bytes) or "\0" in str(value):
            self.fail(key, "must be text: put it in quotes")
        return str(value)

    def choice(self, key: str, choices: Sequence[str], default: str) -> str:
        value = self.text(key, default).lower()
        if value not in choices:
            self.fail(key, f"cannot be {brief(value)}: {suggestion(value, choices)}")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        if key not in self:
            return default
        if not isinstance(self.values[key], bool):
            self.fail(key, f"must be true or false, not {brief(self.values[key])}")
        return self.values[key]

    @overload
    def number(self, key: str, *, low: float = ..., high: float = ...) -> float | None: ...
    @overload
    def number(self, key: str, default: float, *, low: float = ..., high: float = ...) -> float: ...
    def number(
        self, key: str, default: float | None = None, *, low: float = -1e12, high: float = 1e12
    ) -> float | None:
        if key not in self:
            return default
        value = _as_number(self.values[key])
        if math.isnan(value):
            self.fail(key, f"must be a number, not {brief(self.values[key])}")
        if not low <= value <= high:
            self.fail(key, f"must be from {low:g} to {high:g}, not {value:g}")
        return value

    def path(self, key: str) -> Path | None:
        """A relative path starts from the config file's folder."""
        text = self.text(key)
        return self.resolve(text) if text else None

    def resolve(self, text: str) -> Path:
        try:
            return (self.file.parent if self.file else Path()) / Path(text).expanduser()
        except RuntimeError:
            self.fail("", f"names a home folder that does not exist: {text}")

    def points(self, key: str, at_least: int = 3) -> Polygon | None:
        return self._points(key, self.values[key], at_least) if key in self else None

    def polygons(self, key: str) -> tuple[Polygon, ...]:
        items = enumerate(self._list(key, self.values.get(key)), 1)
        return tuple(self._points(f"{key}[{number}]", item, 3) for number, item in items)

    def _points(self, key: str, value: object, at_least: int) -> Polygon:
        points = []
        for point in self._list(key, value):
            if not isinstance(point, list) or len(point) != 2:
                self.fail(key, f"must be a list of [x, y] points, but holds {brief(point)}")
            x, y = map(_as_number, point)
            if not (0 <= x <= 1 and 0 <= y <= 1):
                self.fail(key, f"holds {brief(point)}, but points are fractions of the frame, from 0 to 1")
            points.append((x, y))
        if len(points) < at_least:
            self.fail(key, f"needs at least {at_least} points")
        return tuple(points)

    def _list(self, key: str, value: object) -> list[object]:
        if value is None:
            return []
        if not isinstance(value, list):
            self.fail(key, "must be a list")
        if len(value) > MAX_ITEMS:
            self.fail(key, f"has more than {MAX_ITEMS} items")
        return value

    def _full(self, key: str) -> str:
        return ".".join(filter(None, (self.name, key)))


def _as_number(value: object) -> float:
    """NaN for anything that is not a number. YAML leaves `1e3` and `090` as text."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan
