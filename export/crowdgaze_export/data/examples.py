"""Labelled head crops in memory."""

from dataclasses import dataclass, fields, replace
from typing import Self

import cv2
import numpy as np
from scipy.special import softmax

from crowdgaze.angles import CLASS_STEP, turn
from crowdgaze.direction.decoding import BACKGROUND_CLASS
from crowdgaze.direction.scores import class_weights, classes_of

_LABEL_SPREAD_DEGREES = 21.0


@dataclass(frozen=True)
class Examples:
    crops: np.ndarray  # uint8 BGR [N, side, side, 3]
    angles: np.ndarray  # degrees; NaN for a crop that is not a head
    groups: np.ndarray  # integers; crops that share one (a person's) are never split across folds

    def __post_init__(self) -> None:
        if not len(self.crops) == len(self.angles) == len(self.groups):
            raise ValueError("the columns of Examples must be of equal length")

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, selection: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[selection] for field in fields(self)))

    @classmethod
    def concatenate(cls, *parts: "Examples") -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def labels(self) -> np.ndarray:
        """Each crop's class, as an index in OUTPUTS."""
        return classes_of(self.angles)

    @property
    def classes(self) -> np.ndarray:
        return np.unique(self.labels)

    @property
    def weights(self) -> np.ndarray:
        """How much each crop counts in training."""
        return class_weights(self.labels)

    def with_sides_swapped(self) -> Self:
        """The same pictures, with left and right exchanged in their labels."""
        return replace(self, angles=-self.angles % 360)

    def mirrored(self) -> Self:
        return replace(self.with_sides_swapped(), crops=self.crops[:, :, ::-1])

    def with_mirror_images(self) -> Self:
        """These crops and their mirror images, less those that would bring in a new class."""
        mirrored = self.mirrored()
        return self.concatenate(self, mirrored[np.isin(mirrored.labels, self.classes)])

    def jittered(self, seed: int, looseness: float = 1) -> Self:
        """The same heads, cropped and lit a little differently."""
        rng = np.random.default_rng(seed)
        side = self.crops.shape[1]
        crops = np.empty(self.crops.shape, np.uint8)
        for row, crop in enumerate(self.crops):
            tilt, zoom, light, *shift = rng.normal(
                0, [5, 0.06 * looseness, 0.12, *[looseness * side / 24] * 2]
            )
            warp = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, tilt, np.exp(zoom))
            warp[:, 2] += shift
            moved = cv2.warpAffine(
                crop, warp, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
            )
            crops[row] = cv2.convertScaleAbs(moved, alpha=np.exp(light))
        return replace(self, crops=crops)


def soft_labels(angles: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Shares each label among the classes near it, so that the angles between classes stay apart."""
    is_background = classes == BACKGROUND_CLASS
    apart = turn(np.nan_to_num(angles)[:, None], classes * CLASS_STEP)
    shares = softmax(np.where(is_background, -np.inf, -0.5 * (apart / _LABEL_SPREAD_DEGREES) ** 2), axis=1)
    return np.where(np.isnan(angles)[:, None], is_background, shares)


def mean_templates(examples: Examples) -> np.ndarray:
    """The mean picture of each direction that is present: float32 [directions, side, side, 3]."""
    labels = examples.labels
    directions = [label for label in np.unique(labels) if label != BACKGROUND_CLASS]
    return np.array([examples.crops[labels == label].mean(axis=0) for label in directions], np.float32)
