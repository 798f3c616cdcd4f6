"""Scripted poses, as a record or as a real log."""

from datetime import UTC, datetime

import numpy as np

from crowdgaze.attention.figures import figures
from crowdgaze.attention.record import Poses, Run, Watch
from crowdgaze.attention.report import build_report
from crowdgaze.attention.site import Site, Target
from crowdgaze.heads import Heads, Sighting
from crowdgaze.log.writer import LogWriter

WIDTH, HEIGHT = 800, 600
NOON = datetime(2026, 5, 4, 12, tzinfo=UTC).timestamp()
SIGN = Site(timezone=UTC, targets=(Target("sign"),))


def person(script, track=1, start=0.0, fps=5, x=400.0, y=300.0, size=24.0):
    """A letter a frame: L faces the camera, a dot is side-on, ? and ! are those unsure, a space is a gap."""
    letters = np.array(list(script))
    elapsed = np.round(start + np.arange(len(letters)) / fps, 3)
    angle = np.where(np.isin(letters, ["L", "?"]), 0.0, 90.0)
    confidence = np.where(np.isin(letters, ["?", "!"]), 0.3, 0.9)
    columns = np.broadcast_arrays(track, NOON + elapsed, elapsed, x, y, size, angle, confidence)
    return Poses(*columns).select(letters != " ")


def in_order(people):
    poses = Poses.join(people)
    return poses.select(np.argsort(poses.elapsed, kind="stable"))


def record(people, watches=None, batch=10**9):
    poses = in_order(people)
    watches = [Watch(NOON, NOON + poses.elapsed[-1] + 1, 10)] if watches is None else watches

    def runs(period):
        held = poses.select(~((poses.time < period.since) | (poses.time >= period.until)))
        batches = [held.select(slice(at, at + batch)) for at in range(0, len(held.time), batch)]
        return [Run("run", WIDTH, HEIGHT, watches, batches)]

    return runs


def totals(*people, site=SIGN):
    return figures(build_report(record(people), site).total, 0)


def log_run(path, people, start=NOON, seconds=60, fps=5, **options):
    """Adds a run to a real log. The people's poses must fall on its frames."""
    poses = in_order(people or [person(" ")])
    frames = np.round(poses.elapsed * fps)
    with LogWriter(path) as writer:
        writer.begin_run("test", (WIDTH, HEIGHT), round(start * 1000), **options)
        for index in range(round(seconds * fps)):
            now = poses.select(frames == index)
            heads = Heads(now.track, now.x, now.y, now.size, now.angle, now.angle, now.confidence)
            writer.add(Sighting(index, index / fps, heads))
        writer.end_run(seconds=seconds)
    return path
