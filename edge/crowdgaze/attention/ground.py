"""Where heads stand and which way they point on the floor, from the picture alone.

Floor coordinates have the camera at the origin, x to the picture's right and y away from the camera. Their
unit is the camera's height, which no angle depends on, so nobody has to measure it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# In head heights: how far a head's centre is above the floor, and how much that varies between people.
HEAD_ABOVE_FLOOR = 6.5
STATURE_SPREAD = 0.45
# How far a logged size is off, as a share of it.
SIZE_SPREAD = 0.12
# Rays flatter than this meet the floor so far away that only their direction matters.
FLATTEST_RAY = 0.01
# The camera's heights above people's heads that are tried, in head heights: closer together near eye level.
SLOPES = 3 * np.sinh(np.arange(-1.2, 4, 0.035))
TILT_TOLERANCE = 5
FEWEST_PEOPLE = 5
# Large heads over small ones. Below this, the sizes may differ by their errors alone.
NARROWEST_RANGE = 1.4


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    field_of_view: float
    tilt: float

    @property
    def focal_length(self) -> float:
        return self.width / 2 / math.tan(math.radians(self.field_of_view) / 2)

    def floor_point(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The place on the floor that a pixel shows."""
        right, ahead, down = self.ray(x, y)
        down = np.maximum(down, FLATTEST_RAY)
        return right / down, ahead / down

    def place_of_head(self, x: ArrayLike, y: ArrayLike, size: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The place on the floor under a head. Its size gives its distance, so eye level works too."""
        right, ahead, down = self.ray(x, y)
        down = np.maximum(down + np.multiply(size, HEAD_ABOVE_FLOOR / self.focal_length), FLATTEST_RAY)
        return right / down, ahead / down

    def bearing_to_camera(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Added to a pose's angle, this gives a bearing: 0 along -y and 90 along +x, anywhere in view."""
        right, ahead, _ = self.ray(x, y)
        return np.degrees(np.arctan2(-right, ahead))

    def ray(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How far a pixel's ray goes to the right, ahead and down, for each unit along the lens's axis."""
        right = np.subtract(x, self.width / 2) / self.focal_length
        below = np.subtract(y, self.height / 2) / self.focal_length
        sine, cosine = math.sin(math.radians(self.tilt)), math.cos(math.radians(self.tilt))
        return right, cosine - below * sine, sine + below * cosine


class Tilt(NamedTuple):
    degrees: float  # down from level: the best guess
    told: bool  # whether the heads settle it, to within TILT_TOLERANCE


def estimate_tilt(below: np.ndarray, size: np.ndarray, people: int) -> Tilt:
    """From heads' rows below the picture's middle, and their sizes, in focal lengths.

    Heads shrink to nothing at the horizon: row = horizon + slope * size. Both row and size are noisy, and
    at eye level the slope is 0, so each slope is judged by its residuals against the noise it implies.
    Where few people or few distances leave that open, the guess is a camera about 3 m up.
    """
    offsets = below - SLOPES[:, None] * size
    horizons = np.median(offsets, axis=1)
    spreads = np.hypot(STATURE_SPREAD, SIZE_SPREAD * SLOPES)
    residuals = (offsets - horizons[:, None]) / (size * spreads[:, None])
    misfits = min(people, 100) * np.minimum(residuals**2, 9).mean(axis=1)
    tilts = np.degrees(np.arctan(-horizons))
    best = tilts[np.argmin(misfits + ((SLOPES - 6) / 10) ** 2)]
    far, near = np.percentile(size, (10, 90))
    likely = tilts[misfits <= misfits.min() + 1]
    told = (
        people >= FEWEST_PEOPLE
        and near > NARROWEST_RANGE * far
        and abs(likely - best).max() <= TILT_TOLERANCE
    )
    return Tilt(float(best), bool(told))
