"""The questions that the page, the API and the command line all ask of a store."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import Any

import msgspec

from crowdgaze.attention.periods import PeriodChoice
from crowdgaze.attention.report import Report, build_report
from crowdgaze.config.site import Site
from crowdgaze.errors import CrowdgazeError
from crowdgaze.protocol import HeartbeatLine
from crowdgaze.times import format_time, now_ms, parse_range
from crowdgaze_collector.history import DeviceHistory
from crowdgaze_collector.store import DEVICE, Store, read
from crowdgaze_collector.tables import ContactRow, HeartbeatRow, Shard, TokenRow
from crowdgaze_collector.uploads import site_of

STATES = ("silent", "problem", "never seen", "ok", "revoked")  # the most pressing first
MISSED_HEARTBEATS = 5
MOST_SITES = 50

_HEARTBEAT = msgspec.json.Decoder(HeartbeatLine)


def list_devices(store: Store) -> list[dict[str, Any]]:
    devices = []
    for shard in store.shards:
        contacts = {row.device: row.received_ms for row in read(shard, ContactRow)}
        heartbeats = {row.device: row for row in read(shard, HeartbeatRow)}
        for name, revoked in shard.select(
            TokenRow, "name, min(revoked)", "role = ? GROUP BY name", (DEVICE,)
        ):
            devices.append(_describe(name, revoked, contacts.get(name), heartbeats.get(name)))
    return sorted(
        devices, key=lambda d: (STATES.index(d["state"]), (d["site"] or "").casefold(), d["device"])
    )


def build_reports(store: Store, devices: Sequence[str], choice: PeriodChoice) -> list[Report]:
    """A time with no offset, and "a week", are each site's own."""
    shards = {device: store.shard_of(device) for device in _distinct(devices)}
    sites = {device: _site(shard, device) for device, shard in shards.items()}
    names = Counter(site.name for site in sites.values())
    reports = []
    for device, site in sites.items():
        named = site.at(f"{site.name} ({device})", site.timezone) if names[site.name] > 1 else site
        history = DeviceHistory(shards[device], device)
        reports.append(build_report(history, named, *choice.periods(site.timezone)))
    return reports


def poses_as_csv(store: Store, device: str, since: str | None, until: str | None) -> Iterator[str]:
    shard = store.shard_of(device)
    zone = _site(shard, device).timezone
    return DeviceHistory(shard, device).csv_chunks(*parse_range(since, until, zone))


def _distinct(devices: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(devices))
    if not 1 <= len(distinct) <= MOST_SITES:
        raise CrowdgazeError(f"choose from 1 to {MOST_SITES} devices")
    return distinct


def _site(shard: Shard, device: str) -> Site:
    rows = read(shard, HeartbeatRow, "device = ?", device)
    return site_of(_HEARTBEAT.decode(rows[0].line), device) if rows else Site(device, UTC)


def _describe(device: str, revoked: int, contact_ms: int | None, row: HeartbeatRow | None) -> dict[str, Any]:
    heartbeat = _HEARTBEAT.decode(row.line) if row else HeartbeatLine()
    quiet = None if contact_ms is None else max(now_ms() - contact_ms, 0) // 1000
    problems = list(_problems(heartbeat))
    if revoked:
        state = "revoked"
    elif quiet is None:
        state = "never seen"
    elif quiet > MISSED_HEARTBEATS * heartbeat.period:
        state = "silent"
    else:
        state = "problem" if problems else "ok"
    told = ("site", "timezone", "version", "backlog", "rejected", "forced_out")
    return {
        "device": device,
        "state": state,
        "problems": problems,
        "last_contact": contact_ms and format_time(contact_ms, UTC),
        "seconds_since_contact": quiet,
        "last_heartbeat": row and format_time(row.received_ms, UTC),
        **{key: getattr(heartbeat, key) if row else None for key in told},
        "health": heartbeat.health,
    }


def _problems(heartbeat: HeartbeatLine) -> Iterator[str]:
    health = heartbeat.health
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
    if heartbeat.rejected:
        yield f"{heartbeat.rejected:,} lines were rejected"
    if heartbeat.forced_out:
        yield f"{heartbeat.forced_out:,} unsent poses were lost to the log's size cap"
