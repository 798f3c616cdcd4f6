"""What the SVM sees of a head: the paper's KL map, and the frozen network's embedding."""

import cv2
import numpy as np

# Black is read as the darkest grey: the logarithm of 0 would swamp the map.
_DARKEST = 1.0
_LOG_OF_LEVEL = np.log(np.maximum(np.arange(256), _DARKEST)).astype(np.float32)


class KlDescriptor:
    """Equations 1 and 2 of the paper, with intensities from 0 to 1.

    m log(m / n) counts only where m > n, and there it grows with m. So its maximum over the templates
    is its value at their brightest, and one comparison does the work of eight.
    """

    def __init__(self, templates: np.ndarray) -> None:
        """`templates`: the classes' mean pictures, [classes, side, side, 3], from 0 to 255."""
        brightest = np.maximum(templates.max(axis=0), _DARKEST).astype(np.float32).ravel()
        self._log_brightest = np.log(brightest)
        self._brightest = brightest / np.float32(255)

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        """One flat map for each crop: uint8 [N, side, side, 3] to float32 [N, side * side]."""
        if not len(crops):
            return np.empty((0, len(self._brightest) // 3), np.float32)
        terms = self._log_brightest - cv2.LUT(crops.reshape(len(crops), -1), _LOG_OF_LEVEL)
        terms *= self._brightest
        maps = np.maximum(terms[:, 0::3], terms[:, 1::3])
        np.maximum(maps, terms[:, 2::3], out=maps)
        return np.maximum(maps, 0, out=maps)


def join(maps: np.ndarray, outputs: list[np.ndarray]) -> np.ndarray:
    """The input of pose.onnx."""
    return np.concatenate([maps, *outputs], axis=1)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows whose dot products are their correlations."""
    centred = rows.astype(np.float32)
    centred -= centred.mean(axis=1, keepdims=True)
    return centred / (np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None] + 1e-6)
