"""`crowdgaze evaluate`: how well a model reads a dataset of labelled crops."""

import argparse
import json
from pathlib import Path

import numpy as np

from crowdgaze.commands import add_model_argument
from crowdgaze.crops import resize_crop
from crowdgaze.direction.decoding import OUTPUTS
from crowdgaze.direction.labels import DATASET_HELP, read_labelled_pictures
from crowdgaze.direction.model import DirectionModel
from crowdgaze.direction.scores import Scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET", help=DATASET_HELP)
    add_model_argument(parser)
    parser.add_argument("--format", type=str.lower, choices=("table", "json"), default="table")
    parser.add_argument(
        "--swap-left-right",
        action="store_true",
        help="the labels name the subject's left and right, not the picture's",
    )


def run(args: argparse.Namespace) -> int:
    model = DirectionModel.load(args.model)
    read = [(label.angle, resize_crop(picture)) for label, picture in read_labelled_pictures(args.dataset)]
    angles, crops = map(np.array, zip(*read, strict=True))
    probabilities = [model.probabilities(crops[start : start + 128]) for start in range(0, len(crops), 128)]
    scores = Scores.of(
        np.concatenate(probabilities), -angles % 360 if args.swap_left_right else angles, model.classes
    )
    if args.format == "json":
        print(json.dumps({"model": model.name} | scores.as_json()))
        return 0
    names = [OUTPUTS[label] for label in scores.classes]
    print(f"{model.name}: {scores}\n\n{'label, read as':14}", *(f"{name:>6}" for name in names))
    for name, counts in zip(names, scores.confusion.tolist(), strict=True):
        print(f"{name:14}", *(f"{n:{max(len(column), 6)}}" for column, n in zip(names, counts, strict=True)))
    return 0
