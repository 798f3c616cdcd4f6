"""What a person looks like: enough to tell two people apart, and a person from a picture of one."""

import cv2
import numpy as np

from crowdgaze.crops import cut

STRIPES = 8  # from the top of the head to the knees
PORTRAIT = 16
_EDGES = np.linspace(-0.5, 4.5, STRIPES + 1)
_STRIPE_BOXES = np.column_stack([np.full(STRIPES, -0.4), _EDGES[:-1], np.full(STRIPES, 0.4), _EDGES[1:]])


def stripe_boxes(heads: np.ndarray) -> np.ndarray:
    """STRIPES boxes for each head, down the middle of its body."""
    return (heads[:, None, [0, 1, 0, 1]] + heads[:, None, 2:3] * _STRIPE_BOXES).reshape(-1, 4)


def colours(image: np.ndarray, heads: np.ndarray, showing: np.ndarray) -> np.ndarray:
    """[heads, STRIPES, 4]: each stripe's colour times its weight, then the weight. These can be averaged.

    A stripe weighs as much as it shows: where it is no foreground, it is the counter or sign in front.
    """
    means = np.empty((len(heads), STRIPES, 3), np.float32)
    for row, (x, y, size) in enumerate(heads.tolist()):
        column = cut(image, x, y + 2 * size, size * 5 / (2 * STRIPES), 3, 2 * STRIPES)
        means[row] = cv2.resize(column, (1, STRIPES), interpolation=cv2.INTER_AREA)[:, 0]
    # Roots spread out the dark colours that most coats have. Tint outlasts a change of light.
    roots = np.sqrt(means / 255)
    brightness = roots.mean(axis=2, keepdims=True)
    weights = showing[..., None] ** 2 + 0.02
    return np.concatenate([(brightness + 3 * (roots - brightness)) * weights, weights], axis=2)


def unlikeness(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Between each pair of `colours`, over the stripes that both have shown."""
    # Flat rows of 3 * STRIPES numbers are far quicker for numpy than runs of three.
    (tints, weights), (other_tints, other_weights) = (
        (each[..., :3].reshape(-1, 3 * STRIPES), each[..., 3].repeat(3, axis=1)) for each in (these, those)
    )
    # Multiplying across takes each colour's own weight out, and puts both weights in.
    apart = abs(tints[:, None] * other_weights - other_tints * weights[:, None]).sum(axis=2)
    return apart / (weights @ other_weights.T)


def portrait(image: np.ndarray, x: float, y: float, size: float) -> np.ndarray:
    """The fine detail around a head, which light and shadow change little."""
    grey = cv2.cvtColor(
        cut(image, x, y + 0.15 * size, 1.5 * size / PORTRAIT, PORTRAIT, PORTRAIT), cv2.COLOR_BGR2GRAY
    )
    return cv2.GaussianBlur(np.log(grey.astype(np.float32) + 20), (3, 3), 0)


def movement(before: np.ndarray, now: np.ndarray) -> float:
    """How far the outline in two portraits of one place has shifted, in head heights.

    Noise and a change of light do not shift an outline, so they count for little.
    """
    both = (before + now) / 2
    down, across = np.gradient(both)
    causes = np.column_stack([across.ravel(), down.ravel(), both.ravel() - both.mean(), np.ones(both.size)])
    change = (now - before).ravel()
    normal = causes.T @ causes + 1e-3 * np.eye(4)
    effects = np.linalg.solve(normal, causes.T @ change)
    shift = causes[:, :2] @ effects[:2]
    unexplained = change - causes @ effects
    if shift @ shift < 0.4 * (unexplained @ unexplained):
        return 0.0
    return float(np.hypot(*effects[:2])) * 1.5 / PORTRAIT
