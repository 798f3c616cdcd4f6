"""Makes a source's pictures upright, with square pixels, and only when their pixels are asked for."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from crowdgaze.errors import SourceError
from crowdgaze.heads import Frame
from crowdgaze.pictures import MOST_PIXELS

SQUARE_ENOUGH = 0.02
_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class LazyPicture:
    """A BGR picture that `np.asarray` makes on first use. Most frames are never looked at."""

    def __init__(self, shape: tuple[int, ...], make: Callable[[], np.ndarray]) -> None:
        self.shape = shape
        self.pixels: np.ndarray | Callable[[], np.ndarray] = make

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        if callable(self.pixels):
            self.pixels = self.pixels()
        return self.pixels.copy() if copy else self.pixels


Picture = np.ndarray | LazyPicture


def is_made(picture: Picture) -> bool:
    return isinstance(picture, np.ndarray) or not callable(picture.pixels)


class LazyFrame(Frame):
    picture: Picture

    def __init__(self, image: Picture, index: int, seconds: float) -> None:
        # Rounded, or the last bit of a sum would decide ties, and a video in parts differ from the whole.
        vars(self).update(picture=image, index=index, seconds=round(seconds, 6))

    @property
    def image(self) -> np.ndarray:
        return np.asarray(self.picture)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.picture.shape


def turned(picture: Picture, degrees: int) -> Picture:
    """Clockwise."""
    if not degrees:
        return picture
    height, width, _ = picture.shape
    shape = (width, height, 3) if degrees % 180 else picture.shape
    return LazyPicture(shape, lambda: cv2.rotate(np.asarray(picture), _TURNS[degrees]))


def mirrored(picture: Picture) -> Picture:
    return LazyPicture(picture.shape, lambda: cv2.flip(np.asarray(picture), 1))


def stretched(picture: Picture, pixel_aspect: float) -> Picture:
    """To square pixels, from ones that are that many times wider than high. No side shrinks."""
    if abs(pixel_aspect - 1) < SQUARE_ENOUGH:
        return picture
    height, width, _ = picture.shape
    size = round(width * max(pixel_aspect, 1)), round(height / min(pixel_aspect, 1))
    if size[0] * size[1] > MOST_PIXELS:
        raise SourceError(f"a picture stretched to {size[0]}x{size[1]} is too large")
    return LazyPicture(
        (size[1], size[0], 3), lambda: cv2.resize(np.asarray(picture), size, interpolation=cv2.INTER_CUBIC)
    )


@dataclass(frozen=True)
class Upright:
    """The config's `rotate` and `aspect`. They apply after whatever a video's own tags say."""

    rotate: int = 0
    aspect: float | None = None

    def __call__(self, picture: Picture) -> Picture:
        picture = turned(picture, self.rotate)
        height, width, _ = picture.shape
        return stretched(picture, self.aspect * height / width) if self.aspect else picture
