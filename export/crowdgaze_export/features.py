"""From crops to the few numbers that the SVM works on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.decomposition import PCA

from crowdgaze.direction.descriptor import Embedder, KlDescriptor, join
from crowdgaze_export.examples import Examples, mean_templates

KL_COMPONENTS_ALONE = 96
KL_COMPONENTS_JOINED = 24
_PCA_ROWS = 6000


@dataclass(frozen=True)
class Described:
    """Examples with their embeddings, which no fold changes."""

    examples: Examples
    embeddings: np.ndarray | None

    @classmethod
    def of(cls, examples: Examples, embed: Embedder | None) -> Self:
        return cls(examples, embed(examples.crops) if embed else None)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.examples[rows], None if self.embeddings is None else self.embeddings[rows])

    def descriptors(self, templates: np.ndarray) -> np.ndarray:
        kl = KlDescriptor(templates)
        batches = np.array_split(self.examples.crops, len(self) // 1024 + 1)
        return join(np.concatenate([kl(batch) for batch in batches]), self.embeddings)


@dataclass(frozen=True)
class Projection:
    """Centres descriptors, keeps the KL map's main components, and gives each part a mean square of 1."""

    templates: np.ndarray
    mean: np.ndarray
    matrix: np.ndarray
    kl_columns: int

    @classmethod
    def fit(cls, data: Described) -> Self:
        templates = mean_templates(data.examples)
        sample = data[np.random.default_rng(0).permutation(len(data))[:_PCA_ROWS]]
        descriptors = sample.descriptors(templates).astype(float)
        pixels = templates[0, ..., 0].size
        wanted = KL_COMPONENTS_ALONE if data.embeddings is None else KL_COMPONENTS_JOINED
        columns = min(wanted, len(sample) - 1)
        with np.errstate(invalid="ignore"):  # maps that are all alike have no variance to explain
            pca = PCA(columns, svd_solver="covariance_eigh").fit(descriptors[:, :pixels])
        extra = descriptors.shape[1] - pixels
        matrix = np.zeros((pixels + extra, columns + extra))
        matrix[:pixels, :columns] = pca.components_.T * _to_unit(pca.explained_variance_)
        matrix[pixels:, columns:] = np.eye(extra) * _to_unit(descriptors[:, pixels:].var(axis=0))
        return cls(templates, descriptors.mean(axis=0), matrix, columns)

    def weighted(self, kl_share: float) -> Self:
        """The projection in which the KL map holds this share of the mean square."""
        is_kl = np.arange(self.matrix.shape[1]) < self.kl_columns
        scale = np.sqrt(np.where(is_kl, kl_share, 1 - kl_share))
        return type(self)(self.templates, self.mean, self.matrix * scale, self.kl_columns)

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        return descriptors @ self.matrix.astype(np.float32) - self.mean @ self.matrix


def _to_unit(variances: np.ndarray) -> float:
    return 1 / np.sqrt(max(variances.sum(), 1e-6))
