"""Turns what the log holds beyond a cursor into lines of the upload protocol."""

from collections.abc import Iterator
from datetime import tzinfo
from itertools import chain, islice
from typing import NamedTuple

from msgspec import UNSET

from crowdgaze.log.reader import LogReader
from crowdgaze.poses import Run, RunState, Span, clock_name
from crowdgaze.protocol import PoseLine, RunLine, SpanLine, encode
from crowdgaze.times import format_time
from crowdgaze.upload.state import Cursor

_POSES_AT_A_TIME = 125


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
    run = None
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
        for pose in islice(poses, max(min(span.poses, last_seq - cursor.seq), 0)):
            yield Outgoing(encode(PoseLine(**pose, retimed=retimed)), Cursor(pose["seq"], *cursor[1:]))
        cursor = cursor._replace(seq=max(cursor.seq, last_seq), span_revision=span.revision)
        yield Outgoing(_span_line(span, zone), cursor, is_final=span != newest or run.state != RunState.OPEN)


def _rewound_if_retimed(log: LogReader, cursor: Cursor) -> Cursor:
    """Poses that went out before the clock was put right go out again with their true times."""
    sql = (
        "SELECT min(+id), first_seq FROM span WHERE retimed > 0 AND retimed > ? AND +id <= ? AND NOT expired"
    )
    span, first_seq = log.query(sql, cursor.revision, cursor.span)[0]
    return cursor if span is None else Cursor(seq=first_seq - 1, span=span, revision=cursor.revision)


def _run_line(run: Run) -> bytes:
    names = ("source", "live", "width", "height", "model", "every_frame", "state")
    return encode(RunLine(run=run.id, **{name: getattr(run, name) for name in names}))


def _span_line(span: Span, zone: tzinfo | None) -> bytes:
    names = ("run", "elapsed_ms", "length_ms", "frames", "first_seq", "poses", "retimed")
    shared = {name: getattr(span, name) for name in names}
    return encode(
        SpanLine(
            span=span.id, start=format_time(span.start_ms, zone), clock=clock_name(span.synced), **shared
        )
    )
