"""What a device has to send: the lines that its log holds beyond a cursor, and its heartbeat."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import tzinfo
from itertools import chain
from typing import Any, NamedTuple
from zoneinfo import ZoneInfoNotFoundError

from msgspec import UNSET

from crowdgaze import __version__
from crowdgaze.config import Config, load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.reader import LogReader
from crowdgaze.poses import Run, RunState, Span, clock_name
from crowdgaze.protocol import HeartbeatLine, PoseLine, RunLine, SpanLine, encode
from crowdgaze.times import format_time, now_ms
from crowdgaze.upload.state import Cursor

_POSES_AT_A_TIME = 125

HEARTBEAT_SECONDS = 60

StatusReader = Callable[[Config], dict[str, Any]]


class Outgoing(NamedTuple):
    text: bytes  # not yet signed
    cursor: Cursor  # where uploading stands once this line is dealt with
    is_final: bool = True  # False if a newer version will follow in any case


def waiting_lines(log: LogReader, cursor: Cursor, zone: tzinfo | None) -> Iterator[Outgoing]:
    """Call it inside one read transaction.

    A span comes after its poses, so that a server never counts time as watched while its poses are missing.
    """
    cursor = _rewound_if_retimed(log, cursor)
    revision = log.revision()
    introduced = "SELECT id FROM run WHERE revision > ? AND number <= (SELECT run FROM span WHERE id = ?)"
    for (run_id,) in log.query(introduced, cursor.revision, cursor.span):
        yield Outgoing(_run_line(log.run(run_id)), cursor)
    cursor = cursor._replace(revision=revision)

    newest = log.last_span()
    batches = log.poses(after_seq=cursor.seq, batch=_POSES_AT_A_TIME)
    poses = chain.from_iterable(batch.as_dicts(zone) for batch in batches)
    pose, run = next(poses, None), None
    for span in log.spans(from_id=cursor.span):
        is_known = (span.id, span.revision) == (cursor.span, cursor.span_revision)
        last_seq = span.first_seq + span.poses - 1
        is_lost = span.expired and last_seq > cursor.seq
        if is_known or is_lost:
            continue
        if run is None or run.id != span.run:
            run = log.run(span.run)
            yield Outgoing(_run_line(run), cursor)
        cursor = cursor._replace(span=span.id, span_revision=0)
        retimed = span.retimed or UNSET
        while pose and pose["seq"] <= last_seq:  # in a repaired log, some may be missing
            yield Outgoing(encode(PoseLine(**pose, retimed=retimed)), Cursor(pose["seq"], *cursor[1:]))
            pose = next(poses, None)
        cursor = cursor._replace(seq=max(cursor.seq, last_seq), span_revision=span.revision)
        yield Outgoing(_span_line(span, zone), cursor, is_final=span != newest or run.state != RunState.OPEN)


def first_run(log: LogReader) -> str:
    return next((row[0] for row in log.query("SELECT id FROM run ORDER BY number LIMIT 1")), "")


def _rewound_if_retimed(log: LogReader, cursor: Cursor) -> Cursor:
    """Poses that went out before the clock was put right go out again with their true times."""
    sql = (
        "SELECT min(+id), first_seq FROM span WHERE retimed > 0 AND retimed > ? AND +id <= ? AND NOT expired"
    )
    span, first_seq = log.query(sql, cursor.revision, cursor.span)[0]
    return cursor if span is None else Cursor(seq=first_seq - 1, span=span, revision=cursor.revision)


def _run_line(run: Run) -> bytes:
    names = ("source", "live", "width", "height", "model", "every_frame", "state", "view", "recording")
    return encode(RunLine(run=run.id, **{name: getattr(run, name) for name in names}))


def _span_line(span: Span, zone: tzinfo | None) -> bytes:
    names = ("run", "elapsed_ms", "length_ms", "frames", "first_seq", "poses", "retimed", "blind")
    shared = {name: getattr(span, name) for name in names}
    return encode(
        SpanLine(
            span=span.id, start=format_time(span.start_ms, zone), clock=clock_name(span.synced), **shared
        )
    )


class Heartbeat:
    def __init__(self, config: Config, read_status: StatusReader, *, in_service: bool = False) -> None:
        self._in_service = in_service
        self._config = config
        self._read_status = read_status
        self._period = max(HEARTBEAT_SECONDS, config.upload.interval)
        self._due_at = -math.inf
        self._told_backlog = 0
        self._edited_ms = now_ms()

    def is_due(self, *, caught_up: bool) -> bool:
        return time.monotonic() >= self._due_at or (caught_up and self._told_backlog > 0)

    def was_sent(self, backlog: int) -> None:
        # The first leaves before the camera has started, so the second follows sooner.
        self._due_at = time.monotonic() + HEARTBEAT_SECONDS / (6 if math.isinf(self._due_at) else 1)
        self._told_backlog = backlog

    def line(self, upload: dict[str, Any], backlog: int) -> bytes:
        config = self._newest_config()
        health = self._read_status(config)
        if self._in_service and not health["running"]:  # it is starting or stopping, or reads a file
            health |= {"running": True, "camera": "unknown"}
        line = HeartbeatLine(
            time=format_time(now_ms(), config.timezone),
            version=__version__,
            period=self._period,
            site=config.upload.site,
            timezone=config.timezone.key if config.timezone else _system_zone_name(),
            scene=config.as_config(),
            scene_since=format_time(self._edited_ms, config.timezone),
            backlog=backlog,
            rejected=upload["rejected"],
            forced_out=upload["forced_out"],
            unreadable=upload["unreadable"],
            health=health,
        )
        return encode(line)

    def _newest_config(self) -> Config:
        """Targets are drawn while the service runs. A config caught in mid-edit changes nothing."""
        if path := self._config.path:
            with suppress(CrowdgazeError, OSError):
                self._config = load_config(path).overridden(log=self._config.log.path)
                self._edited_ms = path.stat().st_mtime_ns // 1_000_000
        return self._config


def _system_zone_name() -> str:
    import tzlocal  # here, to spare memory

    try:
        return tzlocal.get_localzone_name() or "UTC"
    except ZoneInfoNotFoundError:
        return "UTC"
