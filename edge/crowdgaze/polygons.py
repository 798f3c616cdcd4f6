"""Masks and zones. Their points are (x, y), in fractions of the frame from its top left."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

Point = tuple[float, float]
Polygon = tuple[Point, ...]


def inside(polygon: Sequence[Sequence[float]], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether each point is in the polygon. One beyond the frame's edge counts as just within it."""
    x, y = np.clip(x, 1e-6, 1 - 1e-6), np.clip(y, 1e-6, 1 - 1e-6)
    result = np.zeros(len(x), bool)
    for (x0, y0), (x1, y1) in pairwise((*polygon, polygon[0])):
        if y0 != y1:
            result ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * ((x1 - x0) / (y1 - y0)))
    return result


def has_area(polygon: Polygon) -> bool:
    left, top = polygon[0]
    arms = [(x - left, y - top) for x, y in polygon]
    across, down = max(arms, key=lambda arm: abs(arm[0]) + abs(arm[1]))
    return any(abs(across * y - down * x) > 1e-9 for x, y in arms)
