"""Labelled head crops in memory."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from crowdgaze.angles import nearest_class
from crowdgaze.direction.decoding import BACKGROUND, OUTPUTS

BACKGROUND_CLASS = OUTPUTS.index(BACKGROUND)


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
    def concatenate(cls, *parts: Self) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def labels(self) -> np.ndarray:
        """Each crop's class, as an index in OUTPUTS."""
        return np.where(np.isnan(self.angles), BACKGROUND_CLASS, nearest_class(np.nan_to_num(self.angles)))

    @property
    def classes(self) -> np.ndarray:
        return np.unique(self.labels)

    def with_sides_swapped(self) -> Self:
        """The same pictures, with left and right exchanged in their labels."""
        return replace(self, angles=-self.angles % 360)

    def with_mirror_images(self) -> Self:
        """These crops and their mirror images, less those that would bring in a new class."""
        mirrored = replace(self.with_sides_swapped(), crops=self.crops[:, :, ::-1])
        return self.concatenate(self, mirrored[np.isin(mirrored.labels, self.classes)])


def class_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each row, with a mean of 1, that gives every class the same total."""
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return len(labels) / (len(counts) * counts[inverse])


def mean_templates(examples: Examples) -> np.ndarray:
    """The mean picture of each direction that is present: float32 [directions, side, side, 3]."""
    labels = examples.labels
    directions = [label for label in np.unique(labels) if label != BACKGROUND_CLASS]
    return np.array([examples.crops[labels == label].mean(axis=0) for label in directions], np.float32)
