"""The paper's loop. It judges each frame alone, so nothing is held back and `angle` is `frame_angle`."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from crowdgaze.crops import head_crops
from crowdgaze.direction.bundle import KL
from crowdgaze.direction.descriptor import unit_rows
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame, Heads, Sighting
from crowdgaze.vision.detector import WEIGHTS
from crowdgaze.vision.geometry import separation
from crowdgaze.vision.hog import HogModel
from crowdgaze.vision.masks import Masks, Polygons
from crowdgaze.vision.paper import people

_LONGEST_SIDE = 800
_FORGET_SECONDS = 1.0
_HEADS_A_SECOND = 8  # a brisk walk

# Across and down, in head heights, and the ratio of sizes. Staying put comes first, so it wins a tie.
_MOVES = np.array(list(itertools.product((0, -0.15, 0.15), (0, -0.15, 0.15), (1, 0.87, 1.15))))


class Numbering:
    """The paper follows nobody, but a log needs tracks: a head takes the number of the nearest recent one."""

    def __init__(self) -> None:
        self._recent: dict[int, tuple[float, np.ndarray]] = {}
        self._last = 0

    def forget(self) -> None:
        self._recent = {}

    def numbers(self, heads: np.ndarray, seconds: float) -> np.ndarray:
        recent = {n: seen for n, seen in self._recent.items() if seconds - seen[0] <= _FORGET_SECONDS}
        known, numbers = list(recent), np.zeros(len(heads), np.int64)
        apart = separation(heads, np.array([head for _, head in recent.values()]).reshape(-1, 3))
        reach = 1 + _HEADS_A_SECOND * (seconds - np.array([then for then, _ in recent.values()]))
        apart[apart > reach] = np.inf
        while np.isfinite(apart).any():
            row, column = np.unravel_index(apart.argmin(), apart.shape)
            numbers[row] = known[column]
            apart[row] = apart[:, column] = np.inf
        for row in np.flatnonzero(numbers == 0):
            numbers[row] = self._last = self._last + 1
        self._recent = recent | {int(n): (seconds, head) for n, head in zip(numbers, heads, strict=True)}
        return numbers


class PaperPipeline:
    def __init__(self, model: DirectionModel, masks: Polygons = (), slide: bool = False) -> None:
        if model.features != KL:
            raise CrowdgazeError(
                "the paper's method has no network in it: leave the model out, or use one from "
                "export-model --features kl"
            )
        cv2.setNumThreads(1)
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self._model, self._masks, self._slide = model, Masks(masks), slide
        self._pedestrians = people.PedestrianDetector()
        self._upper_body = HogModel.load(WEIGHTS / "hog.npy")
        self._numbering = Numbering()
        self._shape: tuple[int, ...] = ()

    def process(self, frame: Frame) -> list[Sighting]:
        if frame.image.shape != self._shape:
            self._shape, self._background = frame.image.shape, people.MixtureBackground()
            self._numbering.forget()
        heads = self._find_heads(frame.image, frame.seconds)
        with self._stage("direction"):
            if self._slide:
                crops = best_placed_crops(frame.image, heads, self._model.templates)
            else:
                crops = head_crops(frame.image, heads)
            angles, confidence = self._model.decode(self._model.probabilities(crops))
        with self._stage("track"):
            numbers = self._numbering.numbers(heads, frame.seconds)
        x, y, size = heads.T
        return [Sighting(frame.index, frame.seconds, Heads(numbers, x, y, size, angles, angles, confidence))]

    def flush(self) -> list[Sighting]:
        self._numbering.forget()
        return []

    def _find_heads(self, source: np.ndarray, seconds: float) -> np.ndarray:
        height, width = source.shape[:2]
        reduction = max(max(height, width) / _LONGEST_SIDE, 1)
        with self._stage("foreground"):
            size = (max(round(width / reduction), 1), max(round(height / reduction), 1))
            image = cv2.resize(source, size, interpolation=cv2.INTER_AREA)
            foreground = self._background.foreground(image, seconds)
            windows = people.search_windows(foreground)
        with self._stage("pedestrian"):
            pedestrians = self._pedestrians.find(image, windows)
        with self._stage("upper body"):
            guesses = people.upper_bodies(self._upper_body, image, pedestrians)
        with self._stage("head"):
            heads = people.locate_heads(foreground, guesses) * reduction
            inside = ((heads[:, :2] >= 0) & (heads[:, :2] < (width, height))).all(axis=1)
            return heads[inside & self._masks.outside(heads, width, height)]

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.stage_seconds[name] += time.thread_time() - began


def best_placed_crops(image: np.ndarray, heads: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """The paper's sliding and scaling: for each head, the crop near it that best matches a template."""
    patterns = unit_rows(templates.reshape(len(templates), -1))
    crops = head_crops(image, heads)
    for row, (x, y, size) in enumerate(heads.tolist()):
        tries = head_crops(image, _MOVES * size + (x, y, 0))
        crops[row] = tries[(unit_rows(tries.reshape(len(tries), -1)) @ patterns.T).max(axis=1).argmax()]
    return crops
