"""Writes the open, model-labelled heads as datasets for export-model and crowdgaze-study."""

import argparse
import csv
from pathlib import Path

import cv2
import numpy as np

from benchmarks import kept_out_heads
from crowdgaze.angles import nearest_class
from crowdgaze_export.recipes.photos import Split
from harness.data import DATA

PER_CLASS = 100


def write_dataset(data: Path, splits: list[Split], folder: Path) -> None:
    """Up to PER_CLASS heads of each class. Nobody is named, so near-duplicates stand in for people."""
    sets = [kept_out_heads.real_heads(data, split) for split in splits]
    pictures = [picture for heads in sets for picture in heads.pictures]
    labels = nearest_class(np.concatenate([heads.angles for heads in sets]))
    order = np.random.default_rng(0).permutation(len(labels))
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "angle"])
        for label in np.unique(labels):
            for row in order[labels[order] == label][:PER_CLASS]:
                cv2.imwrite(str(folder / f"{row}.png"), pictures[row])
                table.writerow([f"{row}.png", label * 45])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.open_heads", description=__doc__)
    parser.add_argument("output", type=Path, metavar="DIR")
    parser.add_argument("--data", type=Path, default=DATA)
    args = parser.parse_args()
    write_dataset(args.data, ["train", "calibrate", "test"], args.output / "all")
    write_dataset(args.data, ["calibrate", "test"], args.output / "unseen")


if __name__ == "__main__":
    main()
