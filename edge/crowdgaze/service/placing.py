"""Decides where a recording belongs in a log, so that each moment of footage counts once."""

import zlib
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from crowdgaze.config import Config
from crowdgaze.errors import SourceError
from crowdgaze.log.files import FileIndex, LoggedFile
from crowdgaze.log.pending import POSE_INTERVAL_MS
from crowdgaze.log.reader import LogReader
from crowdgaze.poses import Poses
from crowdgaze.service import matching
from crowdgaze.service.analysis import Method
from crowdgaze.sources.recordings import Recording
from crowdgaze.times import format_time
from crowdgaze.vision.aim import SAME_SKETCH, SETTLING, Aim, likeness_of_sketches
from crowdgaze.vision.visibility import SAMPLE_SECONDS, Thumbnail

SLACK_MS = 2000  # by which a modification time, or a start that was typed, may be out
SLIVER_MS = 300  # of footage, which is not worth reading a file for
TRIAL_MS, WARM_UP_MS = 30_000, 3000  # of a file that is read on trial, to compare it with another
MOST_RIVALS = 3  # if more files than this claim one time, it is only the time at which they were copied


@dataclass(frozen=True)
class Start:
    ms: float
    reason: str
    is_given: bool = True


@dataclass
class Placement:
    start: Start
    first_ms: float  # the part to log: the rest is in the log already
    last_ms: float
    replaces: list[LoggedFile] = field(default_factory=list)
    shares: list[LoggedFile] = field(default_factory=list)  # those that hold the rest
    clash: LoggedFile | None = None  # other footage that claims the same time

    @property
    def is_empty(self) -> bool:
        return bool(self.shares) and self.last_ms - self.first_ms < SLIVER_MS


def slack_ms(recording: Recording) -> float:
    return min(SLACK_MS, 250 * recording.length_seconds)


def fitted(start: Start, end_ms: float, recording: Recording) -> Start | None:
    """The start of a recording that follows on from footage which ends then. None if it does not."""
    late = start.ms - end_ms
    if abs(late) > slack_ms(recording):
        return None
    keep = abs(late) < 1 or (start.is_given and late > 0)
    return start if keep else Start(end_ms, "where the file before it ends")


