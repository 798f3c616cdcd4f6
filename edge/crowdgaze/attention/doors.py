"""Who crossed a door's line, and which way."""

import numpy as np

from crowdgaze.attention.looks import REACH, TrackTimeline
from crowdgaze.config.site import Door
from crowdgaze.polygons import distance_to, side_of, stretches
from crowdgaze.poses import Poses

# In head heights from the line. Someone who keeps crossing it without getting CLEAR is loitering on it,
# but one turn back counts from OVER. Less than that may be a head's wobble.
CLEAR, OVER = 2.0, 0.75


def steps_over(door: Door, poses: Poses, timeline: TrackTimeline) -> tuple[np.ndarray, np.ndarray]:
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
    ends, side = first | np.append(first[1:], True), np.cumsum(step)
    moved = np.maximum.reduceat(farthest, np.flatnonzero(first))[np.cumsum(first) - 1] >= OVER
    kept = np.flatnonzero((ends | (farthest >= OVER)) & moved)
    clear = (ends | (farthest >= CLEAR))[kept]
    kept = kept[clear | (np.roll(clear, 1) & np.roll(clear, -1))]
    net = np.diff(side[kept]) * ~first[kept[1:]]
    return kept[1:][net != 0], net[net != 0] > 0
