"""Draws heads on frames, as in the paper, and writes them as a video."""

import math
from collections import deque
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.angles import UNSURE_BELOW
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame, Heads

GREEN, RED, BLUE, WHITE, BLACK = (0, 220, 0), (0, 0, 255), (255, 70, 0), (255, 255, 255), (0, 0, 0)
# Only heads are found, so the person's box is drawn from ordinary proportions, in head heights.
BODY_WIDTH, BODY_HEIGHT = 2.6, 7.0
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv")


def draw(image: np.ndarray, heads: Heads) -> None:
    """Draws in place. A dial shows the head from above: its hand points down at someone facing the camera."""
    scale = max(1.0, max(image.shape[:2]) / 900)
    line = round(scale)
    for x, y, size in zip(heads.x, heads.y, heads.size, strict=True):
        top = y - 0.6 * size
        _box(image, x - BODY_WIDTH * size / 2, top - line, BODY_WIDTH * size, BODY_HEIGHT * size, GREEN, line)
        _box(image, x - size / 2, y - size / 2, size, size, RED, line)
    for track, x, y, size, angle, confidence in zip(
        heads.track, heads.x, heads.y, heads.size, heads.angle, heads.confidence, strict=True
    ):
        radius = round(min(max(0.45 * size, 9 * scale), 20 * scale))
        centre = round(x), max(round(y - 0.6 * size) - radius - 3 * line, radius)
        turn = math.radians(angle)
        tip = round(centre[0] + radius * math.sin(turn)), round(centre[1] + radius * math.cos(turn))
        sure = confidence >= UNSURE_BELOW
        if sure:
            cv2.circle(image, centre, radius, WHITE, cv2.FILLED, cv2.LINE_AA)
        cv2.circle(image, centre, radius, BLUE, line, cv2.LINE_AA)
        cv2.line(image, centre, tip, BLUE, line + int(sure), cv2.LINE_AA)
        label_width = cv2.getTextSize(str(track), cv2.FONT_HERSHEY_SIMPLEX, 0.4 * scale, line)[0][0]
        corner = centre[0] - label_width // 2, max(centre[1] - radius - 4 * line, round(10 * scale))
        for colour, width in ((BLACK, line + 2), (WHITE, line)):
            cv2.putText(
                image, str(track), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4 * scale, colour, width, cv2.LINE_AA
            )


def _box(
    image: np.ndarray,
    left: float,
    top: float,
    width: float,
    height: float,
    colour: tuple[int, ...],
    line: int,
) -> None:
    cv2.rectangle(image, (round(left), round(top)), (round(left + width), round(top + height)), colour, line)


class AnnotatedVideo:
    """H.264, which players and browsers open and OpenCV's wheels cannot write.

    `hold` each frame; `write` draws the oldest one held. The file is created with the first frame.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in VIDEO_SUFFIXES:
            raise CrowdgazeError(f"cannot write a video named {path}: end its name with .mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.frames = 0
        self.fps = 10.0  # a hint to the encoder: each frame keeps its own time
        self._held: deque[Frame] = deque()
        self._last_ms = self._offset_ms = 0

    def hold(self, frame: Frame) -> None:
        self._held.append(replace(frame, image=frame.image.copy()))

    def drop_held(self) -> None:
        self._held.clear()

    def write(self, heads: Heads) -> None:
        # Imported here, to spare memory.
        from fractions import Fraction

        import av

        frame = self._held.popleft()
        image = frame.image
        draw(image, heads)
        height, width = (side - side % 2 for side in image.shape[:2])  # H.264 needs even sides
        picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(image[:height, :width]), format="bgr24")
        ms = round(frame.seconds * 1000)
        if self.frames and ms + self._offset_ms <= self._last_ms:  # the next source follows on
            self._offset_ms = self._last_ms + max(1, round(1000 / self.fps)) - ms
        picture.pts = self._last_ms = ms + self._offset_ms
        picture.time_base = Fraction(1, 1000)
        try:
            if not self.frames:
                self._start(width, height)
            self._container.mux(self._stream.encode(picture))
        except av.FFmpegError as error:
            self.frames = 0
            raise CrowdgazeError(f"cannot write {self.path}: {error.strerror}") from None
        self.frames += 1

    def close(self) -> None:
        if self.frames:
            self._container.mux(self._stream.encode(None))
            self._container.close()

    def _start(self, width: int, height: int) -> None:
        from fractions import Fraction

        import av

        self._container = av.open(str(self.path.absolute()), "w", options={"movflags": "+faststart"})
        self._stream = self._container.add_stream(
            "libx264",
            rate=Fraction(self.fps).limit_denominator(1001),
            options={"preset": "veryfast", "tune": "zerolatency", "crf": "21"},
        )
        self._stream.width, self._stream.height, self._stream.pix_fmt = width, height, "yuv420p"
        self._stream.codec_context.time_base = Fraction(1, 1000)
