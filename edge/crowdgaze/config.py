"""Finds, reads and checks the YAML config."""

import argparse
import os
import re
import zoneinfo
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from crowdgaze.attention.site import read_site
from crowdgaze.errors import CrowdgazeError
from crowdgaze.settings import Polygon, Section, brief, suggestion
from crowdgaze.sources import LOOP_PREFIX, is_camera_name

if TYPE_CHECKING:
    from crowdgaze.sources.picamera_settings import CameraSettings
    from crowdgaze.upload.settings import UploadSettings

SYSTEM_CONFIG = Path("/etc/crowdgaze/crowdgaze.yaml")
SYSTEM_LOG = Path("/var/lib/crowdgaze/poses.db")
LOCAL_LOG = Path("poses.db")
SYSTEM_MODEL = Path("/var/lib/crowdgaze/model")
DEFAULT_DISK_SHARE = 0.25
MAX_BYTES = 256 * 1024
KEYS = ("source", "fps", "model", "timezone", "log", "masks", "camera", "view", "targets", "upload")


@dataclass(frozen=True)
class LogSettings:
    path: Path
    disk_share: float
    max_age_days: float | None


@dataclass(frozen=True)
class Config:
    root: Section
    sources: tuple[str, ...]
    fps: float | None
    model: Path | None
    timezone: zoneinfo.ZoneInfo | None  # None: the system's
    log: LogSettings
    masks: tuple[Polygon, ...]

    @property
    def path(self) -> Path | None:
        return self.root.file

    # These are imported on use, so that a service with no Pi camera or upload does not pay for them.

    @cached_property
    def camera(self) -> "CameraSettings":
        from crowdgaze.sources.picamera_settings import parse_camera

        return parse_camera(self.root.values.get("camera"))

    @cached_property
    def upload(self) -> "UploadSettings":
        from crowdgaze.upload.settings import parse_upload

        return parse_upload(self.root.values.get("upload"), self.root.resolve("."))


class StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Refuses a repeated key, of which PyYAML would silently keep the last."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{brief(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Bounds `<<` merges, which can double a mapping with each line."""
        super().flatten_mapping(node)
        if len(node.value) > 1000:
            raise yaml.MarkedYAMLError(problem="over 1000 keys in one place", problem_mark=node.start_mark)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> int:
        """Reads `045` as 45. YAML 1.1 takes it for octal, 37."""
        if re.fullmatch(r"[-+]?\d+", node.value):
            return int(node.value)
        return super().construct_yaml_int(node)


StrictLoader.add_constructor("tag:yaml.org,2002:int", StrictLoader.construct_yaml_int)


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help=f"the YAML config (default: $CROWDGAZE_CONFIG, else {SYSTEM_CONFIG} if it exists)",
    )


def load_config(file: Path | None = None, *, system: bool = True) -> Config:
    """Reads `file`, else $CROWDGAZE_CONFIG, else (with `system`) the installed service's config."""
    if file is None and os.environ.get("CROWDGAZE_CONFIG"):
        file = Path(os.environ["CROWDGAZE_CONFIG"])
    if file is None and system:
        try:
            SYSTEM_CONFIG.stat()
            file = SYSTEM_CONFIG
        except FileNotFoundError:
            pass
        except PermissionError:
            # The service is another user's. Asking for its log then gets a refusal that says so.
            return parse_config(b"" if LOCAL_LOG.exists() else f"log: {{path: '{SYSTEM_LOG}'}}".encode())
    if file is None:
        return parse_config(b"")
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise CrowdgazeError(f"cannot read the config {file}: {error.strerror}") from None
    return parse_config(content, file)


def parse_config(content: bytes, file: Path | None = None) -> Config:
    root = Section(_parse_yaml(content, file), file).allow(*KEYS)
    log = root.section("log").allow("path", "disk_share", "max_age_days")
    installed = file == SYSTEM_CONFIG
    config = Config(
        root=root,
        sources=_sources(root),
        fps=root.number("fps", low=0.001, high=1000),
        model=root.path("model") or (SYSTEM_MODEL if installed and SYSTEM_MODEL.exists() else None),
        timezone=_timezone(root),
        log=LogSettings(
            path=log.path("path") or (SYSTEM_LOG if installed else LOCAL_LOG),
            disk_share=log.number("disk_share", DEFAULT_DISK_SHARE, low=1e-9, high=0.95),
            max_age_days=log.number("max_age_days", low=1e-6, high=36500),
        ),
        masks=root.polygons("masks"),
    )
    read_site(root)
    for key in ("camera", "upload"):
        if key in root:
            try:
                getattr(config, key)
            except CrowdgazeError as error:
                raise CrowdgazeError(f"{file}: {error}" if file else str(error)) from None
    return config


def _parse_yaml(content: bytes, file: Path | None) -> object:
    name = file or "the config"
    if len(content) > MAX_BYTES:
        raise CrowdgazeError(f"{name} is over {MAX_BYTES // 1024} KiB, too large to be a config")
    try:
        return yaml.load(content, StrictLoader)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a camera's password.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "use spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        if "\xa0".encode() in content:
            problem = f"{problem} (the file holds no-break spaces, as pasted from a web page: retype them)"
        raise CrowdgazeError(f"{name}{line}: {problem}") from None
    except yaml.YAMLError:
        raise CrowdgazeError(f"{name} is not YAML text: save it as UTF-8") from None
    except RecursionError:
        raise CrowdgazeError(f"{name} is nested too deeply to be a config") from None
    except (ValueError, LookupError, AttributeError, TypeError):
        raise CrowdgazeError(f"{name} holds an impossible date, number or tag: put it in quotes") from None


def _sources(root: Section) -> tuple[str, ...]:
    given = root.values.get("source")
    names = []
    for item in given if isinstance(given, list) else [given]:
        name = Section({"source": item}, root.file).text("source", "").strip()
        if is_camera_name(name):
            names.append(name)
        elif name:
            prefix = LOOP_PREFIX if name.startswith(LOOP_PREFIX) else ""
            names.append(f"{prefix}{root.resolve(name.removeprefix(prefix)).absolute()}")
    return tuple(names)


def _timezone(root: Section) -> zoneinfo.ZoneInfo | None:
    name = root.text("timezone")
    if not name:
        return None
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    if match := known.get(name.lower().replace(" ", "_")):
        return zoneinfo.ZoneInfo(match)
    hint = suggestion(name, known)
    hint = hint if hint.endswith("?") else "use a name such as Europe/London"
    root.fail("timezone", f"cannot be {brief(name)}: {hint}")
