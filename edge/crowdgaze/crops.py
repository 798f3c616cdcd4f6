"""Cuts heads out of pictures. Training and the device share this, so they cannot disagree."""

import cv2
import numpy as np

CROP_SIZE = 24


def resize_crop(image: np.ndarray, side: int = CROP_SIZE) -> np.ndarray:
    """A picture of one head, of any size, as a square. It is never stretched: its edges are repeated."""
    (height, width), longer = image.shape[:2], max(image.shape[:2])
    if longer > side:
        shrunk = (max(round(length * side / longer), 1) for length in (width, height))
        image = cv2.resize(image, tuple(shrunk), interpolation=cv2.INTER_AREA)
        (height, width), longer = image.shape[:2], side
    return cut(image, width / 2, height / 2, longer / side, side, side)


def cut(image: np.ndarray, x: float, y: float, step: float, width: int, height: int) -> np.ndarray:
    """A window centred on (x, y), with `step` source pixels to each of its own. Edges are repeated."""
    # Interpolation alone would alias a large head, so it is sampled finely and then averaged.
    fine = min(int(step + 0.7), 4) or 1
    step /= fine
    size = (width * fine, height * fine)
    left, top = x - 0.5 - step * (size[0] - 1) / 2, y - 0.5 - step * (size[1] - 1) / 2
    window = cv2.warpAffine(
        image,
        np.array([[step, 0, left], [0, step, top]]),
        size,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return window if fine == 1 else cv2.resize(window, (width, height), interpolation=cv2.INTER_AREA)


def head_crops(image: np.ndarray, boxes: np.ndarray, side: int = CROP_SIZE) -> np.ndarray:
    """One square BGR crop for each row (x, y, size) of `boxes`."""
    crops = np.empty((len(boxes), side, side, 3), np.uint8)
    for row, (x, y, size) in enumerate(boxes.tolist()):
        crops[row] = cut(image, x, y, size / side, side, side)
    return crops
