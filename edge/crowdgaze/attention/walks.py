"""How fast each person walks, and which way. Speeds are in head heights a second: a usual walk is 5."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from crowdgaze.attention.ground import Camera
from crowdgaze.attention.looks import LOOK_BRIDGE, TrackTimeline

# In milliseconds, each way: over which to measure a speed, a head's growth, and a person's own pace.
SPEED_REACH, SIZE_REACH, PACE_REACH = 700, 1300, 2600
# How much more a head's row says of its distance than its size does, per head height below the horizon.
TRUST_IN_ROWS = 0.4
# The share by which a standing head's size seems to change in a second.
SIZE_DRIFT = 0.01
# One and a half times the error of a logged size.
PLAIN_RESIZING = 0.06
STILL, DAWDLING, FASTEST = 0.7, 3, 7
# Of a person's own pace.
SLOWED = 0.6


class Walks(NamedTuple):
    """For each pose."""

    course: np.ndarray  # measured as a pose's angle is
    speed: np.ndarray
    still: np.ndarray
    slowed: np.ndarray  # or still


def find_walks(place: np.ndarray, timeline: TrackTimeline, camera: Camera) -> Walks:
    """`place` has the rows x, y and size."""
    near, wide, far = (_Around(timeline, reach) for reach in (SPEED_REACH, SIZE_REACH, PACE_REACH))
    right, ahead, down = camera.ray(place[0], place[1])
    size = np.maximum(place[2], 1) / camera.focal_length
    # A head's size and its drop below the horizon both grow as it nears. From above the drop is far the
    # steadier, and at eye level there is none.
    drop = down / size
    trust = TRUST_IN_ROWS * drop**2 + 1
    # Sizes are so unsteady that someone is taken to keep their pace, unless they plainly do not.
    logs = np.log(size)
    lately, usually = wide.rate(logs), far.rate(logs)
    swelling = np.where(abs(lately - usually) > PLAIN_RESIZING * wide.doubt, lately, usually)
    growth = (TRUST_IN_ROWS * drop * near.rate(down) / size + swelling) / trust
    east, north = near.rate(right) - right * growth, near.rate(ahead) - ahead * growth
    distance = np.maximum(np.sqrt(right**2 + ahead**2), 1e-6)
    across = (east * ahead - north * right) / (distance * size)
    nearer = -(east * right + north * ahead) / (distance * size)

    surely_nearer = np.maximum(np.abs(nearer) - SIZE_DRIFT * distance / (size * np.sqrt(trust)), 0)
    speed = np.where(near.alone, DAWDLING, np.minimum(np.sqrt(across**2 + surely_nearer**2), FASTEST))
    pace = np.maximum(*far.means(speed))
    slowed = speed < np.clip(SLOWED * pace, STILL, DAWDLING)
    return Walks(
        np.degrees(np.arctan2(across, nearer)), np.sqrt(across**2 + nearer**2), speed < STILL, slowed
    )


class _Around:
    """The poses within reach of each. However slow the camera, its neighbours take part."""

    def __init__(self, timeline: TrackTimeline, reach: int) -> None:
        clock, index = timeline.clock, np.arange(len(timeline.clock))
        self._first = np.minimum(
            np.searchsorted(clock, clock - reach), index - (timeline.before <= LOOK_BRIDGE)
        )
        # A pose reaches forward to the last one that reaches back to it.
        self._last = np.cumsum(np.bincount(self._first, minlength=len(clock))) - 1
        self._shares = 1 / (index - self._first + 1), 1 / (self._last - index + 1)
        self._clock, self.alone = clock, self._first == self._last

    def means(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Up to each pose, and from it on."""
        through = np.cumsum(values)
        before = through - values
        return (through - before[self._first]) * self._shares[0], (
            through[self._last] - before
        ) * self._shares[1]

    def rate(self, values: np.ndarray) -> np.ndarray:
        """Of change, a second."""
        before, after = self.means(values)
        return (after - before) / self._seconds

    @property
    def doubt(self) -> np.ndarray:
        """The error of a `rate`, for each unit of the values' own."""
        return np.sqrt(self._shares[0] + self._shares[1]) / self._seconds

    @cached_property
    def _seconds(self) -> np.ndarray:
        before, after = self.means(self._clock)
        return np.maximum(after - before, 1) / 1000
