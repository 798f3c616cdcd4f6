"""Background subtraction on a reduced frame. It says where to look, never who exists."""

import math

import cv2
import numpy as np

LEARNING_RATE = 8.0  # grey levels a second by which the background moves towards the picture
UPHEAVAL = 0.6  # the share of changed pixels that means new lighting or a moved camera
NOISE_SECONDS = 8.0
_OUTWARDS = np.array([0.25, 0.25, 0.75, 0.75])
_JOIN = np.ones((5, 3), np.uint8)


class Foreground:
    """A running median that follows the exposure, and does not learn where people are known to be."""

    def __init__(self, first: np.ndarray) -> None:
        height, width = first.shape[:2]
        longest = max(width, height)
        factor = max(min(4, longest // 160), math.ceil(longest / 320))
        self._size = max(width // factor, 1), max(height // factor, 1)
        self._scale = np.array([self._size[0] / width, self._size[1] / height] * 2)
        self._limits = np.array(self._size * 2)
        rows, columns = self._size[::-1]
        # The large working arrays are kept, since freeing them every frame would riddle the heap with holes.
        self._doubled = np.empty((2 * rows, 2 * columns, 3), np.uint8)
        self._picture, self._difference = np.empty((2, rows, columns, 3), np.float32)
        self._planes = list(np.empty((3, rows, columns), np.float32))
        self._background = self._reduce(first).copy()
        self._noise = np.zeros((rows, columns), np.float32)
        self._threshold = np.zeros_like(self._noise)
        self._mask = np.zeros((rows, columns), np.uint8)
        self._sums = cv2.integral(self._mask)

    def _reduce(self, image: np.ndarray) -> np.ndarray:
        # Halving is OpenCV's only quick way to average.
        doubled = cv2.resize(image, (2 * self._size[0], 2 * self._size[1]), self._doubled)
        self._picture[:] = cv2.resize(doubled, self._size, interpolation=cv2.INTER_AREA)
        return self._picture

    def _cells(self, boxes: np.ndarray) -> np.ndarray:
        cells = (boxes * self._scale + _OUTWARDS).astype(int)
        return np.minimum(np.maximum(cells, 0), self._limits)

    def update(self, image: np.ndarray, elapsed: float, people: np.ndarray) -> None:
        """Compares, and learns from, a frame. `people` are boxes whose background must not be learned."""
        picture = self._reduce(image)
        learning = np.ones_like(self._mask)
        for left, top, right, bottom in self._cells(people).tolist():
            learning[top:bottom, left:right] = 0
        brightness = self._follow_exposure(picture, learning)
        np.maximum(3.5 * self._noise, min(max(0.08 * brightness, 4), 9), out=self._threshold)
        distance = self._compare(picture)

        upheaval = cv2.mean(self._mask, learning)[0] > UPHEAVAL
        step = LEARNING_RATE * min(elapsed, 1) * (10 if upheaval else 1)
        change = np.subtract(picture, self._background, out=self._difference)
        cv2.accumulate(change.clip(-step, step, out=change), self._background, learning)
        # Capping what is learned keeps passers-by from dulling a busy spot, while leaves still do.
        quiet = np.minimum(distance, 2 * self._noise + 2, out=distance)
        cv2.accumulateWeighted(quiet, self._noise, min(elapsed / NOISE_SECONDS, 1), learning)

    def compare(self, image: np.ndarray) -> None:
        """The cheaper half of `update`, for the frames between."""
        self._compare(self._reduce(image))

    def _compare(self, picture: np.ndarray) -> np.ndarray:
        blue, green, red = cv2.split(cv2.absdiff(picture, self._background, self._difference), self._planes)
        distance = cv2.max(cv2.max(blue, green, blue), red, blue)
        np.greater(distance, self._threshold, out=self._mask.view(bool))
        cv2.integral(self._mask, self._sums)
        return distance

    def _follow_exposure(self, picture: np.ndarray, learning: np.ndarray) -> float:
        """Scales the background to the picture's light, and returns its brightness."""
        free = learning[::8, ::8] > 0
        now, before = picture[::8, ::8][free] + 1, self._background[::8, ::8][free] + 1
        if len(now) < 16:
            return float(picture.mean())
        quarter, gain, three_quarters = np.sort(now / before, axis=0)[np.arange(1, 4) * len(now) // 4]
        # A crowd changes pixels every which way; light changes them together.
        if (abs(gain - 1) > 0.015 + (three_quarters - quarter) / 4).any():
            self._background *= gain
        return float(now.mean())

    def share(self, boxes: np.ndarray) -> np.ndarray:
        """How much of each box is foreground."""
        left, top, right, bottom = self._cells(boxes).T
        sums = self._sums
        count = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return count / np.maximum((right - left) * (bottom - top), 1)

    def blobs(self) -> np.ndarray:
        """The box of each connected component."""
        if self._sums[-1, -1] < 3:
            return np.empty((0, 4))
        joined = cv2.morphologyEx(self._mask, cv2.MORPH_CLOSE, _JOIN)
        stats = cv2.connectedComponentsWithStats(joined)[2][1:]
        stats = stats[stats[:, cv2.CC_STAT_AREA] >= 3]
        return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]) / self._scale
