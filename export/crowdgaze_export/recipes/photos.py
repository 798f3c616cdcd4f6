"""The open photos, and which of them may be learned from."""

import csv
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from crowdgaze.crops import cut

# The networks learn from "train". Confidence is fitted on "calibrate". "test" is only ever measured.
Split = Literal["train", "calibrate", "test"]


@dataclass
class Photo:
    name: str
    image: np.ndarray
    heads: np.ndarray  # rows (x, y, size, angle); the angle is NaN where unknown
    people: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))  # rows (x0, y0, x1, y1)
    view: str = ""  # of the body, in a crop of one pedestrian: front, side or back


def read_image(path: Path) -> np.ndarray:
    image = cv2.imread(str(path))
    if image is None:
        raise FileNotFoundError(path)
    return image


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def _by_file(path: Path, *columns: str) -> dict[str, np.ndarray]:
    rows = defaultdict(list)
    for row in read_rows(path):
        rows[row["file"]].append([float(row[column] or "nan") for column in columns])
    return defaultdict(lambda: np.empty((0, len(columns))), {k: np.array(v) for k, v in rows.items()})


def pedestrians(data: Path, split: Split) -> list[Photo]:
    folder = data / "pa100k"
    numbers = {"train": range(1, 1351), "calibrate": range(1351, 1501), "test": range(1501, 2001)}[split]
    heads = _by_file(folder / "heads.csv", "x", "y", "size", "angle")
    photos = []
    for row in read_rows(folder / "labels.csv"):
        if int(Path(row["file"]).stem) in numbers:
            image = read_image(folder / row["file"])
            whole = np.array([[0, 0, image.shape[1], image.shape[0]]], float)
            photos.append(Photo(row["file"], image, heads[row["file"]], whole, row["view"]))
    return photos


def groups(data: Path, split: Split) -> list[Photo]:
    folder = data / "people"
    tenths = {"train": (1, 2, 3, 4, 6, 7, 8), "calibrate": (9,), "test": (0, 5)}[split]
    heads = _by_file(folder / "heads.csv", "x", "y", "size", "angle")
    people = _by_file(folder / "boxes.csv", "x0", "y0", "x1", "y1")
    return [
        Photo(file.name, read_image(file), heads[file.name], people[file.name])
        for index, file in enumerate(sorted(folder.glob("*.jpg")))
        if index % 10 in tenths
    ]


def backgrounds(data: Path) -> list[np.ndarray]:
    return [read_image(file) for file in sorted((data / "backgrounds").glob("*.jpg"))]


def random_view(rng: np.random.Generator, image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Some part of a photo at some scale, from busy to nearly plain."""
    step = min(np.exp(rng.uniform(-1.8, 0.5)), image.shape[1] / width, image.shape[0] / height)
    x = rng.uniform(0, image.shape[1] - width * step + 0.01) + width * step / 2
    y = rng.uniform(0, image.shape[0] - height * step + 0.01) + height * step / 2
    return cut(image, x, y, step, width, height)
