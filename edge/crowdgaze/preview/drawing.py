"""Reads what was drawn (masks, targets and the view) from the config file, and saves it back."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from crowdgaze.config import Config, parse_config
from crowdgaze.config.editing import read_content, rewrite
from crowdgaze.config.schema import read_settings
from crowdgaze.config.site import Setup, View
from crowdgaze.errors import CrowdgazeError

Drawing = dict[str, Any]


def load_drawing(file: Path) -> Drawing:
    return _meaning(read_content(file), file)[0]


def save_drawing(file: Path, drawing: object, based_on: object) -> Drawing:
    """Refuses if the file's drawing is no longer `based_on`. Edits made meanwhile to other keys are kept."""
    new = read_settings(Setup, drawing).as_config()
    content = read_content(file)
    old, others = _meaning(content, file)
    if old != based_on:
        raise CrowdgazeError(f"the masks or targets in {file} have changed since this page opened: reload it")
    rewrite(file, content, old, new, {}, lambda changed: _meaning(changed, file) == (new, others))
    return new


def _meaning(content: bytes, file: Path) -> tuple[Drawing, Config]:
    """The drawing, with its defaults filled in, and the rest of the config."""
    config = parse_config(content, file)
    return config.as_config(), replace(config, targets=(), view=View(), masks=())
