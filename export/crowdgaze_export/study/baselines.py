"""The methods that the paper compares itself with. Each learns from `training` and labels `crops`."""

import cv2
import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import euclidean_distances

from crowdgaze.angles import CLASS_STEP, turn
from crowdgaze.direction.descriptor import unit_rows
from crowdgaze.direction.scores import class_weights
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.study.paper_svm import classify_with_svm

_LEVELS = 10  # a channel, in the colour histograms
_COMPONENTS = 20
_MATCHES = 10
_LARGEST_SHIFT = 2


class SkinAndHair:
    """Robertson and Reid's descriptor: each pixel's weight under a skin and under a hair histogram."""

    def __init__(self, training: Examples) -> None:
        side = training.crops.shape[1]
        y, x = (np.mgrid[:side, :side] + 0.5) / side - 0.5
        # Crops come with no foreground mask, so an ellipse stands in for background subtraction.
        self._head = (x / 0.42) ** 2 + (y / 0.52) ** 2 < 1
        face, crown = (abs(x) < 0.18) & (y > 0) & (y < 0.3), (abs(x) < 0.22) & (y > -0.42) & (y < -0.28)
        colours = _colour_bins(training.crops)
        off_front = abs(turn(0, training.labels * CLASS_STEP))
        skin = colours[off_front == off_front.min()][:, face]
        hair = np.append(
            colours[:, crown], colours[off_front == 180][:, (abs(x) < 0.2) & (abs(y + 0.1) < 0.2)]
        )
        self._models = np.array([_histogram(skin), _histogram(hair)])

    def maps(self, crops: np.ndarray) -> np.ndarray:
        """[N, 2, side, side]: the pseudo-Bhattacharyya weights for skin, then for hair."""
        maps = []
        for colours in _colour_bins(crops):
            own = _histogram(colours[self._head])
            maps.append(np.sqrt(self._models[:, colours] / own[colours]) * self._head)
        weights = np.array(maps)
        return weights / (weights.sum(axis=1, keepdims=True) + 0.1)

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        return self.maps(crops).reshape(len(crops), -1)


def _colour_bins(crops: np.ndarray) -> np.ndarray:
    return (crops.astype(int) * _LEVELS // 256) @ _LEVELS ** np.arange(3)


def _histogram(bins: np.ndarray) -> np.ndarray:
    return (np.bincount(bins.ravel(), minlength=_LEVELS**3) + 1e-3) / bins.size


def robertson_reid(training: Examples, crops: np.ndarray) -> np.ndarray:
    """Votes of the best matches by principal components. An exact search stands in for their tree."""
    describe = SkinAndHair(training)
    known = describe(training.crops)
    with np.errstate(invalid="ignore"):  # maps that are all alike have no variance to explain
        pca = PCA(min(_COMPONENTS, len(known) - 1), random_state=0).fit(known)
    distances = euclidean_distances(pca.transform(describe(crops)), pca.transform(known))
    return _vote_of_nearest(distances, training.labels)


def robertson_reid_svm(training: Examples, crops: np.ndarray) -> np.ndarray:
    return classify_with_svm(SkinAndHair(training), training, crops)


def beymer(training: Examples, crops: np.ndarray) -> np.ndarray:
    """Each training head is a template, aligned with the probe and compared by normalised correlation."""
    margin = _LARGEST_SHIFT
    templates = _grey(training.crops)[:, margin:-margin, margin:-margin]
    windows = np.lib.stride_tricks.sliding_window_view(_grey(crops), templates.shape[1:], axis=(1, 2))
    size = templates[0].size
    correlations = unit_rows(windows.reshape(-1, size)) @ unit_rows(templates.reshape(-1, size)).T
    best = correlations.reshape(len(crops), -1, len(templates)).max(axis=1)
    return _vote_of_nearest(1 - best, training.labels)


def sherrah(training: Examples, crops: np.ndarray) -> np.ndarray:
    """The class whose mean, contrast-normalised template correlates best with the probe."""
    known, probes = (unit_rows(_grey(each).reshape(len(each), -1)) for each in (training.crops, crops))
    templates = np.array([known[training.labels == label].mean(axis=0) for label in training.classes])
    return training.classes[(probes @ unit_rows(templates).T).argmax(axis=1)]


def _grey(crops: np.ndarray) -> np.ndarray:
    return np.array([cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY) for crop in crops])


def _vote_of_nearest(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Nearer matches count for more, and a large class gains nothing by its size."""
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :_MATCHES]
    votes = class_weights(labels)[nearest] / np.arange(1, nearest.shape[1] + 1) ** 0.5
    return np.array(
        [np.bincount(labels[rows], vote).argmax() for rows, vote in zip(nearest, votes, strict=True)]
    )
