"""How well predictions match labels. Every figure weights the classes equally."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crowdgaze.angles import nearest_class, turn
from crowdgaze.direction.decoding import BACKGROUND_CLASS, OUTPUTS, best_angles, likeliest_outputs


@dataclass(frozen=True)
class Scores:
    classes: np.ndarray
    confusion: np.ndarray  # counts; a row for each true class
    mean_error: float
    within_45: float

    @classmethod
    def of(cls, probabilities: np.ndarray, true_angles: np.ndarray, model_classes: np.ndarray) -> Self:
        angles, _ = best_angles(probabilities)
        labels = classes_of(true_angles)
        classes = np.union1d(model_classes, labels)
        guesses = likeliest_outputs(probabilities, angles, model_classes)
        heads = ~np.isnan(true_angles)
        errors = np.abs(turn(angles[heads], true_angles[heads]))
        weights = class_weights(labels[heads])
        confusion = np.zeros((len(OUTPUTS), len(OUTPUTS)), int)
        np.add.at(confusion, (labels, guesses), 1)
        return cls(
            classes,
            confusion[np.ix_(classes, classes)],
            float(np.mean(errors * weights)),
            float(np.mean((errors <= 45) * weights)),
        )

    @property
    def balanced_accuracy(self) -> float:
        totals = self.confusion.sum(axis=1)
        return float(np.mean(self.confusion.diagonal()[totals > 0] / totals[totals > 0]))

    def as_json(self) -> dict[str, Any]:
        return {
            "crops": int(self.confusion.sum()),
            "balanced_accuracy": round(self.balanced_accuracy, 4),
            "mean_error": round(self.mean_error, 2),
            "within_45": round(self.within_45, 4),
            "classes": [OUTPUTS[label] for label in self.classes],
            "confusion": self.confusion.tolist(),
        }

    def __str__(self) -> str:
        return (
            f"balanced accuracy {self.balanced_accuracy:.1%}, mean error {self.mean_error:.1f} degrees, "
            f"{self.within_45:.1%} within 45 degrees ({self.confusion.sum()} crops)"
        )


def classes_of(angles: np.ndarray) -> np.ndarray:
    """Each label's index in OUTPUTS. NaN stands for background."""
    return np.where(np.isnan(angles), BACKGROUND_CLASS, nearest_class(np.nan_to_num(angles)))


def class_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each row, with a mean of 1, that gives every class the same total."""
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return len(labels) / (len(counts) * counts[inverse])
