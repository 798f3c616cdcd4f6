"""Splits a dataset so that nobody is seen both in training and in testing."""

import numpy as np

from crowdgaze.direction.decoding import OUTPUTS
from crowdgaze.errors import CrowdgazeError
from crowdgaze_export.data.examples import Examples


def assign_folds(examples: Examples, wanted: int, seed: int = 0) -> np.ndarray:
    """A fold number for each crop: groups stay whole, and each class is spread as evenly as they allow."""
    _, groups = np.unique(examples.groups, return_inverse=True)
    labels = examples.labels
    counts = np.zeros((groups.max() + 1, len(OUTPUTS)))
    np.add.at(counts, (groups, labels), 1)
    for label in examples.classes:
        if np.count_nonzero(counts[:, label]) < 2:
            raise CrowdgazeError(
                f"the class {OUTPUTS[label]} is too small to train: all its crops show one person or are "
                "near-duplicates, and measuring it takes at least two; add other people"
            )
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    order = np.random.default_rng(seed).permutation(len(shares))
    order = order[np.argsort(-shares[order].max(axis=1), kind="stable")]
    filled = np.zeros((min(wanted, len(shares)), len(OUTPUTS)))
    fold_of_group = np.empty(len(shares), int)
    for group in order:
        fold = np.argmin(filled @ shares[group] + 1e-9 * filled.sum(axis=1))
        filled[fold] += shares[group]
        fold_of_group[group] = fold
    folds = fold_of_group[groups]
    for label in examples.classes:
        if len(np.unique(folds[labels == label])) < 2:
            raise CrowdgazeError(f"the class {OUTPUTS[label]} has too few people to train; add others")
    return folds
