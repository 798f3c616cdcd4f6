"""What the people in a scene do. A bearing of 0 faces back along the camera's axis, and 90 to its right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crowdgaze.angles import turn

HEAD_TURN_SECONDS = 0.2
STEP_PAIR = 1.45  # metres in one walking cycle


def bearing(x: float, z: float) -> float:
    """Of a step of (x, z) on the ground."""
    return math.degrees(math.atan2(x, -z))


@dataclass(frozen=True)
class Glance:
    """From `start` to `end` the head is turned by `turn` degrees from the body, or towards the place `at`."""

    start: float
    end: float
    turn: float = 0
    at: tuple[float, float] | None = None


@dataclass(frozen=True)
class Person:
    avatar: Path
    route: Sequence[tuple[float, float, float]]  # (seconds, x, z): in the scene from the first to the last
    glances: Sequence[Glance] = ()
    facing: float | None = None  # the bearing while standing; by default, that of the last walk
    dummy: bool = False  # a mannequin or a poster: it never stirs, and is no part of the truth
    opacity: float = 1  # below 1, a reflection in glass: no part of the truth either

    def place(self, seconds: float) -> tuple[float, float]:
        times, x, z = np.transpose(self.route)
        return float(np.interp(seconds, times, x)), float(np.interp(seconds, times, z))

    def walked(self, seconds: float) -> float:
        times, x, z = np.transpose(self.route)
        return float(np.interp(seconds, times, np.append(0, np.hypot(np.diff(x), np.diff(z)).cumsum())))

    def _course(self, seconds: float) -> float:
        course = self.facing or 0.0
        for (began, x0, z0), (_, x1, z1) in zip(self.route, self.route[1:], strict=False):
            if began <= max(seconds, self.route[0][0]):
                standing = course if self.facing is None else self.facing
                course = standing if (x0, z0) == (x1, z1) else bearing(x1 - x0, z1 - z0)
        return course

    def bearings(self, seconds: float) -> tuple[float, float]:
        """Of the body and of the head."""
        course = self._course(seconds)
        body = course + float(
            turn(course, [self._course(seconds + t) for t in np.linspace(-0.25, 0.25, 7)]).mean()
        )
        head, (x, z) = body, self.place(seconds)
        for glance in self.glances:
            aside = (
                float(turn(body, bearing(glance.at[0] - x, glance.at[1] - z))) if glance.at else glance.turn
            )
            inside = min(seconds - glance.start, glance.end - seconds)
            head += aside * min(max(inside / HEAD_TURN_SECONDS + 0.5, 0), 1)
        twist = head - body
        return body + twist - min(max(twist, -80), 80), head  # the body helps a neck that cannot go so far
