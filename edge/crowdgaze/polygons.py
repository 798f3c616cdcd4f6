"""Masks, zones and lines. Their points are (x, y), in fractions of the frame from its top left."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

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


def stretches(line: Sequence[Point]) -> list[tuple[Point, Point]]:
    """The straight parts of a line."""
    return [(start, end) for start, end in pairwise(line) if start != end]


def distance_to(start: ArrayLike, end: ArrayLike, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """From each point to the nearest point of a stretch."""
    (x0, y0), (dx, dy) = np.asarray(start), np.subtract(end, start)
    x, y = np.subtract(x, x0), np.subtract(y, y0)
    along = np.clip((x * dx + y * dy) / (dx * dx + dy * dy), 0, 1)
    return np.sqrt((x - along * dx) ** 2 + (y - along * dy) ** 2)


def side_of(line: Sequence[Point], point: Point) -> int:
    """1 if the point is to the right of the line's nearest stretch as it is drawn, -1 to its left, else 0."""
    sides = []
    for (x0, y0), (x1, y1) in stretches(line):
        out = ((point[1] - y0) * (x1 - x0) - (point[0] - x0) * (y1 - y0)) / math.hypot(x1 - x0, y1 - y0)
        # Two stretches are equally near at a corner: the one that the point is more squarely beside decides.
        sides.append((round(float(distance_to((x0, y0), (x1, y1), *point)), 9), -abs(out), out))
    return int(np.sign(round(min(sides)[2], 9)))
