"""Turns what the log holds beyond a cursor into lines of the upload protocol."""

import json
from collections.abc import Iterator
from datetime import tzinfo
from itertools import chain, islice
from typing import Any, NamedTuple

from crowdgaze.log.reader import LogReader
from crowdgaze.log.records import Run, RunState, Span
from crowdgaze.times import format_time
from crowdgaze.upload.state import Cursor

_ENCODER = json.JSONEncoder(separators=(",", ":"))
_POSES_AT_A_TIME = 125


class Line(NamedTuple):
    text: bytes  # without `device`, which may change while a rejected line waits
    cursor: Cursor  # where uploading stands once this line is dealt with
    is_final: bool = True  # False if a newer version will follow in any case


def encode(kind: str, fields: dict[str, Any]) -> bytes:
    return _ENCODER.encode({"kind": kind, **fields}).encode()


def signed(text: bytes, device: str) -> bytes:
    return b'%b,"device":"%b"}\n' % (text[:-1], device.encode())


def waiting_lines(log: LogReader, cursor: Cursor, zone: tzinfo | None) -> Iterator[Line]:
    """Call it inside one read transaction.

    A span follows its poses, so a server never takes time for watched before it has what was seen in it.
    """
    cursor = _rewound_if_retimed(log, cursor)
    revision = log.revision()
    introduced = "SELECT id FROM run WHERE revision > ? AND number <= (SELECT run FROM span WHERE id = ?)"
    for (run_id,) in log.query(introduced, cursor.revision, cursor.span):
        yield Line(_run_line(log.run(run_id)), cursor)
    cursor = cursor._replace(revision=revision)

    newest = log.last_span()
    batches = log.poses(after_seq=cursor.seq, batch=_POSES_AT_A_TIME)
    poses = chain.from_iterable(batch.records(zone) for batch in batches)
    run = None
    for span in log.spans(from_id=cursor.span):
        is_known = (span.id, span.revision) == (cursor.span, cursor.span_revision)
        last_seq = span.first_seq + span.poses - 1
        is_lost = span.expired and last_seq > cursor.seq
        if is_known or is_lost:
            continue
        if run is None or run.id != span.run:
            run = log.run(span.run)
            yield Line(_run_line(run), cursor)
        cursor = cursor._replace(span=span.id, span_revision=0)
        version = {"retimed": span.retimed} if span.retimed else {}
        for pose in islice(poses, max(min(span.poses, last_seq - cursor.seq), 0)):
            yield Line(encode("pose", pose | version), Cursor(pose["seq"], *cursor[1:]))
        cursor = cursor._replace(seq=max(cursor.seq, last_seq), span_revision=span.revision)
        yield Line(_span_line(span, zone), cursor, is_final=span != newest or run.state != RunState.OPEN)


def _rewound_if_retimed(log: LogReader, cursor: Cursor) -> Cursor:
    """Poses that went out before the clock was put right go out again with their true times."""
    sql = (
        "SELECT min(+id), first_seq FROM span WHERE retimed > 0 AND retimed > ? AND +id <= ? AND NOT expired"
    )
    span, first_seq = log.query(sql, cursor.revision, cursor.span)[0]
    return cursor if span is None else Cursor(seq=first_seq - 1, span=span, revision=cursor.revision)


def _run_line(run: Run) -> bytes:
    names = ("source", "live", "width", "height", "model", "every_frame", "state")
    return encode("run", {"run": run.id} | {name: getattr(run, name) for name in names})


def _span_line(span: Span, zone: tzinfo | None) -> bytes:
    names = ("elapsed_ms", "length_ms", "frames", "first_seq", "poses", "retimed")
    fields = {"run": span.run, "span": span.id, "start": format_time(span.start_ms, zone)}
    clock = {"clock": "synced" if span.synced else "unsynced"}
    return encode("span", fields | {name: getattr(span, name) for name in names} | clock)
