"""Refuses a second camera of release 0.1, which names its log only in heartbeats.

Each of its processes sends one with its first upload, or just after it if that upload is full. So a run that
does not continue the device's numbering is doubted until the next heartbeat tells whose it is.
"""

from collections.abc import Iterable, Sequence
from typing import Any, cast
from urllib.parse import quote

from msgspec.structs import replace

from crowdgaze.attention.watching import CLOCK_SLACK
from crowdgaze_collector.admission import admit, stored_runs
from crowdgaze_collector.cameras import is_same_place
from crowdgaze_collector.setups import decode_heartbeat, last_heartbeat
from crowdgaze_collector.tables import (
    DOUBTED,
    FOREIGN,
    REFUSED,
    HeartbeatRow,
    PoseRow,
    Row,
    RunRow,
    Shard,
    SpanRow,
    read,
)
from crowdgaze_collector.uploads import Refusal

_FULL_BATCH_ROWS = 100  # the fewest that the release's batches shrink to on a slow link
# The release shows 200 characters of it.
_REASON = (
    "another log uploads as this device. A second camera needs its own upload.device and token, then "
    "`upload --again`. The same camera needs an upgrade, then `upload --same-camera`"
)


class UnnamedLog:
    """Of one device. What it has decided is in the store; it only remembers the last upload."""

    def __init__(self, shard: Shard, device: str) -> None:
        self._shard, self._device = shard, device
        self._runs: set[str] = set()
        self._kin: list[RunRow] = []  # the stored runs that it held or continued
        self._is_trusted = self._was_full = False

    def check(self, uploaded: dict[type[Row], list[Row]]) -> None:
        """Marks the upload's runs if they are doubted, and raises Refusal if it is another camera's."""
        rows = cast(dict[type[Row], list[Any]], {PoseRow: [], SpanRow: [], HeartbeatRow: []} | uploaded)
        runs = {row.run for row in rows[RunRow]}
        health = decode_heartbeat(rows[HeartbeatRow][0].line).health if rows[HeartbeatRow] else {}
        tells_log = isinstance(health.get("log"), str)
        if tells_log or runs != self._runs or not self._is_trusted:
            before = self._kin if self._was_full else []
            self._runs, self._is_trusted, self._was_full = runs, False, False
            known = last_heartbeat(self._shard, self._device).health
            if isinstance(known.get("log"), str):
                self._kin = kin = self._stored(runs) or self._continued(rows[PoseRow], rows[SpanRow])
                if tells_log:
                    self._judge(known, health, kin if runs else before, is_alone=not runs)
                elif runs and all(run.camera for run in kin):
                    if any(run.camera != DOUBTED for run in kin):
                        raise Refusal(409, _REASON)
                    uploaded[RunRow] = [replace(run, camera=DOUBTED) for run in rows[RunRow]]
                    return
        self._is_trusted = True
        self._was_full = not tells_log and len(rows[PoseRow]) + len(rows[SpanRow]) >= _FULL_BATCH_ROWS

    def _judge(
        self, known: dict[str, Any], health: dict[str, Any], kin: list[RunRow], *, is_alone: bool
    ) -> None:
        """By a heartbeat's `health`, against the last one taken. `is_alone`: it came with no runs."""
        doubted = self._marked(DOUBTED)
        own = [run for run in kin if not run.camera]
        is_unchanged = health.get("last_watched") and all(
            health.get(key) == known.get(key) for key in ("poses", "last_pose", "last_watched")
        )
        if (
            is_same_place(*(quote(each["log"]) for each in (known, health)))
            or self._watched_last_and_alone(own)
            or (is_alone and is_unchanged and not doubted)
        ):
            self._mark(() if own else doubted, "")
            return
        self._mark(doubted, FOREIGN)
        self._mark(() if is_alone else own, REFUSED)
        raise Refusal(409, _REASON)

    def _stored(self, runs: Iterable[str]) -> list[RunRow]:
        keys = {(self._device, run) for run in runs}
        return [*stored_runs(self._shard, keys).values()]

    def _continued(self, poses: Sequence[PoseRow], spans: Sequence[SpanRow]) -> list[RunRow]:
        """The runs that end where these rows begin. A log numbers its poses and spans across its runs."""
        seq = min([*(pose.seq for pose in poses), *(span.first_seq for span in spans)], default=0)
        where = f"device = ? AND first_seq + poses = {seq}"
        if firsts := [span.span for span in spans if span.first_seq == seq]:
            where += f" AND span = {min(firsts) - 1}"
        elif seq <= 1:
            return []
        return self._stored(run for (run,) in self._shard.select(SpanRow, "run", where, (self._device,)))

    def _watched_last_and_alone(self, runs: Sequence[RunRow]) -> bool:
        """Then their log has only moved. Cameras that were merged before have watched side by side."""
        if not runs:
            return False
        foreign = {run.run for run in self._marked(FOREIGN)}
        columns = "max(start_ms + length_ms), min(start_ms), run"
        extents = self._shard.select(SpanRow, columns, "device = ? GROUP BY run", (self._device,))
        counted = sorted((end, start, run) for end, start, run in extents if run not in foreign)
        *earlier, (_, start, last) = counted or [(0, 0, "")]
        had_no_rival = all(end <= start + CLOCK_SLACK * 1000 for end, *_ in earlier)
        return had_no_rival and any(run.run == last for run in runs)

    def _marked(self, camera: str) -> list[RunRow]:
        return read(self._shard, RunRow, "device = ? AND camera = ?", self._device, camera)

    def _mark(self, runs: Sequence[RunRow], camera: str) -> None:
        if runs:
            admit(self._shard, {RunRow: [replace(run, camera=camera) for run in runs]})
