"""Reads what was drawn (shapes and the view) from the config file, and saves it back."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from crowdgaze.config import Config, parse_config
from crowdgaze.config.editing import read_content, rewrite
from crowdgaze.config.schema import read_settings
from crowdgaze.config.site import Setup, View
from crowdgaze.config.yaml_edit import Origins
from crowdgaze.errors import CrowdgazeError

Drawing = dict[str, Any]
LISTS = ("targets", "doors", "staff", "masks")


def load_drawing(file: Path) -> Drawing:
    return _meaning(read_content(file), file)[0]


def save_drawing(file: Path, drawing: object, based_on: object, origins: object = None) -> Drawing:
    """Refuses if the file's drawing is no longer `based_on`. Edits made meanwhile to other keys are kept.

    `origins` says, for each list, which old item each item was, so that comments stay with their own.
    """
    new = _drawing_of(read_settings(Setup, drawing))
    content = read_content(file)
    old, others = _meaning(content, file)
    if old not in (based_on, new):  # the second, if only the answer to an earlier save was lost
        raise CrowdgazeError(f"the drawing in {file} has changed since this page opened: reload it")
    if old != new:
        places = _checked(origins or {}, old, new)
        rewrite(file, content, old, new, places, lambda changed: _meaning(changed, file) == (new, others))
    return new


def _checked(origins: object, old: Drawing, new: Drawing) -> dict[str, Origins]:
    try:
        places = msgspec.convert(origins, dict[str, Origins])
        for key, items in places.items():
            kept = [index for index in items if index is not None]
            if len(items) != len(new[key]) or kept != sorted(set(kept) & set(range(len(old[key])))):
                raise ValueError
    except (ValueError, KeyError):
        raise CrowdgazeError("the page has lost track of the saved drawing: reload it") from None
    return places


def _drawing_of(setup: Setup) -> Drawing:
    config = setup.as_config()
    return {key: config.get(key, []) for key in (*LISTS, "view")}


def _meaning(content: bytes, file: Path) -> tuple[Drawing, Config]:
    """The drawing, with its defaults filled in, and the rest of the config."""
    config = parse_config(content, file)
    return _drawing_of(config), replace(config, view=View(), **dict.fromkeys(LISTS, ()))
