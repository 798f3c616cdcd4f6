"""Finds a frame's heads: at the places where tracks expect them, and by searching the foreground."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crowdgaze.vision.appearance import STRIPES, stripe_boxes
from crowdgaze.vision.foreground import Foreground
from crowdgaze.vision.geometry import (
    ABOVE_BOX,
    BUST_BOX,
    CHEST_BOX,
    HEAD_BOX,
    best_apart,
    boxes_around,
    out_of_place,
    separation,
    within,
)
from crowdgaze.vision.hog import HogModel
from crowdgaze.vision.search import Search
from crowdgaze.vision.verifier import Verifier

WEIGHTS = Path(__file__).parents[1] / "assets" / "detector"
SEARCH_SECONDS = 0.27  # between searches: tracks follow their own heads meanwhile
MOST_EFFORT = 2.0
CANDIDATES = 10
# Guesses at a time. numpy keeps spare arrays of each size under 1 KiB, so ever new sizes would take memory.
SIFTED = 256
SMALLEST_HEAD = 5.5
LEAST_CHANCE = 0.15
SURE = 0.85
BAG_ODDS, MISPLACED_ODDS = 4, 20  # against a head that is on a chest, or that perspective rules out
SAME_HEAD = 0.6  # head heights


@dataclass(frozen=True)
class Detections:
    heads: np.ndarray  # rows (x, y, size)
    chance: np.ndarray
    foreground: np.ndarray  # the share of the head and chest that differs from the background
    showing: np.ndarray  # the same, for each of the body's stripes


class Detector:
    def __init__(self, weights: Path, height: int) -> None:
        self._verifier = Verifier(weights / "verifier.onnx")
        self.search = Search(HogModel.load(weights / "hog.npy"), height)

    def follow(self, image: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Rows (x, y, size, chance) for the heads at or near the expected ones."""
        return self._verify(image, expected, retry_above=0.01)

    def propose(
        self, image: np.ndarray, elapsed: float, foreground: Foreground, known: np.ndarray
    ) -> np.ndarray:
        """HOG's best guesses at heads in the foreground, other than the `known`."""
        # A slow camera's searches are further apart, so each can afford more, and has more to find.
        effort = min(elapsed / SEARCH_SECONDS, MOST_EFFORT)
        known = known[known[:, 3] > 0.5]
        guesses = self.search.candidates(image, foreground.blobs(), known, effort)
        if not len(guesses):
            return guesses[:, :3]
        above, head = (foreground.share(boxes_around(guesses, box)) for box in (ABOVE_BOX, HEAD_BOX))
        guesses[:, 3] += 0.5 * np.minimum(head, 0.6) - 0.2 * above  # most heads top their blob
        most = int(effort * (CANDIDATES + len(known)))
        guesses = _best_new(guesses, known, foreground, 5 * most)
        alike = abs(np.log(guesses[:, 2:3] / guesses[:, 2])) < 0.5
        return best_apart(guesses, (separation(guesses, guesses) < 0.75) & alike, most)[:, :3]

    def confirm(self, image: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        return self._verify(image, guesses, retry_above=0.1)

    def _verify(self, image: np.ndarray, guesses: np.ndarray, retry_above: float) -> np.ndarray:
        found = self._verifier.check(image, guesses)
        if len(found):
            # The network is surest of a head that is well framed, so a large correction is checked again.
            moved = abs(found[:, :3] - guesses).max(axis=1) / guesses[:, 2]
            again = (moved > np.where(found[:, 3] > 0.9, 0.3, 0.2)) & (found[:, 3] > retry_above)
            found[again] = self._verifier.check(image, found[again, :3])
        return found


def _best_new(guesses: np.ndarray, known: np.ndarray, foreground: Foreground, count: int) -> np.ndarray:
    """The `count` best guesses that could be someone other than the `known`."""
    guesses, sure = guesses[np.argsort(-guesses[:, 3], kind="stable")], known[known[:, 3] > SURE]
    best = guesses[:0]
    for start in range(0, len(guesses), SIFTED):
        part = guesses[start : start + SIFTED]
        moving = foreground.share(boxes_around(part, BUST_BOX)) > 0.02
        new = (separation(part, known) > 0.75).all(axis=1) & ~out_of_place(part, sure)
        best = np.vstack([best, part[moving & new]])
        if len(best) >= count:
            break
    return best[:count]


def distinct(found: np.ndarray, foreground: Foreground, width: int, height: int) -> Detections:
    """One detection for each head in the frame."""
    if not len(found):  # most of a day's frames, on which numpy's overheads would be a tenth of the cost
        return Detections(found[:, :3], found[:, 3], found[:, 3], np.empty((0, STRIPES)))
    x, y, size, chance = found.T
    in_frame = np.minimum(np.minimum(x, width - x), np.minimum(y, height - y)) > 0.3 * size
    found = found[(chance > LEAST_CHANCE) & (size > SMALLEST_HEAD) & in_frame]
    found = found[np.argsort(-found[:, 3], kind="stable")]
    found = best_apart(found, separation(found, found) < SAME_HEAD, len(found))
    # A head on the chest of a surer one is more often a bag than a second person.
    carried = np.tril(within(found, boxes_around(found, CHEST_BOX)), -1).any(axis=1)
    odds = np.where(
        out_of_place(found, found[found[:, 3] > SURE]), MISPLACED_ODDS, 1 + (BAG_ODDS - 1) * carried
    )
    found[:, 3] /= found[:, 3] + odds * (1 - found[:, 3])
    head, bust = (foreground.share(boxes_around(found, box)) for box in (HEAD_BOX, BUST_BOX))
    showing = foreground.share(stripe_boxes(found)).reshape(-1, STRIPES)
    return Detections(found[:, :3], found[:, 3], np.minimum(2 * head, (head + bust) / 2), showing)
