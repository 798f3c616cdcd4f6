"""Runs over recordings, each from its first frame to its last."""

import json
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from crowdgaze.annotate import AnnotatedVideo
from crowdgaze.config import Config
from crowdgaze.errors import SourceError
from crowdgaze.heads import Frame, Heads, Sighting
from crowdgaze.log.files import FileRow, LoggedFile, marks_to_store
from crowdgaze.log.writer import COMMIT_SECONDS, LogWriter
from crowdgaze.poses import RunState
from crowdgaze.service.analysis import Analysis, HeadFinder, Method, PhotoFinder
from crowdgaze.service.placing import Placement, Placer, Start, fitted
from crowdgaze.service.sequence import LEAD_IN_MS, FileSequence
from crowdgaze.sources.recordings import FrameFolder, Recording
from crowdgaze.system.resources import shed_start_up_memory
from crowdgaze.system.supervision import StopRequest, Systemd
from crowdgaze.times import format_time
from crowdgaze.vision.visibility import REASONS

logger = logging.getLogger(__name__)


@dataclass
class FileCounts:
    """What was logged of one file."""

    began: float = field(default_factory=time.monotonic)
    frames: Counter[str] = field(default_factory=Counter)  # by why they were blind
    tracks: set[int] = field(default_factory=set)
    poses: int = 0


def _is_photo(recording: Recording) -> bool:
    return isinstance(recording, FrameFolder) and recording.extent == 1


