"""Turns margins into probabilities, and probability mass into an honest confidence."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.linear_model import LogisticRegression

from crowdgaze.angles import CLASS_STEP, turn
from crowdgaze.direction.decoding import OUTPUTS, best_angles
from crowdgaze_export.examples import BACKGROUND_CLASS, Examples, class_weights

# A label is shared among the classes near it, so that the angles between classes stay apart.
LABEL_SPREAD_DEGREES = 22.0
_CURVE_KNOTS = np.linspace(0, 1, 41)
_RIDGE = 0.1


def soft_labels(angles: np.ndarray, classes: np.ndarray) -> np.ndarray:
    is_background = classes == BACKGROUND_CLASS
    apart = turn(np.nan_to_num(angles)[:, None], classes * CLASS_STEP)
    shares = softmax(np.where(is_background, -np.inf, -0.5 * (apart / LABEL_SPREAD_DEGREES) ** 2), axis=1)
    return np.where(np.isnan(angles)[:, None], is_background, shares)


@dataclass(frozen=True)
class Readout:
    """A softmax over mixed margins: a class's neighbours tell how near it is, too."""

    classes: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, margins: np.ndarray, examples: Examples, classes: np.ndarray) -> Self:
        # Pairs of classes that are equally far apart share one weight, so a few dozen crops can fit them.
        steps = (np.abs(turn(classes[:, None] * CLASS_STEP, classes * CLASS_STEP)) // CLASS_STEP).astype(int)
        is_background = classes == BACKGROUND_CLASS
        involved = is_background[:, None] * 1 + is_background * 2
        shared = np.where(involved, 4 + involved, steps)
        count = shared.max() + 1
        targets = soft_labels(examples.angles, classes)
        row_weights = class_weights(examples.labels)[:, None]

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(margins @ parameters[shared] + parameters[count:], axis=1)
            residual = (np.exp(logs) - targets) * row_weights
            by_weight = np.bincount(shared.ravel(), (margins.T @ residual).ravel(), count)
            value = -(targets * logs * row_weights).sum() + _RIDGE / 2 * parameters @ parameters
            return value, np.concatenate([by_weight, residual.sum(axis=0)]) + _RIDGE * parameters

        best = minimize(loss, np.zeros(count + len(classes)), jac=True, method="L-BFGS-B").x
        return cls(classes, best[shared], best[count:])

    def __call__(self, margins: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(margins), len(OUTPUTS)), np.float32)
        probabilities[:, self.classes] = softmax(margins @ self.weights + self.bias, axis=1)
        return probabilities


def confidence_curve(probabilities: np.ndarray, examples: Examples) -> dict[str, list[float]]:
    """How often an angle is within 45 degrees, by the mass near it, on crops that training did not see."""
    angles, mass = best_angles(probabilities)
    hits = np.abs(turn(angles, examples.angles)) <= 45
    # A few imagined crops that bear the mass out: an easy dataset must not make every guess certain.
    imagined = np.array([0.05, 0.25, 0.5, 0.75])
    masses = np.concatenate([mass, imagined, imagined])
    outcomes = np.concatenate([hits, np.repeat([True, False], len(imagined))])
    weights = np.concatenate([class_weights(examples.labels), 2 * imagined, 2 * (1 - imagined)])
    fit = LogisticRegression(C=100).fit(_log_odds(masses)[:, None], outcomes, sample_weight=weights)
    chance = expit(max(fit.coef_[0, 0], 0) * _log_odds(_CURVE_KNOTS) + fit.intercept_[0])
    return {"mass": _CURVE_KNOTS.round(4).tolist(), "chance": chance.round(4).tolist()}


def _log_odds(mass: np.ndarray) -> np.ndarray:
    return logit(np.clip(mass, 0.01, 0.99))
