"""Finds heads of every size with one dense network, in the parts of a picture that are worth a look."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from crowdgaze.inference import Network
from crowdgaze.vision.appearance import STRIPES, describe
from crowdgaze.vision.background import CELL
from crowdgaze.vision.features import (
    BLOCK,
    HANDOVER,
    LARGEST,
    SMALLEST,
    STRIDE,
    UNKNOWN,
    USUAL,
    features,
    halved,
)
from crowdgaze.vision.regions import Region, everywhere, mosaics

WEIGHTS = Path(__file__).parents[1] / "assets" / "detector"
NETWORK = "heads.onnx"
LEAST_CHANCE = 0.15  # weaker detections are of no use even to a track that expects them
DIM, MOST_GAIN = 200, 5  # a region with no grey level above the first is brightened
SURE = 0.7  # a head that may be taken to hide others
SAME_HEAD = 0.25  # the overlap of two squares, over their union
REACH = 0.75  # in cells of the map. A head further than this from a cell has a nearer one to speak for it
_LEAST_LOGIT = np.log(LEAST_CHANCE / (1 - LEAST_CHANCE))


@dataclass(frozen=True)
class Detections:
    """One picture's heads, as arrays of equal length."""

    heads: np.ndarray  # rows (x, y, size)
    chance: np.ndarray
    colours: np.ndarray  # with `changed`, as `appearance.describe` gives them
    changed: np.ndarray

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty((0, 3)), np.empty(0), np.empty((0, STRIPES, 4), np.float32), np.empty(0))

    @classmethod
    def described(cls, rows: np.ndarray, half: np.ndarray, background: np.ndarray) -> Self:
        """From rows (x, y, size, chance)."""
        if not len(rows):
            return cls.empty()
        heads, chance = rows[:, :3], rows[:, 3]
        return cls(heads, chance, *describe(half, background, heads, chance > SURE))

    def doubted(self, log_odds: np.ndarray) -> Self:
        return replace(self, chance=self.chance / (self.chance + (1 - self.chance) * np.exp(log_odds)))

    def __len__(self) -> int:
        return len(self.chance)

    def __getitem__(self, selection: np.ndarray) -> Self:
        return type(self)(
            self.heads[selection], self.chance[selection], self.colours[selection], self.changed[selection]
        )


def _part(image: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
    """Where it overhangs the picture, the edge is repeated."""
    left, top = min(left, image.shape[1] - 1), min(top, image.shape[0] - 1)
    part = image[top : top + height, left : left + width]
    if part.shape[:2] == (height, width):
        return part
    return cv2.copyMakeBorder(part, 0, height - part.shape[0], 0, width - part.shape[1], cv2.BORDER_REPLICATE)


class Detector:
    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._network = Network(weights / NETWORK)

    def find(
        self, image: np.ndarray, half: np.ndarray, background: np.ndarray, at: list[Region]
    ) -> Detections:
        """In one or more regions; the surest first. `background` is as `features` wants it."""
        pictures, backgrounds = [image, half], [background]
        for _ in range(max(region.level for region in at)):
            backgrounds.append(halved(backgrounds[-1]))
            if len(pictures) < len(backgrounds):
                pictures.append(halved(pictures[-1]))
        found = np.vstack([self._scan(mosaic, pictures, backgrounds) for mosaic in mosaics(at)])
        squares = np.column_stack([found[:, :2] - found[:, 2:3] / 2, found[:, 2], found[:, 2]])
        best = np.array(cv2.dnn.NMSBoxes(squares, found[:, 3], 0, SAME_HEAD), np.int64)  # type: ignore[arg-type]
        return Detections.described(found[best], half, background)

    def in_photo(self, image: np.ndarray) -> Detections:
        """With no background, everywhere."""
        if min(image.shape[:2]) < BLOCK:
            return Detections.empty()
        half = halved(image)
        unknown = np.full((*half.shape[:2], 4), UNKNOWN, np.uint8)
        return self.find(image, half, unknown, everywhere(*image.shape[:2]))

    def _scan(
        self, mosaic: list[tuple[Region, int, int]], pictures: list[np.ndarray], backgrounds: list[np.ndarray]
    ) -> np.ndarray:
        """Rows (x, y, size, chance), several for each head."""
        width = -(-max(x + region.width for region, x, _ in mosaic) // BLOCK) * BLOCK
        height = -(-max(y + region.height for region, _, y in mosaic) // BLOCK) * BLOCK
        picture = np.zeros((height, width, 3), np.uint8)
        background = np.zeros((height // 2, width // 2, 4), np.uint8)
        owners = np.full((height // CELL, width // CELL), -1)
        for index, ((across, down, level, left, top), x, y) in enumerate(mosaic):
            now = _part(pictures[level], left, top, across, down)
            before = _part(backgrounds[level], left // 2, top // 2, across // 2, down // 2)
            if (brightest := int(now[::4, ::4, 1].max())) < DIM:
                gain = DIM / max(brightest, DIM / MOST_GAIN)
                now, before = (cv2.convertScaleAbs(part, alpha=gain) for part in (now, before))
            picture[y : y + down, x : x + across] = now
            background[y // 2 : (y + down) // 2, x // 2 : (x + across) // 2] = before
            owners[y // CELL : (y + down) // CELL, x // CELL : (x + across) // CELL] = index
        planes, cells = features(picture, background)
        # Each of the network's cells holds two by two of the map's.
        guesses = self._network.run(planes[None], cells[None])[0].reshape(-1, 4)
        (hits,) = np.nonzero(guesses[:, 0] > _LEAST_LOGIT)
        hits = hits[(owners.ravel()[hits // 4] >= 0) & (abs(guesses[hits, 1:3]).max(axis=1) < REACH)]
        row, column, lower, right = np.unravel_index(hits, (*owners.shape, 2, 2))
        moves = np.array([(r.left - x, r.top - y, 2**r.level) for r, x, y in mosaic])[owners[row, column]]
        found = guesses[hits][:, [1, 2, 3, 0]].astype(float)
        found[:, 0] = STRIDE * (found[:, 0] + 2 * column + right + 0.5) + moves[:, 0]
        found[:, 1] = STRIDE * (found[:, 1] + 2 * row + lower + 0.5) + moves[:, 1]
        found[:, 2] = USUAL * np.exp(found[:, 2])
        # Heads too small for this level are seen better in the one below.
        own = (found[:, 2] > np.where(moves[:, 2] > 1, HANDOVER, SMALLEST)) & (found[:, 2] < 1.1 * LARGEST)
        found[:, :3] *= moves[:, 2:]
        found[:, 3] = 1 / (1 + np.exp(-found[:, 3]))
        return found[own]
