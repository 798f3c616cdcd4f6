"""Checks an upload's body, and turns its lines into rows."""

import codecs
import zlib
from collections import defaultdict
from datetime import datetime, timedelta

import msgspec

from crowdgaze.angles import DIRECTIONS
from crowdgaze.errors import CrowdgazeError, brief
from crowdgaze.protocol import HeartbeatLine, PoseLine, RunLine, SpanLine, decode
from crowdgaze.times import EPOCH, MILLISECOND
from crowdgaze_collector.setups import setup_of, zone_of
from crowdgaze_collector.tables import (
    HOUR_MS,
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
MOST_HOURS = 10_000  # that the spans of one upload cover
MOST_HEALTH_BYTES = 8 * 2**10
MOST_HEALTH_DEPTH = 4


_DIRECTION_NUMBERS = {name: number for number, name in enumerate(DIRECTIONS)}
_MINUTE = timedelta(minutes=1)


class Refusal(CrowdgazeError):
    def __init__(self, status: int, message: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {message}" if line else message)
        self.status = status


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
            line = decode(content)
            row = _as_row(line, device, received_ms)
        except (msgspec.DecodeError, UnicodeError, CrowdgazeError) as error:
            raise Refusal(400, str(error)[:200], number) from None
        except RecursionError:
            raise Refusal(400, "it is nested too deeply", number) from None
        if line.device is msgspec.UNSET:
            raise Refusal(400, "it has no `device`", number)
        if line.device != device:
            raise Refusal(403, f"this token is for the device {device}, not {brief(line.device)}", number)
        if isinstance(row, HeartbeatRow):
            rows[HeartbeatRow] = [row]
        elif isinstance(row, RunRow):
            runs[row.run] = max(row, runs.get(row.run, row), key=lambda run: run.state)
        else:
            rows[type(row)].append(row)
            if row.run not in runs:  # so that its poses can be found, even if it is never described
                runs[row.run] = RunRow(device, row.run)
    if sum(row.length_ms for row in rows[SpanRow] if isinstance(row, SpanRow)) > MOST_HOURS * HOUR_MS:
        raise Refusal(413, f"the spans cover over {MOST_HOURS} hours")
    return {**rows, RunRow: [*runs.values()], ContactRow: [ContactRow(device, received_ms)]}


def _as_row(
    line: PoseLine | RunLine | SpanLine | HeartbeatLine, device: str, received_ms: int
) -> PoseRow | RunRow | SpanRow | HeartbeatRow:
    if isinstance(line, PoseLine):
        return _pose_row(line, device)
    if isinstance(line, RunLine):
        described = (line.source, int(line.live), line.width, line.height, line.model, int(line.every_frame))
        return RunRow(device, line.run, RUN_STATES.index(line.state), *described, line.view, line.recording)
    if isinstance(line, SpanLine):
        # None of these terms ever falls, so the newer of two versions has the larger sum.
        progress = (line.retimed << 32) + line.length_ms + line.frames + line.poses
        measures = (line.elapsed_ms, line.length_ms, line.frames, line.first_seq, line.poses)
        clock = (int(line.clock == "synced"), line.retimed)
        return SpanRow(
            device, line.run, line.span, _time(line.start)[0], *measures, *clock, progress, line.blind
        )
    if (
        _is_deeper(line.health, MOST_HEALTH_DEPTH)
        or len(msgspec.json.encode(line.health)) > MOST_HEALTH_BYTES
    ):
        raise CrowdgazeError(f"health is over {MOST_HEALTH_BYTES} bytes or {MOST_HEALTH_DEPTH} levels deep")
    for time in (line.time, line.scene_since):
        if time is not None:
            _time(time)
    zone_of(line)
    checked = msgspec.structs.replace(line, scene=setup_of(line.scene).as_config())
    return HeartbeatRow(device, received_ms, msgspec.json.encode(checked).decode())


def _pose_row(line: PoseLine, device: str) -> PoseRow:
    if line.direction not in _DIRECTION_NUMBERS:
        raise CrowdgazeError(f"direction cannot be {brief(line.direction)}")
    return PoseRow(
        device,
        line.run,
        line.seq,
        *_time(line.time),
        int(line.clock == "synced"),
        0 if line.retimed is msgspec.UNSET else line.retimed,
        line.frame,
        line.track,
        round(line.x * 10),
        round(line.y * 10),
        round(line.size * 10),
        round(line.frame_angle * 10) % 3600,
        round(line.angle * 10) % 3600,
        _DIRECTION_NUMBERS[line.direction],
        round(line.confidence * 100),
    )


def _time(text: str) -> tuple[int, int]:
    """Milliseconds since 1970, and the minutes of the UTC offset."""
    time = msgspec.convert(text, datetime)
    if (offset := time.utcoffset()) is None:
        raise CrowdgazeError(f"the time {brief(text)} has no timezone")
    if not 1900 < time.year < 9000:
        raise CrowdgazeError(f"the year {time.year} is out of range")
    return (time - EPOCH) // MILLISECOND, offset // _MINUTE


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in items)
