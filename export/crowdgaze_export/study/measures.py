"""Table 1's six similarity measures, each as a descriptor of one number a pixel.

The paper defines only two of them in full. All follow its equation 2: the maximum over the classes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdgaze.direction.descriptor import KlDescriptor
from crowdgaze_export.data.examples import Examples, mean_templates

# Keeps a pixel that never varied in training from outweighing all the others.
_LEAST_VARIANCE = 0.02**2

Describer = Callable[[np.ndarray], np.ndarray]


def intensities(pictures: np.ndarray) -> np.ndarray:
    return np.maximum(pictures, 1).astype(np.float32) / 255


@dataclass(frozen=True)
class Template:
    """One class's Gaussian at each pixel."""

    mean: np.ndarray  # [side, side, 3]
    covariance: np.ndarray  # [side, side, 3, 3]

    @classmethod
    def fit(cls, pixels: np.ndarray) -> Self:
        mean = pixels.mean(axis=0)
        spread = (pixels - mean).transpose(1, 2, 3, 0)
        covariance = spread @ spread.swapaxes(2, 3) / len(pixels) + _LEAST_VARIANCE * np.eye(3)
        return cls(mean, covariance.astype(np.float32))


def _probability(template: Template, pixels: np.ndarray) -> np.ndarray:
    variance = np.diagonal(template.covariance, axis1=2, axis2=3)
    density = np.exp(-0.5 * (pixels - template.mean) ** 2 / variance) / np.sqrt(2 * np.pi * variance)
    return density.max(axis=3)


def _euclidean(template: Template, pixels: np.ndarray) -> np.ndarray:
    return np.linalg.norm(pixels - template.mean, axis=3)


def _bhattacharyya(template: Template, pixels: np.ndarray) -> np.ndarray:
    shares = pixels / pixels.sum(axis=(1, 2), keepdims=True)
    return np.sqrt(shares * template.mean / template.mean.sum(axis=(0, 1))).max(axis=3)


def _mahalanobis(template: Template, pixels: np.ndarray) -> np.ndarray:
    offsets = (pixels - template.mean).transpose(1, 2, 0, 3)
    squares = (offsets @ np.linalg.inv(template.covariance) * offsets).sum(axis=3)
    return np.sqrt(squares).transpose(2, 0, 1)


def _pseudo_bhattacharyya(template: Template, pixels: np.ndarray) -> np.ndarray:
    return np.sqrt(template.mean / pixels).max(axis=3)


_COEFFICIENTS = {
    "probability": _probability,
    "euclidean": _euclidean,
    "bhattacharyya": _bhattacharyya,
    "mahalanobis": _mahalanobis,
    "pseudo_bhattacharyya": _pseudo_bhattacharyya,
}
MEASURES = (*_COEFFICIENTS, "kl")


def fit_describer(measure: str, training: Examples) -> Describer:
    """Builds templates from `training` alone, and gives the function from crops to flat maps."""
    if measure == "kl":
        return KlDescriptor(mean_templates(training))
    labels = training.labels
    templates = [Template.fit(intensities(training.crops[labels == label])) for label in training.classes]

    def describe(crops: np.ndarray) -> np.ndarray:
        pixels = intensities(crops)
        maps = np.max([_COEFFICIENTS[measure](template, pixels) for template in templates], axis=0)
        return maps.reshape(len(crops), -1)

    return describe
