"""Tells, pose by pose, whether a head points at a target."""

import numpy as np

from crowdgaze.attention.ground import Camera
from crowdgaze.attention.survey import Survey, survey_of
from crowdgaze.config.site import Setup, Target
from crowdgaze.polygons import Point, stretches
from crowdgaze.poses import Poses

# Someone who walks along a long window points almost at its far end, and sees nothing in it.
MOST_OBLIQUE = 55
# A head's place on the floor is good to about this share of its distance from the camera.
PLACE_SPREAD = 0.1


def off_target(target: Target, survey: Survey, place: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """How far each angle points off the target, as a share of what is tolerated: up to 1, it faces it.

    `place` has the rows x, y and size.
    """
    if target.facing is not None and not target.wide:
        return apart(target.facing, angle) / target.tolerance
    camera = survey.camera
    bearing = angle + camera.bearing_to_camera(place[0], place[1])
    if target.facing is not None:
        return apart(target.facing, bearing) / target.tolerance
    x, y = camera.place_of_head(*place)
    usual_places = camera.place_of_head(*survey.sample)
    result = np.full(len(bearing), np.inf)
    for stretch in stretches(target.line or ()):
        wall = _Wall(stretch, camera)
        front = np.sign(np.sign(wall.locate(*usual_places)[1]).sum())
        result = np.minimum(result, wall.missed_by(x, y, bearing, target.tolerance, front))
    return result


def facing_target(target: Target, poses: Poses, setup: Setup, sample: Poses) -> np.ndarray:
    """For a picture with no log: the tilt comes from `sample`, some recent poses."""
    return off_target(target, survey_of(sample, setup), place_of(poses), poses.angle) <= 1


def place_of(poses: Poses) -> np.ndarray:
    return np.stack([poses.x, poses.y, poses.size])


def apart(start: np.ndarray | float, end: np.ndarray) -> np.ndarray:
    """The size of the shortest turn, several times faster than by `turn`."""
    change = end - start
    return np.abs(change - 360 * np.rint(change / 360))


class _Wall:
    """One straight stretch of a target's line, on the floor."""

    def __init__(self, stretch: tuple[Point, Point], camera: Camera) -> None:
        pixels = np.multiply(stretch, (camera.width, camera.height))
        self.start, end = np.transpose(camera.floor_point(*pixels.T))
        self.length = max(float(np.hypot(*(end - self.start))), 1e-9)
        self.direction = (end - self.start) / self.length

    def locate(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each place is along the wall, and how far out from it, to its left."""
        (dx, dy), x, y = self.direction, x - self.start[0], y - self.start[1]
        return x * dx + y * dy, y * dx - x * dy

    def missed_by(
        self, x: np.ndarray, y: np.ndarray, bearing: np.ndarray, tolerance: float, front: float
    ) -> np.ndarray:
        dx, dy = self.direction
        along, out = self.locate(x, y)
        # Someone with their nose to the glass must not be put behind it by an error in their distance.
        doubt = PLACE_SPREAD * np.abs(y * dx - x * dy)
        side = np.where((np.abs(out) < doubt) & (front != 0), front, np.where(out < 0, -1.0, 1.0))
        out = np.maximum(np.abs(out), doubt)
        # Angles from here on are from the way straight into the wall, positive towards its end.
        to_end = np.degrees(np.arctan2(dx, -dy))
        gaze = 90 - apart(to_end, bearing)
        towards = (apart(to_end + 90, bearing) - 90) * side > 0
        first = np.degrees(np.arctan2(-along, out))
        last = np.degrees(np.arctan2(self.length - along, out))
        limit = max(MOST_OBLIQUE, tolerance)
        in_sight = (first <= limit) & (last >= -limit)
        beyond_ends = np.maximum(first - gaze, gaze - last)
        return np.where(towards & in_sight, np.maximum(beyond_ends / tolerance, np.abs(gaze) / limit), np.inf)
