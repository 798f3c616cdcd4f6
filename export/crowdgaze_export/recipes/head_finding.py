"""Lets a detector go through the training photos, for heads with no label and for its own mistakes."""

from dataclasses import replace

import numpy as np

from crowdgaze.crops import cut
from crowdgaze.vision.detector import Detector
from crowdgaze.vision.features import USUAL
from crowdgaze.vision.framing import Framer
from crowdgaze.vision.geometry import separation, within
from crowdgaze_export.recipes.photos import Photo
from crowdgaze_export.recipes.scenery import SIDE


def with_found_heads(photo: Photo, detector: Detector) -> Photo:
    """Adds the heads that the detector is sure of, where they fit the top of a boxed person."""
    found = detector.in_photo(photo.image)
    heads = found.heads[(found.chance > 0.7) & (separation(found.heads, photo.heads) > 0.8).all(axis=1)]
    (x, y, size), (x0, y0, x1, y1) = heads.T[..., None], photo.people.T
    fits = (x > x0) & (x < x1) & (abs((y - y0) / size - 0.6) < 0.45) & (abs(size / (y1 - y0) - 0.27) < 0.17)
    heads = heads[fits.any(axis=1)]
    return replace(
        photo, heads=np.vstack([photo.heads, np.column_stack([heads, np.full(len(heads), np.nan)])])
    )


def mistakes(images: list[np.ndarray], detector: Detector) -> list[np.ndarray]:
    """A view around each thing that the detector takes for a head, in photos with nobody in them."""
    views = []
    for image in images:
        found = detector.in_photo(image)
        for x, y, size in found.heads[found.chance > 0.3][:4].tolist():
            views.append(cut(image, x, y + 1.5 * size, size / USUAL, 3 * SIDE // 2, 3 * SIDE // 2))
    return views


def _framed(image: np.ndarray, detector: Detector, framer: Framer, least_chance: float) -> np.ndarray:
    found = framer.checked(image, detector.in_photo(image))
    return found.heads[found.chance > least_chance]


def with_framed_heads(photo: Photo, detector: Detector, framer: Framer) -> Photo:
    """With all that may be a boxed person's head, and each framed as the device would frame it.

    The bar is low, since rear views are the least sure. The teacher throws out what is no head.
    """
    if photo.view:  # which holds for one pedestrian, and for no bystander
        photo = photo if len(photo.heads) else with_found_heads(photo, detector)
        found = np.empty((0, 3))
    else:
        found = _framed(photo.image, detector, framer, 0.5)
        found = found[within(found, photo.people).any(axis=1) & (found[:, 2] >= 12)]
        found = found[(separation(found, photo.heads) > 0.8).all(axis=1)]
    known = photo.heads.copy()
    if len(known):
        known[:, :3] = framer.look(photo.image, known[:, :3])[0]
    return replace(photo, heads=np.vstack([known, np.column_stack([found, np.full(len(found), np.nan)])]))


def with_false_heads(image: np.ndarray, detector: Detector, framer: Framer) -> Photo:
    """A photo of nobody, with what the device might take for heads in it."""
    found = _framed(image, detector, framer, 0.25)[:6]
    return Photo("", image, np.column_stack([found, np.full(len(found), np.nan)]))
