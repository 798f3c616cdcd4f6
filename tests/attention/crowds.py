"""Scripted poses, as a history in memory or as a real log."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from crowdgaze.attention.report import build_report
from crowdgaze.config.site import Site, Target
from crowdgaze.heads import Heads, Sighting
from crowdgaze.log.writer import LogWriter
from crowdgaze.poses import Poses, Run, Span
from crowdgaze.reports.document import figures, row_values
from crowdgaze_export.render.street import Camera
from harness.history import MemoryHistory

WIDTH, HEIGHT = 800, 600
NOON = datetime(2026, 5, 4, 12, tzinfo=UTC).timestamp()
RUN = Run("run", "test", True, WIDTH, HEIGHT)
SIGN = Site(timezone=UTC, targets=(Target("sign"),))
HIGH, LEVEL = Camera(3, 15, 50, (WIDTH, HEIGHT)), Camera(1.7, 2, 50, (WIDTH, HEIGHT))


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


def walker(route, gaze=None, track=1, start=0.0, camera=HIGH, rng=None, size=0.246):
    """`route` is (seconds, x, z) in metres. `gaze` turns the head to a place: (from, until, x, z)."""
    times, xs, zs = np.transpose(route)
    seconds = np.arange(0, times[-1], 0.2)
    x, z = np.interp(seconds, times, xs), np.interp(seconds, times, zs)
    legs = [leg for leg in zip(times, np.diff(xs), np.diff(zs), strict=False) if any(leg[1:])]
    towards = np.array(legs)[np.searchsorted([leg[0] for leg in legs], seconds, "right") - 1, 1:].T
    if gaze:
        towards = np.where((seconds >= gaze[0]) & (seconds < gaze[1]), [gaze[2] - x, gaze[3] - z], towards)
    angle = np.degrees(np.arctan2(towards[0], -towards[1]) - np.arctan2(-x, z))
    column, row, scale = np.transpose(
        [camera.project(across, 1.6, away) for across, away in zip(x, z, strict=True)]
    )
    noise = rng.normal(size=(4, len(x))) if rng else np.zeros((4, len(x)))
    size = size * scale * (1 + 0.04 * noise[0])
    poses = person(
        "L" * len(x), track, start, 5, column + 0.06 * size * noise[1], row + 0.08 * size * noise[2], size
    )
    return replace(poses, angle=(angle + 10 * noise[3]) % 360)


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


def totals(*people, site=SIGN, subject=0):
    report = build_report(history(people), site)
    return figures(report, subject, report.total.sums(subject))


def column(report, key, by="hour", subject=0):
    return [row_values(report, subject, part)[key] for part in report.totals_by(by)]


def log_run(path, people, start=NOON, seconds=60, fps=5, source="test", **options):
    """Adds a run to a real log. The people's poses must fall on its frames."""
    poses = in_order(people or [person(" ")])
    frames = np.round(poses.elapsed_ms / 1000 * fps)
    with LogWriter(path) as writer:
        writer.begin_run(source, (WIDTH, HEIGHT), round(start * 1000), **options)
        for index in range(round(seconds * fps)):
            now = poses[frames == index]
            heads = Heads(now.track, now.x, now.y, now.size, now.angle, now.angle, now.confidence)
            writer.add(Sighting(index, index / fps, heads))
        writer.end_run(seconds=seconds)
    return path
