"""Writes a model folder: whole and checked, or not at all."""

import io
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from crowdgaze import __version__
from crowdgaze.angles import CLASS_STEP
from crowdgaze.direction import bundle
from crowdgaze.direction.decoding import OUTPUTS
from crowdgaze.direction.model import DirectionModel
from crowdgaze.direction.scores import Scores
from crowdgaze.errors import CrowdgazeError
from crowdgaze.inference import Network
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.training.conversion import to_onnx
from crowdgaze_export.training.features import Described
from crowdgaze_export.training.figures import class_titles, confusion_figure, picture_grid
from crowdgaze_export.training.fit import Trained
from crowdgaze_export.training.svm import DEGREE

_CHECKED_CROPS = 500
_TOLERANCE = 0.002
_TEST_PICTURE = "confusion-test.png"
# An earlier model may have had these, and they would not belong with the new one.
_OPTIONAL_FILES = (bundle.EMBEDDING, "templates.png", "confusion.png", _TEST_PICTURE)


def make_bundle(trained: Trained) -> bundle.Bundle:
    classes = trained.readout.classes
    templates = io.BytesIO()
    np.savez(templates, templates=trained.projection.templates, angles=trained.directions * CLASS_STEP)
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
        },
        "confidence": trained.confidence,
    }
    return bundle.Bundle(manifest, files)


def checked_bundle(trained: Trained, examples: Examples) -> bundle.Bundle:
    """The model in memory, once the device's own code has given scikit-learn's answers on `examples`."""
    source = make_bundle(trained)
    sample = examples[np.random.default_rng(0).permutation(len(examples))[:_CHECKED_CROPS]]
    described = Described.of(sample, Network(trained.embedding) if trained.embedding else None)
    points = trained.projection(described.descriptors(trained.projection.templates))
    expected = trained.readout(trained.svm.reference_margins(points))
    gap = np.abs(DirectionModel(source).probabilities(sample.crops) - expected).max()
    if not gap <= _TOLERANCE:
        raise CrowdgazeError(
            f"the exported model disagrees with scikit-learn (by {gap:.3f} in a probability), so it was not "
            "saved; check the versions of skl2onnx and onnxruntime"
        )
    return source


def model_pictures(trained: Trained, tested: Scores | None = None) -> dict[str, bytes]:
    templates = picture_grid({"": trained.projection.templates}, class_titles(trained.directions))
    pictures = {"templates.png": templates}
    for name, title, scores in (
        ("confusion.png", "Cross-validation", trained.cross_validation),
        (_TEST_PICTURE, "Test set", tested),
    ):
        if scores:
            title += f": {scores.balanced_accuracy:.1%}"
            pictures[name] = confusion_figure(scores.confusion, scores.classes, title)
    return pictures


def save_model(trained: Trained, examples: Examples, folder: Path) -> DirectionModel:
    """Checks and writes a model, without its pictures."""
    write_bundle(checked_bundle(trained, examples), folder)
    return DirectionModel.load(folder)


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
            _swap(list(dict.fromkeys([*_OPTIONAL_FILES, *files])), staged, folder)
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
