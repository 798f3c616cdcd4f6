"""The config's `upload` section."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from msgspec import Meta

from crowdgaze.config.schema import OptionalText, SettingError, Settings, parsed_by, text

CREDENTIAL = "upload-token"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}\Z"
NAME_RULE = "up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"
LONGEST_SITE_NAME = 200
NEEDS_HTTPS = "must start with https://, or the token would travel unencrypted"


class UploadSettings(Settings, frozen=True):
    url: OptionalText | None = None  # None: uploads are off
    token_file: Path | None = None
    ca_file: Path | None = None
    proxy: Annotated[str, parsed_by(lambda proxy: _with_scheme(text(proxy).strip()))] | None = None
    site: str | None = None
    device: str | None = None  # None: named after the hardware
    interval: Annotated[float, Meta(ge=0.05, le=3600)] = 10.0
    timeout: Annotated[float, Meta(ge=0.1, le=3600)] = 30.0

    def __post_init__(self) -> None:
        if self.url:
            url = _checked_url(self.url)
            if self.token_file and not protects_token(url):
                raise SettingError("url", NEEDS_HTTPS)
        if self.proxy:
            proxy = split_url(self.proxy, "http")
            if not proxy or proxy.path.strip("/") or proxy.query or proxy.fragment:
                raise SettingError("proxy", "must look like http://proxy.example.org:3128")
        if self.device and not re.match(NAME_PATTERN, self.device):
            raise SettingError("device", f"must be {NAME_RULE}")
        if self.site and (len(self.site) > LONGEST_SITE_NAME or not self.site.isprintable()):
            raise SettingError("site", f"must be one line of at most {LONGEST_SITE_NAME} characters")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def protects_token(url: SplitResult) -> bool:
    return url.scheme == "https" or is_loopback(url.hostname or "")


def _with_scheme(proxy: str) -> str | None:
    return proxy if "://" in proxy else f"http://{proxy}" if proxy else None


def is_web_address(address: str) -> bool:
    return split_url(address, "http", "https") is not None


def split_url(address: str, *schemes: str) -> SplitResult | None:
    """None unless it has one of those schemes, and a host and port that could be reached."""
    try:
        url = urlsplit(address)
        host = (url.hostname or "").encode("idna")
        return url if url.scheme in schemes and url.port != 0 and re.fullmatch(rb"[\w.:%-]+", host) else None
    except ValueError:
        return None


def _checked_url(address: str) -> SplitResult:
    """No message quotes the URL, which may hold a secret."""
    if not (url := split_url(address, "http", "https")):
        raise SettingError("url", "must look like https://example.org/poses")
    if "@" in url.netloc:
        raise SettingError("url", "must not hold a user name or password: use upload.token_file")
    return url
