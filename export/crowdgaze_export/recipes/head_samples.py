"""Endless head crops for the direction network: rendered and real, as many cameras would see them."""

from dataclasses import dataclass

import cv2
import numpy as np

from crowdgaze.angles import nearest_class, turn
from crowdgaze.crops import CROP_SIZE, cut
from crowdgaze_export.camera_faults import recolour, spoil
from crowdgaze_export.recipes.photos import Photo, random_view
from crowdgaze_export.recipes.sprites import PATCH, PATCH_HEAD
from crowdgaze_export.render.raster import paste

FRAMED = 36  # a crop's side before it is brought down to the camera's resolution
_ROWS, _COLUMNS = np.mgrid[:PATCH, :PATCH].astype(np.float32)
_MIDDLE = (PATCH - 1) / 2
# How far each pixel of a head stands out towards the camera.
_EGG = 12 * (1 - ((_COLUMNS - _MIDDLE) / 15) ** 2 - ((_ROWS - _MIDDLE) / 18) ** 2).clip(0) ** 0.8


@dataclass
class RealHeads:
    patches: np.ndarray
    sizes: np.ndarray  # in their photos
    angles: np.ndarray  # NaN where unknown
    views: np.ndarray
    photos: np.ndarray

    @classmethod
    def of(cls, photos: list[Photo]) -> "RealHeads":
        rows = [
            (cut(photo.image, x, y, size / PATCH_HEAD, PATCH, PATCH), size, angle, photo.view, photo.name)
            for photo in photos
            for x, y, size, angle in photo.heads
        ]
        return cls(*map(np.array, zip(*rows, strict=True)))


def class_shares(angles: np.ndarray, evenness: float) -> np.ndarray:
    """How often to draw each head. At an `evenness` of 1, all directions come equally often."""
    classes = nearest_class(np.minimum(angles % 360, -angles % 360))  # crops are mirrored too
    counts = np.bincount(classes) * np.array([2, 1, 1, 1, 2])[: classes.max() + 1]
    shares = counts[classes] ** -float(evenness)
    return shares / shares.sum()


def sprite_patch(
    rng: np.random.Generator, sprites: np.ndarray, index: int, backdrops: list[np.ndarray]
) -> np.ndarray:
    patch = random_view(rng, backdrops[rng.integers(len(backdrops))], PATCH, PATCH)
    if rng.random() < 0.4:  # a road or a wall
        plain = np.full_like(patch, rng.uniform(40, 220))
        patch = cv2.addWeighted(patch, 0.25, plain, 0.75, 0)
    if rng.random() < 0.15:  # someone behind
        paste(
            patch,
            sprites[rng.integers(len(sprites))],
            rng.choice([-1, 1]) * rng.integers(16, 30),
            -int(rng.integers(20)),
        )
    paste(patch, sprites[index], 0, 0)
    return patch


def another_like(rng: np.random.Generator, patch: np.ndarray) -> tuple[np.ndarray, float]:
    """Real heads are few, so each is reshaped, and turned and tipped as if painted on an egg.

    Gives the new patch, and the degrees by which its angle has grown.
    """
    turned, tipped = rng.normal(0, [0.12, 0.18]).astype(np.float32)
    knots = rng.normal(0, 0.9, (6, 6, 2)).astype(np.float32)
    bumps = cv2.resize(knots, (PATCH, PATCH), interpolation=cv2.INTER_CUBIC)
    columns, rows = _COLUMNS - turned * _EGG + bumps[..., 0], _ROWS - tipped * _EGG + bumps[..., 1]
    # The outline stays where it was, so the head looks less turned than its surface is.
    grown = 0.7 * np.degrees(turned)
    return cv2.remap(patch, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), grown


def seen_crop(
    rng: np.random.Generator, patch: np.ndarray, largest: float = 32, smallest: float = 8
) -> np.ndarray:
    """The patch's head, framed loosely, and at most `largest` pixels high when the camera saw it."""
    zoom, roll = np.exp(rng.normal(0.02, 0.11)) * PATCH_HEAD / FRAMED, rng.normal(0, 0.08)
    narrowing = rng.uniform(0.75, 1) if rng.random() < 0.3 else 1  # tight crops are stretched to a square
    linear = zoom * np.array(
        [[np.cos(roll) * narrowing, -np.sin(roll)], [np.sin(roll) * narrowing, np.cos(roll)]]
    )
    shift = (PATCH - 1) / 2 + rng.normal(0, 0.065 * PATCH_HEAD, 2) - linear.sum(axis=1) * (FRAMED - 1) / 2
    crop = cv2.warpAffine(
        patch,
        np.column_stack([linear, shift]),
        (FRAMED, FRAMED),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    if rng.random() < 0.12:  # something in front
        left, top = rng.integers(0, FRAMED - 4, 2)
        crop[top : top + rng.integers(4, 16), left : left + rng.integers(4, 16)] = patch[
            0, rng.integers(PATCH)
        ]
    side = int(min(largest, rng.uniform(smallest, 15) if rng.random() < 0.55 else rng.uniform(15, 32)))
    crop = cv2.resize(recolour(rng, crop), (side, side), interpolation=cv2.INTER_AREA)
    # In a frame, a head lines up neither with the codec's blocks nor with the pixels.
    top, left = rng.integers(8, size=2).tolist()
    frame = spoil(rng, cv2.copyMakeBorder(crop, top, 1, left, 1, cv2.BORDER_REFLECT), worst_quality=35)
    x, y = rng.uniform(-0.5, 0.5, 2) * (rng.random() < 0.7) + side / 2
    return cut(frame, left + x, top + y, side / CROP_SIZE, CROP_SIZE, CROP_SIZE)


def soft_labels(angles: np.ndarray, spread: float | np.ndarray, bins: int) -> np.ndarray:
    bell = np.exp(-0.5 * (turn(angles[:, None], np.arange(bins) * 360 / bins) / spread) ** 2)
    return (bell / bell.sum(axis=1, keepdims=True)).astype(np.float32)
