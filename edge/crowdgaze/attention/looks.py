"""Turns poses into looks. Each pose is judged from a few seconds around it, so a log can be streamed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crowdgaze.angles import UNSURE_BELOW

# From this confidence up, a pose is taken at its word.
CERTAIN = 0.98
# Two seconds of weak evidence make a look.
WEAK = 0.25

# The rest are in milliseconds.
SHORTEST_LOOK = 500
# The most that one pose stands for by itself: less than a look, however slow the camera.
LONGEST_STEP = 450
# A pose goes with the majority within this reach, which removes flicker both ways.
VOTE_REACH = 450
# A look needs its half second of evidence within this reach of one pose, and spreads from there.
EVIDENCE_REACH = 1200
# Unsure poses or a gap of up to this length do not split a look.
LOOK_BRIDGE = 2000
# A gap of up to this length still counts as time in the zone.
ZONE_BRIDGE = 5000
# No pose depends on another that is further away than this.
REACH = 9000


class Looks(NamedTuple):
    """A flag for each pose."""

    looking: np.ndarray
    begins: np.ndarray
    faced: np.ndarray  # it would be part of a look, whichever way the person walked


class TrackTimeline:
    """Poses sorted by track and then time, on one clock. A gap of REACH between tracks keeps them apart."""

    def __init__(self, track: np.ndarray, elapsed_ms: np.ndarray) -> None:
        gaps = np.diff(elapsed_ms)
        gaps = np.where(np.diff(track) == 0, np.clip(gaps, 0, REACH), REACH)
        self.before = np.concatenate([[REACH], gaps])
        self.after = np.concatenate([gaps, [REACH]])
        self.clock = np.cumsum(self.before)
        self.step = np.minimum(np.minimum(self.before, self.after), LONGEST_STEP)

    def milliseconds(self, member: np.ndarray, bridge: int) -> np.ndarray:
        """The time that each member stands for: half way to the member on each side, or else half a step."""
        linked = member[:-1] & member[1:] & (self.after[:-1] <= bridge)
        back = np.where(np.concatenate([[False], linked]), self.before, self.step)
        forth = np.where(np.concatenate([linked, [False]]), self.after, self.step)
        return (back + forth) * member / 2

    def looks(
        self,
        in_zone: np.ndarray,
        readable: np.ndarray,
        off: np.ndarray,
        confidence: np.ndarray,
        most_evidence: Callable[[np.ndarray], np.ndarray],
    ) -> Looks:
        """See `off_target`. `most_evidence` tells the most that each of some poses may count for."""
        looks = Looks(*np.zeros((3, len(in_zone)), bool))
        sure = np.flatnonzero(readable)
        clock, facing = self.clock[sure], off[sure] <= 1
        if not facing.any():
            return looks
        votes = _sum_near(np.where(facing, 1, -1), clock, VOTE_REACH)
        steady = np.where(votes == 0, facing, votes > 0)

        # Keep only stretches of steady facing, a gap of REACH apart, so that each is judged alone.
        follows = np.concatenate([[False], steady[:-1] & (np.diff(clock) <= LOOK_BRIDGE)])[steady]
        sure, facing = sure[steady], facing[steady]
        clock = clock[steady] + REACH * np.cumsum(~follows)
        # A doubtful pose near the edge of the tolerance is weak evidence: errors mostly land there.
        clear = off[sure] <= ((confidence[sure] - UNSURE_BELOW) / (CERTAIN - UNSURE_BELOW)) ** 2
        weight = np.where(clear, 1, np.where(facing, WEAK, -1))
        looks.faced[sure] = _sum_near(weight * self.step[sure], clock, EVIDENCE_REACH) >= SHORTEST_LOOK
        # In 1024ths, whose sums are exact: else a tie would fall by where the window began.
        weight = np.rint(np.minimum(weight, most_evidence(sure)) * 1024) / 1024
        evidence = _sum_near(weight * self.step[sure], clock, EVIDENCE_REACH)
        looking = _sum_near(evidence >= SHORTEST_LOOK, clock, LOOK_BRIDGE) > 0

        joined = follows[1:] & looking[:-1] & looking[1:]
        firsts = sure[looking & ~np.concatenate([[False], joined])[: len(sure)]]
        lasts = sure[looking & ~np.concatenate([joined, [False]])[: len(sure)]]
        marks = np.zeros(len(in_zone) + 1, np.int8)
        marks[firsts] += 1
        marks[lasts + 1] -= 1
        looks.begins[firsts] = True
        looks.looking[:] = (np.cumsum(marks[:-1]) > 0) & in_zone
        return looks


def _sum_near(values: np.ndarray, clock: np.ndarray, reach: int) -> np.ndarray:
    running = np.concatenate([[0], np.cumsum(values)])
    return (
        running[np.searchsorted(clock, clock + reach, "right")]
        - running[np.searchsorted(clock, clock - reach)]
    )
