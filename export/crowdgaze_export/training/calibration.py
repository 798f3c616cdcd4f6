"""Turns margins into probabilities, and probability mass into a calibrated confidence."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.linear_model import LogisticRegression

from crowdgaze.angles import CLASS_ANGLES, turn
from crowdgaze.direction.decoding import BACKGROUND_CLASS, OUTPUTS, best_angles
from crowdgaze_export.data.examples import Examples, soft_labels
from crowdgaze_export.training.svm import evaluate_forms

_CURVE_KNOTS = np.linspace(0, 1, 41)
_RIDGE, _RIDGE_ON_PRODUCTS = 0.4, 10.0


@dataclass(frozen=True)
class Readout:
    """A softmax over quadratic forms of the margins: a class's neighbours tell how near it is, too.

    A linear one loses about a degree: an SVM's margin stops growing once its class is plain.
    """

    classes: np.ndarray
    forms: np.ndarray  # [classes, classes + 1, classes + 1]

    @classmethod
    def fit(cls, margins: np.ndarray, examples: Examples, classes: np.ndarray) -> Self:
        shared = _shared_weights(classes)
        extended = np.column_stack([margins, np.ones(len(margins))])
        products = (extended[:, :, None] * extended[:, None, :]).reshape(len(margins), -1)
        by_product = shared.reshape(len(classes), -1).T
        ridge = np.full(shared.max() + 1, _RIDGE)
        ridge[shared[:, :-1, :-1]] = _RIDGE_ON_PRODUCTS
        targets = soft_labels(examples.angles, classes)
        row_weights = examples.weights[:, None]

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(products @ weights[by_product], axis=1)
            residual = (np.exp(logs) - targets) * row_weights
            gradient = np.bincount(by_product.ravel(), (products.T @ residual).ravel())
            value = -(targets * logs * row_weights).sum() + ridge @ weights**2 / 2
            return value, gradient + ridge * weights

        best = minimize(loss, np.zeros(len(ridge)), jac=True, method="L-BFGS-B", options={"maxiter": 300})
        return cls(classes, best.x[shared])

    def __call__(self, margins: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(margins), len(OUTPUTS)), np.float32)
        probabilities[:, self.classes] = softmax(evaluate_forms(self.forms, margins), axis=1)
        return probabilities


def _shared_weights(classes: np.ndarray) -> np.ndarray:
    """Each form entry's weight number. Rotated or mirrored entries share one, so few crops suffice."""
    constant, count = len(OUTPUTS), len(CLASS_ANGLES)
    terms = [*classes.tolist(), constant]

    def kind(output: int, pair: tuple[int, int]) -> tuple[int, ...]:
        if pair == (constant, constant):
            return (output,)
        origin = min(output, *pair) if output == BACKGROUND_CLASS else output
        views = [
            sorted(way * (term - origin) % count if term < count else term for term in pair)
            for way in (1, -1)
        ]
        return (output == BACKGROUND_CLASS, *min(views))

    numbers: dict[tuple[int, ...], int] = {}
    kinds = [kind(output, (left, right)) for output in terms[:-1] for left in terms for right in terms]
    shared = [numbers.setdefault(each, len(numbers)) for each in kinds]
    return np.reshape(shared, (len(classes), len(terms), len(terms)))


def confidence_curve(probabilities: np.ndarray, examples: Examples) -> dict[str, list[float]]:
    """How often an angle is within 45 degrees, by the mass near it, on crops that training did not see."""
    angles, mass = best_angles(probabilities)
    hits = np.abs(turn(angles, examples.angles)) <= 45
    # A weak prior that the chance equals the mass, so that an easy dataset cannot make every guess certain.
    prior = np.array([0.05, 0.25, 0.5, 0.75])
    masses = np.concatenate([mass, prior, prior])
    outcomes = np.concatenate([hits, np.repeat([True, False], len(prior))])
    weights = np.concatenate([examples.weights, 2 * prior, 2 * (1 - prior)])
    fit = LogisticRegression(C=100).fit(_log_odds(masses)[:, None], outcomes, sample_weight=weights)
    chance = expit(max(fit.coef_[0, 0], 0) * _log_odds(_CURVE_KNOTS) + fit.intercept_[0])
    return {"mass": _CURVE_KNOTS.round(4).tolist(), "chance": chance.round(4).tolist()}


def _log_odds(mass: np.ndarray) -> np.ndarray:
    return logit(np.clip(mass, 0.01, 0.99))
