"""Converts plain values to typed settings with msgspec, and names the key when one is wrong.

msgspec checks types and limits. This module adds what a file typed by hand needs: an empty key means its
default, a number may be quoted, a name may be a number, and a misspelt key gets a suggestion.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, inspect

from crowdgaze.errors import CrowdgazeError, brief, suggestion

MAX_ITEMS = 1000

S = TypeVar("S", bound="Settings")
_type_info = cache(inspect.type_info)


class Settings(msgspec.Struct, frozen=True):
    """A section of the config. A field whose encoded name starts with an underscore is not a key."""


class SettingError(CrowdgazeError, ValueError):
    """A wrong value. Raised by `__post_init__` or a parser, its key is relative to that section or value."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key or 'the config'} {problem}")
        self.key, self.problem = key, problem

    def under(self, section: str) -> "SettingError":
        return SettingError(_join(section, self.key), self.problem)


def parsed_by(parser: Callable[[Any], object]) -> Meta:
    """Marks a field whose value goes through `parser` before it is checked."""
    return Meta(extra={"parser": parser})


def text(value: object) -> str:
    """YAML reads an unquoted `7` or `2026-05-01` as a number or a date."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | date) or "\0" in str(value):
        raise SettingError("", "must be text: put it in quotes")
    return str(value)


OptionalText = Annotated[str, parsed_by(lambda value: text(value).strip() or None)]  # blank means unset


def choice(value: object, choices: Collection[str]) -> str:
    if (word := text(value).lower()) not in choices:
        raise SettingError("", f"cannot be {brief(word)}: {suggestion(word, choices)}")
    return word


def resolve(name: str, folder: Path) -> Path:
    try:
        return folder / Path(name).expanduser()
    except RuntimeError:
        raise SettingError("", f"names a home folder that does not exist: {name}") from None


def read_settings(kind: type[S], values: object, folder: Path = Path(), key: str = "") -> S:
    """Relative paths start from `folder`. `key` names the section in errors."""
    values = _loosened(_type_info(kind), values, folder, key)
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise _explained(error, _type_info(kind), values).under(key) from None


def _loosened(info: inspect.Type, value: Any, folder: Path, key: str) -> Any:
    info, extra = _unwrapped(info)
    try:
        if "parser" in extra:
            value = extra["parser"](value)
        elif isinstance(info, inspect.StrType):
            value = text(value)
        elif isinstance(info, inspect.CustomType) and info.cls is Path:
            value = resolve(text(value), folder) if value != "" else None
    except SettingError as error:
        raise error.under(key) from None
    match info, value:
        case inspect.StructType(), dict() | None:
            fields, given = _fields(info), {}
            for name, item in (value or {}).items():
                if name not in fields:
                    word = " ".join(str(name)[:60].split())
                    raise SettingError(_join(key, word), f"is not a known key: {suggestion(word, fields)}")
                given[name] = (
                    None if item is None else _loosened(fields[name], item, folder, _join(key, name))
                )
            return {name: item for name, item in given.items() if item is not None}
        case inspect.VarTupleType(), list():
            if len(value) > (most := info.max_length or MAX_ITEMS):
                raise SettingError(key, f"has more than {most} items")
            return [_loosened(info.item_type, item, folder, f"{key}[{n}]") for n, item in enumerate(value, 1)]
        case inspect.TupleType(), [_, _]:
            return [_number(item) for item in value]
        case inspect.FloatType() | inspect.IntType(), _:
            return _number(value)
    return value


def _number(value: object) -> object:
    """YAML leaves `1e3` and `090` as text."""
    with suppress(ValueError):
        value = float(value) if isinstance(value, str) else value
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e9 else value


def _explained(error: msgspec.ValidationError, info: inspect.Type, value: Any) -> SettingError:
    """Follows the path in msgspec's message, such as `$.targets[0].zone`, to the value at fault."""
    key, path = "", "".join(re.findall(r" - at `\$(\S*)`$", str(error)))
    info, extra = _unwrapped(info)
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
        if "rule" in extra:
            return SettingError(key, f"must be {extra['rule']}, but holds {brief(value[int(index)])}")
        if isinstance(info, inspect.StructType):
            info, value, key = _fields(info)[name], value[name], _join(key, name)
        elif isinstance(info, inspect.VarTupleType):
            info, value, key = info.item_type, value[int(index)], f"{key}[{int(index) + 1}]"
        info, extra = _unwrapped(info)
    if isinstance(error.__cause__, SettingError):
        return error.__cause__.under(key)
    return SettingError(key, f"must be {extra.get('rule') or _expected(info, value)}")


def _expected(info: inspect.Type, value: object) -> str:
    match info:
        case inspect.FloatType() | inspect.IntType() if type(value) not in (int, float) or value != value:
            return f"a number, not {brief(value)}"
        case inspect.FloatType():
            return f"from {info.ge:g} to {info.le:g}, not {brief(value)}"
        case inspect.IntType():
            return f"a whole number from {info.ge} to {info.le}, not {brief(value)}"
        case inspect.BoolType():
            return f"true or false, not {brief(value)}"
        case inspect.StructType():
            return "a set of `key: value` pairs"
    return "a list"


def _unwrapped(info: inspect.Type) -> tuple[inspect.Type, dict[str, Any]]:
    """The type inside `Annotated[...] | None`, and the `extra` of its Meta."""
    extra: dict[str, Any] = {}
    while isinstance(info, inspect.Metadata | inspect.UnionType):
        if isinstance(info, inspect.Metadata):
            extra |= info.extra or {}
            info = info.type
        else:
            info = info.types[0]
    return info, extra


def _fields(info: inspect.StructType) -> dict[str, inspect.Type]:
    return {field.encode_name: field.type for field in info.fields if not field.encode_name.startswith("_")}


def _join(section: str, key: str) -> str:
    return ".".join(filter(None, (section, key)))
