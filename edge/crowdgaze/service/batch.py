"""Runs over recordings, each from its first frame to its last."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from crowdgaze.annotate import AnnotatedVideo
from crowdgaze.config import Config
from crowdgaze.errors import SourceError
from crowdgaze.heads import Frame, Heads, Sighting
from crowdgaze.log import repeats
from crowdgaze.log.writer import COMMIT_SECONDS, LogWriter
from crowdgaze.poses import RunState
from crowdgaze.service.analysis import Analysis, HeadFinder, Method, PhotoFinder
from crowdgaze.sources.recordings import FrameFolder, Recording
from crowdgaze.system.supervision import StopRequest, Systemd
from crowdgaze.times import format_time

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    ms: int
    reason: str


@dataclass
class Batch:
    config: Config
    method: Method
    writer: LogWriter
    video: AnnotatedVideo | None
    stop: StopRequest

    def run(self, recordings: Sequence[Recording], start: Start | None) -> bool:
        """Whether every recording was read to its end. With a start, each follows on from the one before."""
        whole = True
        Systemd().notify("READY=1")
        for recording in recordings:
            if self.stop:
                return False
            with closing(recording):
                recording.open()
                length_ms = round(recording.length_seconds * 1000)
                inferred = Start(
                    round(recording.modified * 1000) - length_ms,
                    "its modification time less its length; --start gives another",
                )
                whole &= self._run_one(recording, start or inferred)
            start = start and Start(start.ms + length_ms, "where the file before it ends")
        return whole

    def _run_one(self, recording: Recording, start: Start) -> bool:
        writer, fingerprint = self.writer, recording.fingerprint()
        if self.video:
            self.video.fps = recording.fps
        if (earlier := repeats.finished_run(writer.reader, fingerprint)) is not None:
            logger.info(
                "Skipped %s: it is already in %s. To do it again, use another --log.",
                recording.name,
                writer.path,
            )
            return self._draw_only(recording, earlier) if self.video else True

        analysis = Analysis(self._finder(recording), writer.add, self.video)
        began = committed = time.monotonic()
        frames, poses, tracks, broke = 0, writer.written, writer.tracks, None
        try:
            for frame in self._frames(recording):
                if not frames:
                    self._begin(recording, fingerprint, frame, start)
                analysis.process(frame)
                frames += 1
                if time.monotonic() - committed >= COMMIT_SECONDS:
                    committed = time.monotonic()
                    writer.commit()
        except SourceError as error:
            if not frames:
                raise
            broke = error
        analysis.flush()
        state = RunState.BROKEN if broke else RunState.OPEN if self.stop else RunState.FINISHED
        writer.end_run(state, recording.seconds + 1 / recording.fps)
        writer.commit()

        if broke:
            logger.error("crowdgaze: %s. The poses up to there are kept.", broke)
        elif state is RunState.OPEN:
            logger.warning("Stopped. The poses so far are kept, and the next run does this file again.")
        logger.info(
            f"{recording.name}: {frames:,} frames at {frames / (time.monotonic() - began):.0f} a second, "
            f"{writer.tracks - tracks:,} tracks, {writer.written - poses:,} poses\n"
            f"  Start time: {format_time(start.ms, self.config.timezone)} ({start.reason})"
        )
        if writer.written == poses and not broke and (isinstance(recording, FrameFolder) or frames == 1):
            logger.warning("Nobody could be followed. If these are separate photos, use `crowdgaze detect`.")
        return state is RunState.FINISHED

    def _finder(self, recording: Recording) -> HeadFinder:
        find, masks = self.method.find_in_photo, self.config.masks
        if find and isinstance(recording, FrameFolder) and recording.frame_count == 1:
            return PhotoFinder(lambda image: find(image, masks))
        return self.method.make_pipeline(masks)

    def _begin(self, recording: Recording, fingerprint: str, frame: Frame, start: Start) -> None:
        if repeats.discard_partial_runs(self.writer.reader, fingerprint, recording.begins_with):
            logger.info("Doing %s again, in place of a run over it that was cut short.", recording.name)
        height, width = frame.image.shape[:2]
        self.writer.begin_run(
            recording.name,
            (width, height),
            start.ms,
            model=self.method.name,
            every_frame=self.method.every_frame,
            fingerprint=fingerprint,
        )

    def _draw_only(self, recording: Recording, run_number: int) -> bool:
        base = repeats.tracks_before(self.writer.reader, run_number)

        def renumber(sighting: Sighting) -> Heads:
            return replace(sighting.heads, track=sighting.heads.track + base)

        analysis = Analysis(self._finder(recording), renumber, self.video)
        for frame in self._frames(recording):
            analysis.process(frame)
        analysis.flush()
        return not self.stop

    def _frames(self, recording: Recording) -> Iterator[Frame]:
        frames = self._read(recording)
        if not sys.stderr.isatty():
            return frames
        from tqdm import tqdm  # here, to spare memory

        return iter(tqdm(frames, recording.path.name, recording.frame_count, leave=False, unit=" frames"))

    def _read(self, recording: Recording) -> Iterator[Frame]:
        systemd, frames = Systemd(), recording.frames(reuse=True)
        while not self.stop and (frame := next(frames, None)):
            systemd.feed_watchdog()
            yield frame
