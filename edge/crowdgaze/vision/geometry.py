"""Boxes around heads. A head is a row that starts (x, y, size); a box is (left, top, right, bottom)."""

import numpy as np

# Left, top, right and bottom, in head heights from the head's centre.
HEAD_BOX = (-0.4, -0.5, 0.4, 0.5)
ABOVE_BOX = (-0.5, -1.5, 0.5, -0.8)
BUST_BOX = (-0.8, -0.5, 0.8, 2.5)
CHEST_BOX = (-1.0, 0.6, 1.0, 4.0)
REACH_BOX = (-1.7, 0.8, 1.7, 7.0)
STRIDING_BOX = (-2.2, -1.1, 2.2, 8.0)
BODY_BOX = (-1.3, -0.8, 1.3, 6.8)


def boxes_around(heads: np.ndarray, extent: tuple[float, float, float, float]) -> np.ndarray:
    return heads.take((0, 1, 0, 1), axis=1) + heads[:, 2:3] * extent


def within(heads: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Whether each head's centre (rows) lies in each box (columns)."""
    x, y = heads[:, :1], heads[:, 1:2]
    return (x > boxes[:, 0]) & (y > boxes[:, 1]) & (x < boxes[:, 2]) & (y < boxes[:, 3])


def separation(heads: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance between each pair, in heights of the larger head."""
    # np.hypot takes several times as long.
    distance = np.sqrt((heads[:, :1] - others[:, 0]) ** 2 + (heads[:, 1:2] - others[:, 1]) ** 2)
    return distance / np.maximum(heads[:, 2:3], others[:, 2])


def out_of_place(heads: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which heads cannot be real beside the others, given that a smaller head is further off.

    On a larger head's body, it is a hand or a bag. Far smaller and below that person's waist, it is a pigeon.
    """
    larger = others[:, 2] / heads[:, 2:3]
    below_waist = heads[:, 1:2] > others[:, 1] + 4 * others[:, 2]
    on_body = within(heads, boxes_around(others, REACH_BOX))
    return np.asarray(((on_body & (larger > 1.5)) | (below_waist & (larger > 2.2))).any(axis=1))


def best_apart(heads: np.ndarray, clash: np.ndarray, most: int) -> np.ndarray:
    """Takes heads in order, passing over each that clashes with one already taken."""
    taken: list[int] = []
    free = np.ones(len(heads), bool)
    while len(taken) < most and free.any():
        taken.append(int(free.argmax()))
        free &= ~clash[taken[-1]]
    return heads[taken]
