"""Which way each person walks on the floor, as an angle from their line to the camera."""

from dataclasses import dataclass

import numpy as np

from crowdgaze.angles import turn
from crowdgaze.attention.ground import Camera, estimate_tilt
from crowdgaze.attention.walks import TRUST_IN_ROWS
from crowdgaze_export.adapting.footage import WIDTH, Footage, rows_by_track

_HALF_WINDOW_SECONDS = 0.8
# In head heights a second; a usual walk is about 5.
_SLOWEST, _FASTEST = 1.2, 12.0
# Walkers round a bend are kept: they face the ways that a site's paths do not run.
_STEADY_DEGREES = 90
_FIELDS_OF_VIEW = (20, 25, 30, 36, 43, 50, 58, 66, 78, 90, 102, 120)
_TRACKS_FOR_GEOMETRY = 200


@dataclass(frozen=True)
class Walks:
    """For each pose. `angle` is NaN unless the person walks steadily."""

    angle: np.ndarray
    speed: np.ndarray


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
        walks = find_walks(poses, camera)
        steady = ~np.isnan(walks.angle)
        if steady.sum() < 10:
            return np.inf
        speeds = np.log(walks.speed[steady])
        astray = np.radians(np.minimum(abs(turn(walks.angle[steady], poses["angle"][steady])), 60))
        return float(np.mean(abs(speeds - np.median(speeds))) + astray.mean())

    return min(map(camera_with, [field_of_view] if field_of_view else _FIELDS_OF_VIEW), key=misfit)


def find_walks(poses: np.ndarray, camera: Camera) -> Walks:
    angle, speed = np.full((2, len(poses)), np.nan)
    for rows in rows_by_track(poses):
        track = poses[rows]
        places, seconds = _places(track, camera), track["seconds"] - track["seconds"][0]
        half = _HALF_WINDOW_SECONDS
        before, after, whole = (
            _velocities(places, seconds, *span) for span in ((half, 0), (0, half), (half, half))
        )
        speed[rows] = abs(whole)
        course = np.degrees(np.angle(whole * -places.conj()))
        steady = abs(np.degrees(np.angle(after * before.conj()))) < _STEADY_DEGREES
        steady &= (np.minimum(abs(before), abs(after)) > _SLOWEST) & (abs(whole) < _FASTEST)
        angle[rows[steady]] = course[steady] % 360
    return Walks(angle, speed)


def _places(track: np.ndarray, camera: Camera) -> np.ndarray:
    """One person's places on the floor, as right + 1j * ahead, in heights of their head.

    A head's size and its drop below the horizon both shrink with distance. From above, the drop is far the
    steadier; at eye level there is none.
    """
    right, ahead, down = camera.ray(track["x"], track["y"])
    size = track["size"] / camera.focal_length
    drop = np.median(down / size)
    nearness = (TRUST_IN_ROWS * drop * down + size) / (TRUST_IN_ROWS * drop**2 + 1)
    return (right + 1j * ahead) / np.maximum(nearness, 1e-4)


def _velocities(places: np.ndarray, seconds: np.ndarray, back: float, ahead: float) -> np.ndarray:
    """The least-squares slope in a window around each moment; 0 where the track fills too little of it."""
    first, end = (
        np.searchsorted(seconds, seconds - back - 1e-6),
        np.searchsorted(seconds, seconds + ahead + 1e-6),
    )

    def mean(values: np.ndarray) -> np.ndarray:
        sums = np.append(0, np.cumsum(values))
        return (sums[end] - sums[first]) / (end - first)

    spread = mean(seconds**2) - mean(seconds) ** 2
    slope = (mean(places * seconds) - mean(places) * mean(seconds)) / np.maximum(spread, 1e-9)
    return np.where(seconds[end - 1] - seconds[first] >= 0.55 * (back + ahead), slope, 0)
