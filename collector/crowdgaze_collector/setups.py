"""Keeps each set-up that a device has had, with the time from which it held."""

import copy
import math
from collections.abc import Sequence
from datetime import UTC, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec.structs import force_setattr

from crowdgaze.config.schema import read_settings
from crowdgaze.config.site import Dated, Setup, Site
from crowdgaze.errors import CrowdgazeError, brief
from crowdgaze.protocol import HeartbeatLine
from crowdgaze.times import FOREVER, parse_time
from crowdgaze_collector.tables import HeartbeatRow, SetupRow, Shard, marks, read

T = TypeVar("T", bound=msgspec.Struct)

decode_heartbeat = msgspec.json.Decoder(HeartbeatLine).decode


def last_heartbeat(shard: Shard, device: str) -> HeartbeatLine:
    rows = read(shard, HeartbeatRow, "device = ?", device)
    return decode_heartbeat(rows[0].line) if rows else HeartbeatLine()


def setup_of(scene: dict[str, Any]) -> Setup:
    # A newer device may send more.
    known = {key: value for key, value in scene.items() if key in Setup.__struct_encode_fields__}
    return read_settings(Setup, known, key="scene")


def zone_of(heartbeat: HeartbeatLine) -> ZoneInfo:
    try:
        return ZoneInfo(heartbeat.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise CrowdgazeError(f"the time zone {brief(heartbeat.timezone)} is not known") from None


def sent_ms(heartbeat: HeartbeatLine, received_ms: int) -> int:
    """By the device's clock, as its poses are, unless that is unset or ahead."""
    if heartbeat.time is None or heartbeat.health.get("clock_synced") is False:
        return received_ms
    return min(parse_time(heartbeat.time, UTC), received_ms)


def follow_heartbeats(
    shard: Shard, rows: Sequence[HeartbeatRow]
) -> tuple[list[SetupRow], list[HeartbeatRow]]:
    """The set-ups that these heartbeats bring, and each device's heartbeat to store."""
    if not rows:
        return [], []
    devices = [row.device for row in rows]
    latest = {row.device: row for row in read(shard, HeartbeatRow, f"device IN {marks(devices)}", *devices)}
    setups: list[SetupRow] = []
    for row in rows:
        if last := latest.get(row.device):
            old, new = decode_heartbeat(last.line), decode_heartbeat(row.line)
            before, now = sent_ms(old, last.received_ms), sent_ms(new, row.received_ms)
            if new.scene != old.scene and setup_of(new.scene) != setup_of(old.scene):
                if now < before:  # it was held up on the way. If the clock went back, the next will tell
                    new.scene = old.scene
                else:
                    # The config's date tells when, even if the device has been offline since.
                    edited = min(parse_time(new.scene_since, UTC), now) if new.scene_since else now
                    setups += _change(shard, row, old, new, max(edited, before), setups)
            row = HeartbeatRow(
                row.device, max(row.received_ms, last.received_ms), msgspec.json.encode(new).decode()
            )
        latest[row.device] = row
    return setups, [*latest.values()]


def _change(
    shard: Shard,
    row: HeartbeatRow,
    old: HeartbeatLine,
    new: HeartbeatLine,
    since: int,
    unstored: list[SetupRow],
) -> list[SetupRow]:
    earlier = [*read(shard, SetupRow, "device = ?", row.device), *unstored]
    starts = [setup.since_ms for setup in earlier if setup.device == row.device]
    scenes = [(max(since, max(starts) + 1), new)] if starts else [(-FOREVER, old), (since, new)]
    return [
        SetupRow(row.device, start, row.received_ms, msgspec.json.encode(line.scene).decode())
        for start, line in scenes
    ]


def kept_setups(rows: Sequence[SetupRow], heartbeat: HeartbeatLine) -> list[tuple[float, Setup]]:
    """Oldest first, each with the Unix time from which it held. The first also covers all earlier time."""
    setups: list[tuple[float, Setup]] = []
    for row in sorted(rows, key=lambda row: row.since_ms):
        if not setups or _parsed(row.scene) != setups[-1][1]:
            setups.append((row.since_ms / 1000 if setups else -math.inf, _parsed(row.scene)))
    return setups or [(-math.inf, setup_of(heartbeat.scene))]


@lru_cache(4096)
def _parsed(scene: str) -> Setup:
    return setup_of(msgspec.json.decode(scene))


def site_over_time(setups: Sequence[tuple[float, Setup]], name: str, zone: tzinfo) -> Site:
    earlier: list[tuple[float, Setup]] = []
    for (_, old), (since, new) in pairwise(setups):
        earlier = [(end, _corrected(setup, end, new, zone)) for end, setup in (*earlier, (since, old))]
    return _with(setups[-1][1].at(name, zone), earlier=tuple(earlier))


def _corrected(old: Setup, end: float, new: Setup, zone: tzinfo) -> Setup:
    """`old`, which held until `end`, with those of the targets and doors of `new` whose dates reach back."""
    doors = _corrected_items(old.doors, end, new.doors, zone)
    names = {door.name for door in doors}
    targets = _corrected_items(old.targets, end, new.targets, zone)
    return _with(
        old, doors=doors, targets=tuple(t if t.door in names else _with(t, door=None) for t in targets)
    )


def _corrected_items(old: Sequence[Dated], end: float, new: Sequence[Dated], zone: tzinfo) -> tuple[Any, ...]:
    cuts: dict[str, tuple[float, str]] = {}  # by name: the first date that `new` gives
    for item in new:
        if date := item.since or item.until:
            cut = parse_time(date, zone) / 1000, date
            cuts[item.name] = min(cut, cuts.get(item.name, cut))
    items = []
    for item in old:
        moment, date = cuts.get(item.name, (math.inf, ""))
        since, until = item.holds(zone)
        if moment >= min(until, end):
            items.append(item)
        elif since < moment:
            items.append(_with(item, until=date))
    return (*items, *(item for item in new if item.since and item.holds(zone)[0] < end))


def _with(settings: T, **changes: object) -> T:
    """Without the checks on a typed config: two set-ups together may pass its limits."""
    changed = copy.copy(settings)
    for key, value in changes.items():
        force_setattr(changed, key, value)
    return changed
