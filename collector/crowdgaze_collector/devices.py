"""How each device is: for the fleet page, the API, the metrics and the webhook."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from typing import Any

from crowdgaze.errors import CrowdgazeError
from crowdgaze.protocol import HeartbeatLine
from crowdgaze.times import FOREVER, format_time, now_ms, parse_time
from crowdgaze_collector.setups import decode_heartbeat
from crowdgaze_collector.store import DEVICE, Store
from crowdgaze_collector.tables import (
    ContactRow,
    ErasureRow,
    HeartbeatRow,
    InviteRow,
    TokenRow,
    read,
)

STATES = ("silent", "problem", "never seen", "ok", "revoked")  # the most pressing first
MISSED_HEARTBEATS = 5

Device = dict[str, Any]


def list_devices(store: Store) -> list[Device]:
    devices = []
    invites = sorted((row for _, row in store.find(InviteRow, "revoked = 1")), key=lambda row: row.until_ms)
    invited_as = {row.device: row.site for row in invites}
    for shard in store.shards:
        contacts = {row.device: row.received_ms for row in read(shard, ContactRow)}
        heartbeats = {row.device: row for row in read(shard, HeartbeatRow)}
        erased = {row.device for row in read(shard, ErasureRow, "since_ms = ?", -FOREVER)} - contacts.keys()
        for name, revoked in shard.select(
            TokenRow, "name, min(revoked)", "role = ? GROUP BY name", (DEVICE,)
        ):
            if not (revoked and name in erased):
                device = _describe(name, revoked, contacts.get(name), heartbeats.get(name))
                devices.append(
                    device if name in heartbeats else device | {"site": invited_as.get(name) or None}
                )
    return sorted(
        devices, key=lambda d: (STATES.index(d["state"]), (d["site"] or "").casefold(), d["device"])
    )


def state_of(device: Device) -> str:
    """For people: it tells the problems that stop a camera from seeing apart from the rest."""
    health = device["health"]
    if device["state"] != "problem":
        return device["state"]
    is_down = health.get("running") is False or health.get("camera_problem")
    return "not watching" if is_down else "blind" if device["blind"] else "problem"


def faults(health: dict[str, Any]) -> Iterator[str]:
    """What is wrong just now, other than blindness."""
    if health.get("running") is False:
        yield "the service is not running"
    for key in ("camera_problem", "log_problem"):
        if health.get(key):
            yield str(health[key])
    throttling = health.get("throttling")
    if isinstance(throttling, list):
        yield from (flag for flag in map(str, throttling) if flag.endswith(" now"))
    if health.get("clock_synced") is False:
        yield "the clock is not set"


def _describe(device: str, revoked: int, contact_ms: int | None, row: HeartbeatRow | None) -> Device:
    heartbeat = decode_heartbeat(row.line) if row else HeartbeatLine()
    quiet = None if contact_ms is None else max(now_ms() - contact_ms, 0) // 1000
    blind = str(heartbeat.health.get("blind") or "") or None
    problems = [
        *([f"blind: {blind}"] if blind else []),
        *faults(heartbeat.health),
        *_lasting_problems(heartbeat),
    ]
    if revoked:
        state = "revoked"
    elif quiet is None:
        state = "never seen"
    elif quiet > MISSED_HEARTBEATS * heartbeat.period:
        state = "silent"
    else:
        state = "problem" if problems else "ok"
    told = ("site", "timezone", "version", "period", "backlog", "rejected", "forced_out", "unreadable")
    return {
        "device": device,
        "state": state,
        "problems": problems,
        "blind": blind,
        "last_contact": contact_ms and format_time(contact_ms, UTC),
        "seconds_since_contact": quiet,
        "last_heartbeat": row and format_time(row.received_ms, UTC),
        **{key: getattr(heartbeat, key) if row else None for key in told},
        "health": heartbeat.health,
    }


def _lasting_problems(heartbeat: HeartbeatLine) -> Iterator[str]:
    if heartbeat.rejected:
        yield f"{heartbeat.rejected:,} lines were rejected"
    if heartbeat.forced_out:
        yield f"{heartbeat.forced_out:,} unsent poses were lost to the log's size cap"
    if heartbeat.unreadable:
        yield f"{heartbeat.unreadable:,} unsent poses were lost in a damaged log"
    with suppress(CrowdgazeError):
        moved = parse_time(str(heartbeat.health.get("view_changed")), UTC)
        if moved > parse_time(heartbeat.scene_since or "1970-01-01", UTC):
            yield "the camera has moved since its set-up was saved: check its targets and masks"
