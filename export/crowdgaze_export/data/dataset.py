"""Loads a dataset of head crops, and checks that it can be trained on."""

from pathlib import Path

import numpy as np
from scipy.stats import binom

from crowdgaze.angles import CLASS_STEP, UNSURE_BELOW
from crowdgaze.crops import CROP_SIZE, resize_crop
from crowdgaze.direction.decoding import BACKGROUND_CLASS, OUTPUTS
from crowdgaze.direction.labels import Label, read_labelled_pictures
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.folds import group_lookalikes

SMALLEST_CLASS = 5


def load_dataset(path: Path) -> Examples:
    return load_at_sizes(path, [CROP_SIZE])[CROP_SIZE]


def load_at_sizes(path: Path, sides: list[int]) -> dict[int, Examples]:
    """The dataset once for each side, scaled from the original pictures. `sides` includes CROP_SIZE."""
    labels = []
    crops: dict[int, list[np.ndarray]] = {side: [] for side in sides}
    for label, picture in read_labelled_pictures(path):
        labels.append(label)
        for side, resized in crops.items():
            resized.append(resize_crop(picture, side))
    angles = np.array([label.angle for label in labels])
    groups = _groups(labels, Examples(np.array(crops[CROP_SIZE]), angles, np.zeros(len(labels))))
    return {side: Examples(np.array(resized), angles, groups) for side, resized in crops.items()}


def _groups(labels: list[Label], examples: Examples) -> np.ndarray:
    people = np.array([label.person for label in labels])
    _, groups = np.unique(people, return_inverse=True)
    unknown = (people == "") | (examples.labels == BACKGROUND_CLASS)
    if unknown.any():
        groups[unknown] = len(groups) + group_lookalikes(examples.crops[unknown], examples.labels[unknown])
    return groups


def check_trainable(examples: Examples, path: Path) -> None:
    directions = examples.classes[examples.classes != BACKGROUND_CLASS]
    if len(directions) < 2:
        numbered = len(np.unique(examples.angles[examples.labels != BACKGROUND_CLASS])) > 1
        raise CrowdgazeError(
            f"the dataset {path} has only one direction ({OUTPUTS[directions[0]]}), and training needs two"
            + ("; labels are degrees (0, 45, ... 315), not class numbers" if numbered else "")
        )
    for label, count in zip(*np.unique(examples.labels, return_counts=True), strict=True):
        if count < SMALLEST_CLASS:
            name = OUTPUTS[label] if label == BACKGROUND_CLASS else f"{OUTPUTS[label]} ({label * CLASS_STEP})"
            raise CrowdgazeError(
                f"the class {name} in {path} is too small to train: it has {count} of the "
                f"{SMALLEST_CLASS} crops needed; add more, or remove it"
            )


def looks_mirrored(examples: Examples, judge: DirectionModel) -> bool:
    """Whether heads labelled as facing one side of the picture plainly face the other."""
    sideways = examples[np.abs(np.sin(np.radians(examples.angles))) > 0.5]
    (angles, sure), (mirrored, sure_mirrored) = (
        judge.decode(judge.probabilities(crops)) for crops in (sideways.crops, sideways.crops[:, :, ::-1])
    )
    # On pictures that it cannot read, the judge may favour one side. A real reading flips with the picture.
    seen = np.sin(np.radians(angles))
    plain = (seen * np.sin(np.radians(mirrored)) < -0.1) & (np.minimum(sure, sure_mirrored) >= UNSURE_BELOW)
    opposite = (seen * np.sin(np.radians(sideways.angles)) < 0)[plain]
    if not len(opposite):
        return False
    return bool(opposite.mean() >= 0.65 and binom.sf(opposite.sum() - 1, len(opposite), 0.5) < 0.005)
