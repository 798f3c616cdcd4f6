"""Spends a fixed budget of HOG on the places and sizes where new heads are likeliest."""

import math
import random
from collections.abc import Iterator

import numpy as np

from crowdgaze.vision import hog
from crowdgaze.vision.geometry import STRIDING_BOX, boxes_around, within

SIZE_STEP = 1.4
BANDS = 16  # of rows, in each of which the sizes seen are remembered
MEMORY_SECONDS = 600.0
TILE = 14  # head heights: larger regions are cut up, so that the budget is shared fairly
# Pixels at HOG's own scale, in one search.
BUDGET, BUDGET_A_PERSON, EXPLORING_BUDGET = 20_000, 2_000, 3_500
THRESHOLD = -0.85

Region = tuple[float, float, float, float, float]  # a box of head centres, and their size


def _cost(region: Region) -> float:
    left, top, right, bottom, size = region
    return ((right - left) * hog.HEAD / size + hog.WINDOW) * ((bottom - top) * hog.HEAD / size + hog.WINDOW)


def _tiles(left: float, top: float, right: float, bottom: float, size: float) -> Iterator[Region]:
    across, down = (max(math.ceil(extent / size / TILE), 1) for extent in (right - left, bottom - top))
    width, height = (right - left) / across, (bottom - top) / down
    for row in range(down):
        for column in range(across):
            x, y = left + column * width, top + row * height
            yield x, y, x + width, y + height, size


def _tops(blobs: np.ndarray) -> np.ndarray:
    """A blob in the shape of one person has a head at its top, even where HOG sees no outline."""
    width, height = (blobs[:, 2:] - blobs[:, :2]).T
    size = height / 7
    heads = np.column_stack([blobs[:, 0] + width / 2, blobs[:, 1] + size / 2, size, np.ones(len(blobs))])
    return heads[(height > 1.5 * width) & (height < 6 * width) & (size > 5.5)]


class Search:
    """What it remembers of sizes only steers the effort, so it cannot feed on its own mistakes."""

    def __init__(self, model: hog.HogModel, height: int) -> None:
        self._model = model
        self._band = height / BANDS
        levels = max(round(math.log(height / 3 / hog.HEAD, SIZE_STEP)), 0) + 1
        self._sizes = [hog.HEAD * SIZE_STEP**level for level in range(levels)]
        self._seen = np.zeros((levels, BANDS))
        self._random = random.Random(0)

    def remember(self, heads: np.ndarray, elapsed: float) -> None:
        if len(heads):
            self._seen *= math.exp(-elapsed / MEMORY_SECONDS)
            levels = np.rint(np.log(heads[:, 2] / hog.HEAD) / math.log(SIZE_STEP)).clip(
                0, len(self._sizes) - 1
            )
            bands = (heads[:, 1] / self._band).clip(0, BANDS - 1)
            np.add.at(self._seen, (levels.astype(int), bands.astype(int)), elapsed)

    def _likely(self, blobs: np.ndarray) -> Iterator[Region]:
        nearby = self._seen.copy()
        nearby[:, 1:] += self._seen[:, :-1]
        nearby[:, :-1] += self._seen[:, 1:]
        usual = (nearby > 0.12 * nearby.max(axis=0)).tolist()
        for left, top, right, bottom in blobs.tolist():
            height = bottom - top
            for size, usual_in in zip(self._sizes, usual, strict=True):
                if size > height / 1.2 or size > 1.5 * (right - left):
                    break
                # A head is at least its own height above the foot of its blob, and usually far more.
                lowest = max(bottom - 3 * size, top + size)
                bands = range(int(top / self._band), min(int(lowest / self._band) + 1, BANDS))
                rows = [band * self._band for band in bands if usual_in[band]]
                whole_person = 4.8 < height / size < 9.6
                if rows:
                    highest = top if whole_person else max(top, rows[0])
                    yield from _tiles(left, highest, right, min(lowest, rows[-1] + self._band), size)
                elif whole_person:
                    yield from _tiles(left, top, right, top + 1.5 * size, size)

    def _exploring(self, blobs: np.ndarray) -> Iterator[Region]:
        """Any size near any change: a part of a person, someone who only sways, or a first crowd."""
        weights = np.sqrt((blobs[:, 2:] - blobs[:, :2]).prod(axis=1)).tolist()
        for left, top, right, bottom in self._random.choices(blobs.tolist(), weights, k=12):
            sizes = [size for size in self._sizes if size < max(right - left, bottom - top, hog.HEAD) * 1.5]
            familiar = self._seen[: len(sizes)].sum(axis=1)
            (size,) = self._random.choices(sizes, (familiar + 0.25 * familiar.max() + 1e-6).tolist())
            tiles = _tiles(
                left - size / 2, top - 2 * size, right + size / 2, max(bottom - 2 * size, top + size), size
            )
            yield self._random.choice(list(tiles))

    def candidates(
        self, image: np.ndarray, blobs: np.ndarray, known: np.ndarray, effort: float
    ) -> np.ndarray:
        """Rows (x, y, size, score)."""
        found = [np.empty((0, 4))]
        bodies = boxes_around(known, STRIDING_BOX)
        explained = (within(blobs[:, :2], bodies) & within(blobs[:, 2:], bodies)).any(axis=1)
        # A blob that one known person accounts for may still hide a second, so it gets a look now and then.
        blobs = blobs[np.array([not done or self._random.random() < 0.2 for done in explained], bool)]
        if len(blobs):
            found.append(_tops(blobs))
            likely = list(self._likely(blobs))
            self._random.shuffle(likely)
            unspent = effort * (BUDGET + BUDGET_A_PERSON * len(known))
            for regions in (likely, self._exploring(blobs)):
                for region in regions:
                    if unspent <= 0:
                        break
                    unspent -= _cost(region)
                    found.append(self._scan(image, *region))
                unspent = effort * EXPLORING_BUDGET + max(unspent, 0) / 8
        return np.vstack(found)

    def _scan(
        self, image: np.ndarray, left: float, top: float, right: float, bottom: float, size: float
    ) -> np.ndarray:
        step = size / hog.HEAD
        x0, x1 = int(left - hog.HEAD_X * step), int(right + (hog.WINDOW - hog.HEAD_X + 2) * step)
        y0, y1 = int(top - hog.HEAD_Y * step), int(bottom + (hog.WINDOW - hog.HEAD_Y + 2) * step)
        return self._model.search(image, size, THRESHOLD, (x0, y0, x1, y1))
