"""Writes a site's heads into class folders, for someone to correct in a file manager."""

from pathlib import Path

import cv2
import numpy as np

from crowdgaze.angles import CLASS_NAMES, nearest_class
from crowdgaze.direction.decoding import BACKGROUND
from crowdgaze.errors import CrowdgazeError
from crowdgaze_export.adapting.footage import Footage, rows_by_track

_SECONDS_APART = 0.5
_MOST_OF_A_TRACK = 20
_MOST_OF_A_CLASS = 500
# Thumbnails of 24 pixels are too small to judge. Repeated pixels shrink back to exactly the same crop.
_ZOOM = 4


def save_crops(footage: Footage, folder: Path) -> dict[str, int]:
    """Returns how many went into each class."""
    poses = footage.poses[footage.cropped]
    if not len(poses):
        raise CrowdgazeError("no heads were found in the video, so there are no crops to save")
    by_class: dict[str, list[int]] = {name: [] for name in (*CLASS_NAMES, BACKGROUND)}
    for rows in rows_by_track(poses):
        spaced = rows[np.unique(poses["seconds"][rows] // _SECONDS_APART, return_index=True)[1]]
        for row in _spread(spaced.tolist(), _MOST_OF_A_TRACK):
            by_class[CLASS_NAMES[nearest_class(poses["angle"][row])]].append(row)
    counts = {}
    for name, members in by_class.items():
        (folder / name).mkdir(0o700, parents=True, exist_ok=True)
        for row in _spread(members, _MOST_OF_A_CLASS):
            pose, picture = poses[row], footage.crops[row].repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1)
            file = f"clip{pose['clip'] + 1}_track{pose['track']:05}_frame{pose['frame']:06}.png"
            (folder / name / file).touch(0o600)
            (folder / name / file).write_bytes(cv2.imencode(".png", picture)[1].tobytes())
        counts[name] = min(len(members), _MOST_OF_A_CLASS)
    return counts


def _spread(rows: list[int], most: int) -> list[int]:
    return rows if len(rows) <= most else [rows[index * len(rows) // most] for index in range(most)]
