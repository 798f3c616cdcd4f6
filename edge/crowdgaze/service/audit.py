"""Draws on an annotated video who was counted. It is done afterwards, from the log, by the report's code."""

import logging
import math
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crowdgaze.annotate import AnnotatedVideo, draw_counts, draw_mark, draw_shapes, frames_of
from crowdgaze.attention.passages import follow
from crowdgaze.attention.periods import ALL_TIME, Period
from crowdgaze.attention.stream import TRACKS
from crowdgaze.attention.subjects import Subject, subjects_of, versions
from crowdgaze.config.site import Site
from crowdgaze.heads import Heads
from crowdgaze.log.reader import LogReader
from crowdgaze.system.outputs import replacing

# For how long someone who has crossed a door's line is marked.
CROSSING_SECONDS = 1.0

logger = logging.getLogger(__name__)


class Mark(NamedTuple):
    """Times are seconds into the video."""

    start: float
    end: float
    track: int
    kind: str  # looks, head-on, staff, in or out
    label: str


@dataclass
class Audit:
    paths: dict[int, np.ndarray]  # each track's seconds into the video, x, y and size
    period: Period
    marks: list[Mark] = field(default_factory=list)
    counts: list[tuple[float, Subject, str]] = field(default_factory=list)  # when each count goes up by one


def add_audit(video: AnnotatedVideo, log: Path, site: Site) -> None:
    """Takes a video that has been closed."""
    if not (video.frames and (site.targets or site.doors) and video.path.is_file()):
        return
    logger.info("Drawing who was counted")
    with LogReader(log) as reader:
        audit = audit_of(video, reader, site)
    drawn = [
        version
        for version in versions(site, site)
        if version.shape and not version.held.within(audit.period).is_empty
    ]
    steps = {subject: _steps(subject, getattr(shape, "door", None)) for subject, shape, _ in drawn}
    counts, marks = sorted(audit.counts, reverse=True), sorted(audit.marks, reverse=True)
    so_far: Counter[tuple[Subject, str]] = Counter()
    showing: list[Mark] = []
    # Through a draft of its own, so that a pass which is cut short leaves the first video whole.
    with replacing(video.path, private=True) as draft, closing(AnnotatedVideo(draft)) as again:
        again.fps = video.fps
        for frame in frames_of(video.path):
            now = frame.seconds
            while counts and (counts[-1][0] <= now or frame.index == video.frames - 1):
                so_far[counts.pop()[1:]] += 1
            while marks and marks[-1].start <= now:
                showing.append(marks.pop())
            showing = [mark for mark in showing if mark.end >= now]
            draw_shapes(frame.image, [shape for _, shape, _ in drawn if shape], site.staff)
            rows: Counter[int] = Counter()
            for mark in showing:
                seconds, *place = audit.paths[mark.track]
                x, y, size = (float(np.interp(now, seconds, values)) for values in place)
                draw_mark(frame.image, x, y, size, mark.kind, mark.label, rows[mark.track])
                rows[mark.track] += 1
            lines = [
                f"{subject.name}: " + ", ".join(f"{so_far[subject, step]} {step}" for step in names)
                for subject, names in steps.items()
            ]
            draw_counts(frame.image, lines)
            again.hold(frame)
            again.write(Heads.empty())


def audit_of(video: AnnotatedVideo, reader: LogReader, site: Site) -> Audit:
    lowest = min(video.first_seen, default=0)
    spans = [span for span in reader.spans() if span.last_track >= lowest]
    times = [moment / 1000 for span in spans for moment in (span.start_ms - 1, span.end_ms + 1)]
    period = Period(min(times), max(times)) if times and all(span.synced for span in spans) else ALL_TIME

    parts = defaultdict(list)
    for poses in reader.poses(*period.milliseconds):
        table = np.stack([poses.time_ms / 1000, poses.x, poses.y, poses.size])
        for track in video.first_seen.keys() & set(poses.track.tolist()):
            parts[track].append(table[:, poses.track == track])
    audit, shifts = Audit({}, period), {}
    for track, tables in parts.items():
        path, (seconds, x, y) = np.concatenate(tables, axis=1), video.first_seen[track]
        # The pose at the place where the video first shows the track ties the log's clock to the video's.
        shifts[track] = seconds - path[0, np.argmin(np.hypot(path[1] - x, path[2] - y).round())]
        path[0] += shifts[track]
        audit.paths[track] = path

    def note(
        row: np.void, counts: dict[str, float], kind: str = "", start: float = 0, end: float = 0
    ) -> None:
        if (track := int(row["person"] % TRACKS)) in shifts:
            subject, shift = subjects[row["subject"]], shifts[track]
            audit.counts += [(moment + shift, subject, step) for step, moment in counts.items()]
            if kind:
                label = subject.name if kind == "looks" else kind
                audit.marks.append(Mark(start + shift, end + shift, track, kind, label))

    subjects = subjects_of(site, period)
    for found in follow(reader, site, period):
        first_looks, last_looks = np.full(len(found.passages), math.inf), np.zeros(len(found.passages))
        np.minimum.at(first_looks, found.looks["passage"], found.looks["start"])
        np.maximum.at(last_looks, found.looks["passage"], found.looks["end"])
        ways_in = {row["person"]: row["time"] for row in found.crossings if row["inwards"]}
        for row, first, last in zip(found.passages, first_looks, last_looks, strict=True):
            moments = {
                "passed": (True, row["start"]),
                "looked": (row["looks"], first),
                "head-on": (row["head_on"], row["start"]),
                "stopped": (row["stopped"], last),
                "entered": (row["entered"], ways_in.get(row["person"], row["end"])),
            }
            counts = {step: moment for step, (did, moment) in moments.items() if did}
            note(row, counts, "head-on" * int(row["head_on"]), row["start"], row["end"])
        for row in found.looks:
            note(row, {}, "looks", row["start"], row["end"])
        for row in found.staff:
            note(row, {}, "staff", row["start"], row["end"])
        for row in found.crossings:
            way = "in" if row["inwards"] else "out"
            note(row, {way: row["time"]}, way, row["time"], row["time"] + CROSSING_SECONDS)
    return audit


def _steps(subject: Subject, door: str | None) -> tuple[str, ...]:
    return (
        ("in", "out")
        if subject.kind == "door"
        else ("passed", "looked", "head-on", "stopped", *["entered"] * bool(door))
    )
