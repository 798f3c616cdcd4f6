"""Frames in, heads out: background, detection, tracking, direction and smoothing."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.crops import CROP_SIZE, head_crops
from crowdgaze.direction.model import DirectionModel
from crowdgaze.heads import Frame, Heads, Sighting
from crowdgaze.vision import motion
from crowdgaze.vision.background import Background
from crowdgaze.vision.detector import WEIGHTS, Detections, Detector
from crowdgaze.vision.features import BLOCK, halved
from crowdgaze.vision.framing import Framer
from crowdgaze.vision.hindsight import READING, Hindsight
from crowdgaze.vision.masks import Masks
from crowdgaze.vision.perspective import Perspective
from crowdgaze.vision.regions import Lookout
from crowdgaze.vision.tracker import Tracker

KEY_SECONDS = 0.255  # between key frames, on which heads are detected and read
LONGEST_SIDE = 2048  # a larger picture is halved, to spare a Pi's memory
FIXTURE = 0.5
SURE_IN_A_PHOTO = 0.7

Polygons = Sequence[Sequence[Sequence[float]]]
_CROP = np.dtype([("id", np.int64), ("reading", READING), ("crop", np.uint8, (CROP_SIZE, CROP_SIZE, 3))])


def _reduced(image: np.ndarray) -> tuple[np.ndarray, int]:
    """With how many times smaller it is."""
    zoom = 1
    while max(image.shape[:2]) > LONGEST_SIDE and min(image.shape[:2]) > BLOCK:
        image, zoom = halved(image), 2 * zoom
    return image, zoom


def _unmasked(found: Detections, masks: Masks, image: np.ndarray) -> Detections:
    rows = masks.clear(np.column_stack([found.heads, np.arange(len(found))]), *image.shape[1::-1])
    return found if len(rows) == len(found) else found[rows[:, 3].astype(int)]


@cache
def _shipped_networks() -> tuple[Detector, Framer]:
    return Detector(), Framer(WEIGHTS)


def find_heads(image: np.ndarray, model: DirectionModel, masks: Polygons = ()) -> Heads:
    """In one BGR picture. With nothing moving, a poster or a mannequin counts too."""
    image, zoom = _reduced(image)
    detector, framer = _shipped_networks()
    found = framer.checked(image, _unmasked(detector.in_photo(image), Masks(masks), image))
    heads = found.heads[found.chance > SURE_IN_A_PHOTO]
    angles, confidence = model.decode(model.probabilities(head_crops(image, heads)))
    x, y, size = zoom * heads.T
    return Heads(np.arange(1, len(heads) + 1), x, y, size, angles, angles, confidence)


class Pipeline:
    """Every frame given to `process` comes back once, in order, 0.5 to 0.8 s of video later.

    Without `every_frame` only key frames are read, and the others repeat their `frame_angle`.
    """

    def __init__(
        self, model: DirectionModel, masks: Polygons = (), detector: Path = WEIGHTS, every_frame: bool = True
    ) -> None:
        cv2.setNumThreads(1)
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self._model, self._masks, self._every_frame = model, Masks(masks), every_frame
        self._detector, self._tracker, self._hindsight = (
            Detector(detector),
            Tracker(),
            Hindsight(model.decode),
        )
        self._framer = Framer(detector)
        self._shape: tuple[int, ...] = ()
        self._seconds = self._key_seconds = self._lap_began = 0.0
        self._passed: list[Frame] = []  # since the last key frame, and waiting to be read
        self._unread = np.zeros(0, _CROP)  # of tracks that are not confirmed yet

    def process(self, frame: Frame) -> list[Sighting]:
        self._lap_began, ready = time.thread_time(), []
        if frame.image.shape != self._shape:
            ready = self.flush()
            if min(frame.image.shape[:2]) < BLOCK:
                return [*ready, Sighting(frame.index, frame.seconds, Heads.empty())]
            self._shape, self._key_seconds = frame.image.shape, -np.inf
            first, self._zoom = _reduced(frame.image)
            self._background = Background(first)
            self._perspective = Perspective()
            self._lookout = Lookout(self._background.changed.shape)
        step, self._seconds = frame.seconds - self._seconds, frame.seconds
        if frame.seconds + step / 2 - self._key_seconds < KEY_SECONDS:  # the next frame will be nearer
            self._hindsight.pass_over(frame.index, frame.seconds)
            if self._every_frame and len(self._tracker.active):
                self._passed.append(Frame(_reduced(frame.image)[0].copy(), frame.index, frame.seconds))
            return ready
        frame = Frame(_reduced(frame.image)[0], frame.index, frame.seconds)
        before = self._tracker.active["id"], self._places()
        self._follow(frame)
        self._cut_between(*before, frame.seconds)
        self._cut(frame)
        readings = self._read()
        self._lap("direction")
        ready += self._hindsight.add(frame.index, frame.seconds, readings)
        self._key_seconds = frame.seconds
        self._lap("smooth")
        return ready

    def flush(self) -> list[Sighting]:
        """Gives the frames still held back, and ends every track."""
        self._tracker.end_all()
        self._shape, self._passed, self._unread = (), [], self._unread[:0]
        return self._hindsight.flush()

    def _follow(self, frame: Frame) -> None:
        background, tracker = self._background, self._tracker
        image, half = background.compare(frame.image)
        self._lap("background")
        expected = motion.expected(tracker.active, frame.seconds)
        wanted = self._lookout.regions(
            frame.seconds, background.changed, expected, tracker.active["number"] > 0
        )
        found = _unmasked(self._detector.find(image, half, background.picture, wanted), self._masks, image)
        self._lap("detect")
        found = self._framer.checked(image, found)
        self._lap("framing")
        found = found.doubted(
            self._perspective.odds_against(found) + FIXTURE * (1 - found.changed / 0.4).clip(0)
        )
        self._perspective.learn(frame.seconds, found)
        tracker.update(image, frame.seconds, found, background.unsteadiness)
        self._lap("track")
        background.learn(frame.seconds, tracker.bodies())
        self._lap("background")

    def _places(self) -> np.ndarray:
        """Of the tracks, in the picture as it came, with its shake."""
        return self._tracker.active["place"] + np.append(self._background.shake.round(), 0)

    def _keep(self, frame: Frame, ids: np.ndarray, heads: np.ndarray, chance: np.ndarray | float) -> None:
        crops = np.zeros(len(ids), _CROP)
        crops["id"], reading = ids, crops["reading"]
        reading["index"], reading["head"], reading["chance"] = frame.index, heads * self._zoom, chance
        if (expected := reading["chance"] == 0).any():
            heads[expected, :2] = self._framer.look(frame.image, heads[expected])[0][:, :2]
        crops["crop"] = head_crops(frame.image, heads)
        self._unread = np.append(self._unread, crops)

    def _cut_between(self, ids: np.ndarray, places: np.ndarray, seconds: float) -> None:
        if self._passed:
            moves = np.zeros_like(places)
            rows, now = np.nonzero(ids[:, None] == self._tracker.active["id"])
            moves[rows] = (self._places()[now] - places[rows]) / (seconds - self._key_seconds)
            for frame in self._passed:
                self._keep(frame, ids, places + moves * (frame.seconds - self._key_seconds), 0)
            self._passed = []

    def _cut(self, frame: Frame) -> None:
        tracks = self._tracker.active
        if (wanted := (tracks["chance"] > 0) | self._every_frame).any():
            self._keep(frame, tracks["id"][wanted], self._places()[wanted], tracks["chance"][wanted])

    def _read(self) -> np.ndarray:
        """The directions in the crops of confirmed tracks. Most that are never confirmed cost no more."""
        unread, tracks = self._unread, self._tracker.active
        if not len(unread) or not len(tracks):
            return np.zeros(0, READING)
        rows = tracks["id"].searchsorted(unread["id"]).clip(0, len(tracks) - 1)
        useful = (tracks["id"][rows] == unread["id"]) & self._hindsight.waits_for(unread["reading"]["index"])
        numbers = tracks["number"][rows]
        ready, self._unread = useful & (numbers > 0), unread[useful & (numbers == 0)]
        readings = unread["reading"][ready]
        readings["number"] = numbers[ready]
        readings["probabilities"] = self._model.probabilities(unread["crop"][ready])
        return readings

    def _lap(self, stage: str) -> None:
        now = time.thread_time()
        self.stage_seconds[stage] += now - self._lap_began
        self._lap_began = now
