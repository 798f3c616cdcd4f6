"""Holds frames back briefly, so that a track's start, gaps and direction are judged from both sides."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crowdgaze.heads import Heads, Sighting
from crowdgaze.vision.track import Track

DELAY_SECONDS = 0.6
# A bell curve this wide gives a one-second glance five sixths of the weight at its middle.
SMOOTHING_SECONDS = 0.35
LONGEST_GAP = 0.35  # seconds for which a head may go undetected and still be logged

Decoder = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Moment:
    index: int
    seconds: float
    rows: dict[Track, int]
    heads: np.ndarray  # rows (x, y, size)
    detected: list[bool]  # False where the head is only expected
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
        while moment.seconds - self._past[0].seconds > DELAY_SECONDS + 1e-6:
            self._past.popleft()
        tracks = [
            track
            for track, row in moment.rows.items()
            if track.number and (moment.detected[row] or self._returns(track, moment.seconds))
        ]
        if not tracks:
            return Sighting(moment.index, moment.seconds, Heads.empty())
        rows = [moment.rows[track] for track in tracks]
        own = moment.probabilities[rows]
        angles, confidence = self._decode(np.vstack([own, self._smoothed(tracks, own, moment)]))
        numbers, count = np.array([track.number for track in tracks]), len(tracks)
        x, y, size = moment.heads[rows].T
        heads = Heads(numbers, x, y, size, angles[:count], angles[count:], confidence[count:])
        return Sighting(moment.index, moment.seconds, heads[np.argsort(numbers)])

    def _returns(self, track: Track, seconds: float) -> bool:
        return any(
            track in later.rows
            and later.detected[later.rows[track]]
            and later.seconds - seconds < LONGEST_GAP
            for later in self._waiting
        )

    def _smoothed(self, tracks: list[Track], own: np.ndarray, moment: Moment) -> np.ndarray:
        total = own * 1e-6
        for other in (*self._past, *self._waiting):
            weight = np.exp(-0.5 * ((other.seconds - moment.seconds) / SMOOTHING_SECONDS) ** 2)
            rows = [other.rows.get(track, -1) for track in tracks]
            seen = [index for index, row in enumerate(rows) if row >= 0 and other.detected[row]]
            total[seen] += weight * other.probabilities[[rows[index] for index in seen]]
        return total / total.sum(axis=1, keepdims=True)
