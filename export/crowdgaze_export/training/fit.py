"""Chooses the hyperparameters by cross-validation, and fits a model with them."""

from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from crowdgaze.direction.decoding import BACKGROUND_CLASS
from crowdgaze.direction.scores import Scores
from crowdgaze.inference import Network
from crowdgaze_export.data.examples import Examples, soft_labels
from crowdgaze_export.data.folds import assign_folds
from crowdgaze_export.data.shipped_examples import UNSEEN_EXAMPLES, load_examples
from crowdgaze_export.training.calibration import Readout, confidence_curve
from crowdgaze_export.training.features import Described, Projection
from crowdgaze_export.training.quantizing import for_the_device
from crowdgaze_export.training.svm import SHARD_ROWS, Loss, QuadraticSvm

FOLDS = 5
# However large the dataset, a fold trains on this many rows at most: to choose, and to measure.
_SEARCH_ROWS = SHARD_ROWS
_MEASURE_ROWS = 4 * SHARD_ROWS
_MOST_JITTERED_COPIES = 4


@dataclass(frozen=True)
class Settings:
    loss: Loss
    penalty: float  # the SVM's C
    shares: tuple[float, ...]  # of the KL map, the network's embedding and its detail
    whitening: float


_KL_CHOICES = [Settings("hinge", penalty, (1,), whitening) for penalty in (0.3, 1.5) for whitening in (0, 1)]
MOSTLY_EMBEDDING, MOSTLY_DETAIL = (0.1, 0.7, 0.2), (0.2, 0.3, 0.5)
_JOINED_CHOICES = [
    Settings("hinge", 0.03, MOSTLY_EMBEDDING, 0),
    Settings("hinge", 0.15, MOSTLY_DETAIL, 0),
    Settings("hinge", 0.5, MOSTLY_DETAIL, 1),
    Settings("squared", 0.025, MOSTLY_EMBEDDING, 0),
    Settings("squared", 0.1, MOSTLY_EMBEDDING, 0),
    Settings("squared", 0.1, MOSTLY_DETAIL, 0),
    Settings("squared", 0.04, MOSTLY_DETAIL, 1),
    Settings("squared", 0.3, MOSTLY_DETAIL, 1),
]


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

    @property
    def directions(self) -> np.ndarray:
        return self.readout.classes[self.readout.classes != BACKGROUND_CLASS]


def train(
    examples: Examples,
    embedding: bytes | None,
    calibration: Examples | None = None,
    settings: Settings | None = None,
) -> Trained:
    """Fits templates and SVM, on the KL map alone if `embedding` (an ONNX file's bytes) is None.

    Where the embedding itself learned from `examples`, cross-validation flatters it. Crops that it never
    saw, given as `calibration`, then set the confidence. `settings` skips the search for the best.
    """
    embedding = embedding and for_the_device(embedding, load_examples().crops[:UNSEEN_EXAMPLES])
    embed = Network(embedding) if embedding else None
    folds = assign_folds(examples, FOLDS)
    # From here on a crop's group is its fold, which its copies inherit.
    mirrored = replace(examples, groups=folds).with_mirror_images()
    copies = min(_MEASURE_ROWS // len(mirrored) - 1, _MOST_JITTERED_COPIES)
    data = Described.of(
        mirrored.concatenate(mirrored, *(mirrored.jittered(seed) for seed in range(copies))), embed
    )
    originals = data[: len(examples)]
    classes = examples.classes

    if settings is None:
        choices = _JOINED_CHOICES if embed else _KL_CHOICES
        tried = _held_out_margins(data[: len(mirrored)], originals, choices, _SEARCH_ROWS)
        settings = choices[np.argmin([_log_loss(margins, examples) for margins in tried])]
    margins = _held_out_margins(data, originals, [settings], _MEASURE_ROWS)[0]
    readout = Readout.fit(margins, examples, classes)

    projection = Projection.fit(data).tuned(settings.shares, settings.whitening)
    points = projection(data.descriptors(projection.templates))
    svm = QuadraticSvm.fit(points, data.examples, settings.loss, settings.penalty)
    if calibration is None:
        confidence = confidence_curve(readout(margins), examples)
    else:
        unseen = projection(Described.of(calibration, embed).descriptors(projection.templates))
        confidence = confidence_curve(readout(svm.margins(unseen)), calibration)
    scores = Scores.of(readout(margins), examples.angles, classes)
    return Trained(embedding, settings, projection, svm, readout, confidence, scores, len(np.unique(folds)))


def _held_out_margins(
    data: Described, originals: Described, choices: list[Settings], rows: int
) -> np.ndarray:
    """Margins [choice, crop, class] from models, templates included, that never saw the crop's fold."""
    margins = np.empty((len(choices), len(originals), len(data.examples.classes)))
    for fold in tqdm(np.unique(originals.examples.groups), "cross-validating", leave=False, disable=None):
        inside = data[_even_sample(data.examples.labels, data.examples.groups != fold, rows)]
        held_out = originals.examples.groups == fold
        plain = Projection.fit(inside)
        known, unknown = (part.descriptors(plain.templates) for part in (inside, originals[held_out]))
        for index, settings in enumerate(choices):
            projection = plain.tuned(settings.shares, settings.whitening)
            svm = QuadraticSvm.fit(projection(known), inside.examples, settings.loss, settings.penalty)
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
    return float(np.mean(losses * examples.weights))
