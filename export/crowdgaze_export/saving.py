"""Writes a model folder: whole and checked, or not at all."""

import io
import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from crowdgaze import __version__
from crowdgaze.direction import bundle
from crowdgaze.direction.decoding import OUTPUTS
from crowdgaze.direction.descriptor import Embedder
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze_export.conversion import to_onnx
from crowdgaze_export.examples import BACKGROUND_CLASS, Examples
from crowdgaze_export.features import Described
from crowdgaze_export.svm import DEGREE
from crowdgaze_export.training import Trained

_CHECKED_CROPS = 500
_TOLERANCE = 0.002


def make_bundle(trained: Trained, accuracy: dict[str, Any] | None = None) -> bundle.Bundle:
    """The model in memory. `accuracy` holds figures to keep beside those of cross-validation."""
    classes = trained.readout.classes
    templates = io.BytesIO()
    angles = classes[classes != BACKGROUND_CLASS] * 45
    np.savez(templates, templates=trained.projection.templates, angles=angles)
    files = {bundle.SVM: to_onnx(trained), bundle.TEMPLATES: templates.getvalue()}
    if trained.embedding:
        files[bundle.EMBEDDING] = trained.embedding
    manifest = {
        "format_version": bundle.FORMAT_VERSION,
        "made_by": f"crowdgaze {__version__}",
        "features": bundle.JOINED if trained.embedding else bundle.KL,
        "classes": [OUTPUTS[label] for label in classes],
        "checksums": {name: bundle.checksum(content) for name, content in files.items()},
        "svm": {"kernel": "polynomial", "degree": DEGREE, **asdict(trained.settings)},
        "accuracy": {
            "cross_validation": {"folds": trained.folds, **trained.cross_validation.as_json()},
            **(accuracy or {}),
        },
        "confidence": trained.confidence,
    }
    return bundle.Bundle(manifest, files)


def check_against_sklearn(model: DirectionModel, trained: Trained, examples: Examples) -> None:
    sample = examples[np.random.default_rng(0).permutation(len(examples))[:_CHECKED_CROPS]]
    described = Described.of(sample, Embedder(trained.embedding) if trained.embedding else None)
    points = trained.projection(described.descriptors(trained.projection.templates))
    expected = trained.readout(trained.svm.reference_margins(points))
    gap = np.abs(model.probabilities(sample.crops) - expected).max()
    if not gap <= _TOLERANCE:
        raise CrowdgazeError(
            f"the exported model disagrees with scikit-learn (by {gap:.3f} in a probability), so it was not "
            "saved; check the versions of skl2onnx and onnxruntime"
        )


def save_model(trained: Trained, examples: Examples, folder: Path) -> DirectionModel:
    """Checks the model on `examples` through the device's own code, and only then writes it."""
    source = make_bundle(trained)
    model = DirectionModel(source)
    check_against_sklearn(model, trained, examples)
    write_bundle(source, folder)
    return model


def write_bundle(source: bundle.Bundle, folder: Path, pictures: dict[str, bytes] | None = None) -> None:
    """Replaces the model in `folder`. Files that are no part of a model stay as they are."""
    manifest = json.dumps(source.manifest, indent=1).encode() + b"\n"
    files = {**(pictures or {}), **source.files, bundle.MANIFEST: manifest}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as scratch:
            staged = Path(scratch)
            for name, content in files.items():
                (staged / name).write_bytes(content)
            DirectionModel.load(staged)
            _swap(list(dict.fromkeys([bundle.EMBEDDING, *files])), staged, folder)
    except OSError as error:
        raise CrowdgazeError(f"cannot write the model to {folder}: {error.strerror}") from error


def _swap(names: list[str], staged: Path, folder: Path) -> None:
    earlier = staged / "earlier"
    earlier.mkdir()
    moves = [(folder / name, earlier / name) for name in names if (folder / name).is_file()]
    moves += [(staged / name, folder / name) for name in names if (staged / name).exists()]
    done = []
    try:
        for origin, destination in moves:
            done.append((origin, destination))
            origin.replace(destination)
    except BaseException:
        for origin, destination in reversed(done):
            if not origin.exists():
                destination.replace(origin)
        raise
