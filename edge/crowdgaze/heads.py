"""The values that enter and leave the pipeline."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Frame:
    image: np.ndarray  # BGR, uint8, at the source's size
    index: int  # the source's frame number, from 0
    seconds: float  # since the run began; never goes back

    @property
    def shape(self) -> tuple[int, ...]:
        """The image's. A video's frames know it without making their pixels."""
        return self.image.shape


@dataclass(frozen=True)
class Heads:
    """One frame's heads, as arrays of equal length. Positions are in the source's pixels."""

    track: np.ndarray  # from 1, in the order in which one pipeline confirmed them
    x: np.ndarray
    y: np.ndarray
    size: np.ndarray
    frame_angle: np.ndarray
    angle: np.ndarray
    confidence: np.ndarray

    def __post_init__(self) -> None:
        if any(getattr(self, field.name).shape != (len(self),) for field in fields(self)):
            raise ValueError("the columns of Heads must be flat and of equal length")

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), *np.empty((6, 0)))

    def __len__(self) -> int:
        return len(self.track)

    def __getitem__(self, selection: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[selection] for field in fields(self)))


@dataclass(frozen=True)
class Sighting:
    """The final word on one frame."""

    index: int
    seconds: float
    heads: Heads
