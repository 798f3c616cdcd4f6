"""When each frame of a recording is shown, whatever its timestamps do."""

import math
import zlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

GAP_SECONDS, GAP_STEPS = 1.5, 3  # a wait that is longer than both of these is missing time
LONGEST_GAP = 31 * 86_400  # anything longer is a clock that was set
MOST_REORDERED = 32  # frames between where one is stored and where it is shown


@dataclass(frozen=True)
class Timeline:
    times: np.ndarray  # seconds from the first frame, always rising
    step: float  # the usual time between frames
    length: float
    marks: np.ndarray  # a hash of each frame's stored bytes, which a remux or a cut leaves alone; 0 for none

    @property
    def is_even(self) -> bool:
        return bool(np.allclose(np.diff(self.times), self.step, rtol=1e-3))

    @property
    def gap(self) -> float:
        return _gap(self.step)


def mark_of(content: bytes | memoryview) -> int:
    return zlib.crc32(content) << 24 ^ zlib.adler32(content)


def display_order(shown: np.ndarray, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each packet's two timestamps: the packets in the order shown, and their times in that order."""
    # Where files were joined, the timestamps begin again.
    piece = np.cumsum(np.diff(stored, prepend=stored[0]) < -1e-3)
    order = np.lexsort((shown, piece))
    wild = order[abs(order - np.arange(len(order))) > MOST_REORDERED]
    if 0 < len(wild) <= MOST_REORDERED:
        shown = shown.copy()
        shown[wild] = shown[np.maximum(wild - 1, 0)]
        order = np.lexsort((shown, piece))
    return order, shown[order]


def steady_times(stamps: np.ndarray, rate: float | None, wrap: float = math.inf) -> tuple[np.ndarray, float]:
    """Times from 0, and the usual step. A jump forwards stays as a gap, and after one backwards time goes on.

    `rate` is the one that the file states, and `wrap` the time after which its clock begins again.
    """
    steps = np.diff(stamps)
    if math.isfinite(wrap):
        steps = (steps + wrap / 2) % wrap - wrap / 2
    forwards = np.sort(steps[steps > 1e-3])
    step = float(forwards[(len(forwards) - 1) // 2]) if len(forwards) else 1 / (rate or 25)
    if rate and abs(step - 1 / rate) < 1.1e-3:  # Matroska rounds to the millisecond
        step = 1 / rate
    jumps = np.flatnonzero((steps > _gap(step)) | (steps < -1e-3)).tolist()
    for away, back in pairwise(jumps):
        if steps[away] * steps[back] < 0 and abs(steps[away] + steps[back]) < _gap(step):
            steps[[away, back]] = step  # the clock came back
    steps[(steps < 1e-3) | (steps > LONGEST_GAP)] = step
    times = np.concatenate([[0], np.cumsum(steps)])
    even = np.arange(len(times)) * step
    return even if abs(times - even).max() < 1.1e-3 else times, step


def _gap(step: float) -> float:
    return max(GAP_SECONDS, GAP_STEPS * step)
