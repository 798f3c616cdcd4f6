"""Makes more heads out of each real one. They are few, and from behind nearly all are black-haired."""

import cv2
import numpy as np

from crowdgaze.angles import turn
from crowdgaze_export.recipes.sprites import PATCH, PATCH_HEAD
from crowdgaze_export.render.wardrobe import HAIR_COLOURS, cloth_colour

_ROWS, _COLUMNS = np.mgrid[:PATCH, :PATCH].astype(np.float32)
# From the head's centre, in halves of its height.
_DOWN, _ACROSS = ((axis - (PATCH - 1) / 2) / (PATCH_HEAD / 2) for axis in (_ROWS, _COLUMNS))
# How far each pixel of a head stands out towards the camera.
_EGG = 12 * (1 - _ACROSS**2 - (_DOWN / 1.2) ** 2).clip(0) ** 0.8
_AROUND = np.degrees(np.arcsin((_ACROSS / 0.85).clip(-1, 1)))
_CROWN = (abs(_ACROSS) < 0.35) & (abs(_DOWN + 0.6) < 0.2)
_SKIN = np.array([135, 160, 205])


def _ramp(values: np.ndarray, width: float) -> np.ndarray:
    return (values / width + 0.5).clip(0, 1)


def _blotches(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    knots = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(knots, (PATCH, PATCH), interpolation=cv2.INTER_CUBIC)


def _painted(
    rng: np.random.Generator, patch: np.ndarray, where: np.ndarray, colour: np.ndarray, detail: np.ndarray
) -> np.ndarray:
    """Lit from above and from one side, as something round is."""
    shade = 0.8 + rng.uniform(0, 0.3) * (_EGG / 12 - _DOWN) + rng.normal(0, 0.15) * _ACROSS + detail
    paint = (shade[..., None] * colour).clip(0, 255).astype(np.uint8)
    return cv2.blendLinear(paint, patch, where.astype(np.float32), 1 - where.astype(np.float32))


def reshaped(rng: np.random.Generator, patch: np.ndarray) -> tuple[np.ndarray, float]:
    """Dented, and turned and tipped as if painted on an egg. With the degrees that its angle gains."""
    turned, tipped = rng.normal([0, 0.05], [0.12, 0.2]).astype(np.float32)
    columns = _COLUMNS - turned * _EGG + 0.9 * _blotches(rng, 7, 7)
    rows = _ROWS - tipped * _EGG + 0.9 * _blotches(rng, 7, 7)
    # The outline stays where it was, so the head looks less turned than its surface is.
    grown = 0.7 * np.degrees(turned)
    return cv2.remap(patch, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), grown


def bleached(rng: np.random.Generator, patch: np.ndarray, angle: float) -> np.ndarray:
    """Dark hair made red, fair, grey or white. Hair is what is as dark as the crown, but for the face."""
    grey = cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY).astype(np.float32)
    if (crown := np.median(grey[_CROWN])) > 95:
        return patch
    face = _ramp(58 - abs(turn(angle, _AROUND)), 25) * _ramp(_DOWN + 0.3, 0.25)
    length = rng.uniform(0.7, 1.6)
    outline = np.hypot(_ACROSS / 1.0, _DOWN / np.where(_DOWN > 0, length, 1.15))
    dark = cv2.blur(cv2.dilate(_ramp(1.1 * crown + 22 - grey, 30), np.ones((3, 3))), (2, 2))  # with its rim
    hair = dark * _ramp(1 - outline, 0.3) * (1 - face)
    detail = ((grey - crown) * rng.uniform(0.002, 0.012)).clip(-0.4, 0.3)
    detail += rng.uniform(0, 0.15) * _blotches(rng, *rng.integers(6, (14, 30)))
    return _painted(
        rng,
        patch,
        hair,
        HAIR_COLOURS[rng.choice([2, 3, 4, 4, 5, 5, 5, 6, 6, 7])] * rng.uniform(0.8, 1.2),
        detail,
    )


def capped(rng: np.random.Generator, patch: np.ndarray, angle: float) -> np.ndarray:
    """With a pale hat, or a bald crown."""
    behind = abs(turn(angle, _AROUND)) / 180
    if rng.random() < 0.5:
        hem = rng.uniform(-0.45, -0.2) + rng.uniform(0.1, 0.7) * behind
        outline, edge = np.hypot(_ACROSS / rng.uniform(0.8, 1), _DOWN / rng.uniform(1, 1.15)), 0.1
        colour = 255 * cloth_colour(rng) ** rng.uniform(0.1, 0.7)
    else:
        hem = rng.uniform(-0.5, 0.1) - 0.9 * _ACROSS**2
        outline, edge = np.hypot(_ACROSS / 0.75, _DOWN / 0.98), rng.uniform(0.15, 0.5)
        colour = _SKIN * rng.uniform(0.6, 1.15)
    where = _ramp(hem - _DOWN, edge) * _ramp(1 - outline, 0.12)
    return _painted(rng, patch, where, colour, 0.04 * _blotches(rng, 12, 12))
