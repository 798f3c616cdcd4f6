"""Endless small pictures of people with known heads, from which the detector learns."""

from dataclasses import dataclass

import cv2
import numpy as np

from crowdgaze.crops import cut
from crowdgaze_export.camera_faults import recolour, spoil
from crowdgaze_export.recipes.photos import Photo, random_view
from crowdgaze_export.recipes.sprites import BODY, BODY_HEAD
from crowdgaze_export.render.raster import paste

WIDTH, HEIGHT = 176, 144


@dataclass
class Crowd:
    image: np.ndarray
    size: float  # of a typical head
    heads: np.ndarray  # rows (x, y, size, the share that shows)
    bodies: np.ndarray  # rows (x0, y0, x1, y1)
    unknown: np.ndarray  # boxes that may hold unlabelled heads
    complete: bool = True  # no head lies outside `heads` and `unknown`


def _head_zones(photo: Photo) -> np.ndarray:
    """Where a photo's boxed people have their heads, if those are not labelled."""
    zones = []
    for x0, y0, x1, y1 in photo.people:
        upright = y1 - y0 > 1.8 * (x1 - x0)
        bottom = y0 + (y1 - y0) * (0.3 if upright else 0.7)
        x, y = photo.heads[:, :2].T
        if not (upright and ((x > x0) & (x < x1) & (y > y0) & (y < bottom)).any()) or photo.view:
            zones.append((x0 - 2, y0 - 2, x1 + 2, bottom))
    return np.array(zones).reshape(-1, 4)


