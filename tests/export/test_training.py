from dataclasses import replace

import numpy as np
import pytest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from crowdgaze.angles import turn
from crowdgaze.direction.model import DirectionModel
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.shipped_examples import load_examples, save_examples
from crowdgaze_export.training import svm
from crowdgaze_export.training.fit import train
from crowdgaze_export.training.saving import make_bundle
from crowdgaze_export.training.svm import QuadraticSvm
from tests.export.drawn_heads import drawn_examples


def blobs(count):
    rng, labels = np.random.default_rng(0), np.arange(count) % 4
    return rng.normal(size=(count, 6)) * 0.4 + 0.6 * np.eye(6)[labels], labels


def test_the_reduced_svm_is_scikit_learns_one_vs_rest():
    points, labels = blobs(200)
    theirs = OneVsRestClassifier(SVC(kernel="poly", degree=2, gamma=1, coef0=1)).fit(points, labels)
    ours = QuadraticSvm.fit(points, Examples(points, labels * 45.0, labels), "hinge", penalty=1)
    np.testing.assert_allclose(ours.margins(points), theirs.decision_function(points), atol=0.05)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_shards_share_out_every_row_and_reduce_to_one_size(monkeypatch, loss):
    points, labels = blobs(1200)
    labels[:3] = 4
    monkeypatch.setattr(svm, "SHARD_ROWS", 300)
    fitted = QuadraticSvm.fit(points, Examples(points, labels * 45.0, labels), loss, penalty=1)
    assert len(fitted.shards) == 4 and fitted.forms.shape == (5, 7, 7)
    assert len(np.unique(np.concatenate([shard.points for shard in fitted.shards]), axis=0)) == 1200
    np.testing.assert_allclose(fitted.margins(points), fitted.reference_margins(points), atol=1e-8)


def test_eight_classes_teach_the_angles_between_them(trained):
    model, between = DirectionModel(make_bundle(trained)), drawn_examples(np.arange(22.5, 360, 45), seed=1)
    angles, _ = model.decode(model.probabilities(between.crops))
    assert abs(turn(angles, between.angles)).mean() < 14  # snapping to a class would give 22.5


def test_mirror_images_swap_sides_and_add_no_class():
    examples = drawn_examples([0, 45, 90, 270], each=1)
    both = examples.with_mirror_images()
    assert both.angles.tolist() == [0, 45, 90, 270, 0, 270, 90]
    assert (both.crops[5] == examples.crops[2, :, ::-1]).all()


def test_cross_validation_does_not_reward_remembering_people():
    """Each person has four equal crops and a random label, so only a leak could beat chance."""
    rng, people = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    faces = drawn_examples([np.nan], each=60)
    angles = rng.permutation(np.arange(60) % 4 * 90.0)
    result = train(Examples(faces.crops[people], angles[people], people), None)
    assert result.cross_validation.balanced_accuracy < 0.45
    assert max(result.confidence["chance"][:25]) < 0.6


def test_confidence_comes_from_the_calibration_set():
    examples, unseen = (
        drawn_examples([0, 90, 180, 270], each=8),
        drawn_examples([0, 90, 180, 270], 50, seed=1),
    )
    wrong_a_third = replace(unseen, angles=(unseen.angles + 180 * (np.arange(200) % 3 == 0)) % 360)
    model = DirectionModel(make_bundle(train(examples, None, wrong_a_third)))
    assert abs(model.decode(model.probabilities(unseen.crops))[1].mean() - 2 / 3) < 0.05


def test_example_crops_survive_their_sheet(tmp_path):
    examples = drawn_examples(each=7)
    save_examples(examples, tmp_path / "examples.npz")
    loaded = load_examples(tmp_path / "examples.npz")
    assert (loaded.angles == examples.angles).all() and (loaded.groups == examples.groups).all()
    assert abs(loaded.crops.astype(int) - examples.crops).mean() < 4
