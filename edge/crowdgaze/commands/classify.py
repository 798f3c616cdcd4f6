"""`crowdgaze classify`: the direction of each head in a set of crops, as CSV."""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np

from crowdgaze.angles import UNSURE, UNSURE_BELOW
from crowdgaze.commands import add_model_argument
from crowdgaze.crops import resize_crop
from crowdgaze.direction.decoding import BACKGROUND, OUTPUTS, likeliest_outputs
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.pictures import pictures_at, read_picture
from crowdgaze.reports.poses import path_cell

_BATCH = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="head crops, or folders to search for them"
    )
    add_model_argument(parser)


def run(args: argparse.Namespace) -> int:
    model = DirectionModel.load(args.model)
    files = [file for path in args.paths for file in pictures_at(path)]
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["file", "angle", "direction", "confidence"])
    status = 0
    for start in range(0, len(files), _BATCH):
        readable, crops = [], []
        for file in files[start : start + _BATCH]:
            try:
                crops.append(resize_crop(read_picture(file)))
                readable.append(file)
            except CrowdgazeError as error:
                print(f"crowdgaze: {error}", file=sys.stderr)
                status = 1
        probabilities = model.probabilities(np.array(crops))
        angles, confidences = model.decode(probabilities)
        outputs = likeliest_outputs(probabilities, angles, model.classes)
        for file, angle, output, confidence in zip(readable, angles, outputs, confidences, strict=True):
            sure = confidence >= UNSURE_BELOW or OUTPUTS[output] == BACKGROUND
            table.writerow(
                [path_cell(file), f"{angle:.1f}", OUTPUTS[output] if sure else UNSURE, f"{confidence:.3f}"]
            )
    return status
