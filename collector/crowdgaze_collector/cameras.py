"""Keeps two cameras on one machine, which share its id, from becoming one site."""

from enum import Enum, auto
from urllib.parse import quote, unquote

from crowdgaze.protocol import LogName
from crowdgaze_collector.setups import last_heartbeat
from crowdgaze_collector.tables import CameraRow, RunRow, Shard, read
from crowdgaze_collector.uploads import Refusal


class Match(Enum):
    SAME_LOG = auto()
    SAME_PLACE = auto()  # a new log where the old one was
    OTHER = auto()
    UNKNOWN = auto()  # nothing has uploaded yet


def is_same_place(*places: str) -> bool:
    """Release 0.1 may give a relative path."""
    shorter, longer = sorted((f"/{place.lstrip('./')}" for place in places), key=len)
    is_relative = not all(place.startswith("/") for place in places)
    return longer == shorter or (is_relative and longer.endswith(shorter))


def match(shard: Shard, device: str, log: LogName) -> tuple[Match, LogName | None]:
    """How `log` compares with the one that uploads as this device, and that one."""
    for row in read(shard, CameraRow, "device = ?", device):
        known = LogName(row.place, row.first_run)
        if log.first_run and log.first_run == known.first_run:
            return Match.SAME_LOG, known
        return Match.SAME_PLACE if log.place == known.place else Match.OTHER, known
    # A device of release 0.1 names its log only in its health.
    if not isinstance(path := last_heartbeat(shard, device).health.get("log"), str):
        return Match.UNKNOWN, None
    known = LogName(quote(path))
    if read(shard, RunRow, "device = ? AND run = ? AND camera = ''", device, log.first_run):
        return Match.SAME_LOG, known
    return Match.SAME_PLACE if is_same_place(log.place, known.place) else Match.OTHER, known


def check(shard: Shard, device: str, log: LogName) -> bool:
    """Whether the log's name is news. Raises Refusal for another camera's."""
    found, known = match(shard, device, log)
    if known and found is Match.OTHER and not log.takes_over:
        raise Refusal(409, f"another log uploads as {device}: {unquote(known.place)}")
    return known != log
