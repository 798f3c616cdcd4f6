"""The parts of the picture in which the user wants heads ignored."""

from collections.abc import Sequence

import numpy as np

from crowdgaze.polygons import inside


class Masks:
    def __init__(self, polygons: Sequence[Sequence[Sequence[float]]]) -> None:
        """Points are fractions of the frame."""
        self._polygons = [[(float(x), float(y)) for x, y in polygon] for polygon in polygons]

    def clear(self, rows: np.ndarray, width: int, height: int) -> np.ndarray:
        """The rows (x, y, ...) that lie outside every mask."""
        for polygon in self._polygons:
            if len(rows):
                rows = rows[~inside(polygon, rows[:, 0] / width, rows[:, 1] / height)]
        return rows
