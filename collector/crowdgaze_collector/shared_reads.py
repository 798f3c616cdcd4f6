"""Reads for several sites' reports at once.

ClickHouse reads whole granules of every recent part, whichever device is asked for, so a query for twenty
sites costs little more than a query for one.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from crowdgaze.attention.periods import QUARTER, REACH_SECONDS
from crowdgaze.times import now_ms
from crowdgaze_collector.erasing import Erasures
from crowdgaze_collector.tables import LINGER_MS, PAGE_ROWS, QUARTER_MS, R, Row, Seqs, Shard, SpanRow, marks

SITES_AT_ONCE = 20
MOST_RECENT_POSES = 30_000  # of one site, to hold in memory
# A span that began while people lingered is sent again as it grows, for 5 minutes. Uploads take one more.
_SETTLING_MS = LINGER_MS + 360_000


def closed_until() -> float:
    """A device that is up to date touches no quarter of an hour before this."""
    return (now_ms() - _SETTLING_MS) // QUARTER_MS * QUARTER


class SharedReads:
    """What one of the devices asks is read for them all, and kept. Ask only what they will all ask."""

    def __init__(self, shard: Shard, devices: Sequence[str]) -> None:
        self.shard, self.devices = shard, devices
        self.closed = closed_until()
        self.recent_ms = round(1000 * (self.closed - REACH_SECONDS))  # what bears on the time still open
        self._found: dict[object, dict[str, list[Sequence[Any]]]] = {}

    @cached_property
    def erasures(self) -> Erasures:
        return Erasures(self.shard)

    def select(
        self, device: str, table: type[Row], columns: str, where: str = "1", parameters: Sequence[int] = ()
    ) -> list[Sequence[Any]]:
        if (key := (table, columns, where, *parameters)) not in self._found:
            found = defaultdict(list)
            where = f"device IN {marks(self.devices)} AND {where}"
            for row in self.shard.select(table, f"{columns}, device", where, (*self.devices, *parameters)):
                found[row[-1]].append(row[:-1])
            self._found[key] = found
        return self._found[key][device]

    def read(self, device: str, table: type[R], where: str = "1", *parameters: int) -> list[R]:
        columns = ", ".join(table.__struct_fields__[1:])
        return [table(device, *row) for row in self.select(device, table, columns, where, parameters)]

    def recent_spans(self, device: str) -> list[SpanRow]:
        return self.read(device, SpanRow, "start_ms + length_ms >= ?", self.recent_ms)

    def poses(self, wanted: Sequence[Seqs]) -> np.ndarray:
        """As `Shard.poses`, for one device."""
        recent = self._recent_seqs.get(wanted[0].device)
        if not (
            recent
            and all(s.run == recent.run and recent.first <= s.first <= s.last <= recent.last for s in wanted)
        ):
            return self.shard.poses(wanted)
        held = self._recent_poses[recent.device]
        parts = [held[:, slice(*np.searchsorted(held[1], (s.first, s.last + 1)))] for s in wanted]
        columns = np.hstack(parts)[:, :PAGE_ROWS]
        columns[0] = 0
        return columns

    @cached_property
    def _recent_seqs(self) -> dict[str, Seqs]:
        """Of each device's newest run."""
        recent = {}
        for device in self.devices:
            if spans := [span for span in self.recent_spans(device) if span.poses]:
                newest = max(spans, key=lambda span: span.start_ms)
                first = min(span.first_seq for span in spans if span.run == newest.run)
                if (end := newest.first_seq + newest.poses) - first <= MOST_RECENT_POSES:
                    recent[device] = Seqs(device, newest.run, first, end - 1)
        return recent

    @cached_property
    def _recent_poses(self) -> dict[str, np.ndarray]:
        columns = self.shard.poses([*self._recent_seqs.values()], SITES_AT_ONCE * MOST_RECENT_POSES)
        starts = np.searchsorted(columns[0], np.arange(1, len(self._recent_seqs)))
        return dict(zip(self._recent_seqs, np.split(columns, starts, axis=1), strict=True))
