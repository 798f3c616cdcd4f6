"""Constant-velocity Kalman filters for many heads at once, in seconds and head heights."""

import numpy as np

WALKING_SPEED = 5.0  # the doubt about a new head's speed, in head heights a second
AGILITY = 5.0  # the variance that velocity gains in a second
JITTER = 0.15  # of a detection, in head heights
SIZE_SECONDS = 0.35

# Both axes share one covariance: of place, of place with speed, and of speed.
FIELDS = [("head", float, 3), ("velocity", float, 2), ("covariance", float, 3), ("seen", float)]
FIRST_COVARIANCE = (JITTER**2, 0, WALKING_SPEED**2)


def speeds(tracks: np.ndarray) -> np.ndarray:
    return np.hypot(*tracks["velocity"].T) / tracks["head"][:, 2]


def expected(tracks: np.ndarray, seconds: float | np.ndarray) -> np.ndarray:
    """Rows (x, y, size)."""
    heads = tracks["head"].copy()
    heads[:, :2] += (seconds - tracks["seen"])[:, None] * tracks["velocity"]
    return heads


def covariance_at(tracks: np.ndarray, seconds: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    gap, (place, both, speed) = seconds - tracks["seen"], tracks["covariance"].T
    gained = AGILITY * gap
    return (
        place + gap * (2 * both + gap * (speed + gained / 3)),
        both + gap * (speed + gained / 2),
        speed + gained,
    )


def correct(tracks: np.ndarray, heads: np.ndarray, seconds: float, trust: np.ndarray) -> None:
    """`trust`, from 0 to 1, keeps doubtful detections from dragging a track off its course."""
    place, both, speed = covariance_at(tracks, seconds)
    variance = place + JITTER**2 / trust
    pull, push, head = place / variance, both / variance, expected(tracks, seconds)
    surprise = heads - head
    head[:, :2] += pull[:, None] * surprise[:, :2]
    head[:, 2] += surprise[:, 2] * (1 - np.exp((tracks["seen"] - seconds) * trust / SIZE_SECONDS)).clip(
        0, 0.6
    )
    tracks["velocity"] += push[:, None] * surprise[:, :2]
    tracks["covariance"] = np.transpose([place * (1 - pull), both * (1 - pull), speed - push * both])
    tracks["head"], tracks["seen"] = head, seconds
