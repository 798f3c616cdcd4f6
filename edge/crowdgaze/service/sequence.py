"""Consecutive files, played through one pipeline as if they had never been cut."""

import math
import os
from contextlib import closing, suppress
from itertools import islice

from crowdgaze.config import Config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame
from crowdgaze.log.files import FileIndex, FileRow, LoggedFile
from crowdgaze.log.writer import LogWriter
from crowdgaze.poses import Poses, Run
from crowdgaze.service import matching
from crowdgaze.service.analysis import Analysis
from crowdgaze.service.placing import SLACK_MS
from crowdgaze.sources import make_recording
from crowdgaze.sources.recordings import Recording

LEAD_IN_MS = 20_000  # of footage that is read again, for its background and its tracks
CUT_MS = 8000  # a track seen this shortly before a cut may go on after it


class FileSequence:
    def __init__(
        self, analysis: Analysis, writer: LogWriter, shape: tuple[int, ...], origin_ms: float
    ) -> None:
        self.analysis, self.shape, self._id = analysis, shape, os.urandom(8).hex()
        self.end_ms = -math.inf
        self._writer, self._files = writer, FileIndex(writer.reader)
        self._origin_ms, self._first_span = origin_ms, writer.last_span + 1
        self._last_ms = math.inf  # of the last frame

    def begin_run(
        self, recording: Recording, start_ms: int, file: FileRow, marks: list[tuple[int, int]]
    ) -> None:
        self.analysis.begin_run(
            recording.name, self.shape, start_ms, recording=self._id, file=file, marks=marks
        )

    def play(self, frame: Frame, recording: Recording, start_ms: float, *, logged: bool) -> None:
        ms, line = start_ms + 1000 * frame.seconds, recording.timeline
        if (gap_ms := ms - self._last_ms) > 1000 * line.gap:
            self.analysis.mark_gap(line.step)
            # Hide a long gap from the tracker: if only the clock jumped, the same people are still there.
            if gap_ms > CUT_MS:
                self._origin_ms += ms - self.end_ms
        self.analysis.process(frame, (start_ms - self._origin_ms) / 1000, logged=logged)
        self._last_ms, self.end_ms = ms, ms + 1000 * line.step

    def lead_in(self, recording: Recording, since_ms: float, until_ms: float, config: Config) -> None:
        """Plays the logged files that come just before this one, if they are still to be found."""
        nearest = self._neighbours(until_ms - SLACK_MS, until_ms)
        files = self._files.between(since_ms, until_ms, whole=nearest[0].runs[-1].whole) if nearest else ()
        for file in sorted(files, key=lambda file: file.first_ms):
            path = file.path if file.path.exists() else recording.path.with_name(file.path.name)
            with suppress(CrowdgazeError, OSError), closing(make_recording(path, config)) as earlier:
                earlier.open()
                if earlier.shape == self.shape and earlier.begins_with(file.fingerprint):
                    for frame in earlier.frames((max(since_ms, file.first_ms) - file.start_ms) / 1000):
                        if file.start_ms + 1000 * frame.seconds > min(until_ms, file.last_ms) - 1:
                            break
                        self.play(frame, earlier, file.start_ms, logged=False)

    def finish(self) -> None:
        """Logs what is still held back, and joins it to what the log has just before and just after."""
        self.analysis.finish()
        self._writer.commit()
        log = self._writer.reader
        first, last = next(log.spans(from_id=self._first_span), None), log.last_span()
        if first is None or last is None:
            return
        others: list[Run] = []
        tracks: dict[int, int] = {}
        for span, cut, side in ((last, last.end_ms, 1), (first, first.start_ms, -1)):
            ours = log.run(span.run)
            for file in self._neighbours(*sorted((cut, cut + side * SLACK_MS))):
                run, edge = (file.runs[0], file.first_ms) if side > 0 else (file.runs[-1], file.last_ms)
                same_view = run.view == ours.view or not (run.view and ours.view)
                if same_view and run.whole != ours.whole and abs(edge - cut) <= SLACK_MS:
                    others.insert(0, run)
                    pairs = (
                        self._across(ours, run, cut, edge) if side > 0 else self._across(run, ours, edge, cut)
                    )
                    tracks |= dict(pairs) if side > 0 else {new: old for old, new in pairs}
                    break
        if others:
            self._files.join(ours, others, self._first_span, tracks)

    def _neighbours(self, since_ms: float, until_ms: float) -> list[LoggedFile]:
        files = islice(self._files.between(since_ms, until_ms), 10)
        return [file for file in files if (file.runs[0].height, file.runs[0].width) == self.shape[:2]]

    def _across(self, earlier: Run, later: Run, end_ms: int, start_ms: int) -> list[tuple[int, int]]:
        before = list(self._files.poses(earlier.whole, end_ms - CUT_MS, end_ms + 1))
        after = list(self._files.poses(later.whole, start_ms, start_ms + matching.STANDER_MS))
        return matching.tracks_across(Poses.join(before), Poses.join(after)) if before and after else []
