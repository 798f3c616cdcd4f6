"""Finds heads as the paper does: foreground, HOG pedestrian, HOG upper body, connected components."""

import cv2
import numpy as np

from crowdgaze.crops import cut
from crowdgaze.vision.geometry import best_apart, separation
from crowdgaze.vision.hog import HogModel

# Dalal and Triggs's window, and the height of the person in it.
WINDOW_WIDTH, WINDOW_HEIGHT, PERSON_HEIGHT = 64, 128, 100
SHORTEST_PERSON = 45
HEADS_TALL = 7
_MEMORY_SECONDS = 60
_STRIDE = 8
_SCALE_STEP = 1.12
_PEDESTRIAN_THRESHOLD = 0.0
_UPPER_BODY_THRESHOLD = -1.0
_MOST_PEOPLE = 100
_JOIN = np.ones((9, 5), np.uint8)
_SPECK = np.ones((2, 2), np.uint8)


class MixtureBackground:
    def __init__(self) -> None:
        self._mixtures = cv2.createBackgroundSubtractorMOG2()
        self._seconds: float | None = None

    def foreground(self, image: np.ndarray, seconds: float) -> np.ndarray:
        """255 where the picture has changed, shadows aside."""
        before, self._seconds = self._seconds, seconds
        if before is None:  # with nothing to compare it with, all of the first frame would be marked
            return np.zeros_like(self._mixtures.apply(image))
        # OpenCV's own rate is in frames and starts high, so it swallows slow walkers.
        marks = self._mixtures.apply(image, learningRate=min((seconds - before) / _MEMORY_SECONDS, 1))
        return cv2.morphologyEx(cv2.threshold(marks, 254, 255, cv2.THRESH_BINARY)[1], cv2.MORPH_OPEN, _SPECK)


def search_windows(foreground: np.ndarray) -> list[list[int]]:
    """(left, top, width, height) of each connected component that could hold a person."""
    stats = cv2.connectedComponentsWithStats(cv2.morphologyEx(foreground, cv2.MORPH_CLOSE, _JOIN))[2][1:]
    return stats[stats[:, cv2.CC_STAT_HEIGHT] >= 0.6 * SHORTEST_PERSON, :4].tolist()


class PedestrianDetector:
    def __init__(self) -> None:
        self._hog = cv2.HOGDescriptor()
        self._hog.setSVMDetector(np.array(cv2.HOGDescriptor.getDefaultPeopleDetector()))

    def find(self, image: np.ndarray, windows: list[list[int]]) -> np.ndarray:
        """Rows (x, y, height, score) for the middle of each pedestrian, best first."""
        found = np.vstack(
            [np.empty((0, 4)), *(rows for box in windows for rows in self._in_window(image, box))]
        )
        found = found[np.argsort(-found[:, 3], kind="stable")[: 20 * _MOST_PEOPLE]]
        taller = np.maximum(found[:, 2:3], found[:, 2])
        across, down = (abs(found[:, axis, None] - found[:, axis]) / taller for axis in (0, 1))
        return best_apart(found, (across < 0.2) & (down < 0.4), _MOST_PEOPLE)

    def _in_window(self, image: np.ndarray, box: list[int]) -> list[np.ndarray]:
        left, top, width, height = box
        middle = np.array([left + width / 2, top + height / 2])
        found = []
        # A blob may be part of one person, or several, one behind another.
        person = max(SHORTEST_PERSON, 0.55 * height)
        while person <= max(1.3 * height, SHORTEST_PERSON):
            step = person / PERSON_HEIGHT
            # Never smaller than the detector's window, which would kill the process.
            size = np.array([WINDOW_WIDTH, WINDOW_HEIGHT]) + _STRIDE * np.ceil(
                np.maximum([width / step - 16, height / step - PERSON_HEIGHT + 16], 16) / _STRIDE
            ).astype(int)
            part = cut(image, middle[0], middle[1], step, int(size[0]), int(size[1]))
            corners, scores = self._hog.detect(part, _PEDESTRIAN_THRESHOLD, (_STRIDE, _STRIDE))
            if len(corners):
                centres = middle + step * (np.add(corners, (WINDOW_WIDTH / 2, WINDOW_HEIGHT / 2)) - size / 2)
                found.append(np.column_stack([centres, np.full(len(centres), person), np.ravel(scores)]))
            person *= _SCALE_STEP
        return found


def upper_bodies(model: HogModel, image: np.ndarray, pedestrians: np.ndarray) -> np.ndarray:
    """Rows (x, y, size) for the head of the best head-and-shoulders window at the top of each pedestrian."""
    heads = []
    for x, y, height, _ in pedestrians.tolist():
        size, top = height / HEADS_TALL, y - height / 2
        box = (round(x - 2.5 * size), round(top - 1.6 * size), round(x + 2.5 * size), round(top + 3.9 * size))
        found = np.vstack(
            [model.search(image, size * zoom, _UPPER_BODY_THRESHOLD, box) for zoom in (0.85, 1, 1.15)]
        )
        if len(found):
            heads.append(found[found[:, 3].argmax(), :3])
    return np.array(heads).reshape(-1, 3)


def locate_heads(foreground: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Moves each guess to the top of the largest component near it. One with no foreground is dropped."""
    heads = []
    for x, y, size in guesses.tolist():
        left, top = max(round(x - 0.9 * size), 0), max(round(y - size), 0)
        part = foreground[top : max(round(y + size), 0), left : max(round(x + 0.9 * size), 0)]
        if not part.any():
            continue
        _, labels, stats, _ = cv2.connectedComponentsWithStats(part)
        largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
        crown = stats[largest, cv2.CC_STAT_TOP]
        if crown == 0:  # it runs on into someone behind, so its top is not this head's
            heads.append((x, y, size))
        else:
            columns = np.nonzero(labels[crown : crown + max(round(0.8 * size), 1)] == largest)[1]
            heads.append((left + columns.mean() + 0.5, top + crown + size / 2, size))
    found = np.array(heads).reshape(-1, 3)
    return best_apart(found, separation(found, found) < 1, _MOST_PEOPLE)
