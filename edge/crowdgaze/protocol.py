"""The lines of an upload, as the device writes them and the collector reads them. See docs/protocol.md."""

import json
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from crowdgaze.config.upload import LONGEST_SITE_NAME, NAME_PATTERN
from crowdgaze.poses import RunState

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
    backlog: Count = 0
    rejected: Count = 0
    forced_out: Count = 0
    health: dict[str, Any] = {}


decode = msgspec.json.Decoder(PoseLine | RunLine | SpanLine | HeartbeatLine).decode
# msgspec's encoder refuses a file name that is not UTF-8, which `health` can hold. This one escapes it.
_ENCODER = json.JSONEncoder(separators=(",", ":"))


def encode(line: Line) -> bytes:
    return _ENCODER.encode(msgspec.to_builtins(line)).encode()


def signed(text: bytes, device: str) -> bytes:
    return b'%b,"device":"%b"}\n' % (text[:-1], device.encode())
