"""`export-model DATASET`: from labelled crops to a saved model."""

from pathlib import Path

from crowdgaze.direction import bundle
from crowdgaze.direction.model import DirectionModel
from crowdgaze.direction.scores import Scores
from crowdgaze.errors import CrowdgazeError
from crowdgaze.system.console import note
from crowdgaze_export.console import KEEP, SWAP
from crowdgaze_export.data.dataset import check_trainable, load_dataset, looks_mirrored
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.shipped_examples import PATH as EXAMPLES
from crowdgaze_export.training.fit import train
from crowdgaze_export.training.saving import checked_bundle, model_pictures, write_bundle


def shipped_embedding() -> bytes:
    """In floating point, as tuning needs it. A model holds it in int8."""
    return EXAMPLES.with_name(bundle.EMBEDDING).read_bytes()


def export_model(dataset: Path, folder: Path, features: str, test: Path | None, sides: str | None) -> None:
    """`sides` is SWAP or KEEP; with None, labels that look mirrored stop the export."""
    examples = load_dataset(dataset)
    check_trainable(examples, dataset)
    examples = with_sides_settled(examples, dataset, sides)
    unseen = None if test is None else with_sides_settled(load_dataset(test), test, sides)

    note(f"training on {len(examples)} crops in {len(examples.classes)} classes")
    trained = train(examples, None if features == bundle.KL else shipped_embedding())
    source = checked_bundle(trained, examples)
    lines = [f"cross-validation, {trained.folds} folds: {trained.cross_validation}"]
    tested = None
    if unseen is not None:
        tested = Scores.of(
            DirectionModel(source).probabilities(unseen.crops), unseen.angles, examples.classes
        )
        source.manifest["accuracy"]["test"] = tested.as_json()
        lines.append(f"test set: {tested}")
    write_bundle(source, folder, model_pictures(trained, tested))
    print(*lines, sep="\n")
    note(f"wrote the model to {folder}; see confusion.png and templates.png there")


def with_sides_settled(examples: Examples, path: Path, sides: str | None) -> Examples:
    if sides == KEEP:
        return examples
    if sides == SWAP:
        examples = examples.with_sides_swapped()
    if looks_mirrored(examples, DirectionModel.load()):
        if sides is None:
            raise CrowdgazeError(
                f"the labels in {path} look mirrored: right (90) must face the picture's right, not the "
                "subject's; add --swap-left-right to swap them, or --keep-left-right to keep them"
            )
        note(f"warning: the labels in {path} look mirrored now that --swap-left-right has swapped them")
    return examples