class Batch:
    def __init__(
        self,
        config: Config,
        method: Method,
        writer: LogWriter,
        video: AnnotatedVideo | None,
        stop: StopRequest,
    ) -> None:
        self._config, self._method, self._writer = config, method, writer
        self._video, self._stop = video, stop
        self._placer = Placer(writer.reader, config, method)
        self._sequence: FileSequence | None = None
        # What the sequence has played may not have reached the log yet.
        self._played: set[str] = set()
        self._last_marks = np.empty(0, np.int64)
        self._redone: set[str] = set()
        self._counts = FileCounts()
        self._systemd = Systemd()
        self._whole = True

    def run(self, recordings: Sequence[Recording], start: Start | None, *, redo: bool = False) -> bool:
        """Whether every recording was read to its end. With a start, each follows on from the one before.

        They have been opened before. With no start, they are read in the order in which they were made.
        """
        self._systemd.notify("READY=1")
        self._redone = {recording.fingerprint() for recording in recordings} if redo else set()
        for recording in recordings if start else sorted(recordings, key=lambda each: each.modified):
            if self._stop:
                break
            with closing(recording):
                end_ms = self._run_one(recording, start)
            start = start and Start(end_ms, "where the file before it ends")
        self._finish_sequence()
        return self._whole and not self._stop

    def _run_one(self, recording: Recording, given: Start | None) -> float:
        """Gives the time at which it ends."""
        recording.refresh()
        fingerprint = recording.fingerprint()
        if fingerprint in self._played:
            self._finish_sequence()
        earlier = self._placer.files.find(fingerprint)
        done = earlier if earlier and earlier.is_whole and fingerprint not in self._redone else None
        length_ms = done.end_ms - done.start_ms if done else 1000 * recording.length_seconds
        reason = "its modification time less its length; --start gives another"
        start = given or Start(1000 * recording.modified - length_ms, reason, is_given=False)
        if done:
            self._skip(recording, done, done.start_ms, start)
            return start.ms + length_ms

        start = self._follow_on(recording, start)
        placement = self._placer.place(recording, fingerprint, start, self._redone)
        if placement.shares or placement.start != start:
            self._finish_sequence()
        if not placement.is_empty:
            self._replace(recording, [*filter(None, [earlier]), *placement.replaces])
            self._read(recording, fingerprint, placement)
            if _is_photo(recording):
                self._finish_sequence()
        elif fingerprint in self._redone:
            logger.error(
                "crowdgaze: %s is only a part of %s: redo that one", recording.name, placement.shares[0]
            )
            self._whole = False
        else:
            self._skip(recording, placement.shares[0], placement.start.ms, start)
        self._redone.discard(fingerprint)
        return (start if placement.is_empty else placement.start).ms + length_ms

    def _follow_on(self, recording: Recording, start: Start) -> Start:
        """Keeps the sequence going if this is its next file, and then fits the start to it."""
        if (sequence := self._sequence) and sequence.shape == recording.shape and not _is_photo(recording):
            repeats = np.intersect1d(self._last_marks, recording.timeline.marks).any()
            if not repeats and (following := fitted(start, sequence.end_ms, recording)):
                return following
        self._finish_sequence()
        return start

    def _skip(self, recording: Recording, file: LoggedFile, start_ms: float, start: Start) -> None:
        differences = self._placer.differences(file, start_ms, start)
        differs = f" That run differs in {' and '.join(differences)}." if differences else ""
        logger.log(
            logging.WARNING if differences else logging.INFO,
            f"Skipped {recording.name}: it is already in {self._writer.path}, as {file}.{differs} "
            "To read it again in place of that, add --redo.",
        )
        if self._video:
            self._finish_sequence()
            self._draw_only(recording, self._video, self._placer.files.tracks_before(file.runs[0]))

    def _replace(self, recording: Recording, files: list[LoggedFile]) -> None:
        for file in files:
            self._placer.files.discard(file)
            why = "" if file.is_whole else ", which was cut short"
            logger.info("Doing %s again, in place of %s%s.", recording.name, file, why)

    def _read(self, recording: Recording, fingerprint: str, placement: Placement) -> None:
        start_ms, line, counts = placement.start.ms, recording.timeline, FileCounts()
        # A frame belongs to the part that holds most of its time.
        first, last = (
            (ms - start_ms) / 1000 - line.step / 2 for ms in (placement.first_ms, placement.last_ms)
        )
        path, settings = os.fsencode(recording.path.absolute()), json.dumps(self._placer.settings)
        file_ms = round(1000 * line.length)
        file = FileRow(fingerprint, path, round(start_ms) + file_ms, file_ms, settings)
        part = (line.times >= first) & (line.times < last)
        marks = marks_to_store(line.times[part], line.marks[part])
        if self._video:
            self._video.fps = recording.fps
        if self._sequence is None:
            fresh = self._new_sequence(recording, start_ms)
            if not _is_photo(recording):
                fresh.lead_in(recording, placement.first_ms - LEAD_IN_MS, start_ms, self._config)

        sequence, broke, logging_to, end, committed = self._sequence, None, None, 0.0, time.monotonic()
        assert sequence
        try:
            for count, frame in enumerate(self._frames(recording, first - LEAD_IN_MS / 1000)):
                if frame.seconds >= last:
                    break
                if sequence.analysis.has_moved or (not count and sequence.analysis.is_elsewhere(frame)):
                    if logging_to:
                        moment = format_time(round(start_ms + 1000 * frame.seconds), self._config.timezone)
                        logger.warning(
                            "%s: the camera has moved, so a new run begins at %s", recording.name, moment
                        )
                        sequence.analysis.end_run(RunState.FINISHED, frame.seconds)
                    # The next run is committed at once, so that a crash cannot leave the file looking whole.
                    sequence, committed = self._new_sequence(recording, start_ms), -COMMIT_SECONDS
                if frame.seconds >= first and logging_to is not sequence:
                    logging_to = sequence
                    sequence.analysis.then(partial(setattr, self, "_counts", counts))
                    sequence.begin_run(recording, round(start_ms), file, marks)
                sequence.play(frame, recording, start_ms, logged=logging_to is sequence)
                end = frame.seconds + line.step
                if time.monotonic() - committed >= COMMIT_SECONDS:
                    committed = time.monotonic()
                    self._writer.commit()
        except SourceError as error:
            broke = error
            logger.error(
                "crowdgaze: %s.%s", error, " The poses of what was read are kept." if logging_to else ""
            )
        state = RunState.BROKEN if broke else RunState.OPEN if self._stop else RunState.FINISHED
        self._whole &= state is RunState.FINISHED
        if logging_to:
            sequence.analysis.end_run(state, end)
            sequence.analysis.then(partial(self._sum_up, recording, line.step, placement, counts, state))
        self._played.add(fingerprint)
        self._last_marks = line.marks

    def _sum_up(
        self, recording: Recording, step: float, placement: Placement, counts: FileCounts, state: RunState
    ) -> None:
        frames, start, name = counts.frames.total(), placement.start, recording.name
        if state is RunState.OPEN:
            logger.warning("Stopped. The poses so far are kept, and the next run does this file again.")
        logger.info(
            f"{name}: {frames:,} frames at {frames / (time.monotonic() - counts.began):.0f} a second, "
            f"{len(counts.tracks):,} tracks, {counts.poses:,} poses\n"
            f"  Start time: {format_time(round(start.ms), self._config.timezone)} ({start.reason})"
        )
        if placement.shares:
            seconds = (placement.last_ms - placement.first_ms) / 1000
            logger.info("  Only %.1f s of it were new: the rest is in the log already.", seconds)
        for reason in sorted(filter(None, counts.frames)):
            logger.warning("  %.0f s count as missing: %s.", counts.frames[reason] * step, REASONS[reason])
        if placement.clash:
            logger.warning(
                f"  {name} claims the same time as other footage, {placement.clash}. Both are kept, so those "
                "hours cannot be trusted. Run the files again with --redo and the right --start, or give "
                "each camera its own --log."
            )
        stills = isinstance(recording, FrameFolder) or frames == 1
        if stills and not counts.poses and state is RunState.FINISHED:
            logger.warning("Nobody could be followed. If these are separate photos, use `crowdgaze detect`.")

    def _count(self, sighting: Sighting, logged: Heads, blind: str) -> None:
        self._counts.frames[blind] += 1
        self._counts.poses += len(logged)
        self._counts.tracks.update(logged.track.tolist())

    def _new_sequence(self, recording: Recording, origin_ms: float) -> FileSequence:
        left = self._sequence.analysis.view_left() if self._sequence else ""
        self._finish_sequence()
        analysis = Analysis(
            self._finder(recording), self._method, self._writer, self._video, on_logged=self._count, left=left
        )
        self._sequence = FileSequence(analysis, self._writer, recording.shape, origin_ms)
        shed_start_up_memory()
        return self._sequence

    def _finish_sequence(self) -> None:
        if self._sequence:
            self._sequence.finish()
        self._sequence, self._played = None, set()

    def _finder(self, recording: Recording) -> HeadFinder:
        find, masks = self._method.find_in_photo, self._config.masks
        if find and _is_photo(recording):
            return PhotoFinder(lambda image: find(image, masks))
        return self._method.make_pipeline(masks)

    def _draw_only(self, recording: Recording, video: AnnotatedVideo, track_base: int) -> None:
        def draw(sightings: list[Sighting]) -> None:
            for each in sightings:
                video.write(replace(each.heads, track=each.heads.track + track_base))

        pipeline, video.fps = self._finder(recording), recording.fps
        for frame in self._frames(recording):
            video.hold(frame)
            draw(pipeline.process(frame))
        draw(pipeline.flush())

    def _frames(self, recording: Recording, since: float = 0) -> Iterator[Frame]:
        frames: Iterable[Frame] = recording.frames(since, sparse=True)
        if sys.stderr.isatty():
            from tqdm import tqdm  # here, to spare memory

            frames = tqdm(frames, recording.path.name, recording.frame_count, leave=False, unit=" frames")
        for frame in frames:
            if self._stop:
                return
            self._systemd.feed_watchdog()
            yield frame
