"""A camera over a paved street. Places are (x, z) in metres: to the camera's right, and ahead of it."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Camera:
    height: float = 3.2
    tilt: float = 16  # degrees down
    field_of_view: float = 50  # degrees across
    size: tuple[int, int] = (640, 480)

    @property
    def focal(self) -> float:
        return float(self.size[0] / 2 / np.tan(np.radians(self.field_of_view / 2)))

    def project(self, x: float, up: float, z: float) -> tuple[float, float, float]:
        """A point's column and row, and the pixels that a metre takes there."""
        sin, cos, drop = np.sin(np.radians(self.tilt)), np.cos(np.radians(self.tilt)), self.height - up
        scale = self.focal / max(z * cos + drop * sin, 0.05)
        return self.size[0] / 2 + x * scale, self.size[1] / 2 + (drop * cos - z * sin) * scale, scale


def street(camera: Camera, wall: float, rng: np.random.Generator) -> np.ndarray:
    """Paving that ends at a row of shop fronts, `wall` metres ahead."""
    width, height = camera.size
    across, down = np.meshgrid(np.arange(2 * width) - width + 0.5, np.arange(2 * height) - height + 0.5)
    across, down = across / (2 * camera.focal), down / (2 * camera.focal)
    sin, cos = np.sin(np.radians(camera.tilt)), np.cos(np.radians(camera.tilt))
    falling, ahead = sin + down * cos, np.maximum(cos - down * sin, 1e-3)
    reach = np.minimum(camera.height / np.maximum(falling, 1e-6), wall / ahead)
    x, z, up = across * reach, ahead * reach, camera.height - falling * reach

    def blocks(u: np.ndarray, v: np.ndarray, colour: np.ndarray) -> np.ndarray:
        u = u + 0.5 * np.floor(v)
        shades = rng.normal(1, 0.05, (64, 64))[np.floor(u).astype(int) % 64, np.floor(v).astype(int) % 64]
        return colour * (shades * np.where((u % 1 < 0.05) | (v % 1 < 0.06), 0.8, 1))[..., None]

    paving = blocks(x / 0.7, z / 0.5, rng.uniform(115, 175) * rng.normal(1, 0.03, 3))
    fronts = blocks(x / 0.45, up / 0.18, rng.uniform([80, 100, 140], [130, 145, 185]))
    windows = (x % 3.6 > 0.9) & (up % 3.2 > 0.6) & (up % 3.2 < 2.6)
    goods = rng.uniform(40, 120, (32, 32, 1)) + rng.uniform(0, 60, (32, 32, 3))
    fronts[windows] = goods[(x[windows] // 0.45).astype(int) % 32, (up[windows] // 0.4).astype(int) % 32]
    picture = np.where((up > 1e-3)[..., None], fronts, paving).clip(0, 255).astype(np.uint8)
    return cv2.resize(picture, camera.size, interpolation=cv2.INTER_AREA)
