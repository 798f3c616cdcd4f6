"""From crops to the few numbers that the SVM works on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from sklearn.utils.extmath import randomized_svd

from crowdgaze.direction.descriptor import KlDescriptor, join
from crowdgaze.inference import Network
from crowdgaze_export.data.examples import Examples, mean_templates

# The principal components kept of each part of a descriptor: the KL map, then the network's outputs.
_COMPONENTS_OF_KL_ALONE = (96,)
_COMPONENTS_JOINED = (24, 32, 48)
_PCA_ROWS = 4000


@dataclass(frozen=True)
class Described:
    """Examples with the frozen network's outputs, which no fold changes."""

    examples: Examples
    outputs: list[np.ndarray]

    @classmethod
    def of(cls, examples: Examples, embed: Network | None) -> Self:
        return cls(examples, embed(examples.crops) if embed else [])

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.examples[rows], [output[rows] for output in self.outputs])

    def descriptors(self, templates: np.ndarray) -> np.ndarray:
        kl = KlDescriptor(templates)
        batches = np.array_split(self.examples.crops, len(self) // 1024 + 1)
        return join(np.concatenate([kl(batch) for batch in batches]), self.outputs)


@dataclass(frozen=True)
class Projection:
    """Centres descriptors, keeps each part's main components, and gives each part a mean square of 1."""

    templates: np.ndarray
    mean: np.ndarray
    matrix: np.ndarray
    widths: tuple[int, ...]  # of the parts, once projected
    covariance: np.ndarray  # of the projected points
    within_classes: np.ndarray  # the same, about their own class's mean

    @classmethod
    def fit(cls, data: Described) -> Self:
        templates = mean_templates(data.examples)
        sample = data[np.random.default_rng(0).permutation(len(data))[:_PCA_ROWS]]
        descriptors = sample.descriptors(templates)
        mean = descriptors.mean(axis=0, dtype=float)
        centred = descriptors - mean.astype(np.float32)
        ends = np.cumsum([templates[0, ..., 0].size, *(output.shape[1] for output in data.outputs)])
        counts = _COMPONENTS_JOINED if data.outputs else _COMPONENTS_OF_KL_ALONE
        blocks = list(map(_main_axes, np.split(centred, ends[:-1], axis=1), counts))
        matrix = block_diag(*blocks).astype(float)
        points, labels = centred @ matrix, sample.examples.labels
        covariance = np.cov(points.T)
        for label in np.unique(labels):
            points[labels == label] -= points[labels == label].mean(axis=0)
        widths = tuple(block.shape[1] for block in blocks)
        return cls(templates, mean, matrix, widths, covariance, np.cov(points.T))

    def tuned(self, shares: tuple[float, ...], whitening: float) -> Self:
        """Gives each part its share, and damps the ways in which heads of one class differ."""
        scale = np.sqrt(np.repeat(shares[: len(self.widths)], self.widths))
        spreads, axes = np.linalg.eigh(self.within_classes * np.outer(scale, scale))
        change = scale[:, None] * axes / np.sqrt(1 + whitening * spreads / max(spreads.mean(), 1e-9))
        change *= _to_unit(np.diag(change.T @ self.covariance @ change))
        within, covariance = (change.T @ old @ change for old in (self.within_classes, self.covariance))
        return replace(self, matrix=self.matrix @ change, within_classes=within, covariance=covariance)

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        return descriptors @ self.matrix.astype(np.float32) - self.mean @ self.matrix


def _main_axes(centred: np.ndarray, count: int) -> np.ndarray:
    _, spreads, axes = randomized_svd(centred, min(count, *centred.shape), n_iter=2, random_state=0)
    return axes.T * _to_unit(spreads**2 / len(centred))


def _to_unit(variances: np.ndarray) -> float:
    return 1 / np.sqrt(max(variances.sum(), 1e-6))
