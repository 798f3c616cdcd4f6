"""A trained model, ready to give directions."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from crowdgaze.crops import CROP_SIZE, resize_crop
from crowdgaze.direction import bundle
from crowdgaze.direction.decoding import OUTPUTS, best_angles
from crowdgaze.direction.descriptor import KlDescriptor, join
from crowdgaze.errors import InputError
from crowdgaze.inference import Network
from crowdgaze.pictures import as_bgr
from crowdgaze.system.resources import release_freed_memory

_CROP_SHAPE = (CROP_SIZE, CROP_SIZE, 3)


class DirectionModel:
    def __init__(self, source: bundle.Bundle) -> None:
        manifest = source.manifest
        self.features: str = manifest["features"]
        self.name = f"{self.features}-{manifest['checksums'][bundle.SVM].partition(':')[2]}"
        self.classes = np.array([OUTPUTS.index(name) for name in manifest["classes"]])
        with np.load(io.BytesIO(source.files[bundle.TEMPLATES]), allow_pickle=False) as arrays:
            self.templates: np.ndarray = arrays["templates"]
        self._kl = KlDescriptor(self.templates)
        self._embed = Network(source.network(bundle.EMBEDDING)) if self.features == bundle.JOINED else None
        self._svm = Network(source.network(bundle.SVM), ["probabilities"])
        self._mass, self._chance = np.array(
            [manifest["confidence"][key] for key in ("mass", "chance")], float
        )
        if len(set(self.classes)) < 2 or not np.all((self._chance >= 0) & (self._chance <= 1)):
            raise ValueError("its classes or its confidence curve are out of range")

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """Opens a model folder; the shipped one by default."""
        folder = bundle.SHIPPED_MODEL if path is None else Path(path)
        source = bundle.Bundle.read(folder)
        try:
            model = cls(source)
            model.decode(model.probabilities(np.zeros((1, CROP_SIZE, CROP_SIZE, 3), np.uint8)))
        except Exception as error:  # onnxruntime's errors share no base class of their own
            cause = " ".join(str(error).split())[:200]
            raise bundle.damaged(folder, f"it does not run ({type(error).__name__}: {cause})") from error
        del source
        release_freed_memory()  # loading needs several copies of the weights for a moment
        return model

    def probabilities(self, crops: np.ndarray | Sequence[ArrayLike]) -> np.ndarray:
        """BGR crops to float32 [N, 9]: the eight directions, then background.

        A uint8 array [N, 24, 24, 3] is taken as it is. Crops of any other size are scaled to that.
        """
        if not (isinstance(crops, np.ndarray) and crops.dtype == np.uint8 and crops.shape[1:] == _CROP_SHAPE):
            crops = _as_batch(crops)
        if not len(crops):
            return np.empty((0, len(OUTPUTS)), np.float32)
        descriptors = join(self._kl(crops), self._embed(crops) if self._embed else [])
        return self._svm(descriptors)[0]

    def decode(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's angle, and the chance that it is within 45 degrees of the truth."""
        if (probabilities := np.asarray(probabilities)).shape[1:] not in ((8,), (9,)):
            raise InputError(f"expected probabilities of the shape [N, 9], not {probabilities.shape}")
        angles, mass = best_angles(probabilities)
        return angles, np.interp(mass, self._mass, self._chance)


def _as_batch(crops: np.ndarray | Sequence[ArrayLike]) -> np.ndarray:
    is_one_picture = isinstance(crops, np.ndarray) and (
        crops.ndim == 2 or (crops.ndim == 3 and crops.shape[2] <= 4)
    )
    if is_one_picture or not isinstance(crops, Iterable):
        raise InputError(
            "expected several crops, as a list or an array [N, height, width, 3]: for one, give [crop]"
        )
    return np.array([resize_crop(as_bgr(crop)) for crop in crops])
