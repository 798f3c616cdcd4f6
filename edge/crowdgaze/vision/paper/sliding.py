"""The paper's remedy for badly placed boxes: sliding and scaling the templates."""

import itertools

import numpy as np

from crowdgaze.crops import head_crops
from crowdgaze.direction.descriptor import unit_rows

# Across and down, in head heights, and the ratio of sizes. Staying put comes first, so it wins a tie.
_MOVES = np.array(list(itertools.product((0, -0.15, 0.15), (0, -0.15, 0.15), (1, 0.87, 1.15))))


def best_placed_crops(image: np.ndarray, heads: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """For each head, the crop near it that correlates best with any of the templates."""
    patterns = unit_rows(templates.reshape(len(templates), -1))
    crops = head_crops(image, heads)
    for row, (x, y, size) in enumerate(heads.tolist()):
        tries = head_crops(image, _MOVES * size + (x, y, 0))
        crops[row] = tries[(unit_rows(tries.reshape(len(tries), -1)) @ patterns.T).max(axis=1).argmax()]
    return crops
