"""Writes projection, SVM and readout as one small ONNX graph."""

from typing import Any

import numpy as np
from scipy.linalg import block_diag
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator

from crowdgaze.direction.decoding import OUTPUTS
from crowdgaze_export.training.fit import Trained

_OPSET = 17
# Far enough below any real logit that softmax gives a class that was not taught exactly 0.
_ABSENT = -1e9


class PoseClassifier(BaseEstimator):
    """What skl2onnx converts. Its stock SVC converter would keep every support vector."""

    def __init__(self, trained: Trained) -> None:
        self.trained = trained


def to_onnx(trained: Trained) -> bytes:
    update_registered_converter(PoseClassifier, "CrowdgazePoseClassifier", _declare_shape, _convert)
    model = convert_sklearn(
        PoseClassifier(trained),
        "pose",
        [("descriptors", FloatTensorType([None, len(trained.projection.mean)]))],
        final_types=[("probabilities", FloatTensorType([None, len(OUTPUTS)]))],
        target_opset=_OPSET,
    )
    return model.SerializeToString()


def _declare_shape(operator: Any) -> None:
    operator.outputs[0].type = FloatTensorType([None, len(OUTPUTS)])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    trained: Trained = operator.raw_operator.trained
    projection, readout = trained.projection, trained.readout

    def affine(source: str, name: str, matrix: np.ndarray, offset: np.ndarray) -> str:
        for suffix, values in (("matrix", matrix), ("offset", offset)):
            container.add_initializer(f"{name}_{suffix}", 1, values.shape, values.astype(np.float32).ravel())
        container.add_node("Gemm", [source, f"{name}_matrix", f"{name}_offset"], name, name=name)
        return name

    def quadratic(source: str, name: str, forms: np.ndarray, columns: np.ndarray, offset: np.ndarray) -> str:
        """x' A x' is the sum of l (v . x')^2 over A's eigenvectors: they stand in for all support vectors."""
        values, vectors = np.linalg.eigh(forms)
        reduced = np.concatenate(list(vectors), axis=1)
        products = affine(source, f"{name}_products", reduced[:-1], reduced[-1])
        container.add_node("Mul", [products, products], f"{name}_squares", name=f"{name}_squares")
        sums = np.zeros((values.size, len(offset)))
        sums[:, columns] = block_diag(*values).T
        return affine(f"{name}_squares", name, sums, offset)

    taught = np.arange(len(readout.classes))
    absent = np.where(np.isin(np.arange(len(OUTPUTS)), readout.classes), 0, _ABSENT)
    source = operator.inputs[0].full_name
    points = affine(source, "points", projection.matrix, -projection.mean @ projection.matrix)
    margins = quadratic(points, "margins", trained.svm.forms, taught, np.zeros(len(taught)))
    logits = quadratic(margins, "logits", readout.forms, readout.classes, absent)
    container.add_node("Softmax", logits, operator.outputs[0].full_name, name="softmax", axis=1)
