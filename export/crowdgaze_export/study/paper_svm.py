"""The paper's classifier as it stands: one-vs-rest polynomial SVMs on whole maps, with no reduction."""

import numpy as np

from crowdgaze.direction.scores import class_weights
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.study.measures import Describer
from crowdgaze_export.training.svm import fit_one_vs_rest, kernel

PENALTIES = (0.1, 0.5, 2.5, 12.5)
_INNER_FOLDS = 3


class PaperSvm:
    def __init__(self, descriptors: np.ndarray, training: Examples, penalty: float | None = None) -> None:
        """With no `penalty`, it picks one by cross-validation inside `training`, whose groups are folds."""
        self._mean = descriptors.mean(axis=0)
        self._scale = np.sqrt(max(descriptors.var(axis=0, dtype=float).sum(), 1e-12))
        self._points = (descriptors - self._mean) / self._scale
        self._classes = training.classes
        gram, labels = kernel(self._points, self._points), training.labels
        if penalty is None:
            inner = np.unique(training.groups, return_inverse=True)[1] % _INNER_FOLDS
            penalty = max(PENALTIES, key=lambda each: _inner_accuracy(gram, labels, inner, each))
        self.machines = fit_one_vs_rest(gram, labels, class_weights(labels), penalty)

    def predict(self, descriptors: np.ndarray) -> np.ndarray:
        gram = kernel((descriptors - self._mean) / self._scale, self._points)
        return _vote(self.machines, gram, self._classes)


def classify_with_svm(describe: Describer, training: Examples, crops: np.ndarray) -> np.ndarray:
    return PaperSvm(describe(training.crops), training).predict(describe(crops))


def _vote(machines: list, gram: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return classes[np.argmax([machine.decision_function(gram) for machine in machines], axis=0)]


def _inner_accuracy(gram: np.ndarray, labels: np.ndarray, folds: np.ndarray, penalty: float) -> float:
    right = np.zeros(len(labels))
    for fold in np.unique(folds):
        inside, outside = folds != fold, folds == fold
        known = labels[inside]
        if len(np.unique(known)) > 1:
            machines = fit_one_vs_rest(gram[np.ix_(inside, inside)], known, class_weights(known), penalty)
            right[outside] = (
                _vote(machines, gram[np.ix_(outside, inside)], np.unique(known)) == labels[outside]
            )
    return float(right @ class_weights(labels))
