"""What the SVM sees of a head: the paper's KL map, and the frozen network's embedding."""

from pathlib import Path

import cv2
import numpy as np

from crowdgaze.inference import open_session

# Black is read as the darkest grey: the logarithm of 0 would swamp the map.
_DARKEST = 1.0
_LOG_OF_LEVEL = np.log(np.maximum(np.arange(256), _DARKEST)).astype(np.float32)
_LARGEST_BATCH = 256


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


class Embedder:
    """The frozen network."""

    def __init__(self, network: Path | bytes) -> None:
        self._session = open_session(network)

    def __call__(self, crops: np.ndarray) -> list[np.ndarray]:
        """Each of the network's outputs, with a row for each crop."""
        if len(crops) > _LARGEST_BATCH:
            batches = [
                self(crops[start : start + _LARGEST_BATCH]) for start in range(0, len(crops), _LARGEST_BATCH)
            ]
            return [np.concatenate(parts) for parts in zip(*batches, strict=True)]
        return self._session.run(None, {"crops": np.ascontiguousarray(crops)})


def join(maps: np.ndarray, outputs: list[np.ndarray]) -> np.ndarray:
    """The input of pose.onnx."""
    return np.concatenate([maps, *outputs], axis=1)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows whose dot products are their correlations."""
    centred = rows.astype(np.float32)
    centred -= centred.mean(axis=1, keepdims=True)
    return centred / (np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None] + 1e-6)
