"""Fits the shipped templates and SVM on the frozen embedding, with the code that `export-model` uses."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.shipped_examples import UNSEEN_EXAMPLES, save_examples
from crowdgaze_export.recipes.head_samples import Lessons, Mix, RealHeads
from crowdgaze_export.training.fit import MOSTLY_DETAIL, Settings, train
from crowdgaze_export.training.saving import save_model

FITTING, CALIBRATING, SHIPPED = 24_000, 6_000, 5_000
_MIX, _UNSEEN_MIX = Mix(0.4, 0.52, 0.08, smallest=11), Mix(0, 1, 0)
# Cross-validation cannot choose these: on crops that the network trained on, its embedding looks best.
SETTINGS = Settings("squared", 0.025, MOSTLY_DETAIL, 0)


def build_pose_model(
    embedding: bytes, lessons: Lessons, unseen: RealHeads, folder: Path, examples_file: Path, scale: float
) -> None:
    examples = lessons.draw(_MIX, max(round(FITTING * scale), 800), seed=7)
    examples = replace(examples, groups=np.unique(examples.groups, return_inverse=True)[1])
    calibration = replace(lessons, real=unseen).draw(_UNSEEN_MIX, CALIBRATING, seed=8)
    calibration = replace(calibration, groups=calibration.groups + examples.groups.max() + 1)
    heads = examples[~np.isnan(examples.angles)]
    save_examples(Examples.concatenate(calibration[:UNSEEN_EXAMPLES], heads[:SHIPPED]), examples_file)
    save_model(train(examples, embedding, calibration, SETTINGS), examples, folder)
