"""What a report needs from a store of poses. The device's log and the collector both supply it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Period(NamedTuple):
    """Unix seconds, `since` included and `until` not. An open end is infinite."""

    since: float = -math.inf
    until: float = math.inf

    @property
    def is_open(self) -> bool:
        return self == Period()


ALL_TIME = Period()


class Poses(NamedTuple):
    """Columns of equal length. Positions are in the source's pixels."""

    track: np.ndarray
    time: np.ndarray  # Unix seconds; NaN where the device's clock had not been set
    elapsed: np.ndarray  # seconds on a clock that never jumps; durations come from this
    x: np.ndarray
    y: np.ndarray
    size: np.ndarray
    angle: np.ndarray
    confidence: np.ndarray

    @classmethod
    def join(cls, batches: Iterable["Poses"]) -> "Poses":
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def select(self, rows: np.ndarray | slice) -> "Poses":
        return Poses(*(column[rows] for column in self))


class Watch(NamedTuple):
    """A stretch in which the camera was working."""

    start: float
    end: float
    fps: float
    expired: bool = False  # its poses have been deleted
    dated: bool = True  # False: the device's clock had not been set, so `start` and `end` are wrong


@dataclass(frozen=True)
class Run:
    """One run over one source, as far as it lies in the period asked for."""

    id: str
    width: int
    height: int
    watches: Iterable[Watch]
    poses: Iterable[Poses]  # batches in the order logged, of any size; read once


Record = Callable[[Period], Iterable[Run]]
