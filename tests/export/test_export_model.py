import csv
import io
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from crowdgaze import cli as device
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze_export.cli import main
from crowdgaze_export.data.shipped_examples import load_examples
from crowdgaze_export.training import saving
from tests.export.drawn_heads import drawn_examples, write_folders


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_default_model_runs_by_itself(dataset, tmp_path, capsys):
    unseen = write_folders(tmp_path / "unseen", {"45": 45, "180": 180, "270": 270}, seed=1)
    assert main([str(dataset), "-o", str(tmp_path / "made"), "--test", str(unseen)]) == 0
    folder = Path(shutil.move(tmp_path / "made", tmp_path / "moved"))
    assert set(contents(folder)) == {
        *("model.json", "pose.onnx", "templates.npz", "embedding.onnx"),
        *("confusion.png", "confusion-test.png", "templates.png"),
    }
    assert cv2.imread(str(folder / "confusion.png")).std() > 10
    assert DirectionModel.load(folder).features == "kl+embedding"
    accuracy, printed = json.loads((folder / "model.json").read_text())["accuracy"], capsys.readouterr().out
    for measured in (accuracy["cross_validation"], accuracy["test"]):
        assert measured["balanced_accuracy"] > 0.85
        assert f"balanced accuracy {measured['balanced_accuracy']:.1%}" in printed


@pytest.mark.slow
def test_a_few_directions_and_background(tmp_path, capsys):
    classes = {"front": 0, "right": 90, "background": np.nan}
    heads, unseen = (
        write_folders(tmp_path / "heads", classes, 20),
        write_folders(tmp_path / "new", classes, seed=1),
    )
    for folder in ("a", "b"):
        assert main([str(heads), "-o", str(tmp_path / folder), "--features", "kl"]) == 0
    assert contents(tmp_path / "a")["pose.onnx"] == contents(tmp_path / "b")["pose.onnx"]
    capsys.readouterr()
    device.main(["classify", str(unseen), "--model", str(tmp_path / "a")])
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["direction"] for row in rows] == [Path(row["file"]).parent.name for row in rows]
    assert all((float(row["confidence"]) < 0.5) == (row["direction"] == "background") for row in rows)
    probabilities = DirectionModel.load(tmp_path / "a").probabilities(drawn_examples(each=1).crops)
    assert not probabilities[:, [1, 3, 4, 5, 6, 7]].any()


@pytest.mark.slow
def test_mirrored_labels_stop_the_export_until_an_option_settles_them(tmp_path, capsys):
    heads = load_examples()
    for label, name in ((2, "left"), (6, "right")):
        (tmp_path / "heads" / name).mkdir(parents=True)
        for number, crop in enumerate(heads.crops[heads.labels == label][:25]):
            cv2.imwrite(str(tmp_path / "heads" / name / f"{number}.png"), crop)
    command = [str(tmp_path / "heads"), "-o", str(tmp_path / "model")]
    assert main(command) == 1
    assert "--swap-left-right" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()
    for option, facing_right in (("--swap-left-right", 2), ("--keep-left-right", 6)):
        assert main([*command, option]) == 0
        probabilities = DirectionModel.load(tmp_path / "model").probabilities(heads.crops[heads.labels == 2])
        assert probabilities.mean(axis=0).argmax() == facing_right


def test_a_model_that_disagrees_with_scikit_learn_is_not_saved(trained, model_folder):
    before = contents(model_folder)
    wrong_sign = replace(trained, svm=replace(trained.svm, forms=-trained.svm.forms))
    with pytest.raises(CrowdgazeError, match="disagrees with scikit-learn"):
        saving.save_model(wrong_sign, drawn_examples(each=1), model_folder)
    assert contents(model_folder) == before


@pytest.mark.parametrize("failing", range(6))
def test_a_failure_while_writing_leaves_the_earlier_model(trained, tmp_path, monkeypatch, failing):
    for name in ("model.json", "pose.onnx", "templates.npz", "notes.txt"):
        (tmp_path / name).write_text(f"the earlier {name}")
    before, moves, move = contents(tmp_path), iter(range(99)), Path.replace

    def move_or_fail(origin, destination):
        if next(moves) == failing:
            raise OSError(28, "No space left on device")
        return move(origin, destination)

    monkeypatch.setattr(Path, "replace", move_or_fail)
    with pytest.raises(CrowdgazeError, match="No space left"):
        saving.write_bundle(saving.make_bundle(trained), tmp_path)
    assert contents(tmp_path) == before


def test_a_new_model_replaces_the_old_and_nothing_else(trained, tmp_path):
    for name in ("embedding.onnx", "notes.txt"):
        (tmp_path / name).write_text("earlier")
    saving.write_bundle(saving.make_bundle(trained), tmp_path)
    assert set(contents(tmp_path)) == {"model.json", "pose.onnx", "templates.npz", "notes.txt"}


def test_without_the_extra_it_says_how_to_install_it(dataset, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    assert main([str(dataset), "-o", str(tmp_path)]) == 1
    assert 'pip install ".[export]"' in capsys.readouterr().err


def test_an_output_that_is_a_file_is_refused_before_training(dataset, tmp_path, capsys):
    (tmp_path / "model").touch()
    assert main([str(dataset), "-o", str(tmp_path / "model")]) == 1
    assert capsys.readouterr().err.endswith("is a file, not a folder\n")
