"""What a source's name stands for, and how to show a URL without its secrets."""

import re
from itertools import takewhile

PI_CAMERA = "picamera"
LOOP_PREFIX = "loop:"
USB_NAME = re.compile(r"0|[1-9][0-9]?|/dev/(?!shm/).+")  # a folder may be named 01 or 2026
URL_START = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


def is_camera_name(name: str) -> bool:
    return name.lower() == PI_CAMERA or USB_NAME.fullmatch(name) is not None or is_url(name)


def is_url(name: str) -> bool:
    return URL_START.match(name) is not None


def public_name(url: str) -> str:
    """A URL without its login, or the query or path in which some cameras take a password."""
    scheme, rest = url.split("://", 1)
    if re.search(r"[?&;=].*@", rest) and not re.match(r"[^/]*@[^@]*$", rest):
        return f"{scheme}://..."  # there is no telling the password's end from the host's start
    address = re.split(r"[?#;]", rest.rpartition("@")[2])[0]
    host, *folders = address.split("/")
    plain = takewhile(
        re.compile(r"(?!user|pass|pwd|token|key|auth)[\w.-]{0,15}", re.IGNORECASE).fullmatch, folders
    )
    return f"{scheme}://{'/'.join([host, *plain])}"
