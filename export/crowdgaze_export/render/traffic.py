"""Cars that drive across a scene. Their wheels, lamps and mirrors are the size of heads."""

from dataclasses import dataclass

import cv2
import numpy as np

from crowdgaze_export.render.street import Camera

# Side views, in metres: ahead of the car's middle, and above the road.
_BODY = [
    (-2.1, 0.3), (-2.15, 0.85), (-1.9, 1.0), (-1.45, 1.45), (0.35, 1.48),
    (1.05, 1.0), (2.0, 0.85), (2.15, 0.55), (2.1, 0.28),
]  # fmt: skip
_WINDOWS = (
    [(-1.65, 1.02), (-1.35, 1.38), (-0.5, 1.4), (-0.5, 1.0)],
    [(-0.4, 1.0), (-0.4, 1.4), (0.3, 1.4), (0.88, 1.0)],
)
_HALF_WIDTH = 0.85
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Car:
    seconds: float  # when it is straight ahead of the camera
    depth: float  # of its near side, in metres
    speed: float  # to the right, in metres a second
    colour: tuple[int, int, int]
    occupied: bool = False  # two silhouettes show in its windows

    def draw(self, image: np.ndarray, camera: Camera, seconds: float) -> None:
        middle = self.speed * (seconds - self.seconds)
        column, _, scale = camera.project(middle, 0, self.depth + 2 * _HALF_WIDTH)
        if not -3 * scale < column < image.shape[1] + 3 * scale:
            return

        def fill(outline: np.ndarray, colour: np.ndarray, behind: float = 0) -> None:
            ahead = np.sign(self.speed)
            places = ((middle + ahead * x, up, self.depth + behind) for x, up in outline.tolist())
            corners = np.array([camera.project(*place)[:2] for place in places]) * 2**_SUBPIXEL_BITS
            cv2.fillPoly(image, [corners.astype(np.int32)], colour.tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)

        paint, black = np.array(self.colour), np.full(3, 22)
        for behind in np.linspace(2 * _HALF_WIDTH, 0, 12):  # slices, from the far side to the near
            fill(_oval(0, 0.1, 2.2, 0.14), 2 * black, behind)
            fill(np.array(_BODY), paint * (0.8 + 0.15 * behind), behind)
        for window in _WINDOWS:
            fill(np.array(window), np.array([125, 112, 100]))
        for x in (-1.15, -0.15) if self.occupied else ():
            fill(_oval(x, 1.23, 0.08, 0.11), black)
            fill(_oval(x, 1.06, 0.16, 0.07), black)
        fill(_oval(0.75, 1.05, 0.1, 0.07), paint * 0.5)
        fill(_oval(1.95, 0.72, 0.16, 0.08), np.array([225, 240, 245]))
        fill(_oval(-2.03, 0.78, 0.1, 0.1), np.array([35, 35, 190]))
        for x in (-1.3, 1.35):
            for radius, shade in ((0.39, 12), (0.32, 30), (0.2, 170), (0.06, 70)):
                fill(_oval(x, 0.32, radius, min(radius, 0.35)), np.full(3, shade))


def _oval(x: float, up: float, across: float, high: float) -> np.ndarray:
    turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return np.column_stack([x + across * np.cos(turns), up + high * np.sin(turns)])
