"""One-vs-rest SVMs with a quadratic kernel, and their exact reduction to a fixed size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.svm import SVC

from crowdgaze_export.data.examples import Examples, soft_labels

Loss = Literal["hinge", "squared"]

DEGREE = 2
# Training an SVM is worse than quadratic in its rows. Averaging the SVMs of shards keeps it linear.
SHARD_ROWS = 2000


def kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return polynomial_kernel(left.astype(float), right.astype(float), degree=DEGREE, gamma=1, coef0=1)


def evaluate_forms(forms: np.ndarray, points: np.ndarray) -> np.ndarray:
    """x' A x' for each point (rows) and each form A (columns), where x' is the point with a 1 after it."""
    extended = np.column_stack([points, np.ones(len(points))])
    return np.column_stack([((extended @ form) * extended).sum(axis=1) for form in forms])


def fit_one_vs_rest(gram: np.ndarray, labels: np.ndarray, weights: np.ndarray, penalty: float) -> list[SVC]:
    """One machine for each class, in the classes' order. They share one kernel matrix."""
    return [
        SVC(C=penalty, kernel="precomputed", tol=0.01).fit(gram, labels == label, sample_weight=weights)
        for label in np.unique(labels)
    ]


def shard_rows(labels: np.ndarray) -> list[np.ndarray]:
    """Row numbers for each shard. A class that is too small to split is repeated in every shard."""
    rng, count = np.random.default_rng(0), -(-len(labels) // SHARD_ROWS)
    shards: list[list[np.ndarray]] = [[] for _ in range(count)]
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        dealt = np.resize(rows, max(len(rows), count * min(len(rows), 50)))
        for shard, share in zip(shards, np.array_split(dealt, count), strict=True):
            shard.append(share)
    return [np.concatenate(shard) for shard in shards]


@dataclass(frozen=True)
class Shard:
    points: np.ndarray
    coefficients: np.ndarray  # [points, classes]
    intercepts: np.ndarray
    decide: Callable[[np.ndarray], np.ndarray]  # scikit-learn's margins, from the kernel against `points`

    @classmethod
    def with_hinge_loss(cls, points: np.ndarray, examples: Examples, penalty: float) -> Self:
        machines = fit_one_vs_rest(kernel(points, points), examples.labels, examples.weights, penalty)
        coefficients = np.zeros((len(points), len(machines)))
        for column, machine in enumerate(machines):
            coefficients[machine.support_, column] = machine.dual_coef_[0]
        intercepts = np.concatenate([machine.intercept_ for machine in machines])
        return cls(
            points,
            coefficients,
            intercepts,
            lambda gram: np.transpose([m.decision_function(gram) for m in machines]),
        )

    @classmethod
    def with_squared_loss(cls, points: np.ndarray, examples: Examples, penalty: float) -> Self:
        """A least-squares SVM. It learns how near an angle is to a class, and bears bad labels better."""
        targets = 4 * soft_labels(examples.angles, examples.classes) - 1
        machine = KernelRidge(alpha=1 / penalty, kernel="precomputed")
        machine.fit(kernel(points, points), targets, sample_weight=examples.weights)
        return cls(points, machine.dual_coef_, np.zeros(targets.shape[1]), machine.predict)

    def quadratic_forms(self) -> np.ndarray:
        """With x' = (x, 1), the sum over support vectors of a (s' . x')^2, plus b, is x' A x'."""
        extended = np.column_stack([self.points, np.ones(len(self.points))])
        forms = np.array([(extended.T * column) @ extended for column in self.coefficients.T])
        forms[:, -1, -1] += self.intercepts
        return forms


@dataclass(frozen=True)
class QuadraticSvm:
    shards: list[Shard]
    forms: np.ndarray  # [classes, d + 1, d + 1]: the same function as the shards' mean

    @classmethod
    def fit(cls, points: np.ndarray, examples: Examples, loss: Loss, penalty: float) -> Self:
        fit_shard = Shard.with_hinge_loss if loss == "hinge" else Shard.with_squared_loss
        shards = [fit_shard(points[rows], examples[rows], penalty) for rows in shard_rows(examples.labels)]
        return cls(shards, np.mean([shard.quadratic_forms() for shard in shards], axis=0))

    def margins(self, points: np.ndarray) -> np.ndarray:
        return evaluate_forms(self.forms, points)

    def reference_margins(self, points: np.ndarray) -> np.ndarray:
        """The same margins the slow way, from scikit-learn's own support vectors."""
        return np.mean([shard.decide(kernel(points, shard.points)) for shard in self.shards], axis=0)
