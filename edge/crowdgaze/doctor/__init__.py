"""The checks behind `crowdgaze doctor`. Each gives findings, and each fault comes with its fix."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "FAULT"]  # a note is worth acting on, but does not stop the work
    text: str
    fix: str = ""


def ok(text: str) -> Finding:
    return Finding("ok", text)


def note(text: str, fix: str) -> Finding:
    return Finding("note", text, fix)


def fault(text: str, fix: str) -> Finding:
    return Finding("FAULT", text, fix)
