"""Errors that are shown to the user as one line, and help with their wording."""

import reprlib
from collections.abc import Collection


class CrowdgazeError(Exception):
    """A fault in the input or the set-up. The message names the cause and, if there is one, the fix."""


class InputError(CrowdgazeError, ValueError):
    """A Python call was given something that it cannot use."""


class SourceError(CrowdgazeError):
    """A source could not be opened, or stopped giving frames."""


def suggestion(word: str, choices: Collection[str]) -> str:
    import difflib  # here, to spare memory

    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"the choices are {', '.join(choices)}"


def brief(value: object) -> str:
    """A short repr, since YAML aliases can make a small file stand for a huge value."""
    shortener = reprlib.Repr()
    shortener.maxlevel = 2
    return shortener.repr(value)
