"""What the pages, the API and the command line all ask of a store about its sites."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from crowdgaze.attention.periods import ALL_TIME, Period, PeriodChoice
from crowdgaze.attention.report import Report, build_report
from crowdgaze.config.site import Setup, Site
from crowdgaze.errors import CrowdgazeError, brief
from crowdgaze.protocol import HeartbeatLine
from crowdgaze_collector.history import DeviceHistory
from crowdgaze_collector.inputs import bounds_ms
from crowdgaze_collector.setups import decode_heartbeat, kept_setups, sent_ms, site_over_time, zone_of
from crowdgaze_collector.store import Store
from crowdgaze_collector.tables import HeartbeatRow, Shard, SpanRow, read
from crowdgaze_collector.tallies import StoredTallies

MOST_SITES = 50  # whole reports on one page; a ranking has no limit
LATEST = "latest"


class SiteRecord:
    """All that is stored of one device. `setup`, a number from 1 or "latest", then holds for all time."""

    def __init__(self, shard: Shard, device: str, setup: str | None = None) -> None:
        self.shard, self.device = shard, device
        rows = read(shard, HeartbeatRow, "device = ?", device)
        self._heartbeat = decode_heartbeat(rows[0].line) if rows else HeartbeatLine()
        self._heard_ms = sent_ms(self._heartbeat, rows[0].received_ms) if rows else None
        self._setup = setup
        self.name = self._heartbeat.site or device
        self.zone = zone_of(self._heartbeat)
        self.history = DeviceHistory(shard, device)

    @cached_property
    def setups(self) -> list[tuple[float, Setup]]:
        return kept_setups(self.shard, self.device, self._heartbeat)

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

    def tallies(self, within: Period = ALL_TIME, *, with_map: bool) -> StoredTallies:
        return StoredTallies(
            self.shard, self.device, self.site, within, with_map=with_map, keep=self._setup is None
        )

    def report(self, choice: PeriodChoice, *, with_map: bool = True) -> Report:
        """A time with no offset, and "a week", are the site's own."""
        period, baseline = choice.periods(self.zone)
        tallied = self.tallies(Period((baseline or period).since, period.until), with_map=with_map)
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
    records = [SiteRecord(shard, device, setup) for device, shard in store.shards_of(distinct).items()]
    names = Counter(record.name for record in records)
    for record in records:
        if names[record.name] > 1:
            record.name = f"{record.name} ({record.device})"
    return records
