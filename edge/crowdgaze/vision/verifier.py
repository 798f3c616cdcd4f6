"""The small network that accepts, rejects and centres a guess at a head."""

from pathlib import Path

import numpy as np

from crowdgaze.crops import cut
from crowdgaze.inference import Network

WIDTH, HEIGHT = 32, 48
HEAD = 10  # the head's height in the window
HEAD_Y = 13  # and its centre's row: the rest shows the body


def windows(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """What the network sees of each row (x, y, size)."""
    result = np.empty((len(boxes), HEIGHT, WIDTH, 3), np.uint8)
    for row, (x, y, size) in enumerate(boxes.tolist()):
        step = size / HEAD
        result[row] = cut(image, x, y + (HEIGHT / 2 - HEAD_Y) * step, step, WIDTH, HEIGHT)
    return result


class Verifier:
    def __init__(self, path: Path) -> None:
        self._network = Network(path)

    def check(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """For each row (x, y, size): the nearest head's (x, y, size), and the chance that it is one."""
        result = np.empty((len(boxes), 4))
        if len(boxes):
            (output,) = self._network(windows(image, boxes))
            result[:, :2] = boxes[:, :2] + output[:, 1:3] * boxes[:, 2:3]
            result[:, 2] = boxes[:, 2] * np.exp(output[:, 3].clip(-1, 1))
            result[:, 3] = 0.5 + 0.5 * np.tanh(output[:, 0] / 2)
        return result
