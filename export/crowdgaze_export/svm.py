"""One-vs-rest SVMs with a quadratic kernel, and their exact reduction to a fixed size."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.svm import SVC

from crowdgaze_export.examples import class_weights

DEGREE = 2
# Training an SVM is worse than quadratic in its rows. Averaging the SVMs of shards keeps it linear.
SHARD_ROWS = 2500


def kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return polynomial_kernel(left.astype(float), right.astype(float), degree=DEGREE, gamma=1, coef0=1)


def fit_one_vs_rest(gram: np.ndarray, labels: np.ndarray, weights: np.ndarray, penalty: float) -> list[SVC]:
    """One machine for each class, in the classes' order. They share one kernel matrix."""
    return [
        SVC(C=penalty, kernel="precomputed", tol=0.01).fit(gram, labels == label, sample_weight=weights)
        for label in np.unique(labels)
    ]


def deal(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Row numbers for each shard. A class too small to go round is lent to every shard."""
    count = -(-len(labels) // SHARD_ROWS)
    hands: list[list[np.ndarray]] = [[] for _ in range(count)]
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        dealt = np.resize(rows, max(len(rows), count * min(len(rows), 50)))
        for hand, share in zip(hands, np.array_split(dealt, count), strict=True):
            hand.append(share)
    return [np.concatenate(hand) for hand in hands]


@dataclass(frozen=True)
class Shard:
    points: np.ndarray
    machines: list[SVC]

    def quadratic_forms(self) -> np.ndarray:
        """With x' = (x, 1), the sum over support vectors of a (s' . x')^2, plus b, is x' A x'."""
        extended = np.column_stack([self.points, np.ones(len(self.points))])
        forms = []
        for machine in self.machines:
            support = extended[machine.support_]
            form = (support.T * machine.dual_coef_[0]) @ support
            form[-1, -1] += machine.intercept_[0]
            forms.append(form)
        return np.array(forms)


@dataclass(frozen=True)
class QuadraticSvm:
    shards: list[Shard]
    forms: np.ndarray  # [classes, d + 1, d + 1]: the same function as the shards' mean

    @classmethod
    def fit(cls, points: np.ndarray, labels: np.ndarray, penalty: float, seed: int = 0) -> Self:
        shards = []
        for rows in deal(labels, np.random.default_rng(seed)):
            gram = kernel(points[rows], points[rows])
            machines = fit_one_vs_rest(gram, labels[rows], class_weights(labels[rows]), penalty)
            shards.append(Shard(points[rows], machines))
        return cls(shards, np.mean([shard.quadratic_forms() for shard in shards], axis=0))

    def margins(self, points: np.ndarray) -> np.ndarray:
        extended = np.column_stack([points, np.ones(len(points))])
        return np.column_stack([((extended @ form) * extended).sum(axis=1) for form in self.forms])

    def reference_margins(self, points: np.ndarray) -> np.ndarray:
        """The same margins the slow way, from scikit-learn's own support vectors."""
        margins = []
        for shard in self.shards:
            gram = kernel(points, shard.points)
            margins.append([machine.decision_function(gram) for machine in shard.machines])
        return np.mean(margins, axis=0).T
