"""Makes a picture of the scene with nobody in it, for the background of a report's map."""

import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.direction.model import DirectionModel
from crowdgaze.heads import Frame, Heads
from crowdgaze.pipeline import find_heads
from crowdgaze.system.outputs import replacing

WIDEST_PICTURE = 1280
SAMPLES, SAMPLE_SECONDS = 15, 0.6
# Left, top, right and bottom, in head sizes. A person's leaves room for arms and bags.
HEAD, PERSON = (-0.7, -0.7, 0.7, 0.7), (-2.2, -1.2, 2.2, 9)


def shrunk(image: np.ndarray) -> np.ndarray:
    scale = WIDEST_PICTURE / max(image.shape[:2])
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else image


def jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def save_empty_scene(frames: Iterable[tuple[Frame, Heads]], file: Path) -> bytes:
    """Watches for some seconds. Gives the JPEG that it saved."""
    samples, due = [], 0.0
    for sample in frames:
        if time.monotonic() >= due:
            due = time.monotonic() + SAMPLE_SECONDS
            samples.append(_with_people(*sample))
            if len(samples) == SAMPLES:
                break
    scene = empty_scene([each for each in samples if each[0].shape == samples[-1][0].shape])
    _blur_heads(scene)
    content = jpeg(scene)
    with replacing(file, private=True) as draft:  # someone may have been missed
        draft.write_bytes(content)
    return content


def empty_scene(samples: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Each pixel's median over the pictures in which no person hid it. What was always hidden is grey."""
    images, hidden = (np.stack(column) for column in zip(*samples, strict=True))
    images[hidden] = 255  # so that they sort last
    images.sort(axis=0, kind="stable")
    shown = len(samples) - hidden.sum(axis=0)
    scene = np.take_along_axis(images, (shown // 2)[None, ..., None], axis=0)[0]
    scene[shown == 0] = 128
    return scene


def _blur_heads(scene: np.ndarray) -> None:
    """Whoever sat still all along is part of the background, so was never followed."""
    for box in _boxes(find_heads(scene, DirectionModel.load()), HEAD):
        if scene[box].size:
            scene[box] = cv2.blur(scene[box], (max(scene[box].shape) // 2,) * 2)


def _with_people(frame: Frame, heads: Heads) -> tuple[np.ndarray, np.ndarray]:
    image = shrunk(frame.image)
    hidden = np.zeros(image.shape[:2], bool)
    for box in _boxes(heads, PERSON, image.shape[1] / frame.image.shape[1]):
        hidden[box] = True
    return image, hidden


def _boxes(heads: Heads, extent: tuple[float, ...], scale: float = 1) -> list[tuple[slice, slice]]:
    edges = np.column_stack([heads.x, heads.y] * 2) + np.outer(heads.size, extent)
    rows = np.maximum(scale * edges, 0).astype(int)
    return [np.s_[top : bottom + 1, left : right + 1] for left, top, right, bottom in rows]
