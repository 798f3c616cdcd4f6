"""Splits a dataset so that no person, and no near-duplicate crop, is in both training and testing."""

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from crowdgaze.crops import resize_crop
from crowdgaze.direction.decoding import OUTPUTS
from crowdgaze.direction.descriptor import unit_rows
from crowdgaze.errors import CrowdgazeError
from crowdgaze_export.data.examples import Examples

_THUMBNAIL = 6
_SEARCH_DIMENSIONS = 16
_NEIGHBOURS = 24
_LARGEST_SHIFT = 2
# From "the next frame of a video" to "the same file again".
_LIKENESSES = (0.95, 0.96, 0.97, 0.98, 0.99, 0.995, 0.998, 0.9995, 0.99999)
_LARGEST_SHARE_OF_A_CLASS = 0.4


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


def group_lookalikes(crops: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A group number for each crop. Shifted, mirrored, lighter and darker copies count as alike."""
    count = len(crops)
    both_ways = np.concatenate([crops, crops[:, :, ::-1]])
    neighbours = _candidates(both_ways, count)
    smooth = np.array([cv2.GaussianBlur(crop, (3, 3), 0) for crop in both_ways])
    likeness = np.array([_likeness(smooth[row], smooth[others]) for row, others in enumerate(neighbours)])

    # Where all of a class looks alike, chains of lookalikes would swallow it and leave nothing to test on.
    for least in _LIKENESSES:
        rows, columns = np.nonzero(likeness >= least)
        links = coo_array((np.ones(len(rows)), (rows, neighbours[rows, columns] % count)), (count, count))
        _, groups = connected_components(links, directed=False)
        shares = [
            np.bincount(groups[labels == label]).max() / np.sum(labels == label) for label in set(labels)
        ]
        if max(shares) <= _LARGEST_SHARE_OF_A_CLASS:
            break
    return groups


def _candidates(crops: np.ndarray, count: int) -> np.ndarray:
    """For each of the first `count` crops, the rows of those most like it, without comparing every pair."""
    thumbnails = np.array([resize_crop(cv2.blur(crop, (5, 5)), _THUMBNAIL) for crop in crops], np.float32)
    # Colour outlasts a shift better than shape does, so it weighs more.
    thumbnails += 3 * (thumbnails - thumbnails.mean(axis=3, keepdims=True))
    vectors = unit_rows(thumbnails.reshape(len(crops), -1))
    points = vectors @ np.linalg.eigh(np.cov(vectors.T))[1][:, -_SEARCH_DIMENSIONS:]
    return KDTree(points).query(points[:count], min(_NEIGHBOURS, len(crops)), eps=1)[1]


def _likeness(crop: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The correlation of `crop` with each of the others, at its best shift."""
    margin = _LARGEST_SHIFT
    middles = others[:, margin:-margin, margin:-margin]
    shifted = np.lib.stride_tricks.sliding_window_view(crop, middles.shape[1:])
    size = middles[0].size
    return (unit_rows(middles.reshape(-1, size)) @ unit_rows(shifted.reshape(-1, size)).T).max(axis=1)
