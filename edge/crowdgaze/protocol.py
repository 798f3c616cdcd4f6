"""What a device and the collector say to each other. See docs/protocol.md."""

import hashlib
import json
import os
import re
from base64 import urlsafe_b64encode
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import quote

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from crowdgaze.config.upload import LONGEST_SITE_NAME, NAME_PATTERN
from crowdgaze.errors import CrowdgazeError
from crowdgaze.poses import RunState

LOG_HEADER = "Crowdgaze-Log"
ERASED_HEADER = "Crowdgaze-Erased"

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Text = Annotated[str, Meta(max_length=4096)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
SmallCount = Annotated[int, Meta(ge=0, le=2**30)]
Side = Annotated[int, Meta(ge=1, le=10**6)]
Pixels = Annotated[float, Meta(ge=-1e6, le=1e6)]
Angle = Annotated[float, Meta(ge=0, le=360)]
Time = str  # ISO 8601 with offset
Clock = Literal["synced", "unsynced"]


class Line(Struct, tag_field="kind", kw_only=True, gc=False):
    # `signed` adds it last, since the id may change while a rejected line waits in the log.
    device: str | UnsetType = UNSET


class RunLine(Line, tag="run", kw_only=True):
    run: Name
    source: Text = ""
    live: bool = False
    width: Side
    height: Side
    model: Text = ""
    every_frame: bool = False
    state: RunState = RunState.OPEN
    view: Annotated[str, Meta(max_length=64)] = ""
    recording: Annotated[str, Meta(max_length=64)] = ""


class PoseLine(Line, tag="pose", kw_only=True):
    time: Time
    run: Name
    frame: Count
    track: Count
    x: Pixels
    y: Pixels
    size: Annotated[float, Meta(ge=0, le=1e6)]
    frame_angle: Angle
    angle: Angle
    direction: str
    confidence: Annotated[float, Meta(ge=0, le=1)]
    seq: Count
    clock: Clock = "synced"
    retimed: SmallCount | UnsetType = UNSET  # left out until the time has been corrected


class SpanLine(Line, tag="span", kw_only=True):
    run: Name
    span: Count
    start: Time
    elapsed_ms: Count
    length_ms: SmallCount
    frames: SmallCount
    first_seq: Count
    poses: SmallCount
    retimed: SmallCount = 0
    clock: Clock = "synced"
    blind: Annotated[str, Meta(max_length=64)] = ""


class HeartbeatLine(Line, tag="heartbeat", kw_only=True):
    time: Time | None = None
    version: Annotated[str, Meta(max_length=64)] = ""
    period: Annotated[float, Meta(gt=0, le=86400)] = 60
    site: Annotated[str, Meta(max_length=LONGEST_SITE_NAME)] | None = None
    timezone: Annotated[str, Meta(max_length=64)] = "UTC"
    scene: dict[str, Any] = {}
    scene_since: Time | None = None
    backlog: Count = 0
    rejected: Count = 0
    forced_out: Count = 0
    unreadable: Count = 0
    health: dict[str, Any] = {}


class LogName(NamedTuple):
    """Tells one camera from another on a machine. A log that is begun afresh or moved keeps half of it."""

    place: str
    first_run: str = ""
    takes_over: bool = False  # the user says that it is the same camera as before

    @classmethod
    def of(cls, path: Path, first_run: str, *, takes_over: bool = False) -> Self:
        return cls(quote(os.fsencode(path.resolve())), first_run, takes_over)

    @classmethod
    def from_header(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"([!-:<-~]+);([\w.-]{0,64});([01])", text, re.ASCII)):
            raise CrowdgazeError(f"{LOG_HEADER} is malformed")
        return cls(match[1], match[2], match[3] == "1")

    def as_header(self) -> str:
        return f"{self.place};{self.first_run};{self.takes_over:d}"


class Invite(NamedTuple):
    collector: str  # its address, with no slash at the end
    secret: str
    fingerprint: str = ""  # of its certificate; "" leaves that to the device's authorities

    @classmethod
    def parse(cls, text: str) -> Self:
        form = r"(https?://[^\s?#@]+)/enrol/([\w-]{22})(?:\.([\w-]{43}))?"
        if not (match := re.fullmatch(form, text.strip(), re.ASCII)):
            raise CrowdgazeError("that is not a whole invite: copy what `crowdgaze-collector invite` printed")
        return cls(match[1], match[2], match[3] or "")

    def __str__(self) -> str:
        return f"{self.collector}/enrol/{self.secret}{'.' * bool(self.fingerprint)}{self.fingerprint}"


class Application(Struct):
    secret: str
    device: Name  # the id that it would like


class Enrolment(Struct):
    device: Name
    token: Annotated[str, Meta(pattern=r"^[!-~]+\Z")]
    site: str
    certificates: str  # the collector's chain, as PEM


def fingerprint(certificate_der: bytes) -> str:
    return urlsafe_b64encode(hashlib.sha256(certificate_der).digest()).decode().rstrip("=")


decode = msgspec.json.Decoder(PoseLine | RunLine | SpanLine | HeartbeatLine).decode
# msgspec's encoder refuses a file name that is not UTF-8, which `health` can hold. This one escapes it.
_ENCODER = json.JSONEncoder(separators=(",", ":"))


def encode(line: Line) -> bytes:
    return _ENCODER.encode(msgspec.to_builtins(line)).encode()


def signed(text: bytes, device: str) -> bytes:
    return b'%b,"device":"%b"}\n' % (text[:-1], device.encode())
