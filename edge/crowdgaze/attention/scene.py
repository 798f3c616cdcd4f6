"""Where heads were and which way they faced, whatever the targets: a rose and a map."""

from typing import Any

import numpy as np

from crowdgaze.angles import CLASS_NAMES, UNSURE, nearest_class

COLUMNS, ROWS = 16, 12


class Scene:
    def __init__(self) -> None:
        self.aspect = 4 / 3
        self.rose = np.zeros(len(CLASS_NAMES))
        self.seconds = np.zeros(ROWS * COLUMNS)
        self.sure_seconds = np.zeros(ROWS * COLUMNS)
        self.pull = np.zeros(ROWS * COLUMNS, complex)  # directions added as vectors

    def add(
        self, x: np.ndarray, y: np.ndarray, angle: np.ndarray, unsure: np.ndarray, seconds: np.ndarray
    ) -> None:
        """`x` and `y` are fractions of the frame."""
        column = np.clip(x * COLUMNS, 0, COLUMNS - 1).astype(int)
        cell = np.clip(y * ROWS, 0, ROWS - 1).astype(int) * COLUMNS + column
        sure_seconds, radians = seconds * ~unsure, np.radians(angle)
        self.rose += np.bincount(nearest_class(angle), sure_seconds, len(self.rose))
        self.seconds += np.bincount(cell, seconds, ROWS * COLUMNS)
        self.sure_seconds += np.bincount(cell, sure_seconds, ROWS * COLUMNS)
        self.pull += np.bincount(cell, sure_seconds * np.cos(radians), ROWS * COLUMNS)
        self.pull += 1j * np.bincount(cell, sure_seconds * np.sin(radians), ROWS * COLUMNS)

    def directions(self) -> dict[str, float]:
        """Seconds spent facing each way."""
        seconds = (*self.rose, self.seconds.sum() - self.sure_seconds.sum())
        return {
            name: round(float(value), 1) for name, value in zip((*CLASS_NAMES, UNSURE), seconds, strict=True)
        }

    def cells(self) -> list[dict[str, Any]]:
        """Each cell that held a head. `agreement` is 1 if all faced `angle`, and 0 if no way prevailed."""
        cells = []
        for cell in np.flatnonzero(self.seconds).tolist():
            sure = self.sure_seconds[cell]
            cells.append(
                {
                    "column": cell % COLUMNS,
                    "row": cell // COLUMNS,
                    "seconds": round(float(self.seconds[cell]), 1),
                    "angle": round(float(np.angle(self.pull[cell], deg=True))) % 360 if sure else None,
                    "agreement": round(float(abs(self.pull[cell]) / sure), 2) if sure else 0,
                }
            )
        return cells
