"""How fast each person walks, and which way. Speeds are in head heights a second: a usual walk is 5."""

from typing import NamedTuple

import numpy as np

from crowdgaze.attention.ground import Camera
from crowdgaze.attention.looks import LOOK_BRIDGE, Timeline
from crowdgaze.poses import Poses

# In milliseconds, each way: over which a speed is measured, and over which a person's own pace is.
SPEED_REACH = 700
PACE_REACH = 3000
# How much more a head's row says of its distance than its size does, per head height below the horizon.
TRUST_IN_ROWS = 0.4
# The share by which a standing head's size seems to change in a second.
SIZE_DRIFT = 0.02
STILL, DAWDLING, FASTEST = 0.7, 3, 7
# Of a person's own pace.
SLOWED = 0.6


class Walks(NamedTuple):
    """For each pose."""

    course: np.ndarray  # measured as a pose's angle is
    still: np.ndarray
    slowed: np.ndarray  # or still


def find_walks(poses: Poses, timeline: Timeline, camera: Camera) -> Walks:
    clock, index = timeline.clock, np.arange(len(poses))
    # However slow the camera, the poses on each side take part.
    first = np.minimum(np.searchsorted(clock, clock - SPEED_REACH), index - (timeline.before <= LOOK_BRIDGE))
    last = np.searchsorted(clock, clock + SPEED_REACH, "right") - 1
    last = np.maximum(last, index + (timeline.after <= LOOK_BRIDGE))

    def change(values: np.ndarray) -> np.ndarray:
        before, after = _means(values, first, last)
        return after - before

    right, ahead, down = camera.ray(poses.x, poses.y)
    size = np.maximum(poses.size, 1) / camera.focal_length
    # A head's size and its drop below the horizon both grow as it nears. From above the drop is far the
    # steadier, and at eye level there is none.
    drop = down / size
    trust = TRUST_IN_ROWS * drop**2 + 1
    growth = (TRUST_IN_ROWS * drop * change(down) + change(size)) / (trust * size)
    east, north = change(right) - right * growth, change(ahead) - ahead * growth
    distance = np.maximum(np.sqrt(right**2 + ahead**2), 1e-6)
    scale = distance * size * np.maximum(change(clock / 1000), 1e-3)
    across, nearer = (east * ahead - north * right) / scale, -(east * right + north * ahead) / scale

    surely_nearer = np.maximum(np.abs(nearer) - SIZE_DRIFT * distance / (size * np.sqrt(trust)), 0)
    speed = np.where(last > first, np.minimum(np.sqrt(across**2 + surely_nearer**2), FASTEST), DAWDLING)
    around = np.searchsorted(clock, clock - PACE_REACH), np.searchsorted(clock, clock + PACE_REACH) - 1
    pace = np.maximum(*_means(speed, *around))
    slowed = speed < np.clip(SLOWED * pace, STILL, DAWDLING)
    return Walks(np.degrees(np.arctan2(across, nearer)), speed < STILL, slowed)


def _means(values: np.ndarray, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `first` up to each pose, and from it up to `last`."""
    through, index = np.cumsum(values), np.arange(len(values))
    before = through - values
    return (through - before[first]) / (index - first + 1), (through[last] - before) / (last - index + 1)
