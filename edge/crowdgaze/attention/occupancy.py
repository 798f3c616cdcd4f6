"""Where heads were and which way they faced, whatever the targets: a rose and a map."""

from typing import Any

import numpy as np

from crowdgaze.angles import CLASS_ANGLES, DIRECTIONS, direction_index
from crowdgaze.poses import Poses

COLUMNS, ROWS = 16, 12
# A direction is usual in a cell if it has this share of the time, and no less than the two beside it.
USUAL_SHARE = 0.2


class Occupancy:
    """Seconds of heads in each cell of a grid over the picture, by direction."""

    def __init__(self) -> None:
        self.aspect = 4 / 3
        self.seconds = np.zeros((ROWS * COLUMNS, len(DIRECTIONS)))

    def add(self, poses: Poses, seconds: np.ndarray) -> None:
        width, height = poses.run.width, poses.run.height
        self.aspect = width / height
        column = np.clip(poses.x / width * COLUMNS, 0, COLUMNS - 1).astype(int)
        cell = np.clip(poses.y / height * ROWS, 0, ROWS - 1).astype(int) * COLUMNS + column
        index = cell * len(DIRECTIONS) + direction_index(poses.angle, poses.confidence)
        self.seconds += np.bincount(index, seconds, self.seconds.size).reshape(self.seconds.shape)

    def directions(self) -> dict[str, float]:
        """Seconds spent facing each way."""
        return dict(zip(DIRECTIONS, self.seconds.sum(axis=0).round(1).tolist(), strict=True))

    def cells(self) -> list[dict[str, Any]]:
        """Each cell that held a head, with its usual directions, commonest first: a pavement has two."""
        cells = []
        for cell in np.flatnonzero(self.seconds.sum(axis=1)).tolist():
            sure = self.seconds[cell, :-1]
            usual = (
                (sure > USUAL_SHARE * sure.sum()) & (sure >= np.roll(sure, 1)) & (sure >= np.roll(sure, -1))
            )
            cells.append(
                {
                    "column": cell % COLUMNS,
                    "row": cell // COLUMNS,
                    "seconds": round(float(self.seconds[cell].sum()), 1),
                    "angles": [
                        CLASS_ANGLES[index] for index in np.argsort(-sure, kind="stable") if usual[index]
                    ],
                }
            )
        return cells
