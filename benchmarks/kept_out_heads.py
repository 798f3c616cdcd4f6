"""Direction error on heads that no shipped weight has seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.angles import nearest_class, turn
from crowdgaze.crops import cut, resize_crop
from crowdgaze.direction.model import DirectionModel
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.recipes import photos
from crowdgaze_export.recipes.head_samples import sprite_patch
from crowdgaze_export.recipes.sprites import PATCH, PATCH_HEAD, head_sprites


@dataclass(frozen=True)
class Errors:
    degrees: np.ndarray
    confidence: np.ndarray
    angles: np.ndarray  # the true ones

    def balanced(self, values: np.ndarray) -> float:
        """The mean with each of the eight classes weighted equally."""
        classes = nearest_class(self.angles)
        return float(np.average(values, weights=1 / np.bincount(classes)[classes]))

    @property
    def calibration_error(self) -> float:
        """The gap between confidence and the share within 45 degrees, over ten bins of equal width."""
        bins = (self.confidence * 10).astype(int).clip(0, 9)
        return float(abs(np.bincount(bins, self.confidence - (self.degrees <= 45))).sum() / len(bins))


@dataclass(frozen=True)
class HeadSet:
    pictures: list[np.ndarray]
    angles: np.ndarray
    names: np.ndarray
    hair: Sequence[str] = ()  # its colour, where that is known

    def examples(self, size: int = 20) -> Examples:
        crops = np.stack([resize_crop(resize_crop(picture, size)) for picture in self.pictures])
        return Examples(crops, self.angles, np.unique(self.names, return_inverse=True)[1])

    def errors(self, model: DirectionModel, size: int = 20, grey: bool = False) -> Errors:
        crops = self.examples(size).crops
        if grey:
            crops = np.stack(
                [cv2.cvtColor(cv2.cvtColor(c, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR) for c in crops]
            )
        angles, confidence = model.decode(
            np.vstack([model.probabilities(part) for part in np.array_split(crops, 20)])
        )
        return Errors(abs(turn(self.angles, angles)), confidence, self.angles)


def real_heads(data: Path, split: photos.Split = "test") -> HeadSet:
    rows = [
        (cut(photo.image, x, y, 1, round(size), round(size)), angle, photo.name)
        for photo in photos.pedestrians(data, split) + photos.groups(data, split)
        for x, y, size, angle in photo.heads
        if not np.isnan(angle)
    ]
    pictures, angles, names = zip(*rows, strict=True)
    return HeadSet(list(pictures), np.array(angles), np.array(names))


def pointing04(data: Path) -> HeadSet:
    rows = photos.read_rows(data / "pointing04" / "labels.csv")
    pictures = []
    for row in rows:
        x, y, size = (int(row[key]) for key in ("x", "y", "size"))
        pictures.append(photos.read_image(data / "pointing04" / row["file"])[y : y + size, x : x + size])
    return HeadSet(
        pictures, np.array([float(row["angle"]) for row in rows]), np.array([row["person"] for row in rows])
    )


def avatar_heads(data: Path, count: int = 4000) -> HeadSet:
    rng, backdrops = np.random.default_rng(11), photos.backgrounds(data)
    rendered, margin = head_sprites(data, count, seed=11, kept_out=True), (PATCH - PATCH_HEAD) // 2
    patches = [sprite_patch(rng, rendered["sprites"], index, backdrops) for index in range(count)]
    return HeadSet(
        [p[margin:-margin, margin:-margin] for p in patches],
        rendered["angles"],
        rendered["avatars"],
        rendered["hair"],
    )
