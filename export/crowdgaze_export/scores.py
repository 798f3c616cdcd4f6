"""How well predictions match labels. Every figure weights the classes equally."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.metrics import confusion_matrix

from crowdgaze.angles import turn
from crowdgaze.direction.decoding import OUTPUTS, best_angles, likeliest_outputs
from crowdgaze_export.examples import Examples, class_weights


@dataclass(frozen=True)
class Scores:
    classes: np.ndarray
    confusion: np.ndarray  # counts; a row for each true class
    mean_error: float
    within_45: float

    @classmethod
    def of(cls, probabilities: np.ndarray, examples: Examples, model_classes: np.ndarray) -> Self:
        angles, _ = best_angles(probabilities)
        labels = examples.labels
        classes = np.union1d(model_classes, labels)
        guesses = likeliest_outputs(probabilities, angles, model_classes)
        heads = ~np.isnan(examples.angles)
        errors = np.abs(turn(angles[heads], examples.angles[heads]))
        weights = class_weights(labels[heads])
        return cls(
            classes,
            confusion_matrix(labels, guesses, labels=classes),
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
