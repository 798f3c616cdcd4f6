import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from crowdgaze.cli import main
from crowdgaze.direction.bundle import checksum
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from tests.export.drawn_heads import drawn_examples


def edit_manifest(folder, **changes):
    manifest = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(manifest | changes))


@pytest.mark.parametrize("level", [0, 128, 255])
def test_the_shipped_model_calls_a_plain_square_background(level):
    assert DirectionModel.load().probabilities([np.full((24, 24, 3), level, np.uint8)])[0, -1] > 0.9


@pytest.mark.parametrize("count", [0, 1, 300])
def test_the_shipped_model_takes_any_number_of_crops(count):
    model = DirectionModel.load()
    crops = np.resize(drawn_examples(each=1).crops, (count, 24, 24, 3))
    probabilities = model.probabilities(crops)
    assert probabilities.shape == (count, 9)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    angles, confidence = model.decode(probabilities)
    assert angles.shape == confidence.shape == (count,)


def test_even_odds_give_a_low_confidence(model_folder):
    for model in (DirectionModel.load(), DirectionModel.load(model_folder)):
        assert model.decode(np.array([[1 / 8] * 8 + [0]], np.float32))[1][0] < 0.5


@pytest.mark.parametrize("name", ["model.json", "pose.onnx", "templates.npz"])
def test_a_file_cut_short_is_named(model_folder, name):
    (model_folder / name).write_bytes((model_folder / name).read_bytes()[:-9])
    with pytest.raises(CrowdgazeError, match=f"damaged: {name}"):
        DirectionModel.load(model_folder)


def test_a_missing_file_is_named(model_folder):
    (model_folder / "pose.onnx").unlink()
    with pytest.raises(CrowdgazeError, match=r"pose\.onnx is missing"):
        DirectionModel.load(model_folder)


def test_a_newer_model_is_refused(model_folder):
    edit_manifest(model_folder, format_version=2, features="something new")
    with pytest.raises(CrowdgazeError, match=r"newer.*upgrade"):
        DirectionModel.load(model_folder)


@pytest.mark.parametrize("key", ["format_version", "features", "classes", "checksums", "confidence"])
@pytest.mark.parametrize("value", [None, [], {}, "x", ["front", "front"]])
def test_a_wrong_value_in_the_manifest_is_one_line(model_folder, key, value):
    edit_manifest(model_folder, **{key: value})
    with pytest.raises(CrowdgazeError, match="damaged") as caught:
        DirectionModel.load(model_folder)
    assert "\n" not in str(caught.value)


def test_a_pickle_is_never_loaded(model_folder):
    np.savez(model_folder / "templates.npz", templates=np.array([{}], object))
    checksums = {
        name: checksum((model_folder / name).read_bytes()) for name in ("pose.onnx", "templates.npz")
    }
    edit_manifest(model_folder, checksums=checksums)
    with pytest.raises(CrowdgazeError, match="allow_pickle"):
        DirectionModel.load(model_folder)


def test_the_device_imports_no_training_library():
    script = (
        "import sys, crowdgaze.commands.classify, crowdgaze.vision.paper.pipeline as p;"
        "p.DirectionModel.load();"
        "print({'sklearn', 'scipy', 'torch', 'onnx', 'crowdgaze_export'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_classify_searches_folders(model_folder, dataset, capsys):
    assert main(["classify", str(dataset), "--model", str(model_folder)]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert list(rows[0]) == ["file", "angle", "direction", "confidence"]
    assert len(rows) == 80
    assert np.mean([row["file"].split("/")[-2] == row["direction"] for row in rows]) > 0.9


def test_classify_reports_a_bad_picture_and_does_the_rest(
    model_folder, dataset, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(dataset / "left" / "0.png", "=a,b.png")
    (tmp_path / "empty.png").touch()
    assert main(["classify", "empty.png", "=a,b.png", "--model", str(model_folder)]) == 1
    out, err = capsys.readouterr()
    assert err == "crowdgaze: empty.png is not a readable picture\n"
    assert [(row[0], row[2]) for row in csv.reader(io.StringIO(out))][1:] == [("./=a,b.png", "left")]


@pytest.mark.parametrize(("name", "cause"), [("nowhere", "does not exist"), ("", "no pictures")])
def test_classify_needs_pictures(model_folder, name, cause, capsys):
    assert main(["classify", str(model_folder / name), "--model", str(model_folder)]) == 1
    assert cause in capsys.readouterr().err


def test_crops_may_come_as_a_list_and_in_any_size():
    model, crops = DirectionModel.load(), drawn_examples(each=1).crops
    expected = model.probabilities(crops)
    doubled = crops.repeat(2, axis=1).repeat(2, axis=2)
    for given in (list(crops), crops.tolist(), doubled, [crops[0], *doubled[1:]]):
        np.testing.assert_allclose(model.probabilities(given), expected, atol=1e-5)
    assert model.probabilities([]).shape == (0, 9)


@pytest.mark.parametrize(
    ("crops", "cause"),
    [
        (np.zeros((24, 24, 3), np.uint8), r"give \[crop\]"),
        (None, "several crops"),
        (np.zeros((2, 24, 24, 3)), "float64 one to uint8"),
        (np.zeros((2, 3, 24, 24), np.uint8), r"not the shape \(3, 24, 24\)"),
    ],
)
def test_what_is_not_crops_gets_its_cause(crops, cause):
    with pytest.raises(CrowdgazeError, match=cause):
        DirectionModel.load().probabilities(crops)


def test_evaluate_scores_a_model_and_sees_swapped_sides(model_folder, dataset, capsys):
    def evaluate(*options):
        assert main(["evaluate", str(dataset), "--model", str(model_folder), *options]) == 0
        return capsys.readouterr().out

    scores = json.loads(evaluate("--format", "json"))
    assert scores["crops"] == 80 and scores["balanced_accuracy"] > 0.9 and scores["mean_error"] < 10
    assert f"balanced accuracy {scores['balanced_accuracy']:.1%}" in evaluate()
    swapped = json.loads(evaluate("--format", "json", "--swap-left-right"))
    assert swapped["balanced_accuracy"] <= 0.3 and swapped["mean_error"] == pytest.approx(90, abs=5)


def test_evaluate_needs_a_dataset(tmp_path, capsys):
    assert main(["evaluate", str(tmp_path)]) == 1
    assert "is empty" in capsys.readouterr().err
