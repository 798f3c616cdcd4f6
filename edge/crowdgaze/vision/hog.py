"""The linear HOG model that proposes heads with their shoulders."""

from pathlib import Path

import cv2
import numpy as np

from crowdgaze.crops import cut

WINDOW = 24
STRIDE = 4
HEAD = 8  # the head's height in the window
HEAD_X, HEAD_Y = 12, 9  # and its centre


def hog_descriptor() -> cv2.HOGDescriptor:
    return cv2.HOGDescriptor((WINDOW, WINDOW), (8, 8), (STRIDE, STRIDE), (4, 4), 9)


class HogModel:
    def __init__(self, weights: np.ndarray) -> None:
        """`weights` ends with the bias."""
        self._hog = hog_descriptor()
        self._hog.setSVMDetector(weights.astype(np.float32))

    @classmethod
    def load(cls, path: Path) -> "HogModel":
        return cls(np.load(path))

    def search(
        self, image: np.ndarray, size: float, threshold: float, box: tuple[int, int, int, int] | None = None
    ) -> np.ndarray:
        """Rows (x, y, size, score) for heads of about `size` px whose windows lie in `box`, best first."""
        left, top, right, bottom = box or (0, 0, image.shape[1], image.shape[0])
        step = size / HEAD
        width, height = round((right - left) / step), round((bottom - top) / step)
        if min(width, height) < WINDOW:  # OpenCV would kill the process
            return np.empty((0, 4))
        part = cut(image, left + width * step / 2, top + height * step / 2, step, width, height)
        grey = cv2.cvtColor(part, cv2.COLOR_BGR2GRAY)
        corners, scores = self._hog.detect(grey, hitThreshold=threshold, winStride=(STRIDE, STRIDE))
        found = np.full((len(corners), 4), size, float)
        if len(found):
            found[:, :2] = np.add(corners, (HEAD_X, HEAD_Y)) * step + (left, top)
            found[:, 3] = np.ravel(scores)
        return found[np.argsort(-found[:, 3], kind="stable")]
