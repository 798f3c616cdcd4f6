"""Turns the probabilities of eight classes into one continuous angle."""

import numpy as np

from crowdgaze.angles import CLASS_ANGLES, CLASS_NAMES, turn

BACKGROUND = "background"
# The columns of a model's probabilities.
OUTPUTS = (*CLASS_NAMES, BACKGROUND)
BACKGROUND_CLASS = OUTPUTS.index(BACKGROUND)

_CANDIDATES = np.arange(0, 360, 0.5)
_APART = np.abs(turn(_CANDIDATES[None, :], np.array(CLASS_ANGLES)[:, None]))
# Near classes pull as in a circular mean. Far ones do not: "left or right" must not become "front".
_SUPPORT = np.cos(np.radians(np.minimum(_APART, 100))).astype(np.float32)
# The share of each class's sector that lies within 45 degrees of a candidate.
_WITHIN_45 = np.clip(1.5 - _APART.T / 45, 0, 1).astype(np.float32)


def best_angles(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the best-supported angle and the probability mass within 45 degrees of it."""
    directions = probabilities[:, : len(CLASS_ANGLES)]
    best = (directions @ _SUPPORT).argmax(axis=1)
    return _CANDIDATES[best], (directions * _WITHIN_45[best]).sum(axis=1)


def likeliest_outputs(probabilities: np.ndarray, angles: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The index in OUTPUTS to report for each row, out of the `classes` that a model was taught."""
    directions = classes[classes < len(CLASS_ANGLES)]
    nearest = np.abs(turn(angles[:, None], np.take(CLASS_ANGLES, directions))).argmin(axis=1)
    return np.where(probabilities[:, -1] > 0.5, BACKGROUND_CLASS, directions[nearest])
