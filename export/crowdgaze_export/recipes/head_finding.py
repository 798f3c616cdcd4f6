"""Finds the heads that have no label in the training photos."""

from dataclasses import replace

import numpy as np

from crowdgaze.vision.geometry import best_apart, separation
from crowdgaze.vision.hog import HogModel
from crowdgaze.vision.verifier import Verifier
from crowdgaze_export.recipes.photos import Photo

_SIZES = 14 * 1.25 ** np.arange(9)


def with_heads_of_boxes(photo: Photo, verifier: Verifier) -> Photo:
    """Adds the heads that the verifier finds at the top of boxed people who have no labelled head."""
    heads = photo.heads
    for x0, y0, x1, y1 in photo.people:
        width, height = x1 - x0, y1 - y0
        x, y = heads[:, :2].T
        if height < max(45, 1.2 * width) or ((x > x0) & (x < x1) & (y > y0) & (y < y0 + 0.3 * height)).any():
            continue
        sizes = np.array([0.135, 0.19, 0.27][: 2 if photo.view else 3]) * height
        guesses = [
            (x0 + width * across, y0 + 0.6 * size, size) for size in sizes for across in (0.35, 0.5, 0.65)
        ]
        found = verifier.check(photo.image, np.array(guesses))
        x, y, size, chance = verifier.check(photo.image, found[[found[:, 3].argmax()], :3])[0]
        fits = (
            x0 < x < x1
            and 0.3 < (y - y0) / size < (1.1 if photo.view else 0.85)
            and 0.1 < size / height < 0.35
        )
        is_new = (np.hypot(*(heads[:, :2] - [x, y]).T) > 0.7 * size).all()
        if chance > 0.5 and fits and is_new and size >= 8:
            heads = np.vstack([heads, [x, y, size, np.nan]])
    return replace(photo, heads=heads)


def with_other_heads(photo: Photo, hog: HogModel, verifier: Verifier) -> Photo:
    """Adds the heads of people whom nobody boxed, or who sit or bend. Over half of its finds are false."""
    guesses = np.vstack([hog.search(photo.image, size, -0.6)[: round(600 / size), :3] for size in _SIZES])
    found = verifier.check(photo.image, guesses)
    found = verifier.check(photo.image, found[found[:, 3] > 0.3, :3])
    is_new = (separation(found, photo.heads) > 0.8).all(axis=1)
    found = found[(found[:, 3] > 0.7) & (found[:, 2] >= 12) & is_new]
    found = found[np.argsort(-found[:, 3])]
    found = best_apart(found, separation(found, found) < 0.8, len(found))
    found[:, 3] = np.nan
    return replace(photo, heads=np.vstack([photo.heads, found]))
