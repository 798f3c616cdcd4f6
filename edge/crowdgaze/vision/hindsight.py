"""Holds frames back briefly, so that a track's start, gaps and direction are judged from both sides."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crowdgaze.heads import Heads, Sighting
from crowdgaze.vision.track import Track

DELAY_SECONDS = 0.6
# Frames are weighted by a bell curve, this wide towards the future.
SMOOTHING_SECONDS = 0.35
# Its width towards the past, by the head's size in pixels: single frames of the smallest heads say little.
MEMORY_BY_SIZE = ((9, 12.5), (1.2, 0.45))
PAST_SECONDS = 2.0
LONGEST_GAP = 0.35  # seconds for which a head may go undetected and still be logged

LEAST_CHANCE = 0.45  # of being a head, averaged over the detections around a moment

Decoder = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Moment:
    index: int
    seconds: float
    rows: dict[Track, int]
    heads: np.ndarray  # rows (x, y, size)
    chance: list[float]  # the verifier's; 0 where the head is only expected
    probabilities: np.ndarray


class Hindsight:
    def __init__(self, decode: Decoder) -> None:
        self._decode = decode
        self._past: deque[Moment] = deque()
        self._waiting: deque[Moment] = deque()

    def add(self, moment: Moment) -> list[Sighting]:
        self._waiting.append(moment)
        ready = []
        while moment.seconds - self._waiting[0].seconds >= DELAY_SECONDS - 1e-6:
            ready.append(self._release())
        return ready

    def flush(self) -> list[Sighting]:
        ready = [self._release() for _ in range(len(self._waiting))]
        self._past.clear()
        return ready

    def _release(self) -> Sighting:
        moment = self._waiting.popleft()
        self._past.append(moment)
        while moment.seconds - self._past[0].seconds > PAST_SECONDS + 1e-6:
            self._past.popleft()
        tracks = [
            track
            for track, row in moment.rows.items()
            if track.number and (moment.chance[row] or self._returns(track, moment.seconds))
        ]
        if not tracks:
            return Sighting(moment.index, moment.seconds, Heads.empty())
        rows = [moment.rows[track] for track in tracks]
        own = moment.probabilities[rows]
        smoothed, chance = self._smoothed(tracks, own, moment)
        angles, confidence = self._decode(np.vstack([own, smoothed]))
        numbers, count = np.array([track.number for track in tracks]), len(tracks)
        x, y, size = moment.heads[rows].T
        heads = Heads(numbers, x, y, size, angles[:count], angles[count:], confidence[count:])
        order = np.argsort(numbers)
        return Sighting(moment.index, moment.seconds, heads[order[chance[order] >= LEAST_CHANCE]])

    def _returns(self, track: Track, seconds: float) -> bool:
        return any(
            track in later.rows and later.chance[later.rows[track]] and later.seconds - seconds < LONGEST_GAP
            for later in self._waiting
        )

    def _smoothed(
        self, tracks: list[Track], own: np.ndarray, moment: Moment
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each track's probabilities of direction, and its chance of being a head."""
        moments = (*self._past, *self._waiting)
        starts = np.cumsum([0] + [len(other.rows) for other in moments]).tolist()
        # Where a track is absent from a moment, it takes the row of zeros that is added last.
        rows = np.array(
            [
                [start + other.rows[track] if track in other.rows else -1 for track in tracks]
                for other, start in zip(moments, starts, strict=False)
            ]
        )
        chance = np.array([chance for other in moments for chance in other.chance] + [0.0])[rows]
        probabilities = np.vstack([*(other.probabilities for other in moments), np.zeros_like(own[:1])])[rows]
        apart = np.array([[other.seconds - moment.seconds] for other in moments])
        near = np.exp(-0.5 * (apart / SMOOTHING_SECONDS) ** 2) * (chance > 0)
        memory = np.interp([moment.heads[moment.rows[track], 2] for track in tracks], *MEMORY_BY_SIZE)
        weights = np.where(apart < 0, np.exp(-0.5 * (apart / memory) ** 2), near) * chance
        # Frames that disagree with the first estimate count for less, which keeps a glance's edges sharp.
        first = _mean(weights, probabilities)
        weights *= np.sqrt((probabilities * first).sum(axis=2) + 0.02)
        return _mean(weights, probabilities), (near * chance).sum(axis=0) / near.sum(axis=0)


def _mean(weights: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """[moments, tracks] and [moments, tracks, classes] to [tracks, classes]."""
    total = np.einsum("mt,mtc->tc", weights, probabilities)
    return total / total.sum(axis=1, keepdims=True)
