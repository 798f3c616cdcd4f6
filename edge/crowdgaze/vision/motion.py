"""A constant-velocity Kalman filter for one head, in seconds and head heights."""

import math

WALKING_SPEED = 5.0  # the doubt about a new head's speed, in head heights a second
AGILITY = 6.0  # the variance that velocity gains in a second
JITTER = 0.15  # of a detection, in head heights
SIZE_SECONDS = 0.35


class Motion:
    def __init__(self, x: float, y: float, size: float, seconds: float) -> None:
        self.x, self.y, self.size, self.seconds = x, y, size, seconds
        self.vx = self.vy = 0.0
        # Both axes share one covariance: of place, of place with speed, and of speed.
        self._covariance = (JITTER**2, 0.0, WALKING_SPEED**2)

    @property
    def speed(self) -> float:
        return math.hypot(self.vx, self.vy) / self.size

    def _covariance_after(self, gap: float) -> tuple[float, float, float]:
        place, both, speed = self._covariance
        return (
            place + 2 * gap * both + gap**2 * speed + AGILITY * gap**3 / 3,
            both + gap * speed + AGILITY * gap**2 / 2,
            speed + AGILITY * gap,
        )

    def expected(self, seconds: float) -> tuple[float, float, float, float]:
        """(x, y, size), and the variance of a detection about that place."""
        gap = seconds - self.seconds
        return (
            self.x + gap * self.vx,
            self.y + gap * self.vy,
            self.size,
            self._covariance_after(gap)[0] + JITTER**2,
        )

    def correct(self, x: float, y: float, size: float, seconds: float, trust: float) -> None:
        """`trust`, from 0 to 1, keeps doubtful detections from dragging the track off its course."""
        gap = seconds - self.seconds
        place, both, speed = self._covariance_after(gap)
        expected_x, expected_y = self.expected(seconds)[:2]
        variance = place + JITTER**2 / trust
        pull, push = place / variance, both / variance
        self.x, self.y = expected_x + pull * (x - expected_x), expected_y + pull * (y - expected_y)
        self.vx, self.vy = self.vx + push * (x - expected_x), self.vy + push * (y - expected_y)
        self._covariance = (place * (1 - pull), both * (1 - pull), speed - push * both)
        self.size += (size - self.size) * (1 - math.exp(-gap * trust / SIZE_SECONDS))
        self.seconds = seconds
