"""Holds frames back briefly, so that a track's start, gaps and direction are judged from both sides."""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from crowdgaze.angles import turn
from crowdgaze.direction.decoding import BACKGROUND_CLASS, OUTPUTS
from crowdgaze.heads import Heads, Sighting
from crowdgaze.vision.perspective import Perspective
from crowdgaze.vision.turning import Decoder, facing

DELAY_SECONDS = 0.5 - 1e-6
DELAY_KEYS = 2  # however slow the source, since it can take three sightings to confirm a track
PAST_SECONDS = 2.0 + 1e-6
LONGEST_GAP = 1.1  # seconds between two detections that are joined up
LEAST_CHANCE = 0.6  # of being a head, averaged over the detections around a moment
CHANCE_SECONDS = 0.6  # the width of that average
MOST_BACKGROUND = 0.5  # the mean chance of it that the direction model may give a head

# One look at one person's head. Its chance is 0 where the head was not detected, but only expected.
READING = np.dtype(
    [
        ("index", np.int64),
        ("number", np.int64),
        ("head", float, 3),
        ("chance", float),
        ("probabilities", np.float32, len(OUTPUTS)),
    ]
)


@dataclass
class _KeyFrame:
    index: int
    seconds: float
    following: list[tuple[int, float]] = field(default_factory=list)  # the frames up to the next key frame


class Hindsight:
    """Who is where is settled on key frames, those that the detector saw. The others are placed between."""

    def __init__(self, decode: Decoder, perspective: Perspective) -> None:
        self._decode, self._perspective = decode, perspective
        self._keys: deque[_KeyFrame] = deque()
        self._settled = 0  # how many of them are in the past
        self._last = Heads.empty()
        self._readings = np.zeros(0, READING)

    @property
    def earliest(self) -> int:
        """The first frame of which a reading can still be of use."""
        return self._keys[self._settled - 1].index if self._settled else 0

    def pass_over(self, index: int, seconds: float) -> None:
        self._keys[-1].following.append((index, seconds))

    def add(self, index: int, seconds: float, readings: np.ndarray) -> list[Sighting]:
        """A key frame. The readings may be of earlier frames too."""
        self._keys.append(_KeyFrame(index, seconds))
        if len(readings):
            self._readings = np.append(
                self._readings[self._readings["index"] >= self._keys[0].index], readings
            )
        ready = []
        while (
            len(self._keys) - self._settled > DELAY_KEYS
            and seconds - self._keys[self._settled].seconds >= DELAY_SECONDS
        ):
            ready += self._release()
        return ready

    def flush(self) -> list[Sighting]:
        ready = [sighting for _ in range(len(self._keys) - self._settled) for sighting in self._release()]
        if self._keys:
            ready += self._between(self._keys[-1], self._last, np.inf)
        self._keys, self._settled, self._readings = deque(), 0, self._readings[:0]
        return ready

    def _release(self) -> list[Sighting]:
        key = self._keys[self._settled]
        while self._settled > 1 and key.seconds - self._keys[0].seconds > PAST_SECONDS:
            self._keys.popleft()
            self._settled -= 1
        heads = self._settle(self._settled)
        ready = self._between(self._keys[self._settled - 1], heads, key.seconds) if self._settled else []
        self._settled, self._last = self._settled + 1, heads
        return [*ready, Sighting(key.index, key.seconds, self._own_angles(key.index, heads))]

    def _settle(self, now: int) -> Heads:
        indices = np.array([key.index for key in self._keys])
        readings = self._readings[(self._readings["chance"] > 0) & (self._readings["index"] >= indices[0])]
        if not len(readings):
            return Heads.empty()
        apart = np.array([key.seconds for key in self._keys]) - self._keys[now].seconds
        numbers, columns = np.unique(readings["number"], return_inverse=True)
        grid = np.zeros((len(indices), len(numbers)), READING)
        grid[indices.searchsorted(readings["index"]), columns] = readings
        seen = grid["chance"] > 0
        before, after = now - seen[now::-1].argmax(axis=0), now + seen[now:].argmax(axis=0)
        near = np.exp(-0.5 * (apart / CHANCE_SECONDS) ** 2)
        shown = (
            seen[: now + 1].any(axis=0)
            & seen[now:].any(axis=0)
            & (apart[after] - apart[before] < LONGEST_GAP)
        )
        shown &= near @ grid["chance"] >= LEAST_CHANCE * (near @ seen)
        shown &= grid["probabilities"][..., BACKGROUND_CLASS].sum(axis=0) <= MOST_BACKGROUND * seen.sum(
            axis=0
        )
        grid, before, after, columns = grid[:, shown], before[shown], after[shown], np.arange(shown.sum())
        share = apart[before] / (apart[before] - apart[after] - 1e-9)
        first, last = grid["head"][before, columns], grid["head"][after, columns]
        x, y, size = (first + share[:, None] * (last - first)).T

        own = grid["probabilities"][np.where(share < 0.5, before, after), columns]
        smoothed = facing(apart, grid, self._perspective, self._decode)
        return Heads(numbers[shown], x, y, size, self._decode(own)[0], *smoothed)

    def _between(self, key: _KeyFrame, then: Heads, until: float) -> list[Sighting]:
        """The frames that follow `key`, up to the next key frame's heads."""
        last = self._last
        if not key.following or not len(last) + len(then):
            return [Sighting(index, seconds, last) for index, seconds in key.following]
        numbers = np.union1d(last.track, then.track)
        ends, present = np.empty((2, 6, len(numbers))), np.zeros((2, len(numbers)), bool)
        # A head that only one of the two key frames has stays in its place, for the nearer half of the time.
        for side, heads in enumerate((last, then)):
            columns = numbers.searchsorted(heads.track)
            values = np.array(
                [heads.x, heads.y, heads.size, heads.frame_angle, heads.angle, heads.confidence]
            )
            ends[side:, :, columns], present[side, columns] = values, True
        ends[0] = np.where(present[0], ends[0], ends[1])
        change = ends[1] - ends[0]
        change[3], change[4] = 0, turn(0, change[4])
        sightings = []
        for index, seconds in key.following:
            share = (seconds - key.seconds) / (until - key.seconds)
            shown = present[int(share > 0.5)]
            values = (ends[0] + share * change)[:, shown]
            values[4] %= 360
            sightings.append(
                Sighting(index, seconds, self._own_angles(index, Heads(numbers[shown], *values)))
            )
        return sightings

    def _own_angles(self, index: int, heads: Heads) -> Heads:
        """Where a head was read in this frame without being detected, `frame_angle` is that reading's."""
        readings = self._readings[(self._readings["index"] == index) & (self._readings["chance"] == 0)]
        if len(readings):
            rows, own = np.nonzero(heads.track[:, None] == readings["number"])
            angles = heads.frame_angle.copy()
            angles[rows] = self._decode(readings["probabilities"][own])[0]
            return replace(heads, frame_angle=angles)
        return heads
