"""Frames in, heads out: foreground, HOG, verification, tracking, direction and smoothing."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.crops import head_crops
from crowdgaze.direction.model import DirectionModel
from crowdgaze.heads import Frame, Sighting
from crowdgaze.vision.detector import SEARCH_SECONDS, WEIGHTS, Detector, distinct
from crowdgaze.vision.foreground import Foreground
from crowdgaze.vision.hindsight import LONGEST_GAP, Hindsight, Moment
from crowdgaze.vision.masks import Masks
from crowdgaze.vision.tracker import Tracker


class Pipeline:
    """Every frame given to `process` comes back once, in order, about 0.6 s of video later."""

    def __init__(
        self, model: DirectionModel, masks: Sequence[Sequence[Sequence[float]]] = (), detector: Path = WEIGHTS
    ) -> None:
        cv2.setNumThreads(1)
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self._model, self._masks, self._weights = model, Masks(masks), detector
        self._tracker = Tracker()
        self._hindsight = Hindsight(model.decode)
        self._shape: tuple[int, ...] = ()
        self._searched = self._lap_began = 0.0

    def process(self, frame: Frame) -> list[Sighting]:
        image, seconds = frame.image, frame.seconds
        height, width = image.shape[:2]
        ready = []
        if image.shape != self._shape:
            ready = self.flush()
            self._shape, self._searched = image.shape, -np.inf
            self._foreground, self._detector = Foreground(image), Detector(self._weights, height)
        elapsed = seconds - self._searched
        self._lap_began = time.thread_time()

        searching = elapsed >= SEARCH_SECONDS
        if searching:
            self._foreground.update(image, elapsed, self._tracker.bodies())
        elif self._tracker.active:
            self._foreground.compare(image)
        self._lap("foreground")
        found = self._detector.follow(image, self._tracker.expected(seconds, lost_too=searching))
        self._lap("verify")
        if searching:
            guesses = self._detector.propose(image, elapsed, self._foreground, found)
            self._lap("hog")
            found = np.vstack(
                [found, self._detector.confirm(image, self._masks.clear(guesses, width, height))]
            )
        detections = distinct(self._masks.clear(found, width, height), self._foreground, width, height)
        self._lap("verify")
        self._tracker.update(image, seconds, detections)
        if searching:
            self._detector.search.remember(detections.heads[detections.chance > 0.8], min(elapsed, 1))
            self._searched = seconds
        self._lap("track")
        moment = self._read_directions(frame)
        self._lap("direction")
        ready += self._hindsight.add(moment)
        self._lap("smooth")
        return ready

    def flush(self) -> list[Sighting]:
        """Gives the frames still held back, and ends every track."""
        self._tracker.end_all()
        return self._hindsight.flush()

    def _read_directions(self, frame: Frame) -> Moment:
        tracks = [track for track in self._tracker.active if frame.seconds - track.seen < LONGEST_GAP]
        places = [
            track.motion.expected(frame.seconds)[:3] if track.misses else track.head for track in tracks
        ]
        heads = np.array(places).reshape(-1, 3)
        probabilities = self._model.probabilities(head_crops(frame.image, heads))
        rows = {track: row for row, track in enumerate(tracks)}
        return Moment(
            frame.index,
            frame.seconds,
            rows,
            heads,
            [0 if t.misses else t.chance for t in tracks],
            probabilities,
        )

    def _lap(self, stage: str) -> None:
        now = time.thread_time()
        self.stage_seconds[stage] += now - self._lap_began
        self._lap_began = now
