"""The parts of the picture in which the user wants heads ignored."""

from collections.abc import Sequence

import numpy as np

from crowdgaze.polygons import inside

Polygons = Sequence[Sequence[Sequence[float]]]


class Masks:
    def __init__(self, polygons: Polygons) -> None:
        """Points are fractions of the frame."""
        self._polygons = [[(float(x), float(y)) for x, y in polygon] for polygon in polygons]

    def outside(self, heads: np.ndarray, width: int, height: int) -> np.ndarray:
        """Whether each row (x, y, ...) lies outside every mask."""
        clear = np.ones(len(heads), bool)
        for polygon in self._polygons if len(heads) else ():
            clear &= ~inside(polygon, heads[:, 0] / width, heads[:, 1] / height)
        return clear
