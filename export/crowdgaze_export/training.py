"""Chooses the hyperparameters by cross-validation, and fits a model with them."""

import itertools
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from crowdgaze.direction.descriptor import Embedder
from crowdgaze_export.calibration import Readout, confidence_curve, soft_labels
from crowdgaze_export.examples import Examples, class_weights
from crowdgaze_export.features import Described, Projection
from crowdgaze_export.folds import assign_folds
from crowdgaze_export.scores import Scores
from crowdgaze_export.svm import SHARD_ROWS, QuadraticSvm

FOLDS = 5
# However large the dataset, a fold trains on this many rows at most: to choose, and to measure.
_SEARCH_ROWS = SHARD_ROWS
_MEASURE_ROWS = 4 * SHARD_ROWS


@dataclass(frozen=True)
class Settings:
    penalty: float  # the SVM's C
    kl_share: float


_KL_CHOICES = [Settings(penalty, 1.0) for penalty in (0.3, 1, 3)]
_JOINED_CHOICES = [Settings(*pair) for pair in itertools.product((0.1, 0.5), (0.05, 0.3))]


@dataclass(frozen=True)
class Trained:
    embedding: bytes | None
    settings: Settings
    projection: Projection
    svm: QuadraticSvm
    readout: Readout
    confidence: dict[str, list[float]]
    cross_validation: Scores
    folds: int


def train(examples: Examples, embedding: bytes | None, calibration: Examples | None = None) -> Trained:
    """Fits templates and SVM, on the KL map alone if `embedding` (an ONNX file's bytes) is None.

    Where the embedding itself learned from `examples`, cross-validation flatters it. Crops that it never
    saw, given as `calibration`, then set the confidence.
    """
    embed = Embedder(embedding) if embedding else None
    folds = assign_folds(examples, FOLDS)
    # From here on a crop's group is its fold, which its mirror image inherits.
    data = Described.of(Examples(examples.crops, examples.angles, folds).with_mirror_images(), embed)
    originals = data[np.arange(len(examples))]
    classes = examples.classes

    choices = _JOINED_CHOICES if embed else _KL_CHOICES
    tried = _held_out_margins(data, originals, choices, _SEARCH_ROWS)
    best = int(np.argmin([_log_loss(margins, examples) for margins in tried]))
    settings, margins = choices[best], tried[best]
    if len(data) > 2 * _SEARCH_ROWS:
        margins = _held_out_margins(data, originals, [settings], _MEASURE_ROWS)[0]
    readout = Readout.fit(margins, examples, classes)

    projection = Projection.fit(data).weighted(settings.kl_share)
    points = projection(data.descriptors(projection.templates))
    svm = QuadraticSvm.fit(points, data.examples.labels, settings.penalty)
    if calibration is None:
        confidence = confidence_curve(readout(margins), examples)
    else:
        unseen = projection(Described.of(calibration, embed).descriptors(projection.templates))
        confidence = confidence_curve(readout(svm.margins(unseen)), calibration)
    scores = Scores.of(readout(margins), examples, classes)
    return Trained(embedding, settings, projection, svm, readout, confidence, scores, len(np.unique(folds)))


def _held_out_margins(
    data: Described, originals: Described, choices: list[Settings], rows: int
) -> np.ndarray:
    """Margins [choice, crop, class] from models, templates included, that never saw the crop's fold."""
    margins = np.empty((len(choices), len(originals), len(data.examples.classes)))
    for fold in tqdm(np.unique(originals.examples.groups), "cross-validating", leave=False, disable=None):
        inside = data[_even_sample(data.examples.labels, data.examples.groups != fold, rows)]
        held_out = originals.examples.groups == fold
        unweighted = Projection.fit(inside)
        known, unknown = (part.descriptors(unweighted.templates) for part in (inside, originals[held_out]))
        for index, settings in enumerate(choices):
            projection = unweighted.weighted(settings.kl_share)
            svm = QuadraticSvm.fit(projection(known), inside.examples.labels, settings.penalty)
            margins[index, held_out] = svm.margins(projection(unknown))
    return margins


def _even_sample(labels: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the allowed rows, thinning the largest classes first."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(allowed))
    rank = np.empty(len(rows), int)
    for label in np.unique(labels):
        members = labels[rows] == label
        rank[members] = np.arange(members.sum())
    return rows[np.argsort(rank, kind="stable")[:most]]


def _log_loss(margins: np.ndarray, examples: Examples) -> float:
    """A steadier guide than accuracy, which a handful of crops can tip."""
    classes = examples.classes
    probabilities = Readout.fit(margins, examples, classes)(margins)[:, classes]
    losses = -(soft_labels(examples.angles, classes) * np.log(probabilities + 1e-9)).sum(axis=1)
    return float(np.mean(losses * class_weights(examples.labels)))
