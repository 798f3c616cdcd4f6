"""Scripted poses, as a history in memory or as a real log."""

from datetime import UTC, datetime

import numpy as np

from crowdgaze.attention.report import build_report
from crowdgaze.config.site import Site, Target
from crowdgaze.heads import Heads, Sighting
from crowdgaze.log.writer import LogWriter
from crowdgaze.poses import Poses, Run, Span
from crowdgaze.reports.document import figures, row_values
from harness.history import MemoryHistory

WIDTH, HEIGHT = 800, 600
NOON = datetime(2026, 5, 4, 12, tzinfo=UTC).timestamp()
RUN = Run("run", "test", True, WIDTH, HEIGHT)
SIGN = Site(timezone=UTC, targets=(Target("sign"),))


def person(script, track=1, start=0.0, fps=5, x=400.0, y=300.0, size=24.0):
    """A letter a frame: L faces the camera, a dot is side-on, ? and ! are those unsure, a space is a gap."""
    letters = np.array(list(script))
    elapsed = np.round(1000 * (start + np.arange(len(letters)) / fps)).astype(int)
    angle = np.where(np.isin(letters, ["L", "?"]), 0.0, 90.0)
    confidence = np.where(np.isin(letters, ["?", "!"]), 0.3, 0.9)
    stamps = (0, round(NOON * 1000) + elapsed, elapsed, True, 0)
    return Poses(RUN, *np.broadcast_arrays(*stamps, track, x, y, size, angle, angle, confidence))[
        letters != " "
    ]


def in_order(people):
    poses = Poses.join(people)
    return poses[np.argsort(poses.elapsed_ms, kind="stable")]


def watched(start, end, fps, **options):
    length_ms = round((end - start) * 1000)
    return Span(0, RUN.id, round(start * 1000), 0, length_ms, round((end - start) * fps), poses=1, **options)


def history(people, spans=None, batch=10**9):
    poses = in_order(people)
    spans = [watched(NOON, poses.time_ms[-1] / 1000 + 1, 10)] if spans is None else spans
    return MemoryHistory(poses, spans, batch)


def totals(*people, site=SIGN):
    report = build_report(history(people), site)
    return figures(report, 0, report.total.sums(0))


def column(report, key, by="hour", subject=0):
    return [row_values(report, subject, part)[key] for part in report.totals_by(by)]


def log_run(path, people, start=NOON, seconds=60, fps=5, **options):
    """Adds a run to a real log. The people's poses must fall on its frames."""
    poses = in_order(people or [person(" ")])
    frames = np.round(poses.elapsed_ms / 1000 * fps)
    with LogWriter(path) as writer:
        writer.begin_run("test", (WIDTH, HEIGHT), round(start * 1000), **options)
        for index in range(round(seconds * fps)):
            now = poses[frames == index]
            heads = Heads(now.track, now.x, now.y, now.size, now.angle, now.angle, now.confidence)
            writer.add(Sighting(index, index / fps, heads))
        writer.end_run(seconds=seconds)
    return path
