"""Which way each person walks on the floor, as an angle from their line to the camera."""

import numpy as np

from crowdgaze.angles import turn
from crowdgaze.attention.ground import Camera, estimate_tilt
from crowdgaze.attention.looks import REACH, TrackTimeline
from crowdgaze.attention.walks import find_walks
from crowdgaze_export.adapting.footage import WIDTH, Footage, rows_by_track

# In head heights a second; a usual walk is about 5.
_SLOWEST, _FASTEST = 1.2, 12.0
# Walkers round a bend are kept: they face the ways that a site's paths do not run.
_STEADY_DEGREES, _MARGIN_MS = 90, 400  # the most that a course turns, from so long before to so long after
_FIELDS_OF_VIEW = (20, 25, 30, 36, 43, 50, 58, 66, 78, 90, 102, 120)
_TRACKS_FOR_GEOMETRY = 200


def find_camera(footage: Footage, field_of_view: float | None, tilt: float | None) -> Camera:
    """What is given as None is estimated from the footage."""
    tracks = rows_by_track(footage.poses)
    tracks = tracks[:: len(tracks) // _TRACKS_FOR_GEOMETRY + 1]
    poses = footage.poses[np.concatenate(tracks)]
    sample = poses[:: len(poses) // 5000 + 1]

    def camera_with(lens: float) -> Camera:
        focal = Camera(WIDTH, footage.height, lens, 0).focal_length
        below, size = (sample["y"] - footage.height / 2) / focal, sample["size"] / focal
        return Camera(
            WIDTH,
            footage.height,
            lens,
            estimate_tilt(below, size, len(tracks)).degrees if tilt is None else tilt,
        )

    def misfit(camera: Camera) -> float:
        """The wrong lens stretches the floor: then speed changes with course, and heads stray from it."""
        course, speed = steady_walks(poses, camera)
        steady = ~np.isnan(course)
        if steady.sum() < 10:
            return np.inf
        speeds = np.log(speed[steady])
        astray = np.radians(np.minimum(abs(turn(course[steady], poses["angle"][steady])), 60))
        return float(np.mean(abs(speeds - np.median(speeds))) + astray.mean())

    return min(map(camera_with, [field_of_view] if field_of_view else _FIELDS_OF_VIEW), key=misfit)


def steady_walks(poses: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Each pose's course, which is NaN unless the person walks steadily, and its speed."""
    order = np.argsort(poses["track"], kind="stable")
    tracks = poses[order]
    timeline = TrackTimeline(tracks["track"], np.rint(1000 * tracks["seconds"]))
    walks = find_walks(np.array([tracks[name] for name in ("x", "y", "size")], float), timeline, camera)
    before, after = (
        np.searchsorted(timeline.clock, timeline.clock + ms).clip(max=len(tracks) - 1)
        for ms in (-_MARGIN_MS, _MARGIN_MS)
    )
    steady = (walks.speed > _SLOWEST) & (walks.speed < _FASTEST) & ~walks.slowed
    steady &= abs(turn(walks.course[before], walks.course[after])) < _STEADY_DEGREES
    # Near its ends a track is judged from one side only, and is often cut by the picture's edge.
    steady &= np.maximum(timeline.before[before], timeline.before[after]) < REACH
    back = order.argsort()
    return np.where(steady, walks.course % 360, np.nan)[back], walks.speed[back]
