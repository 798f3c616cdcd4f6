"""The config's `upload` section."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from crowdgaze.errors import CrowdgazeError
from crowdgaze.settings import Section

CREDENTIAL = "upload-token"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}\Z"
NAME_RULE = "up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"
LONGEST_SITE_NAME = 200


@dataclass(frozen=True)
class UploadSettings:
    url: str | None = None  # None: uploads are off
    token_file: Path | None = None
    ca_file: Path | None = None
    site: str | None = None
    device: str | None = None
    interval: float = 10.0
    timeout: float = 30.0
    config_folder: Path | None = None


def parse_upload(values: object, base: Path) -> UploadSettings:
    section = Section(values, name="upload")
    section.allow("url", "token_file", "ca_file", "site", "device", "interval", "timeout")
    token_file, ca_file = section.path("token_file"), section.path("ca_file")
    settings = UploadSettings(
        url=section.text("url", "").strip() or None,
        token_file=token_file and base / token_file,
        ca_file=ca_file and base / ca_file,
        site=section.text("site"),
        device=section.text("device"),
        interval=section.number("interval", UploadSettings.interval, low=0.05, high=3600),
        timeout=section.number("timeout", UploadSettings.timeout, low=0.1, high=3600),
        config_folder=base,
    )
    if settings.url:
        url = _checked_url(section, settings.url)
        if settings.token_file:
            check_token_is_protected(url)
    if settings.device and not re.match(NAME_PATTERN, settings.device):
        section.fail("device", f"must be {NAME_RULE}")
    if settings.site and (len(settings.site) > LONGEST_SITE_NAME or not settings.site.isprintable()):
        section.fail("site", f"must be one line of at most {LONGEST_SITE_NAME} characters")
    return settings


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_token_is_protected(url: SplitResult) -> None:
    if url.scheme != "https" and not is_loopback(url.hostname or ""):
        raise CrowdgazeError("upload.url must start with https://, or the token would travel unencrypted")


def _checked_url(section: Section, text: str) -> SplitResult:
    """No message quotes the URL, which may hold a secret."""
    try:
        url = urlsplit(text)
        host = (url.hostname or "").encode("idna")
        is_valid = url.scheme in ("http", "https") and url.port != 0 and re.fullmatch(rb"[\w.:%-]+", host)
    except ValueError:
        is_valid = False
    if not is_valid:
        section.fail("url", "must look like https://example.org/poses")
    if "@" in url.netloc:
        section.fail("url", "must not hold a user name or password: use upload.token_file")
    return url
