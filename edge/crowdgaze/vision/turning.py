"""Which way a head faces, from its readings around one moment, less what a neck cannot do.

Arrays are [key frames, tracks, ...], and `apart` is each key frame's seconds from that moment.
"""

from collections.abc import Callable

import numpy as np

from crowdgaze.angles import CLASS_ANGLES, turn
from crowdgaze.vision.motion import JITTER
from crowdgaze.vision.perspective import Perspective

# The widths of bell curves, in seconds: of a first estimate, which a glance must show in,
# and of the past and the future readings that then refine it, as far as they agree with it.
GLANCE_SECONDS, PAST_SECONDS, FUTURE_SECONDS = 0.2, 0.8, 0.5
AGREEMENT = 2  # the power to which that is raised
HABIT_SECONDS = 1.2  # over which a head does not turn about and back
FLOOR = 0.05  # the weight that even an impossible reading keeps

# Speeds are in head heights a second.
COURSE_SECONDS = 0.7
SIZE_JITTER = 0.04  # of its log
WANDER = 0.3  # a speed that is no walk, but a bob, a nod or a lean
SLOWEST = 2.0  # below this, people shuffle any way
STEADY = 3.5  # standard errors of speed

# In degrees from a walker's course.
NECK = 92
STRAINED = 10  # a head read up to this far beyond its reach is held back; one read further off is misread
USUAL_NECK = 55  # the spread of where a misread head really faces
OVERRULED = 0.7  # and the share of certainty that is left to it

Decoder = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
_DIRECTIONS = len(CLASS_ANGLES)
_CAN_FOLLOW = (abs(turn(np.array(CLASS_ANGLES)[:, None], CLASS_ANGLES)) <= NECK).astype(float)


def _bell(apart: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (apart / width) ** 2)


def _mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("ft,ftc->tc", weights, values) / weights.sum(axis=0)[:, None]


def _walks(
    apart: np.ndarray, heads: np.ndarray, seen: np.ndarray, perspective: Perspective
) -> tuple[np.ndarray, np.ndarray]:
    """Each track's course, and how far from it the head can be: any distance, unless the walk is steady."""
    weights = _bell(apart, COURSE_SECONDS) * seen
    times = apart - (weights * apart).sum(axis=0) / weights.sum(axis=0)
    span, size = (weights * times**2).sum(axis=0) + 1e-9, _mean(weights, heads)[:, 2]
    across, down, growth = np.einsum("ft,ftc->ct", weights * times, heads) / (span * size)
    doubt = JITTER**2 / span + WANDER**2
    nearer, nearer_doubt = perspective.approach(size, down, doubt, growth, SIZE_JITTER**2 / span)
    steady = across**2 / doubt + nearer**2 / nearer_doubt > STEADY**2
    speed = np.hypot(across, nearer) + 1e-9
    steady &= speed > SLOWEST
    error = np.sqrt(nearer_doubt * across**2 + doubt * nearer**2) / speed**2
    return np.degrees(np.arctan2(across, nearer)), np.where(steady, NECK + np.degrees(error), 360)


def facing(
    apart: np.ndarray, readings: np.ndarray, perspective: Perspective, decode: Decoder
) -> tuple[np.ndarray, np.ndarray]:
    """Each track's angle and confidence. Within a neck's range, its course has no say in them."""
    apart, probabilities, trust = apart[:, None], readings["probabilities"], readings["chance"]
    course, reach = _walks(apart, readings["head"], trust > 0, perspective)
    off_course = abs(turn(course[:, None], CLASS_ANGLES))
    # A reading counts as far as the head could face that way, given its walk and where it has been facing.
    possible = ((reach[:, None] - off_course) / 45 + 1).clip(0, 1)
    trust = trust * ((probabilities[..., :_DIRECTIONS] * possible).sum(axis=2) + FLOOR)
    habit = _mean(_bell(apart, HABIT_SECONDS) * trust, probabilities)[:, :_DIRECTIONS] @ _CAN_FOLLOW
    trust = trust * ((probabilities[..., :_DIRECTIONS] * habit).sum(axis=2) + FLOOR)

    first = _mean(_bell(apart, GLANCE_SECONDS) * trust, probabilities)
    trust = trust * ((probabilities * first).sum(axis=2) + 0.01) ** AGREEMENT
    settled = _mean(_bell(apart, np.where(apart < 0, PAST_SECONDS, FUTURE_SECONDS)) * trust, probabilities)
    angles, confidence = decode(settled)
    aside = turn(course, angles)
    angles = np.where(abs(aside) > reach, (course + np.copysign(NECK, aside)) % 360, angles)
    if (wrong := abs(aside) > reach + STRAINED).any():
        left = (settled[wrong, :_DIRECTIONS] + FLOOR) * _bell(off_course[wrong], USUAL_NECK)
        angles[wrong], confidence[wrong] = decode(OVERRULED * left / left.sum(axis=1, keepdims=True))
    return angles, confidence
