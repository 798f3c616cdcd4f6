"""What the detector's network sees, and what its map means. Training shares this with the device."""

import cv2
import numpy as np

STRIDE = 4  # pixels to a cell of the map
BLOCK = 16  # a picture's sides are multiples of this
SMALLEST, LARGEST = 5.5, 18  # the heads that it knows, in pixels; larger ones are found in halved pictures
HANDOVER = 7  # the smallest head that a halved picture answers for
USUAL = 10
PLANES, BINS = 8, 9
UNKNOWN = 255  # in a background's fourth channel: nothing is known of what lies there

# A root keeps faint changes, such as dark hair on a dark wall. The top level is kept for UNKNOWN.
_CHANGE_LEVELS = np.minimum(20 * np.sqrt(np.arange(256)), 200).astype(np.uint8)


def halved(image: np.ndarray) -> np.ndarray:
    height, width = (side // 2 for side in image.shape[:2])
    return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def difference(picture: np.ndarray, background: np.ndarray) -> np.ndarray:
    """In the colour that differs most."""
    blue, green, red = cv2.split(cv2.absdiff(picture, background))
    return cv2.max(cv2.max(blue, green), red)


def features(picture: np.ndarray, background: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From a BGR picture, and its background at half the size with a fourth channel for UNKNOWN.

    Gives planes at half size (four greys, blue, red, the change and its sign), and HOG cells of 8 px.
    """
    half = halved(picture)
    height, width = half.shape[:2]
    grey, half_grey = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in (picture, half))
    unknown = cv2.compare(cv2.extractChannel(background, 3), UNKNOWN // 2, cv2.CMP_GT)  # type: ignore[call-overload]
    change = cv2.LUT(difference(half, cv2.cvtColor(background, cv2.COLOR_BGRA2BGR)), _CHANGE_LEVELS)
    before = cv2.copyTo(half_grey, unknown, cv2.cvtColor(background, cv2.COLOR_BGRA2GRAY))
    signed = cv2.addWeighted(half_grey, 1.5, before, -1.5, 128)
    planes = np.empty((height, width, PLANES), np.uint8)
    pairs = grey.reshape(2 * height, width, 2)
    sources = [pairs[0::2], pairs[1::2], half, cv2.max(change, unknown), signed]
    cv2.mixChannels(sources, [planes], [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 6, 5, 7, 6, 8, 7])
    hog = cv2.HOGDescriptor((width, height), (4, 4), (4, 4), (4, 4), BINS)
    cells = np.reshape(hog.compute(half_grey), (width // 4, height // 4, BINS))  # OpenCV goes by columns
    return planes, cells.transpose(1, 0, 2)
