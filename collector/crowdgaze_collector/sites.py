"""What the pages, the API and the command line all ask of a store about its sites."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from crowdgaze.attention.periods import ALL_TIME, Period, PeriodChoice
from crowdgaze.attention.report import Report, build_report
from crowdgaze.config.site import Setup, Site
from crowdgaze.errors import CrowdgazeError, brief
from crowdgaze.protocol import HeartbeatLine
from crowdgaze_collector.history import DeviceHistory
from crowdgaze_collector.inputs import bounds_ms
from crowdgaze_collector.setups import decode_heartbeat, kept_setups, sent_ms, site_over_time, zone_of
from crowdgaze_collector.shared_reads import SITES_AT_ONCE, SharedReads
from crowdgaze_collector.store import Store
from crowdgaze_collector.tables import HeartbeatRow, SetupRow, Shard, SpanRow
from crowdgaze_collector.tallies import StoredTallies

MOST_SITES = 50  # whole reports on one page; a ranking has no limit
LATEST = "latest"


class SiteRecord:
    """All that is stored of one device. `setup`, a number from 1 or "latest", then holds for all time."""

    def __init__(
        self, shard: Shard, device: str, setup: str | None = None, shared: SharedReads | None = None
    ) -> None:
        self.shard, self.device, self._shared = shard, device, shared or SharedReads(shard, [device])
        rows = self._shared.read(device, HeartbeatRow)
        self._heartbeat = decode_heartbeat(rows[0].line) if rows else HeartbeatLine()
        self._heard_ms = sent_ms(self._heartbeat, rows[0].received_ms) if rows else None
        self._setup = setup
        self.name = self._heartbeat.site or device
        self.zone = zone_of(self._heartbeat)
        self.history = DeviceHistory(shard, device)

    @cached_property
    def setups(self) -> list[tuple[float, Setup]]:
        return kept_setups(self._shared.read(self.device, SetupRow), self._heartbeat)

    @cached_property
    def site(self) -> Site:
        if self._setup is None:
            return site_over_time(self.setups, self.name, self.zone)
        choices = {str(number): setup for number, (_, setup) in enumerate(self.setups, 1)}
        if not (chosen := (choices | {LATEST: self.setups[-1][1]}).get(self._setup.strip().lower())):
            raise CrowdgazeError(
                f"{self.name} has no set-up {brief(self._setup)}: choose {LATEST}, or 1 to {len(choices)}"
            )
        return chosen.at(self.name, self.zone)

    def tallies(
        self, within: Period = ALL_TIME, shared: SharedReads | None = None, *, with_map: bool
    ) -> StoredTallies:
        history = DeviceHistory(self.shard, self.device, shared)
        return StoredTallies(history, self.site, within, with_map=with_map, keep=self._setup is None)

    def report(
        self, period: Period, baseline: Period | None, shared: SharedReads, *, with_map: bool
    ) -> Report:
        tallied = self.tallies(Period((baseline or period).since, period.until), shared, with_map=with_map)
        history = tallied.history
        absences = [(Period(since / 1000, until / 1000), "erased") for since, until in history.erased]
        absences.append((Period(self._received_until(history)), "pending"))
        return build_report(history, self.site, period, baseline, tallied=tallied, absences=absences)

    def extent(self, period: Period) -> Period | None:
        """From the first to the last moment in the period that was watched and has arrived."""
        since, until = bounds_ms(period)
        counted = {run.id for run in self.history.runs()}
        where = "device = ? AND start_ms + length_ms > ? AND start_ms < ? AND synced = 1 AND blind = ''"
        columns = "run, min(start_ms), max(start_ms + length_ms)"
        runs = self.shard.select(SpanRow, columns, f"{where} GROUP BY run", (self.device, since, until))
        if not (runs := [run for run in runs if run[0] in counted]):
            return None
        first, last = min(run[1] for run in runs), max(run[2] for run in runs)
        return Period(max(first, since) / 1000, min(last, until) / 1000)

    def _received_until(self, history: DeviceHistory) -> float:
        """A device sends its oldest poses first, and tells when it has none left."""
        end_ms, is_live = history.last_watched()
        health = self._heartbeat.health
        # One that reads recordings may yet be given footage of any time.
        has_camera = is_live or (health.get("running") is not False and health.get("camera") != "unknown")
        if self._heard_ms and has_camera and not self._heartbeat.backlog:
            end_ms = max(end_ms, self._heard_ms)
        return end_ms / 1000


def open_sites(
    store: Store, devices: Sequence[str], setup: str | None = None, most: float = MOST_SITES
) -> list[SiteRecord]:
    distinct = list(dict.fromkeys(devices))
    if not distinct:
        raise CrowdgazeError("choose at least one site")
    if len(distinct) > most:
        raise CrowdgazeError(
            f"whole reports are for up to {most} sites at a time; the ranking takes them all"
        )
    shards = store.shards_of(distinct)
    shared = {device: reads for reads in _in_groups(shards, shards) for device in reads.devices}
    records = [SiteRecord(shard, device, setup, shared[device]) for device, shard in shards.items()]
    names = Counter(record.name for record in records)
    for record in records:
        if names[record.name] > 1:
            record.name = f"{record.name} ({record.device})"
    return records


def each_report(
    records: Sequence[SiteRecord], choice: PeriodChoice, *, with_map: bool = True
) -> Iterator[tuple[SiteRecord, Report]]:
    """In any order. A time with no offset, and "a week", are each site's own."""
    named = {record.device: record for record in records}
    shards = {record.device: record.shard for record in records}
    for shared in _in_groups(shards, {record.device: (record.shard, record.zone) for record in records}):
        periods = choice.periods(named[shared.devices[0]].zone)  # once, so that they share their touches
        for device in shared.devices:
            yield named[device], named[device].report(*periods, shared, with_map=with_map)


def reports_of(records: Sequence[SiteRecord], choice: PeriodChoice, *, with_map: bool = True) -> list[Report]:
    reports = dict(each_report(records, choice, with_map=with_map))
    return [reports[record] for record in records]


def _in_groups(shards: Mapping[str, Shard], keys: Mapping[str, object]) -> Iterator[SharedReads]:
    """Of devices with the same key."""
    groups = defaultdict(list)
    for device, key in keys.items():
        groups[key].append(device)
    for devices in groups.values():
        for start in range(0, len(devices), SITES_AT_ONCE):
            yield SharedReads(shards[devices[0]], devices[start : start + SITES_AT_ONCE])