class Crowds:
    def __init__(
        self,
        sprites: np.ndarray,
        photos: list[Photo],
        backgrounds: list[np.ndarray],
    ) -> None:
        self._sprites, self._backgrounds = sprites, backgrounds
        self._pedestrians = [photo for photo in photos if photo.view and len(photo.heads)]
        self._group_heads = [(photo, row) for photo in photos if not photo.view for row in photo.heads]

    def draw(self, rng: np.random.Generator) -> Crowd:
        size = float(np.exp(rng.uniform(np.log(7), np.log(17))))
        make = [self._rendered, self._pasted, self._photographed][rng.choice(3, p=[0.42, 0.2, 0.38])]
        crowd = make(rng, size)
        for _ in range(rng.integers(4)):
            self._carry(rng, crowd)
        crowd.image = spoil(rng, recolour(rng, crowd.image))
        return crowd

    def _backdrop(self, rng: np.random.Generator) -> np.ndarray:
        image = random_view(rng, self._backgrounds[rng.integers(len(self._backgrounds))], WIDTH, HEIGHT)
        if rng.random() < 0.15:  # a road or a floor
            image = cv2.addWeighted(image, 0.3, np.full_like(image, rng.uniform(40, 220)), 0.7, 0)
        return image

    def _carry(self, rng: np.random.Generator, crowd: Crowd) -> None:
        """Puts a round thing of a head's size on someone's body: a bag, a parcel, a print."""
        x, y, size, _ = crowd.heads[rng.integers(len(crowd.heads))] if len(crowd.heads) else (0, 0, 0, 0)
        x, y = x + size * rng.uniform(-1, 1), y + size * rng.uniform(1.4, 4.5)
        if not 5 < size < 40 or (np.hypot(*(crowd.heads[:, :2] - (x, y)).T) < 1.3 * crowd.heads[:, 2]).any():
            return
        width, height = (size * rng.uniform(0.7, 1.6, 2)).astype(int).tolist()
        thing = random_view(
            rng, self._backgrounds[rng.integers(len(self._backgrounds))], 3 * width, 3 * height
        )
        alpha = np.zeros((height, width), np.uint8)
        cv2.ellipse(
            alpha,
            ((width / 2, height / 2), (width - 1, height - 1), rng.uniform(-30, 30)),
            (255,),
            -1,
            cv2.LINE_AA,
        )
        thing = cv2.resize(thing, (width, height), interpolation=cv2.INTER_AREA)
        thing = cv2.multiply(thing, cv2.merge([alpha] * 3), scale=rng.uniform(0.4, 1) / 255)
        paste(crowd.image, np.dstack([thing, alpha]), int(x - width / 2), int(y - height / 2))
        crowd.bodies = np.vstack([crowd.bodies, [(x - 2, y - 2, x + 2, y + 2)]])

    def _phantom(self, rng: np.random.Generator, image: np.ndarray, size: float) -> None:
        """A reflection in glass or a shadow on a wall, which is nobody."""
        scale = size / BODY_HEAD[2]
        sprite = cv2.resize(self._sprites[rng.integers(len(self._sprites))], None, fx=scale, fy=scale)
        if rng.random() < 0.3:
            sprite[..., :3] = 0
        sprite = cv2.convertScaleAbs(sprite, alpha=rng.uniform(0.12, 0.35))
        paste(image, sprite, int(rng.integers(WIDTH - 30)), int(rng.integers(HEIGHT // 2)))

    def _rendered(self, rng: np.random.Generator, size: float) -> Crowd:
        count = int(rng.integers(3, 6 + int(110 // size)))
        x, depth = rng.uniform(0, WIDTH, count), np.sort(rng.random(count))
        sizes = size * np.exp((depth - 0.5) * rng.uniform(0.1, 0.7) + rng.normal(0, 0.05, count))
        y = (
            rng.uniform(0.5, 2.5) * size
            + depth * rng.uniform(0, 0.8) * HEIGHT
            + rng.normal(0, 0.4 * size, count)
        )
        image, cover = self._backdrop(rng), np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        if rng.random() < 0.3:
            self._phantom(rng, image, size)
        layers, heads, bodies = [], np.zeros((count, 4)), np.zeros((count, 4))
        for person in range(count):
            shape = np.round(
                np.multiply(BODY, sizes[person] / BODY_HEAD[2]) * [rng.uniform(0.9, 1.15), 1]
            ).astype(int)
            sprite = cv2.resize(
                self._sprites[rng.integers(len(self._sprites))], shape, interpolation=cv2.INTER_AREA
            )
            if rng.random() < 0.3:  # against the light, or all in black
                sprite = cv2.multiply(sprite, np.append(np.full(3, rng.uniform(0.3, 0.8)), 1))
            head_x, head_y, head_size = np.multiply(BODY_HEAD, shape[[0, 1, 1]]) / np.take(BODY, [0, 1, 1])
            left, top = int(x[person] - head_x), int(y[person] - head_y)
            layers.append((cv2.flip(sprite, 1) if rng.random() < 0.5 else sprite, left, top))
            heads[person, :3] = left + head_x, top + head_y, head_size
            bodies[person] = left + 0.2 * shape[0], top, left + 0.8 * shape[0], top + shape[1]
        for _ in range(rng.integers(3)):  # a post, or a counter or railing
            post = rng.random() < 0.5
            width, height = (
                (rng.integers(2, 9), HEIGHT) if post else (rng.integers(15, 90), rng.integers(3, 60))
            )
            thing = cv2.cvtColor(self._backdrop(rng)[:height, :width], cv2.COLOR_BGR2BGRA)
            layers.append(
                (thing, int(rng.integers(WIDTH)), 0 if post else int(rng.integers(HEIGHT // 4, HEIGHT)))
            )
        for layer in layers:
            paste(image, *layer)
        for index, (sprite, left, top) in reversed(list(enumerate(layers))):
            if index < count:
                head_x, head_y, head_size = heads[index, :3]
                heads[index, 3] = 1 - cut(cover, head_x, head_y, head_size * 0.75 / 6, 6, 6).mean() / 255
            paste(cover, cv2.merge([sprite[..., 3]] * 4), left, top)
        return Crowd(image, size, heads, bodies, np.empty((0, 4)))

    def _pasted(self, rng: np.random.Generator, size: float) -> Crowd:
        """Pedestrian crops side by side. Some show legs alone, so that a crop's edge is no clue to a head."""
        image, left = self._backdrop(rng), int(rng.integers(8))
        heads, bodies, unknown = [], [], []
        while left < WIDTH - 2 * size:
            photo = self._pedestrians[rng.integers(len(self._pedestrians))]
            scale = size * np.exp(rng.normal(0, 0.1)) / photo.heads[0, 2]
            legs = rng.random() < 0.12
            part = photo.image[len(photo.image) // 2 :] if legs else photo.image
            part = cv2.resize(part, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            margin, top = int(size * rng.uniform(0.2, 0.9)), int(rng.uniform(0, HEIGHT - 5 * size))
            solid = np.pad(np.full(part.shape[:2], 255, np.uint8), margin // 2 + 1)
            padded = cv2.blur(
                cv2.copyMakeBorder(part, margin, margin, margin, margin, cv2.BORDER_REPLICATE), (5, 3)
            )
            padded[margin:-margin, margin:-margin] = part
            alpha = cv2.blur(cv2.resize(np.pad(solid, margin // 2), padded.shape[1::-1]), (margin, margin))
            alpha = np.maximum(alpha, np.pad(np.full(part.shape[:2], 255, np.uint8), margin))
            faded = cv2.multiply(padded, cv2.merge([alpha] * 3), scale=1 / 255)
            paste(image, np.dstack([faded, alpha]), left, top - margin)
            corner = np.array([left + margin, top] * 2)
            bodies.append(corner + np.array([0, 0, part.shape[1], part.shape[0]]))
            if not legs:
                heads.append([*(photo.heads[0, :2] * scale + corner[:2]), photo.heads[0, 2] * scale, 1])
                unknown.append(_head_zones(photo)[0] * scale + corner)
            left += part.shape[1] + 2 * margin
        return Crowd(
            image, size, np.reshape(heads, (-1, 4)), np.array(bodies), np.reshape(unknown, (-1, 4)), False
        )

    def _photographed(self, rng: np.random.Generator, size: float) -> Crowd:
        photo, (x, y, true_size, _) = self._group_heads[rng.integers(len(self._group_heads))]
        size = min(size, true_size)
        step = true_size / size
        extent = np.minimum([WIDTH, HEIGHT], np.divide(photo.image.shape[1::-1], step)).astype(int)
        corner = np.array([x, y]) - rng.uniform([0.2, 0.1], [0.8, 0.5]) * extent * step
        corner = corner.clip(0, np.maximum(photo.image.shape[1::-1] - extent * step, 0))
        x, y = corner + extent * step / 2
        heads = np.column_stack([(photo.heads[:, :3] - [*corner, 0]) / step, np.ones(len(photo.heads))])
        bodies, unknown = (
            (boxes - np.tile(corner, 2)) / step for boxes in (photo.people, _head_zones(photo))
        )
        return Crowd(cut(photo.image, x, y, step, *extent), size, heads, bodies, unknown, False)
