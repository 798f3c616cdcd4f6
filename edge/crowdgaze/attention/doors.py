"""Who crossed a door's line, and which way."""

import numpy as np

from crowdgaze.attention.looks import REACH, Timeline
from crowdgaze.config.site import Door
from crowdgaze.polygons import distance_to, side_of, stretches
from crowdgaze.poses import Poses

# In head heights. Someone who crosses back before getting this far from the line was loitering on it.
CLEAR = 2.0
# A head that never gets this far from the line, on either side, has only wobbled.
WOBBLE = 0.5


def steps_over(door: Door, poses: Poses, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """For each pose, 1 if it has just crossed inwards and -1 if outwards; and its distance, in heads."""
    assert door.inside
    x, y = poses.x, poses.y
    step, distance = np.zeros(len(poses)), np.full(len(poses), np.inf)
    for stretch in stretches(door.line):
        (x0, y0), (x1, y1) = start, end = np.multiply(stretch, (poses.run.width, poses.run.height))
        distance = np.minimum(distance, distance_to(start, end, x, y))
        out = (y - y0) * (x1 - x0) - (x - x0) * (y1 - y0)
        now = 1 + np.flatnonzero(((out[1:] > 0) != (out[:-1] > 0)) & (timeline.before[1:] < REACH))
        back = out[now] / (out[now] - out[now - 1])
        at_x, at_y = x[now] + back * (x[now - 1] - x[now]), y[now] + back * (y[now - 1] - y[now])
        along = ((at_x - x0) * (x1 - x0) + (at_y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2)
        step[now] += np.where(out[now] > 0, 1, -1) * ((along >= 0) & (along < 1))
    return step * side_of(door.line, door.inside), distance / np.maximum(poses.size, 1)


def crossings(first: np.ndarray, step: np.ndarray, farthest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Takes people's stays on one side of a door, in order, with each one's first marked.

    Gives the stays that began with a crossing that counts, and whether it was inwards.
    """
    last = np.append(first[1:], True)
    moved = np.maximum.reduceat(farthest, np.flatnonzero(first))[np.cumsum(first) - 1] >= WOBBLE
    kept = np.flatnonzero((first | last | (farthest >= CLEAR)) & moved)
    net = np.diff(np.cumsum(step)[kept]) * ~first[kept[1:]]
    return kept[1:][net != 0], net[net != 0] > 0
