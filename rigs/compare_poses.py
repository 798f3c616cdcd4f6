"""Fails unless two CSV logs of one clip hold nearly the same poses. Rounding differs between processors."""

import csv
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

LEAST_SHARED = 0.9
MOST_DEGREES = 3.0


def read(path: str) -> list[dict[str, float]]:
    rows = csv.DictReader(Path(path).read_text().splitlines())
    return [{key: float(row[key]) for key in ("frame", "track", "x", "y", "size", "angle")} for row in rows]


def main(expected_path: str, found_path: str) -> int:
    expected, found = read(expected_path), read(found_path)
    tracks = defaultdict(list)
    for pose in found:
        tracks[pose["track"]].append([pose[key] for key in ("frame", "x", "y", "angle")])
    differences = []
    for pose in expected:
        for frames, *columns in map(np.transpose, tracks.values()):
            # A track that starts a frame later is thinned to other frames, so its poses are interpolated.
            columns[2] = np.unwrap(columns[2], period=360)
            x, y, angle = (np.interp(pose["frame"], frames, column) for column in columns)
            near = abs(complex(x - pose["x"], y - pose["y"])) < pose["size"] / 2
            if near and abs(frames - pose["frame"]).min() <= 1:
                differences.append(abs((angle - pose["angle"] + 180) % 360 - 180))
                break
    shared = len(differences) / max(len(expected), len(found))
    degrees = statistics.mean(differences)
    print(f"{len(found)} poses against {len(expected)}: {shared:.1%} shared, {degrees:.2f}° apart on average")
    return 0 if shared >= LEAST_SHARED and degrees <= MOST_DEGREES else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
