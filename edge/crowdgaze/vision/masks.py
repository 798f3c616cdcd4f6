"""The parts of the picture in which the user wants heads ignored."""

from collections.abc import Sequence

import cv2
import numpy as np


class Masks:
    def __init__(self, polygons: Sequence[Sequence[Sequence[float]]]) -> None:
        """Points are fractions of the frame."""
        self._polygons = [np.array(polygon, np.float32) for polygon in polygons]

    def clear(self, heads: np.ndarray, width: int, height: int) -> np.ndarray:
        """The rows (x, y, ...) that lie outside every mask."""
        for polygon in self._polygons:
            points = (heads[:, :2] / (width, height)).clip(0, 1).tolist()
            heads = heads[
                np.array([cv2.pointPolygonTest(polygon, point, False) < 0 for point in points], bool)
            ]
        return heads
