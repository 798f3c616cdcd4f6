"""Cartoon heads whose direction is known: a ball of hair with a face on one side."""

import cv2
import numpy as np

from crowdgaze.angles import CLASS_ANGLES
from crowdgaze_export.data.examples import Examples


def draw_head(rng, angle, side=24):
    """A NaN angle draws something that is not a head."""
    backdrop = cv2.resize(rng.uniform(70, 200, (4, 4, 3)), (side, side))
    if not np.isnan(angle):
        y, x = (np.mgrid[:side, :side] + 0.5 - rng.normal(side / 2, side / 60, (2, 1, 1))) / side
        around = np.arcsin(np.clip(x / 0.4, -1, 1)) - np.radians(angle)
        head = (x / 0.4) ** 2 + (y / 0.5) ** 2 < 1
        face = head & (np.cos(around) > -0.1 - 1.2 * y) & (y > -0.25)
        backdrop[head] = rng.uniform(15, 50, 3)
        backdrop[face] = np.array([125, 150, 205]) * rng.uniform(0.8, 1.15)
        eyes = (abs(abs(np.sin(around)) - 0.4) < 0.16) & (np.cos(around) > 0) & (abs(y) < 0.05)
        backdrop[face & eyes] *= 0.45
    return np.clip(backdrop + rng.normal(0, 4, backdrop.shape), 0, 255).astype(np.uint8)


def drawn_examples(angles=CLASS_ANGLES, each=15, seed=0):
    rng, angles = np.random.default_rng(seed), np.repeat(np.array(angles, float), each)
    return Examples(np.array([draw_head(rng, angle) for angle in angles]), angles, np.arange(len(angles)))


def write_folders(root, angle_of_folder, each=10, seed=0):
    rng = np.random.default_rng(seed)
    for name, angle in angle_of_folder.items():
        (root / name).mkdir(parents=True)
        for number in range(each):
            cv2.imwrite(str(root / name / f"{number}.png"), draw_head(rng, angle, int(rng.integers(16, 40))))
    return root