class Placer:
    def __init__(self, log: LogReader, config: Config, method: Method) -> None:
        self.files = FileIndex(log)
        self._config, self._method = config, method
        given = {"fps": config.fps, "rotate": config.rotate, "aspect": config.aspect}
        masks = zlib.crc32(repr(config.masks).encode()) if config.masks else None
        self.settings: dict[str, Any] = {
            key: value for key, value in (given | {"masks": masks}).items() if value
        }

    def differences(self, file: LoggedFile, start_ms: float, start: Start) -> list[str]:
        """How this command differs from the one that logged `file`, whose start implies `start_ms`."""
        run, found = file.runs[0], []
        if abs(start.ms - start_ms) > (SLIVER_MS if start.is_given else SLACK_MS):
            then, now = (format_time(round(ms), self._config.timezone) for ms in (start_ms, start.ms))
            found.append(f"its start ({then}, not {now})")
        if run.model != self._method.name:
            found.append(f"its model ({run.model}, not {self._method.name})")
        if run.every_frame != self._method.every_frame:
            found.append("--every-frame")
        if (before := file.settings) is not None:
            found += [
                f"its {key}" for key in before | self.settings if before.get(key) != self.settings.get(key)
            ]
        return found

    def place(
        self, recording: Recording, fingerprint: str, start: Start, redone: Collection[str]
    ) -> Placement:
        """`redone` are the fingerprints of files that are to be read again, so their runs do not count."""
        # A file that breaks off is shorter than it says, and must not replace what it lacks.
        length_ms = 1000 * (float(recording.timeline.times[-1]) + recording.timeline.step)
        ignored = {fingerprint, *redone}
        copies = {
            file.fingerprint: (file, ms)
            for file, ms in self._exact_copies(recording, fingerprint)
            if file.fingerprint not in ignored
        }
        aligned = next((ms for _, ms in copies.values()), start.ms)
        copies |= self._encoded_copies(recording, aligned, ignored, [file for file, _ in copies.values()])

        # In milliseconds of this recording, from here on.
        parts = sorted(
            ((f.first_ms - ms, f.last_ms - ms, f, ms) for f, ms in copies.values()), key=lambda p: p[:2]
        )
        covered = 0.0
        for first, last, *_ in parts:
            covered = max(covered, last) if first < covered + SLIVER_MS else covered
        is_held = bool(parts) and covered > length_ms - SLIVER_MS and fingerprint not in redone
        placement = Placement(start, 0, 0 if is_held else length_ms)
        for first, last, file, ms in parts:
            if not is_held and first > -SLIVER_MS and last < length_ms + SLIVER_MS:
                placement.replaces.append(file)
                continue
            if not placement.shares:
                placement.start = Start(ms, f"from the footage that it shares with {file}")
            placement.shares.append(file)
            if first <= 0:
                placement.first_ms = max(placement.first_ms, last)
            else:
                placement.last_ms = min(placement.last_ms, first)
        if not placement.shares:
            around = self.files.between(start.ms - SLACK_MS, start.ms + SLACK_MS, without={*ignored, *copies})
            starts = (fitted(start, file.last_ms, recording) for file in islice(around, 10))
            placement.start = next(filter(None, starts), start)
        placement.first_ms += placement.start.ms
        placement.last_ms += placement.start.ms
        slack = 1.5 * slack_ms(recording)  # a fast clock in the camera overruns the slack now and then
        others = self.files.between(
            placement.first_ms + slack, placement.last_ms - slack, without={*ignored, *copies}
        )
        placement.clash = next(others, None)
        return placement

    def _exact_copies(self, recording: Recording, fingerprint: str) -> list[tuple[LoggedFile, float]]:
        """Files with some of the very same frames, each with the start that it implies for this one."""
        grown = (
            self.files.find(each) for each in self.files.alike(fingerprint) if recording.begins_with(each)
        )
        line = recording.timeline
        return [
            *((file, file.start_ms) for file in grown if file),
            *self.files.sharing_frames(line.times, line.marks),
        ]

    def _encoded_copies(
        self, recording: Recording, start_ms: float, ignored: set[str], known: list[LoggedFile]
    ) -> dict[str, tuple[LoggedFile, float]]:
        """Of the files that claim the same time, those that show the same, though they were encoded anew."""
        slack, length_ms = slack_ms(recording), 1000 * recording.length_seconds
        without = {*ignored, *(file.fingerprint for file in known)}
        rivals: dict[str, LoggedFile] = {}  # one for each recording, whose files are judged together
        claimed_ms = 0.0
        for file in self.files.between(start_ms + slack, start_ms + length_ms - slack, without=without):
            rivals[file.runs[0].whole] = file
            claimed_ms += min(file.last_ms, start_ms + length_ms) - max(file.first_ms, start_ms)
            if claimed_ms > MOST_RIVALS * length_ms:
                return {}
        copies = {}
        for whole, file in rivals.items():
            is_known = any(each.runs[0].whole == whole for each in known)
            if (found := start_ms if is_known else self._try(recording, start_ms, file)) is not None:
                for part in self.files.between(found, found + length_ms, without=without, whole=whole):
                    copies[part.fingerprint] = part, found
        return copies

    def _try(self, recording: Recording, start_ms: float, file: LoggedFile) -> float | None:
        """Analyses a sample, without logging it. Gives the recording's true start if it matches `file`."""
        run = file.runs[0]
        parts = [
            file,
            *self.files.between(start_ms, start_ms + 1000 * recording.length_seconds, whole=run.whole),
        ]
        held = min(part.first_ms for part in parts), max(part.last_ms for part in parts)
        since, until = max(held[0], start_ms), min(held[1], start_ms + 1000 * recording.length_seconds)
        busy = (w for poses in self.files.poses(run.whole, since, until) if len(w := matching.walking(poses)))
        if theirs := next(busy, None):
            since = max(since, float(theirs.time_ms.min()) - WARM_UP_MS)
        elif until - since > TRIAL_MS:
            return None
        ours, sketch = self._read_on_trial(recording, start_ms, since, min(until, since + TRIAL_MS), file)
        if not theirs:  # nobody walks by in the logged file, so only the same view, also empty, can be a copy
            same = any(
                likeness_of_sketches(sketch, each) > SAME_SKETCH for each in self.files.sketches(run.view)
            )
            return start_ms if same and not ours else None
        if not ours:
            return None
        reach = matching.LONGEST_LAG_MS
        around = Poses.join(list(self.files.poses(run.whole, since - reach, since + TRIAL_MS + reach)))
        lag = matching.lag_between(ours, matching.walking(around), *held)
        return None if lag is None else start_ms + lag * (abs(lag) > matching.SAME_MOMENT_MS)

    def _read_on_trial(
        self, recording: Recording, start_ms: float, since_ms: float, until_ms: float, like: LoggedFile
    ) -> tuple[Poses | None, bytes]:
        """Who walks by between those times, at that file's size, and a sketch of the view."""
        pipeline, aim, run = self._method.make_pipeline(self._config.masks), Aim(), like.runs[0]
        sightings, sampled = [], -SAMPLE_SECONDS
        with suppress(SourceError), closing(recording.frames((since_ms - start_ms) / 1000)) as frames:
            for frame in frames:
                if start_ms + 1000 * frame.seconds > until_ms:
                    break
                sightings += pipeline.process(frame)
                if aim.seen < SETTLING and frame.seconds - sampled >= SAMPLE_SECONDS:
                    sampled = frame.seconds
                    aim.see(Thumbnail(frame.image))
        moments = {1000 * each.seconds // POSE_INTERVAL_MS: each for each in [*sightings, *pipeline.flush()]}
        batches = [
            Poses.of_frame(run, 0, round(start_ms + 1000 * s.seconds), s.heads) for s in moments.values()
        ]
        if not batches:
            return None, aim.sketch()
        poses, (height, width, _) = Poses.join(batches), recording.shape
        across, down = run.width / width, run.height / height
        scaled = replace(poses, x=poses.x * across, y=poses.y * down, size=poses.size * down)
        return matching.walking(scaled), aim.sketch()
