"""Finds and reads the YAML config. It is parsed once, into frozen values."""

import os
import re
import zoneinfo
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta, field
from msgspec.structs import replace

from crowdgaze.addresses import LOOP_PREFIX, is_camera_name
from crowdgaze.config.camera import CameraSettings
from crowdgaze.config.schema import SettingError, Settings, parsed_by, read_settings, resolve, text
from crowdgaze.config.site import Setup, Site, WebhookUrl
from crowdgaze.config.upload import UploadSettings
from crowdgaze.errors import CrowdgazeError, brief, suggestion

SYSTEM_CONFIG = Path("/etc/crowdgaze/crowdgaze.yaml")
SYSTEM_LOG = Path("/var/lib/crowdgaze/poses.db")
SYSTEM_MODEL = Path("/var/lib/crowdgaze/model")
LOCAL_LOG = Path("poses.db")
DEFAULT_DISK_SHARE = 0.25
MAX_BYTES = 256 * 1024


def _listed(value: object) -> list[object]:
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _timezone(value: object) -> zoneinfo.ZoneInfo | None:
    if not (name := text(value)):
        return None
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    if match := known.get(name.lower().replace(" ", "_")):
        return zoneinfo.ZoneInfo(match)
    hint = suggestion(name, known)
    hint = hint if hint.endswith("?") else "use a name such as Europe/London"
    raise SettingError("", f"cannot be {brief(name)}: {hint}")


def _rotation(value: object) -> int:
    if not re.fullmatch(r"[-+]?(0|90|180|270|360)(\.0)?", degrees := text(value).rstrip("° ")):
        raise SettingError("", f"must be 0, 90, 180 or 270, in degrees clockwise, not {brief(value)}")
    return int(float(degrees)) % 360


def _aspect(value: object) -> float:
    with suppress(ValueError, ZeroDivisionError):
        width, height = re.split(r"[:/x]", f"{text(value)}:1")[:2]
        if 0.1 <= (aspect := float(width) / float(height)) <= 10:
            return aspect
    raise SettingError("", f"must be the picture's true shape, such as 4:3 or 16:9, not {brief(value)}")


class LogSettings(Settings, frozen=True):
    path: Path = LOCAL_LOG
    disk_share: Annotated[float, Meta(ge=1e-9, le=0.95)] = DEFAULT_DISK_SHARE
    max_age_days: Annotated[float, Meta(ge=1e-6, le=36500)] | None = None


class Config(Setup, frozen=True):
    name: str = ""  # of the site, for reports
    sources: Annotated[tuple[str, ...], parsed_by(_listed)] = field(default=(), name="source")
    fps: Annotated[float, Meta(ge=0.001, le=1000)] | None = None
    rotate: Annotated[int, parsed_by(_rotation)] = 0
    aspect: Annotated[float, parsed_by(_aspect)] | None = None  # width over height; None: as the source says
    model: Path | None = None
    timezone: Annotated[zoneinfo.ZoneInfo, parsed_by(_timezone)] | None = None  # None: the system's
    log: LogSettings = LogSettings()
    camera: CameraSettings = CameraSettings()
    upload: UploadSettings = UploadSettings()
    webhook: WebhookUrl | None = None
    path: Path | None = field(default=None, name="_path")  # of the file that it was read from

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path()

    @property
    def site(self) -> Site:
        return self.at(self.name.strip() or self.upload.site or "", self.timezone)

    def overridden(
        self,
        *,
        sources: Sequence[str] | None = None,
        fps: float | None = None,
        rotate: int | str | None = None,
        aspect: float | str | None = None,
        model: Path | None = None,
        log: Path | None = None,
    ) -> Self:
        """This config with a command's flags, where they were given."""
        if fps is not None and not 0.001 <= fps <= 1000:
            raise CrowdgazeError(f"the frame rate (--fps) must be from 0.001 to 1000, not {fps:g}")
        flags = read_settings(Config, {"rotate": rotate, "aspect": aspect})
        return replace(
            self,
            rotate=self.rotate if rotate is None else flags.rotate,
            aspect=flags.aspect or self.aspect,
            sources=tuple(sources or self.sources),
            fps=fps or self.fps,
            model=model or self.model,
            log=replace(self.log, path=log or self.log.path),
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
            # This user may not see the service. Pointing at its log gives the error that explains that.
            return Config().overridden(log=None if LOCAL_LOG.exists() else SYSTEM_LOG)
    config = read_config(file) if file else Config()
    if file != SYSTEM_CONFIG:
        return config
    return config.overridden(
        model=SYSTEM_MODEL if config.model is None and SYSTEM_MODEL.exists() else None,
        log=SYSTEM_LOG if config.log.path == LOCAL_LOG else None,
    )


def read_config(file: Path) -> Config:
    """What that file says, without the installed service's defaults."""
    try:
        with file.open("rb") as stream:
            return parse_config(stream.read(MAX_BYTES + 1), file)
    except OSError as error:
        raise CrowdgazeError(f"cannot read the config {file}: {error.strerror}") from None


def parse_config(content: bytes, file: Path | None = None) -> Config:
    from crowdgaze.config.yaml_text import parse_yaml  # here, so that a run with no config is spared 1 MiB

    if len(content) > MAX_BYTES:
        raise CrowdgazeError(
            f"{file or 'the config'} is over {MAX_BYTES // 1024} KiB, too large to be a config"
        )
    folder = file.parent if file else Path()
    try:
        config = read_settings(Config, parse_yaml(content, file), folder)
        sources = tuple(_located(name.strip(), folder) for name in config.sources if name.strip())
    except SettingError as error:
        raise CrowdgazeError(f"{file}: {error}" if file else str(error)) from None
    return replace(config, sources=sources, path=file)


def _located(source: str, folder: Path) -> str:
    if is_camera_name(source):
        return source
    prefix = LOOP_PREFIX if source.startswith(LOOP_PREFIX) else ""
    return f"{prefix}{resolve(source.removeprefix(prefix), folder).absolute()}"
