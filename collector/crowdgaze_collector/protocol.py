"""Checks an upload's body, and turns its lines into rows."""

import codecs
import zlib
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta, Struct

from crowdgaze.attention.site import Site, read_site
from crowdgaze.errors import CrowdgazeError
from crowdgaze.settings import Section, brief
from crowdgaze.times import EPOCH, MILLISECOND
from crowdgaze.upload.settings import LONGEST_SITE_NAME, NAME_PATTERN
from crowdgaze_collector.tables import (
    DIRECTIONS,
    RUN_STATES,
    ContactRow,
    HeartbeatRow,
    PoseRow,
    Row,
    RunRow,
    SpanRow,
)

MOST_BODY_BYTES = 2**20
MOST_EXPANDED_BYTES = 4 * 2**20
MOST_LINE_BYTES = 256 * 2**10
MOST_LINES = 10_000
MOST_HEALTH_BYTES = 8 * 2**10
MOST_HEALTH_DEPTH = 4

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Text = Annotated[str, Meta(max_length=4096)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
SmallCount = Annotated[int, Meta(ge=0, le=2**30)]
Side = Annotated[int, Meta(ge=1, le=10**6)]
Pixels = Annotated[float, Meta(ge=-1e6, le=1e6)]
Angle = Annotated[float, Meta(ge=0, le=360)]
Time = Annotated[datetime, Meta(tz=True)]
Clock = Literal["synced", "unsynced"]

_DIRECTION_NUMBERS = {name: number for number, name in enumerate(DIRECTIONS)}
_MINUTE = timedelta(minutes=1)


class Refusal(CrowdgazeError):
    def __init__(self, status: int, message: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {message}" if line else message)
        self.status = status


class Line(Struct, tag_field="kind", gc=False):
    device: str


class PoseLine(Line, tag="pose"):
    run: Name
    seq: Count
    time: Time
    frame: Count
    track: Count
    x: Pixels
    y: Pixels
    size: Annotated[float, Meta(ge=0, le=1e6)]
    frame_angle: Angle
    angle: Angle
    direction: str
    confidence: Annotated[float, Meta(ge=0, le=1)]
    clock: Clock = "synced"
    retimed: SmallCount = 0

    def row(self) -> PoseRow:
        if self.direction not in _DIRECTION_NUMBERS:
            raise CrowdgazeError(f"direction cannot be {brief(self.direction)}")
        return PoseRow(
            self.device,
            self.run,
            self.seq,
            _milliseconds(self.time),
            (self.time.utcoffset() or timedelta()) // _MINUTE,
            int(self.clock == "synced"),
            self.retimed,
            self.frame,
            self.track,
            round(self.x * 10),
            round(self.y * 10),
            round(self.size * 10),
            round(self.frame_angle * 10) % 3600,
            round(self.angle * 10) % 3600,
            _DIRECTION_NUMBERS[self.direction],
            round(self.confidence * 100),
        )


class RunLine(Line, tag="run"):
    run: Name
    width: Side
    height: Side
    state: Literal["open", "finished", "broken", "replaced"] = "open"
    source: Text = ""
    live: bool = False
    model: Text = ""
    every_frame: bool = False

    def row(self) -> RunRow:
        described = (self.source, int(self.live), self.width, self.height, self.model, int(self.every_frame))
        return RunRow(self.device, self.run, RUN_STATES.index(self.state), *described)


class SpanLine(Line, tag="span"):
    run: Name
    span: Count
    start: Time
    elapsed_ms: Count
    length_ms: SmallCount
    frames: SmallCount
    first_seq: Count
    poses: SmallCount
    clock: Clock = "synced"
    retimed: SmallCount = 0

    def row(self) -> SpanRow:
        clock = (int(self.clock == "synced"), self.retimed)
        progress = (
            (self.retimed << 32) + self.length_ms + self.frames + self.poses
        )  # none of these ever falls
        measures = (self.elapsed_ms, self.length_ms, self.frames, self.first_seq, self.poses)
        return SpanRow(
            self.device, self.run, self.span, _milliseconds(self.start), *measures, *clock, progress
        )


class HeartbeatLine(Line, tag="heartbeat"):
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

    def row(self, received_ms: int) -> HeartbeatRow:
        if (
            _is_deeper(self.health, MOST_HEALTH_DEPTH)
            or len(msgspec.json.encode(self.health)) > MOST_HEALTH_BYTES
        ):
            raise CrowdgazeError(
                f"health is over {MOST_HEALTH_BYTES} bytes or {MOST_HEALTH_DEPTH} levels deep"
            )
        checked = msgspec.structs.replace(self, scene=self.as_site().as_config())
        return HeartbeatRow(self.device, received_ms, msgspec.json.encode(checked).decode())

    def as_site(self) -> Site:
        try:
            zone = ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise CrowdgazeError(f"the time zone {brief(self.timezone)} is not known") from None
        return read_site(Section(self.scene, name="scene"), zone, self.site or self.device)


_DECODER = msgspec.json.Decoder(PoseLine | RunLine | SpanLine | HeartbeatLine)


def expand(body: bytes) -> bytes:
    """Stops at the limit, however far the rest would expand."""
    inflater = zlib.decompressobj(wbits=31)
    try:
        text = inflater.decompress(body, MOST_EXPANDED_BYTES + 1)
    except zlib.error:
        raise Refusal(400, "the body is not valid gzip") from None
    if len(text) > MOST_EXPANDED_BYTES:
        raise Refusal(413, f"the body expands to over {MOST_EXPANDED_BYTES} bytes")
    if not inflater.eof or inflater.unused_data:
        raise Refusal(400, "the body is not one whole gzip stream")
    return text


def read_rows(text: bytes, device: str, received_ms: int) -> dict[type[Row], list[Row]]:
    """All of the lines, or Refusal for the first that is wrong."""
    lines = text.removeprefix(codecs.BOM_UTF8).rstrip().split(b"\n", MOST_LINES)
    if len(lines) > MOST_LINES:
        raise Refusal(413, f"the body has over {MOST_LINES} lines")
    rows: dict[type[Row], list[Row]] = defaultdict(list)
    runs: dict[str, RunRow] = {}
    for number, content in enumerate(lines, 1):
        if len(content) > MOST_LINE_BYTES:
            raise Refusal(413, f"it is over {MOST_LINE_BYTES} bytes", number)
        if not content.strip():
            continue
        try:
            line = _DECODER.decode(content)
            row = line.row(received_ms) if isinstance(line, HeartbeatLine) else line.row()
        except (msgspec.DecodeError, UnicodeError, CrowdgazeError) as error:
            raise Refusal(400, str(error)[:200], number) from None
        except RecursionError:
            raise Refusal(400, "it is nested too deeply", number) from None
        if line.device != device:
            raise Refusal(403, f"this token is for the device {device}, not {brief(line.device)}", number)
        if isinstance(row, HeartbeatRow):
            rows[HeartbeatRow] = [row]
        elif isinstance(row, RunRow):
            runs[row.run] = max(runs.get(row.run, row), row, key=lambda run: run.state)
        else:
            rows[type(row)].append(row)
            if row.run not in runs:  # so that its poses can be found, even if it is never described
                runs[row.run] = RunRow(device, row.run)
    return {**rows, RunRow: [*runs.values()], ContactRow: [ContactRow(device, received_ms)]}


def _milliseconds(time: datetime) -> int:
    if not 1900 < time.year < 9000:
        raise CrowdgazeError(f"the year {time.year} is out of range")
    return (time - EPOCH) // MILLISECOND


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in items)
