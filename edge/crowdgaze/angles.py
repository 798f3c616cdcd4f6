"""Angles in degrees: 0 faces the camera, 90 the picture's right, 180 away, 270 the picture's left."""

import numpy as np
from numpy.typing import ArrayLike

CLASS_NAMES = ("front", "front-right", "right", "back-right", "back", "back-left", "left", "front-left")
CLASS_STEP = 360 // len(CLASS_NAMES)
CLASS_ANGLES = tuple(range(0, 360, CLASS_STEP))
UNSURE = "unsure"
DIRECTIONS = (*CLASS_NAMES, UNSURE)
# Below this, the angle is more likely wrong than right.
UNSURE_BELOW = 0.5


def turn(start: ArrayLike, end: ArrayLike) -> np.ndarray:
    """The shortest signed turn from `start` to `end`, in [-180, 180)."""
    return (np.subtract(end, start, dtype=np.float64) + 180) % 360 - 180


def nearest_class(angle: ArrayLike) -> np.ndarray:
    """The index, in CLASS_NAMES, of the class nearest to each angle."""
    return np.floor(np.divide(angle, CLASS_STEP) + 0.5).astype(int) % len(CLASS_NAMES)


def direction_index(angle: ArrayLike, confidence: ArrayLike) -> np.ndarray:
    """The index in DIRECTIONS of each pose."""
    return np.where(np.less(confidence, UNSURE_BELOW), DIRECTIONS.index(UNSURE), nearest_class(angle))


def direction_name(angle: ArrayLike, confidence: ArrayLike) -> np.ndarray:
    return np.take(DIRECTIONS, direction_index(angle, confidence))
