"""Notices that a camera has been knocked or re-aimed, and knows a view again without a picture of it."""

import os
from collections.abc import Iterable

import cv2
import numpy as np

from crowdgaze.vision.visibility import SIZE, Thumbnail

SETTLING, MEMORY, PROOF = (
    6,
    40,
    4,
)  # in thumbnails: to learn a view, to follow its light, to be sure of a move
PLAINLY_SAME, ALIKE, UNLIKE = 0.75, 0.55, 0.3  # correlations between two pictures' edges
TILES, REACH = (4, 3), 8  # each tile of the view is looked for this many pixels around its place
SKETCH_BITS = 512
SAME_SKETCH = 0.42


class Aim:
    """Follows one view. People and light change parts of it; only a moved camera shifts or loses it all."""

    def __init__(self) -> None:
        self._view, self._recent = np.zeros((2, SIZE[1], SIZE[0]), np.float32)
        self.seen = self._doubts = 0

    @property
    def has_moved(self) -> bool:
        return self._doubts >= PROOF

    def see(self, thumbnail: Thumbnail) -> None:
        edges = _evened(thumbnail)
        steady = _correlation(edges, self._recent) > ALIKE
        cv2.accumulateWeighted(edges, self._recent, 0.7)
        if self.seen and self._differs(self._recent, steady):
            self._doubts += 1
        else:
            self._doubts, self.seen = max(self._doubts - 1, 0), self.seen + 1
            # A strange picture is learned slowly, or a new view would be taken for the old.
            familiar = self.seen == 1 or _correlation(edges, self._view) > ALIKE
            cv2.accumulateWeighted(edges, self._view, 1 / min(self.seen, MEMORY) if familiar else 1 / MEMORY)

    def is_elsewhere(self, thumbnail: Thumbnail) -> bool:
        """From a single picture, such as the next file's first."""
        return bool(self.seen) and not thumbnail.obscured() and self._differs(_evened(thumbnail), True)

    def sketch(self) -> bytes:
        """A hash of the edges that changes little when they do. No picture can be made from its 64 bytes."""
        scrambled = np.arange(self._view.size, dtype=np.uint32)
        for _ in range(3):  # by arithmetic, since a random generator may differ between releases of numpy
            scrambled = (scrambled ^ scrambled >> 15) * np.uint32(0x2C1B3C6D)
        signed = np.where(scrambled >> 31, 1, -1) * self._view.ravel()
        return np.packbits(np.bincount((scrambled >> 16) % SKETCH_BITS, signed, SKETCH_BITS) > 0).tobytes()

    def _differs(self, edges: np.ndarray, steady: bool) -> bool:
        likeness = _correlation(edges, self._view)
        if likeness > PLAINLY_SAME:
            return False
        # A pan shows in the middle of the view, a turn or a zoom in its tiles.
        if _search(self._view, edges, (SIZE[0] // 4, SIZE[1] // 4)) < 0:
            return True
        width, height = ((side - 2 * REACH) // count for side, count in zip(SIZE, TILES, strict=True))
        tiles = (
            np.s_[
                row * height : (row + 1) * height + 2 * REACH,
                column * width : (column + 1) * width + 2 * REACH,
            ]
            for column, row in np.ndindex(TILES)
        )
        votes = [_search(self._view[tile], edges[tile], (REACH, REACH)) for tile in tiles]
        stayed, moved = votes.count(1), votes.count(-1)
        return moved >= max(3, stayed) or (steady and stayed <= 2 and likeness < UNLIKE)


def _search(view: np.ndarray, edges: np.ndarray, reach: tuple[int, int]) -> int:
    """Looks for the view, less a margin, among the edges. 1: in its place. -1: elsewhere. 0: unclear."""
    x, y = reach
    fit = cv2.matchTemplate(edges, view[y:-y, x:-x], cv2.TM_CCORR_NORMED)
    in_place = fit[y - 1 : y + 2, x - 1 : x + 2]
    here = in_place.max()
    in_place[:] = -1
    return 1 if here > max(ALIKE, fit.max() + 0.05) else -1 if fit.max() > max(ALIKE, here + 0.15) else 0


def likeness_of_sketches(one: bytes, other: bytes) -> float:
    """An estimate of the correlation between the edges that they were made from."""
    return float(np.cos(np.pi * (int.from_bytes(one) ^ int.from_bytes(other)).bit_count() / SKETCH_BITS))


def name_view(sketch: bytes, known: Iterable[tuple[str, bytes]]) -> str:
    """The id of the known view that it shows, or a new one."""
    likeness, view = max(
        ((likeness_of_sketches(sketch, each), view) for view, each in known), default=(0, "")
    )
    return view if likeness > SAME_SKETCH else os.urandom(4).hex()


def _evened(thumbnail: Thumbnail) -> np.ndarray:
    """Its edges, as strong in a dim corner as under a lamp."""
    edges = thumbnail.edges
    strength = cv2.sqrt(cv2.blur(edges * edges, (9, 9)).clip(0))
    return edges / (strength + np.float32(0.3 * strength.mean() + 0.01))


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.vdot(one, other)) / (cv2.norm(one) * cv2.norm(other) + 1e-9)
