"""Runs every method on the same folds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import confusion_matrix
from tqdm import tqdm

from crowdgaze.crops import CROP_SIZE
from crowdgaze.direction.decoding import best_angles, likeliest_outputs
from crowdgaze.direction.model import DirectionModel
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.study import baselines
from crowdgaze_export.study.measures import MEASURES, fit_describer
from crowdgaze_export.study.paper_svm import classify_with_svm
from crowdgaze_export.training.command import shipped_embedding
from crowdgaze_export.training.fit import train
from crowdgaze_export.training.saving import make_bundle

FOLDS = 10
PAPER_SIDE = 20
SIDES = (5, 10, 15, 20, 25, 30, 35, 40)

Method = Callable[[Examples, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Outcome:
    confusion: np.ndarray  # counts; a row for each true class

    @property
    def by_class(self) -> np.ndarray:
        return self.confusion.diagonal() / self.confusion.sum(axis=1)

    @property
    def accuracy(self) -> float:
        return float(self.by_class.mean())


@dataclass(frozen=True)
class Outcomes:
    methods: dict[str, Outcome]
    measures: dict[str, Outcome]
    sizes: dict[int, Outcome]


def run_experiments(at_size: dict[int, Examples]) -> Outcomes:
    """`at_size` holds the same heads at each side. Their groups are their folds."""
    methods: dict[str, tuple[Method, int]] = {
        "robertson_reid": (baselines.robertson_reid, PAPER_SIDE),
        "robertson_reid_svm": (baselines.robertson_reid_svm, PAPER_SIDE),
        "beymer": (baselines.beymer, PAPER_SIDE),
        "sherrah": (baselines.sherrah, PAPER_SIDE),
        "default": (_as_export_model_does, CROP_SIZE),
    }
    other_sides = [side for side in SIDES if side != PAPER_SIDE]
    rounds = (len(methods) + len(MEASURES) + len(other_sides)) * len(np.unique(at_size[PAPER_SIDE].groups))
    with tqdm(total=rounds, desc="cross-validating", leave=False, disable=None) as progress:

        def measure(method: Method, side: int) -> Outcome:
            return cross_validate(method, at_size[side], progress.update)

        by_measure = {name: measure(partial(_with_measure, name), PAPER_SIDE) for name in MEASURES}
        by_size = {side: measure(partial(_with_measure, "kl"), side) for side in other_sides}
        by_method = {name: measure(*method) for name, method in methods.items()}
    kl = by_measure["kl"]
    return Outcomes({"kl": kl, **by_method}, by_measure, {side: by_size.get(side, kl) for side in SIDES})


def cross_validate(method: Method, examples: Examples, after_fold: Callable[[], object]) -> Outcome:
    guesses = np.empty(len(examples), int)
    for fold in np.unique(examples.groups):
        held_out = examples.groups == fold
        guesses[held_out] = method(examples[~held_out], examples.crops[held_out])
        after_fold()
    return Outcome(confusion_matrix(examples.labels, guesses, labels=examples.classes))


def _with_measure(measure: str, training: Examples, crops: np.ndarray) -> np.ndarray:
    return classify_with_svm(fit_describer(measure, training), training, crops)


def _as_export_model_does(training: Examples, crops: np.ndarray) -> np.ndarray:
    model = DirectionModel(make_bundle(train(training, shipped_embedding())))
    probabilities = model.probabilities(crops)
    return likeliest_outputs(probabilities, best_angles(probabilities)[0], model.classes)
