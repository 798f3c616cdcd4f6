"""What `doctor` and `preview` say of a picture: whether it is blind, on its side or upside down."""

import math
from collections import deque
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crowdgaze.direction.model import DirectionModel
from crowdgaze.heads import Frame, Heads
from crowdgaze.pipeline import find_heads
from crowdgaze.service.control import fetch_health
from crowdgaze.vision import visibility

SAMPLE_SECONDS = 0.5  # in which a walker leaves the place where their head was
CHANGED = 25  # of 255, over a head's square. Things that only look like heads stay still
REMEMBERED = 30  # samples with heads, so that the verdict follows a camera that is put right
SIGNIFICANT = 2  # standard deviations of the difference between two counts


class Blindness:
    """Asks the service that writes `log`, which has watched for longer. With none, judges the frames."""

    def __init__(self, log: Path | None) -> None:
        self._log = log
        self._visibility = visibility.Visibility()
        self._seen_at = -math.inf
        self._service: dict[str, Any] | None = None

    def see(self, frame: Frame, heads: Heads) -> None:
        if abs(frame.seconds - self._seen_at) >= visibility.SAMPLE_SECONDS:
            self._seen_at = frame.seconds
            self._service = fetch_health(self._log) if self._log else None
            if not self._service:
                self._visibility.see(visibility.Thumbnail(frame.image), frame.seconds, bool(len(heads)))

    def advice(self, *, last: bool = False) -> tuple[str, str] | None:
        """The fault and its fix. `last`: no more frames will come to settle a doubt."""
        if last:
            self._visibility.settle()
        reason = self._service.get("blind") if self._service else self._visibility.blind
        if not reason:
            return None
        fix = "restart the camera" if reason == "frozen" else "check the lens, its cap or film, and the light"
        return f"{visibility.REASONS[reason]}, so this time counts as missing", fix


class Orientation:
    """Tells which way is up: the quarter turn at which most moving heads are found."""

    def __init__(self, model: DirectionModel) -> None:
        self._model = model
        self._previous: np.ndarray | None = None
        self._counts: deque[list[int]] = deque(maxlen=REMEMBERED)
        self.turn: int | None = None  # degrees clockwise that make the picture upright; None: cannot tell yet

    def add(self, image: np.ndarray) -> None:
        """Give it frames SAMPLE_SECONDS or more apart. Each costs four searches of the whole picture."""
        previous, self._previous = self._previous, image
        if previous is None or previous.shape != image.shape:
            return
        change = np.maximum.reduce(cv2.split(cv2.absdiff(image, previous)))
        if cv2.blur(change, (8, 8)).max() <= CHANGED:
            return
        counts = [self._moving_heads(np.rot90(image, -n), np.rot90(change, -n)) for n in range(4)]
        if any(counts):
            self._counts.append(counts)
            totals = np.sum(self._counts, axis=0)
            second, first = np.sort(totals)[-2:]
            if first - second > SIGNIFICANT * math.sqrt(first + second):
                self.turn = 90 * int(totals.argmax())

    def _moving_heads(self, image: np.ndarray, change: np.ndarray) -> int:
        heads = find_heads(np.ascontiguousarray(image), self._model)
        lefts, tops = (np.maximum(centre - heads.size / 2, 0).astype(int) for centre in (heads.x, heads.y))
        squares = zip(lefts, tops, heads.size.astype(int), strict=True)
        return sum(
            int(change[y : y + side, x : x + side].sum() > CHANGED * side**2) for x, y, side in squares
        )


def turn_advice(turn: int, rotate: int) -> tuple[str, str]:
    """The fault and its fix, for a picture that the config's `rotate` has already turned."""
    lie = "upside down" if turn == 180 else "on its side"
    return (
        f"the picture seems to be {lie}, so few heads are found",
        f"turn the camera, or set `rotate: {(rotate + turn) % 360}` in the config and restart",
    )
