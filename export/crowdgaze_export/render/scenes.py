"""Films a script, and says where every head was and which way it faced."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from crowdgaze.heads import Frame
from crowdgaze_export.render.avatar import load_avatar
from crowdgaze_export.render.posture import Posture
from crowdgaze_export.render.raster import Light, draw_figure, paste
from crowdgaze_export.render.script import STEP_PAIR, Person, bearing
from crowdgaze_export.render.street import Camera, street
from crowdgaze_export.render.traffic import Car
from crowdgaze_export.render.wardrobe import Figure, dress


@dataclass(frozen=True)
class TrueHead:
    person: int  # the index in the scene's people
    x: float
    y: float
    size: float
    angle: float
    visible: bool  # in the frame, and mostly not behind someone


@dataclass(frozen=True)
class Scene:
    people: Sequence[Person]
    seconds: float
    fps: float = 10
    camera: Camera = field(default_factory=Camera)
    seed: int = 0  # chooses the clothes, the street and the noise
    wall: float = 14  # metres ahead
    grey: bool = False
    exposure: Callable[[float], float] = lambda seconds: 1.0
    noise: float = 2.0  # grey levels
    cars: Sequence[Car] = ()  # behind the people, and the furthest first

    def film(self) -> Iterator[tuple[Frame, list[TrueHead]]]:
        rng = np.random.default_rng(self.seed)
        backdrop = street(self.camera, self.wall, rng)
        figures = [dress(load_avatar(person.avatar), rng) for person in self.people]
        grain = rng.normal(0, self.noise, 2 * backdrop.size).round().astype(np.int16)
        for index in range(round(self.seconds * self.fps)):
            seconds = index / self.fps
            image = backdrop.copy()
            for car in self.cars:
                car.draw(image, self.camera, seconds)
            truth = self._populate(image, figures, seconds)
            image = cv2.convertScaleAbs(cv2.GaussianBlur(image, (3, 3), 0.45), alpha=self.exposure(seconds))
            start = rng.integers(image.size)
            image = cv2.add(image, grain[start : start + image.size].reshape(image.shape), dtype=cv2.CV_8U)
            if self.grey:
                image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
            yield Frame(image, index, seconds), truth

    def _populate(self, image: np.ndarray, figures: list[Figure], seconds: float) -> list[TrueHead]:
        present = [
            n for n, person in enumerate(self.people) if person.route[0][0] <= seconds <= person.route[-1][0]
        ]
        present.sort(key=lambda n: math.hypot(*self.people[n].place(seconds)))
        height, width = image.shape[:2]
        cover, truth, layers = np.zeros_like(image), [], []
        for number in present:
            person, figure = self.people[number], figures[number]
            x, z = person.place(seconds)
            posture, sway = _posture(person, number, seconds)
            up = float(figure.head_centre[1])
            column, row, scale = self.camera.project(x + sway, up, z)
            size = figure.head_size * scale
            if not (-2.5 * size < column < width + 2.5 * size and -8 * size < row < height + size):
                continue
            elevation = math.degrees(math.atan2(self.camera.height - up, math.hypot(x, z)))
            left, top = int(column - 2.5 * size), int(row - size)
            canvas = int(5 * size) + 1, min(int(9 * size) + 1, height - top + 1)
            sprite = draw_figure(
                figure, posture, Light(), elevation, (column - left, row - top, size), canvas
            )
            layers.append((cv2.convertScaleAbs(sprite, alpha=person.opacity), left, top))
            if person.opacity < 1:
                continue
            _shadow(image, column, top + np.flatnonzero(sprite[..., 3].any(axis=1)).max(initial=0), size)
            hidden = cover[max(int(row - size / 2), 0) :, max(int(column - size / 3), 0) :]
            in_frame = size / 2 < column < width - size / 2 and size / 2 < row < height - size / 2
            visible = in_frame and hidden[: int(size), : int(size / 1.5)].mean() < 80
            paste(cover, cv2.merge([sprite[..., 3]] * 4), left, top)
            if not person.dummy:
                truth.append(TrueHead(number, column, row, size, posture.head % 360, bool(visible)))
        for layer in reversed(layers):
            paste(image, *layer)
        return truth


def _posture(person: Person, number: int, seconds: float) -> tuple[Posture, float]:
    """With how far the body has swayed sideways, in metres."""
    x, z = person.place(seconds)
    body, head = (angle - bearing(-x, -z) for angle in person.bearings(seconds))
    if person.dummy:
        return Posture(body, head), 0
    speed = (person.walked(seconds + 0.2) - person.walked(seconds - 0.2)) / 0.4
    posture = Posture(
        body,
        head + 2 * math.sin(1.3 * seconds + number),
        nod=3 + 3 * math.sin(0.7 * seconds + 2 * number),
        lean=2 * speed,
        phase=360 * person.walked(seconds) / STEP_PAIR + 100 * number,
        stride=min(18 * speed, 26),
    )
    return posture, 0.008 * math.sin(1.7 * seconds + number)


def _shadow(image: np.ndarray, column: float, feet: float, size: float) -> None:
    shade = np.zeros((int(1.6 * size) + 2, int(5 * size) + 2, 4), np.uint8)
    middle = shade.shape[1] // 2, shade.shape[0] // 2
    cv2.ellipse(shade, middle, (int(1.9 * size), int(0.45 * size)), 0, 0, 360, (0, 0, 0, 70), -1)
    blur = int(size / 2) + 1
    paste(image, cv2.blur(shade, (blur, blur)), int(column - 3.3 * size), int(feet - 1.2 * size))
